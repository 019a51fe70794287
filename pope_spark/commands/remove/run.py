"""`remove`: a new run without some images."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from pope_spark.annotations.side_files.readers import read_image_lists
from pope_spark.commands.remove.options import RemoveOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.run_choice import opened_backend
from pope_spark.execution import counter_names
from pope_spark.execution.counters import Counters
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.kernels.hashes import as_hex
from pope_spark.kernels.revisions import ImageSet, filter_images
from pope_spark.kernels.texts import digest_probes
from pope_spark.pipeline.image_lists import ImageLists
from pope_spark.pipeline.revisions import probe_counters, rows_of_images, with_their_pairs
from pope_spark.progress import stage
from pope_spark.results import RemoveResult
from pope_spark.rules.names import matching_advice
from pope_spark.storage.job import start_job
from pope_spark.storage.removed_images import as_table, removed_images, without_their_corrections
from pope_spark.storage.run import Run, dataset_of, run_at, stored_table
from pope_spark.storage.run_writer import foreign_changes, settle_foreign_changes, writing_run
from pope_spark.storage.stored_settings import digest
from pope_spark.storage.tables import PROBES, REMOVED, SKIPPED


@command(RemoveOptions)
def remove(options: RemoveOptions) -> RemoveResult:
    with opened_backend(options.tables, options) as (backend, options):
        return _remove(run_at(backend), options)


def _remove(base: Run, options: RemoveOptions) -> RemoveResult:
    base.batches(PROBES.name)  # fails at once if the run has none, or they are damaged
    match = options.match_images
    lists = ImageLists("--images", read_image_lists(options.images, "--images", may_be_empty=True), match)
    listed, earlier = lists.images.hashes[match], removed_images(base)
    new = np.setdiff1d(listed, earlier.hashes.get(match, listed[:0]))
    result: RemoveResult = {
        "run_id": base.id,
        "unchanged": True,
        "images_listed": len(listed),
        "images_removed": 0,
        "probes_removed": 0,
        "statistics_kept": True,
        "probes_fingerprint": base.metadata.probes_fingerprint,
    }
    if not len(new):
        settle_foreign_changes(base, options.restore, "vacuum")
        return result

    with start_job(base.folder, options, may_be_nested=True) as job:
        run_id, base = job.run_id, Run(job.backend, base.metadata, is_last=True)
        probes, skipped = (dataset_of(base, table.name, job.execution) for table in (PROBES, SKIPPED))
        with stage("Finding the images"):
            _check_lists_match(lists, [probes, skipped], earlier, base, options.allow_missing)
            images, found = with_their_pairs([probes, skipped], ImageSet({match: new}))
            deleted = probe_counters([rows_of_images(probes, images)])
        record = replace(base.metadata.with_probes(deleted, -1), command="remove", engine=job.engine.name)
        if options.restore or not _is_already_deleted(base, images, record.probes_fingerprint):
            settle_foreign_changes(base, options.restore, run_id)
        known = ImageSet({**earlier.hashes, match: np.union1d(listed, earlier.hashes.get(match, listed))})
        record = replace(
            record,
            stored_settings=without_their_corrections(record.stored_settings, known),
            statistics={**record.statistics, "removed_by": run_id},
            batches=[*record.batches, digest("remove", match, new.tolist())],
        )
        with writing_run(job.backend, run_id, base) as writer:
            for table in (SKIPPED, PROBES):
                with stage(f"Rewriting {table.name}"):
                    writer.delete(record.table(table.name), images, job.execution)
            writer.write(REMOVED, [as_table(known)])
            record = writer.finish(record)
    gone = sum(base.metadata.probes.values()) - sum(record.probes.values())
    return {
        **result,
        "run_id": run_id,
        "unchanged": False,
        "images_removed": found,
        "probes_removed": gone,
        "probes_fingerprint": record.probes_fingerprint,
    }


def _check_lists_match(
    lists: ImageLists, tables: list[ArrowDataset], earlier: ImageSet, base: Run, allow_missing: bool
) -> None:
    found, ids = lists.find(tables), pa.array(lists.ids, pa.string())
    if lists.match in earlier.hashes:  # a list that has grown since the last removal still matches by its old ids
        removed = ImageSet({lists.match: earlier.hashes[lists.match]})
        found.ids.update(ids.filter(removed.has(ids)).to_pylist())
    otherwise = "To keep images that have no probes yet out of later appends, use --allow-missing."
    lists.check(found, f"run {base.id}", f"{matching_advice(lists.match)}\n{otherwise}", allow_missing)


def _is_already_deleted(base: Run, images: ImageSet, fingerprint: str | None) -> bool:
    """Return whether other people have changed only the rows of these images. This removal then adopts their change."""
    changed = foreign_changes(base)
    if changed.keys() - {PROBES.name, SKIPPED.name}:
        return False
    if PROBES.name not in changed:
        return True
    rows = filter_images(stored_table(base, PROBES.name).latest_batches(), images, inside=False)
    return as_hex(Counters.of(digest_probes(rows)).digest(counter_names.PROBE_DIGEST)) == fingerprint
