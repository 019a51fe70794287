"""Read further columns of the questions, by which `score --by` breaks the metrics down.

Each reader returns those of `names` that its source has, as text, with one row for each question.
"""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from pope_spark.files.location import Location
from pope_spark.files.rows.table import FieldPath, Rows
from pope_spark.questions.coded import EncodedColumn, positions
from pope_spark.questions.manifest import Manifest

#: Keeps a user's column apart from the parts of a question, such as `label`, while both are in one table.
_PREFIX = "attribute "


def attribute_fields(rows: Rows, names: Collection[str]) -> dict[str, FieldPath]:
    """Return the fields to read from a question file, under the keys that `file_attributes` looks for."""
    return {_PREFIX + name: path for name in names if (path := rows.find_path(name))}


def file_attributes(table: pa.Table) -> dict[str, EncodedColumn]:
    names = [name for name in table.column_names if name.startswith(_PREFIX)]
    return {name.removeprefix(_PREFIX): EncodedColumn.of(table[name]) for name in names}


def probe_attributes(probes: pa.Table | pa.RecordBatch, names: Collection[str]) -> dict[str, EncodedColumn]:
    return {name: EncodedColumn.of(probes[name].cast(pa.string())) for name in names if name in probes.schema.names}


def export_attributes(
    manifest: Manifest, paths: Collection[Location], names: Collection[str]
) -> dict[str, EncodedColumn]:
    """Read the questions that `paths` select from an export's manifest."""
    stored = [name for name in manifest.column_names() if name in names]
    return probe_attributes(pa.Table.from_batches(manifest.batches(paths, stored)), stored) if stored else {}


def frequency_attribute(objects: EncodedColumn, subsets: EncodedColumn, frequencies: pa.Table) -> EncodedColumn:
    """Look up each question's object in a run's table `frequencies`, in which each subset has its own rows."""
    names = EncodedColumn.concat([objects, EncodedColumn.of(frequencies["object"])]).distinct()
    parts = EncodedColumn.concat([subsets, EncodedColumn.of(frequencies["subset"])]).distinct()
    keys = pa.array(parts.codes.astype(np.int64) * len(names.values) + names.codes)
    rows = positions(keys[: len(objects)], keys[len(objects) :])
    return EncodedColumn(rows, frequencies["image_count"].combine_chunks().cast(pa.large_string()))


def concat_attributes(parts: list[tuple[Mapping[str, EncodedColumn], int]]) -> dict[str, EncodedColumn]:
    """Concatenate the attributes of several sets, each given with its length. What a set lacks is null."""
    names = dict.fromkeys(name for attributes, _ in parts for name in attributes)
    return {
        name: EncodedColumn.concat([found.get(name, EncodedColumn.constant(None, rows)) for found, rows in parts])
        for name in names
    }
