"""`verify`'s query plan: a quick screening of all probes, and then the checks of `checks.py` on what it flags."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from math import ceil

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pope_spark.execution import counter_names
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.kernels.image_columns import ImageColumns, describe_images
from pope_spark.kernels.screening import ASSERTIONS, FLAGGED_IMAGES, flag_images, label_assertions, probe_assertions
from pope_spark.pipeline import checks
from pope_spark.pipeline.staging import Staged, staged_values
from pope_spark.pipeline.vocabulary import NameCounts
from pope_spark.registry import ABOUT_CLAIMS, MATCHING, PER_IMAGE
from pope_spark.rules.settings import Settings

ASSERTIONS_PER_TASK = 2_000_000
#: About so many rows are shuffled for each flagged image.
_ROWS_PER_FLAGGED_IMAGE = 8


@dataclass
class _Faults:
    """The queries whose rows are faults, under the names that `verify` reports."""

    labels: list[DataFrame] = field(default_factory=list)
    repeats: list[DataFrame] = field(default_factory=list)
    pairs: list[DataFrame] = field(default_factory=list)


def check_probes(
    execution: ExecutionContext,
    stored: ArrowDataset,
    probe_counts: Mapping[str, int],
    staged: Staged,
    name_counts: NameCounts,
    settings: Settings,
    image_columns: ImageColumns,
) -> tuple[dict[str, checks.Finding], int]:
    """Check the stored probes against the staged annotations. Return what each check finds, and the probes' digest."""
    assertions = sum(probe_counts.values()) + 2 * staged.counters.count(counter_names.LABELS) + 1
    flagged, digest = _screen(execution, stored, staged.rows, name_counts, settings.verified, assertions)

    probes, images = stored.to_spark(), staged.rows.to_spark()
    is_per_image, about_existence = (
        F.col("strategy").isin(*PER_IMAGE),
        probes.where(~F.col("strategy").isin(*ABOUT_CLAIMS)),
    )
    faults = _Faults()
    if not flagged.isEmpty():
        for hashes in _in_rounds(execution, flagged, _ROWS_PER_FLAGGED_IMAGE * flagged.count(), F.col("hash")):
            part = about_existence.withColumn("hash", F.xxhash64("image")).join(hashes, "hash", how="left_semi")
            labels = images.join(hashes, "hash", how="left_semi")
            faults.labels.append(checks.wrong_labels(part, labels, name_counts, settings.verified))
            faults.repeats.append(checks.repeated_questions(part))
            faults.pairs.append(checks.broken_pairs(part.where(is_per_image)))
    for strategy in settings.chosen:
        size, own = probe_counts.get(strategy.name, 0), probes.where(F.col("strategy") == strategy.name)
        if strategy.matches_images:
            broken = checks.broken_pairs if strategy.asks_existence else checks.broken_groups
            faults.pairs += map(broken, _in_rounds(execution, own, size, F.xxhash64("object")))
        if not strategy.asks_existence:
            wrong_labels = import_module(f"{__package__}.{strategy.module}").wrong_labels
            size += staged_values(staged)
            rounds = (_in_rounds(execution, frame, size, F.xxhash64("image")) for frame in (own, images))
            for part, labels in zip(*rounds, strict=True):
                faults.labels.append(wrong_labels(part, labels, name_counts))
                faults.repeats.append(checks.repeated_claims(part))
    findings = {name: checks.finding(queries) for name, queries in vars(faults).items()}
    for check, queries in _wrong_descriptions(execution, probes, staged.rows, probe_counts, image_columns).items():
        findings[check] = checks.finding(queries)
    return findings, digest


def _wrong_descriptions(
    execution: ExecutionContext,
    probes: DataFrame,
    rows: ArrowDataset,
    probe_counts: Mapping[str, int],
    columns: ImageColumns,
) -> dict[str, list[DataFrame]]:
    """Return the queries for the checks `splits`, `subsets` and `columns`, for those that apply to the run."""
    schema = pa.schema([("image", pa.string()), *columns.fields])
    images = rows.map_batches(describe_images, schema, columns=columns).to_spark()
    size, faults = sum(probe_counts.values()) // 4, defaultdict(list)
    for name in schema.names[1:]:
        rounds = (_in_rounds(execution, frame, size, F.xxhash64("image")) for frame in (probes, images))
        for part, described in zip(*rounds, strict=True):
            check = f"{name}s" if name in ("split", "subset") else "columns"
            faults[check].append(checks.wrong_descriptions(part, described, name))
    if columns.splitter and (size := sum(probe_counts.get(name, 0) for name in MATCHING)):
        grouped = probes.where(F.col("strategy").isin(*MATCHING))
        faults["splits"] += map(checks.groups_across_splits, _in_rounds(execution, grouped, size, F.xxhash64("object")))
    return faults


def _screen(
    execution: ExecutionContext,
    probes: ArrowDataset,
    rows: ArrowDataset,
    name_counts: NameCounts,
    verified: bool,
    assertions: int,
) -> tuple[DataFrame, int]:
    """Return the `hash` of each image that may fail a check, and the probes' digest."""
    both = [
        probes.map_batches(probe_assertions, ASSERTIONS, objects=name_counts.ids_by_key()),
        rows.map_batches(label_assertions, ASSERTIONS, name_index=name_counts.name_index, verified=verified),
    ]
    by_image, counters = execution.repartition(union(both), "hash", ceil(assertions / ASSERTIONS_PER_TASK))
    flagged = execution.checkpoint(by_image.map_batches(flag_images, FLAGGED_IMAGES, verified=verified))
    return flagged.to_spark(), counters.digest(counter_names.PROBE_DIGEST)


def _in_rounds(execution: ExecutionContext, frame: DataFrame, rows: int, key: Column) -> list[DataFrame]:
    """Split the frame by `key` into parts that an engine which shuffles in memory can run one after another."""
    limit = execution.engine.max_shuffle_rows
    if limit is None or rows <= limit:
        return [frame]
    rounds = ceil(rows / limit)
    return [frame.where(F.pmod(key, F.lit(rounds)) == number) for number in range(rounds)]
