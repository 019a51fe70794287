"""From the readers' records to one staged row for each image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pope_spark.errors import InputError
from pope_spark.kernels.codes import STAGED, merge_images, stage_records
from pope_spark.kernels.tally import Totals
from pope_spark.options.groups import Limits
from pope_spark.pipeline.workbench import (
    Workbench,
    data_rows,
    in_rounds,
    map_batches,
    map_groups,
    totals,
    union,
    with_hash,
)

#: The driver holds every spelling until it can trim them, so that has a limit too: this many times `--max-names`.
_UNTRIMMED_FACTOR = 25
_BUCKET_ROWS, _BUCKET_FACTS = 250_000, 4_000_000


class ImageError(InputError):
    """A fault of one image, or of a row without an id. The pipeline knows no paths, so the caller adds the place."""

    def __init__(self, staged: DataFrame, image: str | None, complaint: str) -> None:
        super().__init__(f"image {image!r} {complaint}" if image else f"this row {complaint}")
        self.image = image or None
        rows = staged.where(F.col("image").eqNullSafe(F.lit(self.image)))
        self.source: int = rows.agg(F.min("source")).collect()[0][0] or 0


@dataclass(frozen=True)
class Staged:
    """`rows` has the columns of `kernels.codes.STAGED` and `hash`. It is a snapshot: the input is not read again."""

    rows: DataFrame
    totals: Totals


def stage(bench: Workbench, sources: Sequence[tuple[DataFrame, Mapping[str, str]]], limits: Limits) -> Staged:
    """Each source is its records and its class names."""
    coded = (
        map_batches(
            records, stage_records, STAGED, source=number, class_names=names, max_name_length=limits.max_name_length
        )
        for number, (records, names) in enumerate(sources)
    )
    kept = bench.keep(union(coded))
    most = _UNTRIMMED_FACTOR * max(limits.max_names, Limits.max_names)
    staged = Staged(with_hash(data_rows(kept)), totals(kept, most))
    if staged.totals.table.num_rows >= most:
        raise InputError(f"The input has over {most:,} names even before trimming. Raise --max-names to allow more.")
    if (bad := staged.totals.count("bad rows")) > limits.max_bad_rows:
        image, _, problem = staged.totals.example("bad rows").rpartition("\n")
        raise ImageError(staged.rows, image, f"{problem}.\n{bad_rows_remedy(bad, limits)}")
    return staged


def merge(bench: Workbench, staged: Staged) -> Staged:
    """Most inputs have each image once. Finding that out is much cheaper than the shuffle that it spares."""
    rows, facts = staged.totals.count("staged rows"), staged.totals.count("facts")
    has_id = F.col("image").isNotNull()
    named = staged.rows.where(has_id)
    if not any(map(_has_repeats, in_rounds(bench, named, rows, F.col("hash")))):
        return staged

    buckets = max(bench.parallelism, -(-rows // _BUCKET_ROWS), -(-facts // _BUCKET_FACTS))
    bucketed = named.withColumn("bucket", F.pmod("hash", F.lit(buckets))).drop("hash")
    merged = union(
        [
            bench.keep(map_groups(part, "bucket", merge_images, STAGED))
            for part in in_rounds(bench, bucketed, max(rows, facts // 8), F.col("bucket"))
        ]
    )
    all_rows = with_hash(data_rows(merged))
    if staged.totals.count("bad rows"):
        all_rows = all_rows.unionByName(staged.rows.where(~has_id))
    return Staged(all_rows, staged.totals + totals(merged))


def bad_rows_remedy(count: int, limits: Limits) -> str:
    found = "1 row is bad" if count == 1 else f"{count:,} rows are bad"
    return f"{found}, and --max-bad-rows is {limits.max_bad_rows}. Mend the input, or raise it to leave such rows out."


def _has_repeats(rows: DataFrame) -> bool:
    # Two ids with one hash only cause a needless merge, which goes by the id itself.
    return not rows.groupBy("hash").count().where(F.col("count") > 1).isEmpty()
