"""Turn a function of one options object into a public function with keyword arguments."""

import inspect
import logging
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import MISSING, dataclass, field, fields
from functools import partial
from typing import Any, ParamSpec, TypeVar, cast

from pope_spark.commands.shared.displayed import DisplayedResult
from pope_spark.commands.shared.keywords import in_keywords, paths_in
from pope_spark.errors import GateError, PopeSparkError
from pope_spark.external_errors import explained_failures, without_secrets
from pope_spark.files.encoding import using_encoding
from pope_spark.options.declaration import Options
from pope_spark.progress import log, notebook_progress
from pope_spark.results.common import CommandResult

Keywords = ParamSpec("Keywords")
CommandOptions = TypeVar("CommandOptions", bound=Options)
Result = TypeVar("Result", bound=CommandResult)


@dataclass(eq=False)
class _Call:
    """One running command, as the log sees it."""

    command: str
    #: Rewrites a message for the caller.
    reword: Callable[[str], str]
    warnings: list[str] = field(default_factory=list)


_running_calls: list[_Call] = []
_own_call: ContextVar[_Call | None] = ContextVar("own_call", default=None)


def command(
    declared: Callable[Keywords, CommandOptions],
) -> Callable[[Callable[[CommandOptions], Result]], Callable[Keywords, Result]]:
    """Return a decorator that publishes a command with the options of the class `declared`.

    The public function checks its keywords, applies `encoding`, adds `warnings` to the result, and names keywords
    instead of flags in its errors and logs. The command line calls its attribute `with_flags`, which keeps the flags.
    The result is a `DisplayedResult`.
    """
    options: Any = declared

    def publish(run: Callable[[CommandOptions], Result]) -> Callable[Keywords, Result]:
        def call(reword: Callable[[str], str], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Result:
            with _running(_Call(run.__name__, reword)) as warnings, explained_failures():
                chosen = options.of(*arguments, **keywords)
                with using_encoding(getattr(chosen, "encoding", None)):
                    result = run(chosen)
            return cast(Result, DisplayedResult({**result, "warnings": warnings}, run.__name__))

        def with_flags(**keywords: Any) -> Result:
            return call(str, (), keywords)

        def public(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> Result:
            try:
                given = signature.bind(*arguments, **keywords).arguments
            except TypeError as error:
                raise TypeError(f"{run.__name__}() {error}") from None
            paths = paths_in(given.get(each.name) for each in options.declared() if each.kind.is_path)
            with notebook_progress():
                return call(partial(in_keywords, paths=paths), arguments, keywords)

        signature = _signature(options).replace(return_annotation=run.__annotations__["return"])
        vars(public).update(__signature__=signature, with_flags=with_flags)
        public.__name__, public.__qualname__, public.__module__ = run.__name__, run.__name__, run.__module__
        public.__doc__ = _docstring(options)
        return public

    return publish


@contextmanager
def _running(call: _Call) -> Iterator[list[str]]:
    """Yield the list that collects the call's warnings, and reword its errors."""
    before = _own_call.set(call)
    _running_calls.append(call)
    try:
        yield call.warnings
    except PopeSparkError as error:
        error.args = (call.reword(str(error)),)
        if isinstance(error, GateError) and error.result:
            error.result = DisplayedResult({**error.result, "warnings": call.warnings}, call.command)
        raise
    finally:
        _running_calls.remove(call)
        _own_call.reset(before)


def _signature(options: type[Options]) -> inspect.Signature:
    parameters = [
        inspect.Parameter(
            each.name,
            inspect.Parameter.POSITIONAL_OR_KEYWORD if each.is_positional else inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if each.default is MISSING else each.default,
            annotation=each.annotation,
        )
        for each in options.declared()
    ]
    by_name = {parameter.name: parameter for parameter in parameters}
    positional = [by_name.pop(each.name) for each in fields(options) if not each.kw_only]  # type: ignore[arg-type]
    return inspect.Signature([*positional, *by_name.values()])


def _docstring(options: type[Options]) -> str:
    lines = [f"{options.__doc__} Returns what `--json` prints."]
    for title, group in options.groups().items():
        entries = (f"{each.name}: {in_keywords(each.explanation)}" for each in group)
        lines += [
            "",
            f"{title}:",
            *(textwrap.fill(entry, 100, initial_indent="    ", subsequent_indent=" " * 8) for entry in entries),
        ]
    return "\n".join(lines)


def _note_record(record: logging.LogRecord) -> bool:
    # A thread that a command has started has no context, and is taken to belong to the latest call.
    if call := _own_call.get() or next(reversed(_running_calls), None):
        record.msg, record.args = call.reword(without_secrets(record.getMessage())), ()
        if record.levelno >= logging.WARNING and record.msg not in call.warnings:
            call.warnings.append(record.msg)
    return True


log.addFilter(_note_record)
