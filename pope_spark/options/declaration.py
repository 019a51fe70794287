"""The machinery of options. An option is a field of a group, and a command's class inherits from its groups."""

import inspect
from collections.abc import Iterator
from copy import copy
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from pope_spark.errors import InputError
from pope_spark.options.kinds import SESSION, SWITCH, ExplainedValueError, Kind

Group = TypeVar("Group", bound="Options")


@dataclass(frozen=True)
class Option:
    """One declared option, as the parser, the docs and the Python signature see it."""

    name: str
    kind: Kind
    help: str
    #: MISSING if the option has no default.
    default: Any
    annotation: Any
    is_required: bool
    #: Whether Python takes it by position.
    is_positional: bool
    #: Whether Python may leave it out, although the command line requires it.
    is_optional_in_python: bool = False

    @property
    def key(self) -> str:
        """Return the name as a flag or a config file spells it."""
        return self.name.replace("_", "-")

    @property
    def has_flag(self) -> bool:
        return self.kind is not SESSION

    @property
    def shown_default(self) -> str:
        if self.default in (None, MISSING) or self.kind is SWITCH:
            return ""
        return ",".join(self.default) if isinstance(self.default, tuple) else str(self.default)

    @property
    def explanation(self) -> str:
        repeatable = "; repeatable" if self.kind.repeatable and not self.help.endswith("repeatable") else ""
        return self.help + repeatable + (f" (default: {self.shown_default})" if self.shown_default else "")

    def checked(self, value: object) -> Any:
        """Return the converted value, or raise ValueError with a phrase that can follow the option's name."""
        try:
            return self.kind.convert(value)
        except ExplainedValueError:
            raise
        except (TypeError, ValueError):
            raise ValueError(f"must be {self.kind.wanted}, not {value!r:.200}") from None


def option(
    kind: Kind,
    help: str,
    *,
    default: Any = MISSING,
    kw_only: bool = True,
    required: bool = False,
    optional_in_python: bool = False,
) -> Any:
    """Declare an option as a field of a group.

    `kind` checks and converts its value. `kw_only=False` lets Python pass it by position. `required=True` is for an
    option that is needed but has a default, because it follows an optional positional one. With
    `optional_in_python`, only the command line needs it.
    """
    metadata = {"kind": kind, "help": help, "required": required, "optional_in_python": optional_in_python}
    return field(default=default, kw_only=kw_only, metadata=metadata)


@dataclass_transform(field_specifiers=(option,), frozen_default=True, kw_only_default=True)
class Options:
    """The base of every group. A subclass is a frozen dataclass, and `title` is its heading in the help."""

    title: ClassVar[str]
    #: The options that a command's `--help` lists first, in this order.
    main_options: ClassVar[tuple[str, ...]] = ()
    #: Whether the command line, too, takes the positional options by position.
    positional_arguments: ClassVar[bool] = False

    def __init_subclass__(cls, title: str = "Options") -> None:
        cls.title = title
        dataclass(frozen=True, eq=False)(cls)

    def __post_init__(self) -> None:
        """Check and convert every value, and report all problems at once. None means the default."""
        problems = []
        for each in self.declared():
            value = getattr(self, each.name)
            try:
                is_empty_choice = each.kind.choices and isinstance(value, str) and not value
                is_unset = value is None or (is_empty_choice and each.default is None)
                if is_unset and each.is_required and not each.is_optional_in_python:
                    raise ValueError(f"is needed: {each.help}")
                object.__setattr__(self, each.name, each.default if is_unset else each.checked(value))
            except ValueError as error:
                problems.append(f"--{each.key} {error}.")
        if not problems:  # the checks between options rely on valid values
            for group in type(self).__mro__:
                if "problems" in vars(group):
                    problems.extend(vars(group)["problems"](self))
        if problems:
            raise InputError("\n".join(problems))

    def problems(self) -> Iterator[str]:
        """Yield a message for each conflict between this group's options. It is called for every group."""
        return iter(())

    @classmethod
    def of(cls, *arguments: Any, **keywords: Any) -> Self:
        """Create the options, and remember for `was_given` which keywords the caller passed."""
        options = cls(*arguments, **keywords)
        object.__setattr__(options, "_given", {name for name, value in keywords.items() if value is not None})
        return options

    def was_given(self, name: str) -> bool:
        return name in vars(self).get("_given", ())

    def with_values(self, **values: Any) -> Self:
        """Return a copy with these values, unchecked. `dataclasses.replace` would forget which options were given."""
        changed = copy(self)
        vars(changed).update(values)
        return changed

    def part(self, group: type[Group]) -> Group:
        """Return one group's options alone, to store them or send them to executors."""
        return group(**{each.name: getattr(self, each.name, None) for each in group.declared()})

    def values(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in self.declared()}

    def changed(self, group: "type[Options]") -> list[str]:
        """Return the names of a group's options that are not at their default."""
        names = []
        for each in group.declared():
            value = getattr(self, each.name)
            # A DataFrame cannot be compared with `!=`, and is only ever the value of an option that defaults to None.
            is_changed = value is not None if each.default is None else value != each.default
            if is_changed:
                names.append(each.name)
        return names

    @classmethod
    def declared(cls) -> list[Option]:
        return [each for options in cls.groups().values() for each in options]

    @classmethod
    def groups(cls) -> dict[str, list[Option]]:
        """Return the options by title, with the command's own first."""
        groups: dict[str, list[Option]] = {}
        ungrouped = {each.name: each for each in fields(cls)}  # type: ignore[arg-type]
        for group in cls.__mro__:
            for name in inspect.get_annotations(group):
                each = ungrouped.pop(name, None)
                if each is None:  # a class variable, or a field that a subclass declares again
                    continue
                kind, help, required, optional_in_python = each.metadata.values()
                is_required = required or each.default is MISSING
                declared = Option(
                    each.name, kind, help, each.default, each.type, is_required, not each.kw_only, optional_in_python
                )
                groups.setdefault(vars(group)["title"], []).append(declared)
        return dict(sorted(groups.items(), key=lambda group: group[0] != "Options"))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
