"""Give the selected probes their question ids, and write them in one format together with the manifest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from pope_spark.exports.card import CARD_FILE, data_card
from pope_spark.exports.destination import Destination, Staging, staged_output
from pope_spark.exports.disk_sort import KEY
from pope_spark.exports.formats.parquet import questions_writer
from pope_spark.exports.formats.writer import Writer
from pope_spark.exports.image_files import ImageFiles
from pope_spark.exports.ordering import OrderedProbes, ProbeBatch
from pope_spark.exports.question_counts import QuestionCounts, count_by_object
from pope_spark.exports.selection import Selection
from pope_spark.files.json_writer import Column
from pope_spark.questions.manifest import QUESTIONS_FILE, write_manifest
from pope_spark.registry import EXPORT_FORMATS
from pope_spark.results.export import HistoryStep

if TYPE_CHECKING:
    from pope_spark.storage.run import Run


#: The subfolder of an export into which images that are embedded in a dataset are extracted.
IMAGES_FOLDER = "pictures"


def writer_class(to: str) -> type[Writer]:
    """Import and return the writer for a value of `--to`."""
    module, _, name = EXPORT_FORMATS[to].partition(".")
    return cast(type[Writer], getattr(import_module(f"{__package__}.formats.{module}"), name))


def write_export(
    run: Run, history: Sequence[HistoryStep], selection: Selection, files: ImageFiles, destination: Destination
) -> dict[str, Any]:
    """Write the probes that `selection` picks from `run`, and return the manifest's content.

    A failure while writing leaves the output as it was.
    """
    counts = QuestionCounts(selection.splits, selection.strategies)
    with staged_output(destination) as staging:
        folder, scratch = staging.folder, staging.scratch
        with ExitStack() as stack:
            writer = writer_class(destination.to)(run, destination.dataset, folder, scratch, stack)
            probes = OrderedProbes(run, selection, files, scratch)
            batches = stack.enter_context(closing(probes.batches()))

            def paths_of(images: Column) -> Column:
                with files.counting_missing(probes.filter):
                    return files.paths.paths(images)

            _write_all(_add_question_ids(batches, paths_of, counts, writer.restarts_ids_per_strategy), writer)
            selection.check(counts.total)
            writer.image_root = files.paths.unpack((scratch if writer.embeds_images else folder) / IMAGES_FOLDER)
            writer.finish([strategy for strategy in selection.strategies if counts.of_strategy(strategy)])
        layout: dict[str, Any] = {"files": dict(sorted(writer.question_files.items()))}
        if selection.run_splits:
            layout["file_splits"] = dict(sorted(writer.file_splits.items()))
        return finish_export(staging, history, selection, counts, destination, layout, writer.configs())


def finish_export(
    staging: Staging,
    history: Sequence[HistoryStep],
    selection: Selection,
    counts: QuestionCounts,
    destination: Destination,
    layout: dict[str, Any],
    configs: list[dict[str, Any]],
) -> dict[str, Any]:
    """Write the manifest, and return its content. With `configs` for `datasets`, also write a data card.

    `layout` has the manifest's entries that describe the files.
    """
    record = selection.record
    if configs:
        (staging.folder / CARD_FILE).write_bytes(data_card(destination.dataset, history, selection, counts, configs))
    metadata = {
        "to": destination.to,
        "run": record.run_id,
        "probes_fingerprint": record.probes_fingerprint,
        "template": record.settings.template,
        "strategies": {name: rows for name in selection.strategies if (rows := counts.of_strategy(name))},
        **layout,
    }
    if selection.run_splits:
        metadata["splits"] = {name: rows for name in selection.splits if (rows := counts.of_split(name))}
    if "shard_rows" in layout:
        metadata["seed"] = selection.seed
    if models := record.labelled_by:
        metadata["labelled_by"] = models
    metadata["checksums"] = staging.checksums()
    return write_manifest(staging.folder, metadata, metadata["checksums"])


def _write_all(batches: Iterable[ProbeBatch], writer: Writer) -> None:
    """Write each batch to the format's files and to the manifest in the background, while the next is sorted."""
    manifest_writer = None
    pending: list[Future[None]] = []
    with ThreadPoolExecutor(2) as threads:
        for strategy, questions in batches:
            if manifest_writer is None:
                manifest_writer = questions_writer(writer.file(QUESTIONS_FILE), questions.schema)
                writer.open_files.enter_context(manifest_writer)
            for future in pending:
                future.result()
            pending = [
                threads.submit(writer.write, strategy, questions),
                threads.submit(manifest_writer.write_table, questions),
            ]
        for future in pending:
            future.result()


def _add_question_ids(
    batches: Iterable[ProbeBatch], paths_of: Callable[[Column], Column], counts: QuestionCounts, restart_ids: bool
) -> Iterator[ProbeBatch]:
    """Add `question_id`, `row` and `image_path` to each non-empty batch, and count its questions in `counts`."""
    for strategy, probes in batches:
        if not probes.num_rows:
            continue
        positions = np.arange(probes.num_rows, dtype=np.int64)
        added = {
            "question_id": positions + 1 + (counts.of_strategy(strategy) if restart_ids else counts.total),
            "row": positions + counts.of_strategy(strategy),
            "image_path": paths_of(probes["image"]),
        }
        counts.add(strategy, count_by_object(probes, "split"))
        yield strategy, pa.table(added | {name: probes[name] for name in probes.column_names if name != KEY})
