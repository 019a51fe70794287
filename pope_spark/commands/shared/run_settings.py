"""From a command's options to `Settings`."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from pope_spark.annotations.side_files import readers
from pope_spark.annotations.side_files.merging import table_sources
from pope_spark.annotations.side_files.wordnet import is_folder, read_wordnet
from pope_spark.commands.ingest.options import AnnotationOptions
from pope_spark.commands.shared.text import counted
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.progress import log
from pope_spark.registry import FACT
from pope_spark.rules.corrections import Correction, is_known_claim
from pope_spark.rules.settings import Settings
from pope_spark.rules.splits import NO_SPLITS
from pope_spark.rules.subsets import POOLED
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.storage.stored_settings import FILE_SETTINGS

#: The settings that are read from a file, and whose order does not matter.
_SETS = ("exclude_images", "hierarchy", "corrections", "exclude_objects")


def settings_from(options: AnnotationOptions) -> Settings:
    """Take each setting from the option of the same name, and read the side files.

    `negatives` keeps its default here if it was not given, since its real default depends on the input.
    """
    given = options.values()
    values = {field.name: given[field.name] for field in fields(Settings) if given.get(field.name) is not None}
    values.setdefault("min_objects", values.get("pairs_per_image", Settings.min_objects))
    if values.get("pairs_per_object") == "all":
        values["pairs_per_object"] = None
    if values.get("stats_by") == POOLED:
        del values["stats_by"]
    if values.get("splits") == NO_SPLITS:
        del values["splits"]
    if "hierarchy" in values:
        values |= _without_wordnet(values["hierarchy"])
    template = values.get("template", Settings.template)
    for name in FILE_SETTINGS:
        if values.get(name) is not None:
            values[name] = _read_side_file(name, values[name], options, template)
    values = {name: value for name, value in values.items() if value is not None or name == "pairs_per_object"}
    values |= _split_corrections(values.get("corrections", ()), FACT.name in values.get("strategies", ()))
    settings = Settings(**values)
    Taxonomy(settings.synonyms, settings.hierarchy)  # finds a cycle before an engine starts
    return settings


def _without_wordnet(given: Any) -> dict[str, Any]:
    """Divide `--hierarchy` into a WordNet folder and the tables."""
    sources = table_sources(given)
    folders = list(filter(is_folder, sources))
    if len(folders) > 1:
        raise InputError("--hierarchy takes one WordNet folder.")
    if not folders:
        return {}
    return {
        "wordnet": read_wordnet(folders[0]),
        "hierarchy": [each for each in sources if each is not folders[0]] or None,
    }


def wordnet_folder(given: Any) -> str | None:
    """Return the WordNet folder among the values of `--hierarchy`, if there is one."""
    return next((str(Location.parse(each)) for each in table_sources(given) if is_folder(each)), None)


def _split_corrections(rows: Sequence[Correction], asks_facts: bool) -> dict[str, Any]:
    claims = tuple(row for row in rows if row.claim)
    if foreign := [row.claim for row in claims if not (asks_facts or is_known_claim(row.claim))]:
        log.warning(
            "--corrections has %s that `build` never asks, such as %r.", counted(len(foreign), "claim"), foreign[0]
        )
    labels = tuple((row.image, row.object, row.label) for row in rows if not row.claim)
    return {"corrections": labels, "claim_corrections": claims}


def _read_side_file(name: str, given: Any, options: Any, template: str) -> Any:
    reader_of: dict[str, Callable[..., Any]] = {
        "exclude_images": readers.read_image_ids,
        "phrases": readers.read_phrases,
        "claim_words": readers.read_claim_words,
        "synonyms": readers.read_synonyms,
        "hierarchy": partial(readers.read_hierarchy, categories=options.categories),
        "corrections": partial(readers.read_corrections, template=template, label_field=options.label_field),
        "exclude_objects": readers.read_names,
    }
    content = reader_of[name](given, limit=options.max_record_bytes)
    return tuple(sorted(set(content))) if name in _SETS else content
