"""The form in which `runs` stores a run's settings and reading options.

A setting or a reading option is stored, and hashed into the batch id, only when it is not at its default. A key that
a stored run lacks reads as the default. So adding a field never changes a batch id, and never makes an existing folder
refuse `--append`. Its default must therefore keep the behaviour that there was before it.

The released formats always stored certain keys. Their lists below are closed: a new field goes into none of them.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from pope_spark.options.declaration import flag
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.registry import BOXES
from pope_spark.rules.settings import Settings

_FORMAT_1_SETTINGS = frozenset(
    {"strategies", "pairs_per_image", "min_objects", "pairs_per_object", "num_images", "exclude_images"}
    | {"match_images", "seed", "positives", "negatives", "stats_scope", "max_rank", "on_exhausted", "template"}
    | {"wording", "phrases", "synonyms", "hierarchy", "corrections", "exclude_objects", "min_frequency"}
)
#: Format 2 stores these whenever a strategy needs boxes.
_FORMAT_2_BOX_SETTINGS = frozenset({"max_count", "count_template", "position_template", "claim_words"})
_FORMAT_1_READ_OPTIONS = frozenset(
    {"input_table", "where", "input_format", "image_column", "objects_column", "absent_column", "categories"}
    | {"min_score", "unsure_score", "min_area", "keep_difficult", "max_record_bytes"}
)

#: The reading options that only say where the rows are, and so may differ in an append. All others decide labels.
_LOCATING_OPTIONS = frozenset(
    {"input_table", "input_format", "where", "image_column", "objects_column", "absent_column", "separator"}
    | {
        "ids_from",
        "box_format",
        "categories",
        "max_record_bytes",
        "encoding",
        "columns",
        "score_column",
        "label_column",
    }
)
#: The settings that have no option of their own name.
_DECIDED_BY = {"wordnet": "--hierarchy", "has_subsets": "--stats-by", "input_splits": "--splits"}
#: The settings whose option names a file.
FILE_SETTINGS = ("exclude_images", "phrases", "synonyms", "hierarchy", "corrections", "exclude_objects", "claim_words")


def stored_form(settings: Settings) -> dict[str, Any]:
    """Return the settings as JSON. It holds the side files' content, so that `verify` needs only the annotations."""
    defaults = _as_json(Settings())
    stored = {}
    for name, value in _as_json(settings).items():
        is_of_boxes = name in _FORMAT_2_BOX_SETTINGS and BOXES in settings.needed_columns
        if name in _FORMAT_1_SETTINGS or is_of_boxes or value != defaults[name]:
            stored[name] = value
    return stored


def stored_read_options(options: ReadOptions) -> dict[str, Any]:
    stored = _FORMAT_1_READ_OPTIONS.union(options.changed(ReadOptions))
    return {name: value for name, value in options.values().items() if name in stored}


def restored(stored: Mapping[str, Any]) -> Settings:
    """Return the settings of a stored run, but for `exclude_images` and `wordnet`, of which only a hash is stored."""
    values = {field.name: stored[field.name] for field in fields(Settings) if field.name in stored}
    values |= {"strategies": tuple(stored["strategies"]), "exclude_images": (), "wordnet": None}
    return Settings(**values)


def differences(stored: Mapping[str, Any], settings: Mapping[str, Any], read_options: ReadOptions) -> list[str]:
    """Say in words how these settings, in stored form, and these reading options differ from those `stored`."""
    defaults = _as_json(Settings()) | ReadOptions().values()
    before = defaults | dict(stored)
    now = defaults | dict(settings) | read_options.values()
    changes = []
    # A key that this release does not know comes from a later one, and is a difference too.
    for name, value in before.items():
        if name in _LOCATING_OPTIONS or (name in now and now[name] == value):
            continue
        if name == "claim_corrections":
            changes.append("--corrections differs in its claims")
        elif name in _DECIDED_BY:
            changes.append(f"{_DECIDED_BY[name]} differs")
        elif name in FILE_SETTINGS:
            changes.append(f"{flag(name)} differs")
        else:
            changes.append(f"{flag(name)} was {_shown(value)} and is now {_shown(now.get(name))}")
    return changes


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _shown(value: object) -> str:
    return "not given" if value in (None, {}) else repr(value)


def _as_json(settings: Settings) -> dict[str, Any]:
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    # This list can be as long as the data, and no label depends on it.
    values["exclude_images"] = digest(settings.exclude_images) if settings.exclude_images else None
    values["wordnet"] = settings.wordnet.digest if settings.wordnet else None
    return dict(json.loads(json.dumps(values, sort_keys=True)))
