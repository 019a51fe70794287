"""A curated run's row of `runs`. What describes the labels is the source's."""

import json
from dataclasses import asdict
from typing import Any, cast

from pope_spark.commands.curate.left_out import stored_exclusions
from pope_spark.commands.curate.request import Request
from pope_spark.commands.shared.lineage import history_of, row_filter_of
from pope_spark.kernels.revisions import ImageSet
from pope_spark.pipeline.curation_extension import Kept
from pope_spark.registry import STRATEGIES
from pope_spark.results import RunCounts
from pope_spark.results.build import CuratedFrom
from pope_spark.results.curate import Extension
from pope_spark.rules.curation_request import ExclusionReason
from pope_spark.storage.job import Job
from pope_spark.storage.removed_images import without_their_corrections
from pope_spark.storage.run import Run
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.run_writer import foreign_changes
from pope_spark.storage.stored_settings import digest

_CAUSES = {
    "removed_images": ExclusionReason.REMOVED,
    "excluded_images": ExclusionReason.EXCLUDED,
    "benchmark_images": ExclusionReason.BENCHMARK,
    "contradicted": ExclusionReason.CONTRADICTED,
}


def new_record(job: Job, request: Request, removals: ImageSet) -> RunRecord:
    """Return the row as far as it is known before the choice."""
    source, earlier = request.source.metadata, request.earlier
    settings = _settings(request, removals)
    if earlier:
        # The earlier release's questions keep their strategies and their wording.
        used = {*settings["strategies"], *(name for name, count in earlier.metadata.probes.items() if count)}
        settings["strategies"] = [name for name in STRATEGIES if name in used]
        templates = {*request.curation.templates, *earlier.metadata.curation.get("templates", ())}
        settings["curation"]["templates"] = sorted(templates)
    origin: CuratedFrom = {
        "tables": str(request.source.folder),
        "run_id": source.run_id,
        "probes_fingerprint": source.probes_fingerprint,
        "has_one_input": source.has_one_input,
        "history": history_of(request.source),
        "excluded": stored_exclusions(request),
    }
    described = source.input.copy()
    described["options"] = source.input["options"] | {"where": row_filter_of(request.source)}
    described["curated_from"] = origin
    statistics = source.statistics.copy()
    statistics.pop("removed_by", None)
    statistics["written_by"] = job.run_id
    if removals.hashes:
        statistics["removed_by"] = job.run_id
    counts = {name: count for name, count in source.counts.items() if name in RunCounts.__required_keys__}
    return RunRecord(
        "curate",
        job.engine.name,
        settings,
        described,
        cast(RunCounts, counts | dict.fromkeys(("probes", "fallbacks"), dict.fromkeys(settings["strategies"], 0))),
        statistics,
        source.input_fingerprint,
        probes_fingerprint=None,
        batches=[_batch(request, removals, earlier.metadata.probes_fingerprint if earlier else None)],
    )


def is_repeat(last: Run, request: Request, removals: ImageSet) -> bool:
    """Return whether the request would only write the output's last run again."""
    extended = request.earlier.metadata.probes_fingerprint if request.earlier else None
    if (
        request.earlier
        and request.earlier.id == last.id
        and "extends" in (origin := last.metadata.input["curated_from"])
    ):
        # A release that grows in place is its own `--extend` when the command is repeated.
        extended = origin["extends"]["probes_fingerprint"]
    is_same = last.metadata.batches == [_batch(request, removals, extended)]
    return is_same and not foreign_changes(last) and last.is_readable()


def note_extension(record: RunRecord, earlier: Run, kept: Kept) -> None:
    record.input["curated_from"]["extends"] = Extension(
        run_id=earlier.id,
        probes_fingerprint=earlier.metadata.probes_fingerprint,
        kept=kept.counts.by_stratum.total(),
        dropped={cause: kept.dropped[reason] for cause, reason in _CAUSES.items()},
    )


def _settings(request: Request, removals: ImageSet) -> dict[str, Any]:
    curation = request.curation
    stored = asdict(curation) | {"exclude_images": digest(curation.exclude_images) if curation.exclude_images else None}
    del stored["strategies"]
    settings = {**request.source.metadata.stored_settings, "strategies": list(curation.strategies)}
    return without_their_corrections(settings, removals) | {"curation": json.loads(json.dumps(stored))}


def _batch(request: Request, removals: ImageSet, extended: str | None) -> str:
    source, removed = request.source.metadata, {match: hashes.tolist() for match, hashes in removals.hashes.items()}
    settings, excluded = _settings(request, removals), stored_exclusions(request)
    return digest("curate", source.batches, source.probes_fingerprint, settings, removed, excluded, extended)
