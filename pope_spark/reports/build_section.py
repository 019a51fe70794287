"""The report's section about a build. Only `frequencies` is loaded into memory; the other tables are streamed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.audits.summary import audit_run
from pope_spark.registry import ABOUT_CLAIMS
from pope_spark.reports.parts import HeatMap, Panel, Section, Topic, percent, printable_tables, ranked_bars
from pope_spark.results import StrategyAudit

if TYPE_CHECKING:
    from pope_spark.storage.run import Run

_TOP_OBJECTS = 25


def build_section(run: Run, name: str | None) -> Section:
    """Return the panels about a run: object frequencies, co-occurrence, and an audit of its probes if it has any."""
    frequencies = run.arrow("frequencies")
    top = frequencies.filter(pc.less_equal(frequencies["rank"], _TOP_OBJECTS)).sort_by("rank")
    names, counts = top["object"].to_pylist(), top["image_count"].to_pylist()
    audits = audit_run(run)["strategies"]
    note = f"The {len(names)} most frequent of {frequencies.num_rows:,} objects."
    bars = Panel("Object frequencies", note, tables=[ranked_bars(names, counts, "Images")], wide=True)
    topics = [Topic("What is in the images?", [], [bars, _cooccurrence(run, names, counts)])]
    if audits:
        negatives = [_negatives(name, audit) for name, audit in audits.items() if name not in ABOUT_CLAIMS]
        topics.append(Topic("What do the questions give away?", [], [_audit(audits), *negatives]))
    questions = sum(audit["questions"] for audit in audits.values())
    note = f"Run {run.id}, finished {run.metadata.finished_at}: {questions:,} questions."
    flags = ["corrected"] if run.metadata.settings.corrections else []
    if models := run.metadata.labelled_by:
        note += f" They are model-labelled, by {', '.join(models)}, so some labels are wrong."
        flags.append("model-labelled")
    return Section(f"Build: {name}" if name else "Build", note, topics, flags)


def _cooccurrence(run: Run, names: list[str], counts: list[int]) -> Panel:
    shown = pa.array(names, pa.string())
    together: dict[tuple[str, str], int] = {}
    for batch in run.batches("cooccurrence", ["anchor", "object", "image_count"]):
        kept = batch.filter(pc.and_(pc.is_in(batch["anchor"], shown), pc.is_in(batch["object"], shown)))
        together.update(((row["anchor"], row["object"]), row["image_count"]) for row in kept.to_pylist())
    # Where --max-rank cut the rankings, a pair that is not listed may still occur.
    is_truncated = run.metadata.settings.max_rank is not None
    fractions, hover_texts = [], []
    for anchor, images in zip(names, counts, strict=True):
        row = [
            together.get((anchor, name), None if is_truncated or name == anchor or not images else 0) for name in names
        ]
        fractions.append([None if count is None else count / images for count in row])
        hover_texts.append(
            [
                f"{n or 0:,} of the {images:,} images with {anchor} show {name}"
                for name, n in zip(names, row, strict=True)
            ]
        )
    note = (
        "Of the images with the row's object, the fraction that also show the column's, which bears its row's number."
    )
    if is_truncated:
        note += " Pairs cut by --max-rank are blank."
    return Panel("Co-occurrence", note, heat_map=HeatMap(names, fractions, hover_texts), wide=True)


def _audit(audits: dict[str, StrategyAudit]) -> Panel:
    header = ["Strategy", "Questions", "Name-only ceiling, %", "Yes labels, %", "Distinct negatives"]
    header += ["Share of the top ten negatives, %", "Repeated questions"]
    rows = [
        [
            strategy,
            f"{audit['questions']:,}",
            percent(audit["name_only_ceiling"]),
            percent(audit["yes_share"]),
            f"{audit['distinct_negatives']:,}",
            percent(audit["top_negatives_share"]),
            f"{audit['duplicates']:,}",
        ]
        for strategy, audit in audits.items()
    ]
    if any("image_only_ceiling" in audit for audit in audits.values()):
        header += ["Question-only ceiling, %", "Image-only ceiling, %"]
        for row, audit in zip(rows, audits.values(), strict=True):
            row += [percent(audit.get("question_only_ceiling")), percent(audit.get("image_only_ceiling"))]
    note = (
        "The name-only ceiling is the accuracy of the best classifier that sees only the object's name; "
        "50% means that the name gives nothing away. It is fitted on the labels, so it measures a shortcut in "
        "the questions, not what any model does."
    )
    return Panel("Audit: answering without looking", note, tables=printable_tables(header, rows), wide=True)


def _negatives(strategy: str, audit: StrategyAudit) -> Panel:
    top = audit["top_negatives"]
    bars = ranked_bars([row["object"] for row in top], [row["questions"] for row in top], "Questions")
    return Panel(
        f"Negatives: {strategy}", f"The {len(top)} most asked of {audit['distinct_negatives']:,}.", tables=[bars]
    )
