"""The job of `export --shard-rows`: route the probes to buckets, count them, and let a task write each bucket.

The tasks write under random names into the export's staging area. The driver then only renames the files of the
attempts that succeeded.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from pope_spark.arrays.ragged import Array
from pope_spark.engines import start_engine
from pope_spark.errors import InputError
from pope_spark.execution.counters import COUNTER_SCHEMA, Counters
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.execution.file_context import FileExecutionContext
from pope_spark.execution.stages import showing_stages
from pope_spark.execution.task_directory import TaskDirectory, WrittenFile
from pope_spark.exports.destination import Destination, Staging, staged_output
from pope_spark.exports.export_folder import finish_export, writer_class
from pope_spark.exports.formats.writer import RowContext, dataset_config
from pope_spark.exports.image_files import ImageFiles
from pope_spark.exports.probe_filter import ProbeFilter
from pope_spark.exports.question_counts import NO_SPLIT, TRAIN, QuestionCounts
from pope_spark.exports.selection import Selection
from pope_spark.exports.shards import buckets as kernels
from pope_spark.exports.shards.buckets import BUCKET, Buckets
from pope_spark.exports.shards.shard_writer import BAD_IMAGES, QUESTION_TABLES, ShardWriter
from pope_spark.files.location import Location
from pope_spark.options.groups.engine import EngineOptions
from pope_spark.progress import stage
from pope_spark.questions.manifest import MANIFEST_FOLDER
from pope_spark.results.export import HistoryStep
from pope_spark.storage.run import Run, dataset_of
from pope_spark.storage.tables import PROBES

#: A task holds one bucket in memory, so no bucket is planned larger than the first number, whatever the shards' size.
#: Smaller shards share a bucket of about the second, which keeps the shuffle's partitions few.
LARGEST_BUCKET_ROWS, SHARED_BUCKET_ROWS = 1_000_000, 500_000
#: Copying images is slow, so even a small set needs enough buckets for all the cores.
SHARED_BUCKET_ROWS_WITH_IMAGES = 10_000
#: Buckets are drawn by hash and differ in size. With this much room, hardly any overflows into one more shard.
_BUCKET_FILL = 0.97


def write_shards(
    run: Run,
    history: Sequence[HistoryStep],
    selection: Selection,
    files: ImageFiles,
    destination: Destination,
    shard_rows: int,
    engine_options: EngineOptions,
) -> dict[str, Any]:
    """Like `export_folder.write_export`, but in shards of at most `shard_rows` rows."""
    output, writer_type = destination.output, writer_class(destination.to)
    if output.scheme.needs_spark:
        raise InputError(
            f"--output {output}: only Spark can open this storage, and shards are written by the tasks' Python.\n"
            "Choose s3://, or a folder that the driver and the executors have mounted."
        )
    shared_rows = SHARED_BUCKET_ROWS_WITH_IMAGES if writer_type.embeds_images else SHARED_BUCKET_ROWS
    buckets = _plan_buckets(run, selection, shard_rows * max(1, shared_rows // shard_rows))
    context = RowContext.of(run.metadata, files.paths.root)
    with staged_output(destination) as staging:
        # The engine stops first, so that no task is still writing when its folder is removed.
        with _execution(run, staging, output, engine_options) as (execution, directory):
            with stage("Shuffling the questions"):
                by_strategy = (dataset_of(run, PROBES.name, execution, name) for name in selection.strategies)
                found = selection.exclusions.find(by_strategy) if selection.exclusions else None
                chosen = selection.probe_filter(found, files)
                shuffled = _shuffle(run, selection, chosen, buckets, execution)
                counts, sizes = _count(shuffled, selection, buckets)
            selection.check(counts.total)
            first_ids = np.cumsum([1, *sizes]).tolist()
            with stage("Writing the shards"):
                writer = ShardWriter(
                    directory, shard_rows, selection.seed, first_ids, files.paths, writer_type, context
                )
                written = shuffled.map_batches(writer, COUNTER_SCHEMA).sum_counters()
            with files.counting_missing(chosen):
                if written.count(BAD_IMAGES):
                    raise InputError(written.example(BAD_IMAGES))

        folders = {split: _folder("data", split) for split in buckets.splits if counts.of_split(split)}
        ends = {split: first_ids[buckets.of_split(split).stop] for split in folders}
        layout = {
            "files": dict.fromkeys(["data", *folders.values()]),
            "file_splits": {folder: split for split, folder in folders.items() if split != NO_SPLIT},
            "shard_rows": shard_rows,
            "question_tables": _name_shards(directory.reported(written), ends, bool(writer_type.shard_suffix), staging),
        }
        for name, content in writer_type.index_files(destination.dataset, folders).items():
            (staging.folder / name).write_bytes(content)
        suffix = writer_type.shard_suffix or ".parquet"
        configs = [dataset_config("default", {split or TRAIN: f"{path}/*{suffix}" for split, path in folders.items()})]
        return finish_export(staging, history, selection, counts, destination, layout, configs)


def _plan_buckets(run: Run, selection: Selection, bucket_rows: int) -> Buckets:
    """Give each split enough buckets for its expected size. Nothing here may depend on the engine."""
    capacity = min(bucket_rows, LARGEST_BUCKET_ROWS)
    rows = _expected_rows(run, selection)
    expected = [rows * selection.run_splits.get(split, 1) / capacity for split in selection.splits]
    counts = [1 if each <= 1 else math.ceil(each / _BUCKET_FILL) for each in expected]
    return Buckets(selection.splits, counts, selection.seed)


def _expected_rows(run: Run, selection: Selection) -> float:
    stored: dict[str, float] = {strategy: run.metadata.probes[strategy] for strategy in selection.strategies}
    if selection.keeps_one_strategy_per_image:
        stored |= {strategy: stored[strategy] / len(selection.per_image) for strategy in selection.per_image}
    return float(sum(stored.values()))


@contextmanager
def _execution(
    run: Run, staging: Staging, output: Location, options: EngineOptions
) -> Iterator[tuple[FileExecutionContext, TaskDirectory]]:
    """Start an engine, and yield its context and the folder for shards. Refuse if tasks cannot write there."""
    folder = staging.task_folder
    marker = folder / "marker"
    marker.create().close()
    with start_engine(options, [run.folder], "no") as engine, showing_stages(engine):
        execution = FileExecutionContext(engine, folder / "shuffle", marker)
        if not engine.is_local and (failure := execution.write_failure()):
            raise InputError(
                f"--shard-rows has the tasks write the shards, but the executors' Python cannot write to {output}: "
                f"{failure}\nChoose an --output that they and the driver share, such as s3:// or a mounted folder, "
                "or leave --shard-rows out."
            )
        yield execution, TaskDirectory.at(folder / "shards", marker)


def _shuffle(
    run: Run, selection: Selection, chosen: ProbeFilter, buckets: Buckets, execution: FileExecutionContext
) -> ArrowDataset:
    """Return the chosen probes with one bucket in each partition. Some of their groups may still be incomplete."""
    assigned = [pa.field("split", pa.string())] if selection.adds_train_split else []
    schema = pa.schema([*kernels.shuffled_schema(pa.schema([*selection.stored_schema, *assigned])), *COUNTER_SCHEMA])
    may_repeat = any(map(selection.may_repeat, selection.strategies))

    probes = dataset_of(run, PROBES.name, execution).select(*selection.stored_schema.names)
    probes = probes.map_batches(
        kernels.choose_probes, schema, chosen=chosen, buckets=None if may_repeat else buckets, schema=schema
    )
    counters = Counters.empty()
    if may_repeat:
        partitions = math.ceil(_expected_rows(run, selection) / SHARED_BUCKET_ROWS)
        probes, counters = execution.repartition(probes, BUCKET, partitions)
        probes = probes.map_batches(kernels.drop_repeats, schema, buckets=buckets, schema=schema)
    shuffled, more_counters = execution.repartition(probes, BUCKET, len(buckets))
    selection.counters += counters + more_counters
    return shuffled


def _count(shuffled: ArrowDataset, selection: Selection, buckets: Buckets) -> tuple[QuestionCounts, Array]:
    """Return the counts of the export, and the number of questions in each bucket."""
    narrow = shuffled.select(*(name for name in kernels.COUNTED_COLUMNS if name in shuffled.schema.names))
    counters = narrow.map_batches(kernels.count_questions, COUNTER_SCHEMA, buckets=buckets).sum_counters()
    selection.counters += counters
    counts = QuestionCounts(selection.splits, selection.strategies)
    for strategy in selection.strategies:
        for label in ("yes", "no"):
            rows = counters.rows(kernels.questions_of(strategy, label))
            cells = {"split": pa.array(buckets.splits).take(rows["key"]), "label": pa.repeat(label, len(rows))}
            counts.add(strategy, pa.table(cells | {"object": rows["text"], "amount": rows["amount"]}))
    return counts, counters.by_id(kernels.BUCKET_SIZES, len(buckets))


def _name_shards(files: list[WrittenFile], ends: dict[str, int], has_own_layout: bool, staging: Staging) -> list[str]:
    """Give the tasks' files their names in the export, and return those of the tables of questions in order.

    `ends` has the first question id after each split.
    """
    numbers: Counter[str] = Counter()
    question_tables = []
    for file in sorted(files, key=lambda file: file.key):
        split, suffix = next(split for split, end in ends.items() if file.key < end), file.location.suffix
        is_question_table = file.location.parent.name == QUESTION_TABLES
        # Beside a format's own layout, the tables are the manifest's. Otherwise they are the shards too.
        folder = _folder(MANIFEST_FOLDER if is_question_table and has_own_layout else "data", split)
        name = f"{folder}/part-{numbers[folder]:05d}{suffix}"
        numbers[folder] += 1
        staging.add(file.location, name, file.size_bytes)
        if is_question_table:
            question_tables.append(name)
    return question_tables


def _folder(top: str, split: str) -> str:
    return top if split == NO_SPLIT else f"{top}/{split}"
