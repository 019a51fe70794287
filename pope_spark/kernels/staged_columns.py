"""The optional columns of the staged rows, which strategies and options ask for by name.

Each is a list of 64-bit integers. The lists of an image's rows are joined, in no fixed order, when the rows are merged.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from pope_spark.arrays.ragged import Ragged
from pope_spark.execution import counter_names
from pope_spark.execution.counters import TaskCounters
from pope_spark.kernels.boxes import INSTANCES, stage_boxes
from pope_spark.kernels.facts import FACT_RECORDS, stage_facts
from pope_spark.kernels.label_codes import EncodedColumn, LabelEncoder
from pope_spark.kernels.value_columns import PART, stage_sizes, stage_values
from pope_spark.registry import BOXES, FACTS, PARTS, SIZES, SPLIT_KEYS, SPLITS

_TEXTS = pa.list_(pa.string())
#: The records and the staged rows also have this struct, under `--keep-columns`. An image has one value of each field.
KEPT = "kept"


@dataclass(frozen=True)
class StagedColumn:
    name: str
    #: The column of the readers' records that it is made from. If that is a list of strings, a user's table supplies
    #: it from its own column of that name.
    source: pa.Field
    #: Takes that column, the image ids, the encoder of names, and the task's counters.
    encode: Callable[[pa.Array, pa.Array, LabelEncoder, TaskCounters], EncodedColumn]
    #: If a strategy needs it: what an input lacks, and what to do, worded to follow "a.json has no ...".
    lacking: str = ""

    def staged(
        self, records: pa.RecordBatch, images: pa.Array, encoder: LabelEncoder, counters: TaskCounters
    ) -> Ragged:
        """Return the column for a batch of records, and count `STAGED_VALUES`, `usable_in` it and `digest_of` it."""
        has_source = self.source.name in records.schema.names
        given = records[self.source.name] if has_source else pa.nulls(len(records), self.source.type)
        encoded = self.encode(given, images, encoder, counters)
        counters.add(counter_names.STAGED_VALUES, len(encoded.values.values))
        counters.add(counter_names.usable_in(self.name), encoded.usable)
        counters.add_digests(counter_names.digest_of(self.name), encoded.digests)
        return encoded.values


STAGED_COLUMNS = {
    column.name: column
    for column in (
        StagedColumn(
            BOXES,
            pa.field("instances", INSTANCES),
            stage_boxes,
            "boxes with the size of their image, and only boxes prove a `count` or a `position`.\n"
            "For a table with a column of boxes, say what their numbers are with --box-format. "
            "For a table of `ingest` without them, run that again.",
        ),
        StagedColumn(
            FACTS,
            pa.field("facts", FACT_RECORDS),
            stage_facts,
            'false facts, and a "no" is never inferred from a fact that is missing.\n'
            "--strategies fact needs a table of image, object, predicate, anchor and label, with labels that say no.",
        ),
        StagedColumn(PARTS, PART, partial(stage_values, reported_as=PARTS)),
        StagedColumn(SPLITS, pa.field("split", _TEXTS), partial(stage_values, reported_as=SPLITS)),
        StagedColumn(SPLIT_KEYS, pa.field("split_key", _TEXTS), stage_values),
        StagedColumn(SIZES, pa.field("size", pa.list_(pa.float64())), stage_sizes),
    )
}


def staged_columns_in(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if name in STAGED_COLUMNS]


def optional_fields(schema: pa.Schema) -> list[pa.Field]:
    """Return the fields of staged rows that not every job has."""
    return [item for item in schema if item.name in (*STAGED_COLUMNS, KEPT)]
