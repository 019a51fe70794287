"""From a command's arguments to `Settings`, and from those to what `runs` stores."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from pope_spark.errors import InputError
from pope_spark.registry import STRATEGIES
from pope_spark.rules.settings import Settings, flag
from pope_spark.rules.taxonomy import Taxonomy

_FILES = ("exclude_images", "phrases", "synonyms", "hierarchy", "corrections", "exclude_objects")
_SETS = ("exclude_images", "hierarchy", "corrections", "exclude_objects")


def settings_from(arguments: Mapping[str, Any]) -> Settings:
    """Reads the side files. `negatives` keeps its default here if it was not given, since that depends on the input."""
    values = {field.name: arguments[field.name] for field in fields(Settings) if arguments.get(field.name) is not None}
    values.setdefault("min_objects", values.get("pairs_per_image", Settings.min_objects))
    if "strategies" in values:
        given = values["strategies"]
        named = {name.strip() for name in (given.split(",") if isinstance(given, str) else given)}
        values["strategies"] = (*(name for name in STRATEGIES if name in named), *sorted(named - set(STRATEGIES)))
    if isinstance(most := values.get("pairs_per_object"), str):
        if most != "all" and not most.isdecimal():
            raise InputError(f"--pairs-per-object is {most!r}. It must be a whole number, or `all`.")
        values["pairs_per_object"] = None if most == "all" else int(most)
    plain = Settings(**{name: value for name, value in values.items() if name not in _FILES})
    for name in _FILES:
        if name in values:
            values[name] = _read_side_file(name, values[name], arguments.get("categories"), plain.template)
    settings = Settings(**values)
    Taxonomy(settings.synonyms, settings.hierarchy)  # finds a cycle before an engine starts
    return settings


def stored_form(settings: Settings) -> dict[str, Any]:
    """JSON, with the side files' content, so that `verify` needs no file but the annotations."""
    stored = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    # This list can be as long as the data, and no label depends on it.
    stored["exclude_images"] = digest(settings.exclude_images) if settings.exclude_images else None
    return dict(json.loads(json.dumps(stored, sort_keys=True)))


def restored(stored: Mapping[str, Any]) -> Settings:
    values = {field.name: stored[field.name] for field in fields(Settings) if field.name in stored}
    return Settings(**{**values, "exclude_images": ()})


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    return [
        f"{flag(name)} differs" if name in _FILES else f"{flag(name)} was {stored.get(name)!r} and is now {value!r}"
        for name, value in wanted.items()
        if stored.get(name) != value
    ]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _read_side_file(name: str, path: Any, categories: Any, template: str) -> Any:
    from pope_spark.annotations import side_files

    readers: dict[str, Callable[[], Any]] = {
        "exclude_images": lambda: side_files.read_image_ids(path),
        "phrases": lambda: side_files.read_phrases(path),
        "synonyms": lambda: side_files.read_synonyms(path),
        "hierarchy": lambda: side_files.read_hierarchy(path, categories),
        "corrections": lambda: side_files.read_corrections(path, template),
        "exclude_objects": lambda: side_files.read_names(path),
    }
    content = readers[name]()
    return tuple(sorted(set(content))) if name in _SETS else content
