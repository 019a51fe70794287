"""Staging: from the readers' records to a checkpoint with one row for each image, whose names are 64-bit codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import pyarrow as pa
from pyspark.sql import functions as F

from pope_spark.errors import InputError
from pope_spark.execution import counter_names
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.counters import COUNTER_SCHEMA, Counters, with_counters
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.kernels.staging import count_repeats, merge_images, stage_records, staged_schema
from pope_spark.kernels.value_columns import find_several_values
from pope_spark.options.groups.reading import Limits

#: The driver holds every spelling until it can trim them, so that has a limit too: this many times `--max-names`.
_UNTRIMMED_FACTOR = 25
_HASHES_PER_TASK = 8_000_000
#: The task that merges a partition holds all of it in memory.
_MERGED_ROWS_PER_TASK, _MERGED_LABELS_PER_TASK = 250_000, 4_000_000


class ImageError(InputError):
    """A fault of one image, or of a row without an id. The pipeline knows no paths, so the caller adds the file."""

    def __init__(self, staged: ArrowDataset, image: str | None, complaint: str) -> None:
        super().__init__(f"image {image!r} {complaint}" if image else f"this row {complaint}")
        self.image = image or None
        rows = staged.to_spark().where(F.col("image").eqNullSafe(F.lit(self.image)))
        #: The number of the first input that has the image.
        self.source: int = rows.agg(F.min("source")).collect()[0][0] or 0


@dataclass(frozen=True)
class Staged:
    #: The columns of `kernels.staging.staged_schema`. This is a checkpoint, so the input is never read again.
    rows: ArrowDataset
    counters: Counters
    #: How many of the input's images `remove` keeps out of `rows`.
    removed: int = 0


def stage(
    execution: ExecutionContext, sources: Sequence[tuple[ArrowDataset, Mapping[str, str]]], limits: Limits
) -> Staged:
    """Read the input once. Each source is its records, and the names of its classes if the records hold class ids."""
    schema = staged_schema(pa.schema({item.name: item.type for records, _ in sources for item in records.schema}))
    encoded = union(
        records.map_batches(
            stage_records,
            schema,
            schema=schema,
            source=number,
            class_names=class_names,
            max_name_length=limits.max_name_length,
        )
        for number, (records, class_names) in enumerate(sources)
    )
    most_names = _UNTRIMMED_FACTOR * max(limits.max_names, Limits.max_names)
    rows, counters = execution.checkpoint_with_counters(encoded, most_names)
    if counters.table.num_rows >= most_names:
        raise InputError(
            f"The input has over {most_names:,} names even before trimming. Raise --max-names to allow more."
        )
    if (bad_rows := counters.count(counter_names.BAD_ROWS)) > limits.max_bad_rows:
        image, _, problem = counters.example(counter_names.BAD_ROWS).rpartition("\n")
        raise ImageError(rows, image, f"{problem}.\n{bad_rows_remedy(bad_rows, limits)}")
    return Staged(rows, counters)


def merge(execution: ExecutionContext, staged: Staged) -> Staged:
    """Merge the rows of each image into one.

    Most inputs have each image once. Finding that out from the ids' hashes is much cheaper than shuffling the rows.
    """
    rows = staged.counters.count(counter_names.STAGED_ROWS)
    if not (staged.counters.count(counter_names.LEFT_OUT_ROWS) or _has_repeats(execution, staged.rows, rows)):
        return staged

    partitions = max(
        min(execution.engine.parallelism, ceil(rows / 10_000)),
        ceil(rows / _MERGED_ROWS_PER_TASK),
        ceil(staged_values(staged) / _MERGED_LABELS_PER_TASK),
    )
    by_image, _ = execution.repartition(staged.rows, "hash", partitions)
    schema = with_counters(**{item.name: item.type for item in staged.rows.schema})
    merged, counters = execution.checkpoint_with_counters(by_image.map_batches(merge_images, schema, schema=schema))
    return Staged(merged, staged.counters + counters)


def _has_repeats(execution: ExecutionContext, rows: ArrowDataset, count: int) -> bool:
    """Two ids with one hash only cause a needless merge, which goes by the id itself."""
    hashes, _ = execution.repartition(rows.select("hash"), "hash", ceil(count / _HASHES_PER_TASK) or 1)
    return bool(hashes.map_batches(count_repeats, COUNTER_SCHEMA).sum_counters().count(counter_names.REPEATED_IDS))


def refuse_several_values(staged: Staged, column: str, complaint: str) -> None:
    """Raise `ImageError` if an image has more than one value in a staged column, if the rows have that column."""
    if column in staged.rows.schema.names:
        found = staged.rows.select("image", column).map_batches(find_several_values, COUNTER_SCHEMA, column=column)
        if (counters := found.sum_counters()).count(counter_names.CONFLICTING_IMAGES):
            raise ImageError(staged.rows, counters.example(counter_names.CONFLICTING_IMAGES), complaint)


def staged_values(staged: Staged) -> int:
    """Return how many integers the staged rows hold, as a measure of their size."""
    return staged.counters.count(counter_names.LABELS) + staged.counters.count(counter_names.STAGED_VALUES)


def bad_rows_remedy(count: int, limits: Limits) -> str:
    found = "1 row is bad" if count == 1 else f"{count:,} rows are bad"
    return f"{found}, and --max-bad-rows is {limits.max_bad_rows}. Fix the input, or raise it to skip such rows."
