"""Find and decode the columns that may say "no" or "unsure" of a table's objects. `verdicts.py` judges them.

A decoded row has up to three of them, each a list with a value for each name, or with one value for all:

- `verdict`: text that must say yes, no or unknown.
- `label`: text that may say so, or may name or number a class.
- `score`: numbers, with NaN for a missing one and infinity for anything else.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.tables.box_columns import parsed_numbers
from pope_spark.annotations.tables.header import Header
from pope_spark.annotations.tables.lists import as_text, cell_items, chosen_items, lists_of, null_where, shape_of
from pope_spark.arrays.ragged import Array, list_lengths
from pope_spark.files.data_sets import class_names
from pope_spark.files.rows.field_paths import is_index
from pope_spark.files.rows.table import Cells, FieldPath
from pope_spark.options.groups.reading import ReadOptions

VERDICT_TYPES = {"verdict": pa.list_(pa.string()), "label": pa.list_(pa.string()), "score": pa.list_(pa.float64())}
#: The names that are tried without an option, best first. A list may also have a name's plural.
USUAL_NAMES = {"verdict": ("present",), "label": ("label",), "score": ("confidence", "score")}


def named_columns(options: ReadOptions) -> dict[str, str]:
    """Return the column that an option names for a role, or `none`."""
    named = {"verdict": options.label_column, "score": options.score_column}
    return {role: name for role, name in named.items() if name is not None}


def candidate_names(options: ReadOptions) -> dict[str, tuple[str, ...]]:
    """Return the names to try for each role."""
    named = named_columns(options)
    names = USUAL_NAMES | {role: () if name == "none" else (name,) for role, name in named.items()}
    if "verdict" in named:
        names["label"] = ()
    if "score" not in named:
        names["score"] = tuple(name for name in names["score"] if name != options.label_column)
    return names


@dataclass(frozen=True)
class VerdictColumns:
    """A table's columns of this kind. It is pickled and sent to executors."""

    #: The paths of each role. There are several only where a late record may bring any of them.
    paths: Mapping[str, Sequence[FieldPath]]
    #: The column of each role that the table is known to have.
    titles: Mapping[str, str]
    #: The words for which the numbers in a Hugging Face `ClassLabel` stand.
    words: Mapping[str, Sequence[str]]

    @property
    def fields(self) -> dict[str, FieldPath]:
        return {f"{role} {number}": path for role, paths in self.paths.items() for number, path in enumerate(paths)}

    def read(self, cells: Mapping[str, Cells], names: pa.Array) -> dict[str, pa.Array]:
        columns, counts = {}, list_lengths(names)
        for role, paths in self.paths.items():
            values = [
                value_lists(role, cells[f"{role} {number}"], counts, self.words.get(role))
                for number in range(len(paths))
            ]
            columns[role] = pc.coalesce(*values) if len(values) > 1 else values[0]
        return columns


def verdict_columns(
    header: Header, objects: FieldPath, options: ReadOptions, are_facts: bool = False
) -> VerdictColumns:
    """Find the columns beside the field `objects`. Beside a list of objects, only a list counts, unless it is named."""
    named, names = named_columns(options), candidate_names(options)
    if are_facts and "verdict" not in named:
        names |= {"verdict": ("label", "present"), "label": ()}
    has_lists = header.shape_of(objects) != "value"
    parent = objects[:-1] if not is_index(objects[-1]) else ()
    paths: dict[str, list[FieldPath]] = {}
    titles = {}
    for role, usual in names.items():
        is_named = role in named or (are_facts and role == "verdict")
        spellings = usual if is_named else [*usual, *(f"{name}s" for name in usual)]
        siblings = [(*parent, name) for name in spellings if parent and header.has((*parent, name))]
        for path in (*siblings, *filter(None, map(header.find, spellings))):
            shape = header.shape_of(path)
            fits = shape == "list" or (shape == "value" and (not has_lists or path in siblings))
            if path != objects and (is_named or fits) and not (role == "label" and "verdict" in titles):
                paths[role], titles[role] = [path], ".".join(path)
                break
        else:
            late = [(*parent, name) for name in usual if (*parent, name) != objects]
            if late and header.is_open_ended and (not has_lists or (parent and role == "score")):
                paths[role] = late
    words = {role: found for role in titles if (found := class_names(header.first, paths[role][0]))}
    return VerdictColumns(paths, titles, words)


def value_lists(role: str, cells: Cells, name_counts: Array, words: Sequence[str] | None = None) -> pa.Array:
    """Decode one column. A row without any value is null."""
    if not isinstance(cells, list) and cells.null_count == len(cells):
        return pa.nulls(len(cells), VERDICT_TYPES[role])
    lengths, items = cell_items(cells)
    if role == "score" and (pa.types.is_floating(items.type) or pa.types.is_integer(items.type)):
        numbers = items.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        # A 32-bit 0.7 is a little less than the 0.7 that the user types.
        values = pa.array(numbers if items.type == pa.float64() else numbers.round(7), from_pandas=True)
    else:
        values = as_text(items)
        if len(values) == len(lengths) and (lengths == 1).all():
            lengths, values = _split_texts(values, name_counts)
        if role == "score":
            values = pa.array(parsed_numbers(pc.replace_substring(values, ",", ".")), from_pandas=True)
        elif words:
            numbered = pa.array(map(str, range(len(words))))
            values = pc.coalesce(pa.array(words).take(pc.index_in(values, numbered)), values)
    lists = lists_of(lengths, values)
    if values.null_count or not lengths.all():
        return null_where(lists, shape_of(lists).where(np.asarray(values.is_valid())).lengths == 0)
    return lists


def _split_texts(cells: pa.Array, name_counts: Array) -> tuple[Array, pa.Array]:
    """Split the cells that hold a list as text: those in brackets, and those beside several names."""
    is_list = np.asarray(pc.or_(pc.starts_with(cells, "["), pc.starts_with(cells, "{")).fill_null(False))
    if (name_counts > 1).any():
        has_decimal_comma = np.asarray(pc.match_substring_regex(cells, "^0,[0-9]{2,}$|^0,[2-9]$").fill_null(True))
        is_list |= (name_counts > 1) & ~has_decimal_comma
    if not is_list.any():
        return np.ones(len(cells), np.int64), cells
    joined = pc.replace_substring_regex(cells, r"""np\.\w+\(|[\s,;|\[\](){}"']+""", "\0")
    lists = pc.split_pattern(pc.if_else(is_list, joined, cells), "\0")
    lists = chosen_items(lists, np.asarray(pc.not_equal(lists.flatten(), "")))
    return list_lengths(lists), lists.flatten()
