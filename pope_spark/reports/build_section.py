"""The report's section about a build. Only `frequencies` is loaded into memory; the other tables are streamed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.audits.summary import audit_run
from pope_spark.registry import ABOUT_CLAIMS
from pope_spark.reports.parts import (
    Cell,
    HeatMap,
    Panel,
    Row,
    Section,
    Table,
    Topic,
    percent,
    printable_tables,
    ranked_bars,
)
from pope_spark.reports.probe_counts import NameCounts, count_probes
from pope_spark.results import StrategyAudit
from pope_spark.rules.english import counted

if TYPE_CHECKING:
    from pope_spark.storage.run import Run

_TOP_OBJECTS = 25
#: Only so many of the largest subsets get charts of their own.
_CHARTED_SUBSETS = 8
_MAX_NAMES, _PRINTED_NAMES = 2000, 25

#: The most frequent objects of one subset, each with its number of images.
_Top = dict[str, int]


def build_section(run: Run, name: str | None) -> Section:
    """Return the panels about a run: object frequencies, co-occurrence, and an audit of its probes if it has any."""
    audits, probes = audit_run(run)["strategies"], count_probes(run)
    topics = list(_image_topics(run, audits))
    if audits:
        negatives = [_negatives(name, audit) for name, audit in audits.items() if name not in ABOUT_CLAIMS]
        shares = _yes_shares(probes.by_strategy)
        topics.append(Topic("What do the questions give away?", [], [_audit(audits), shares, *negatives]))
    record, sizes = run.metadata, []
    if not record.is_revised and not record.is_curated:  # their counts are those of one step
        sizes.append(f"The input has {counted(record.counts['images'], 'image')}.")
    if audits:
        questions = sum(audit["questions"] for audit in audits.values())
        sizes.append(f"There are {questions:,} questions about {counted(probes.images, 'image')}.")
    note = " ".join([f"Run {run.id}, finished {record.finished_at}.", *sizes])
    flags = ["corrected"] if record.settings.corrections else []
    if models := record.labelled_by:
        note += f" The run is model-labelled, by {', '.join(models)}, so some labels are wrong."
        flags.append("model-labelled")
    return Section(f"Build: {name}" if name else "Build", note, topics, flags)


def _image_topics(run: Run, audits: Mapping[str, StrategyAudit]) -> Iterator[Topic]:
    """Yield the statistics of all images, or else a table of the subsets and the statistics of the largest."""
    frequencies = run.arrow("frequencies")
    objects = Counter({each["values"]: each["counts"] for each in pc.value_counts(frequencies["subset"]).to_pylist()})
    images = run.metadata.statistics.get("subsets", {})
    subsets = sorted(images, key=lambda subset: (-images[subset], subset))
    tops: dict[str | None, _Top] = {subset: {} for subset in subsets[:_CHARTED_SUBSETS]} or {None: {}}
    for row in frequencies.filter(pc.field("rank") <= _TOP_OBJECTS).sort_by("rank").to_pylist():
        if row["subset"] in tops:
            tops[row["subset"]][row["object"]] = row["image_count"]
    if subsets:
        yield Topic("Subsets", [], [_subsets({subset: images[subset] for subset in subsets}, objects, audits)])
    together = _pair_counts(run, tops)
    # Where --max-rank cut the rankings, a pair that is not listed may still occur.
    is_truncated = run.metadata.settings.max_rank is not None
    for subset, top in tops.items():
        note = f"The {len(top)} most frequent of {objects[subset]:,} objects."
        bars = Panel(
            "Object frequencies", note, tables=[ranked_bars(list(top), list(top.values()), "Images")], wide=True
        )
        title = "What is in the images?" if subset is None else f"What is in {subset}?"
        yield Topic(title, [], [bars, _cooccurrence(top, together[subset], is_truncated)])


def _subsets(
    images: Mapping[str, int], objects: Mapping[str | None, int], audits: Mapping[str, StrategyAudit]
) -> Panel:
    rows = []
    for subset, count in images.items():
        parts = [audit["subsets"][subset] for audit in audits.values() if subset in audit.get("subsets", {})]
        questions = sum(part["questions"] for part in parts)
        ceiling = max((part["name_only_ceiling"] for part in parts), default=None)
        rows.append([subset, f"{count:,}", f"{objects[subset]:,}", f"{questions:,}", percent(ceiling)])
    table = Table(["Subset", "Images counted", "Objects", "Questions", "Highest name-only ceiling, %"], rows)
    note = "Each subset has its own vocabulary and statistics. Its ceiling is that of its easiest strategy."
    if len(rows) > _CHARTED_SUBSETS:
        note += f" Only the {_CHARTED_SUBSETS} largest are charted."
    return Panel("Subsets", note, tables=[table], wide=True)


def _pair_counts(run: Run, tops: Mapping[str | None, _Top]) -> dict[str | None, dict[tuple[str, str], int]]:
    """Return, for each subset, how many of its images show two of the top objects."""
    shown = pa.array({name for top in tops.values() for name in top}, pa.string())
    together: dict[str | None, dict[tuple[str, str], int]] = {subset: {} for subset in tops}
    for batch in run.batches("cooccurrence", ["anchor", "object", "image_count", "subset"]):
        kept = batch.filter(pc.and_(pc.is_in(batch["anchor"], shown), pc.is_in(batch["object"], shown)))
        for row in kept.filter(pc.is_in(kept["subset"], pa.array(tops, pa.string()))).to_pylist():
            together[row["subset"]][row["anchor"], row["object"]] = row["image_count"]
    return together


def _cooccurrence(top: _Top, together: Mapping[tuple[str, str], int], is_truncated: bool) -> Panel:
    fractions, hover_texts = [], []
    for anchor, images in top.items():
        row = [
            together.get((anchor, name), None if is_truncated or name == anchor or not images else 0) for name in top
        ]
        fractions.append([None if count is None else count / images for count in row])
        hover_texts.append(
            [f"{n or 0:,} of the {images:,} images with {anchor} show {name}" for name, n in zip(top, row, strict=True)]
        )
    note = (
        "Of the images with the row's object, the fraction that also show the column's, which bears its row's number."
    )
    if is_truncated:
        note += " Pairs cut by --max-rank are blank."
    return Panel("Co-occurrence", note, heat_map=HeatMap(list(top), fractions, hover_texts), wide=True)


def _yes_shares(by_strategy: Mapping[str, NameCounts]) -> Panel:
    asked = sum((counts.asked for counts in by_strategy.values()), Counter[str]())
    names = sorted(asked, key=lambda name: (-asked[name], name))[:_MAX_NAMES]

    def share(counts: NameCounts, name: str) -> Cell:
        total = counts.asked[name]
        return Cell(percent(counts.yes[name] / total), f"of {total:,}") if total else Cell("-")

    rows: list[Row] = [[name, *(share(counts, name) for counts in by_strategy.values())] for name in names]
    note = (
        "The percentage of each name's questions whose label is yes, with the most asked name first. The farther it is "
        "from 50, the more the name gives away."
    )
    if len(names) < len(asked):
        note += f" These are {len(names):,} of {len(asked):,} names."
    table = Table(["Object", *by_strategy], rows, printed_rows=_PRINTED_NAMES)
    return Panel("Share of yes by name", note, tables=[table], wide=True)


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
    note = (
        "A ceiling is the best accuracy that is possible without comparing the question with the image. At 50% nothing "
        "is given away, and a model that scores no more than a ceiling need not have looked. The name-only ceiling "
        "comes from answering each object's name with its more common label."
    )
    if any("image_only_ceiling" in audit for audit in audits.values()):
        header += ["Question-only ceiling, %", "Image-only ceiling, %"]
        for row, audit in zip(rows, audits.values(), strict=True):
            row += [percent(audit.get("question_only_ceiling")), percent(audit.get("image_only_ceiling"))]
        note += (
            " The question-only ceiling does the same for each whole question, and the image-only one for each image."
        )
    if any("subsets" in audit for audit in audits.values()):
        note += " A name is answered separately in each subset."
    note += " Ceilings are fitted on the labels, so they measure a shortcut in the questions, not what any model does."
    return Panel("Audit: answering without looking", note, tables=printable_tables(header, rows), wide=True)


def _negatives(strategy: str, audit: StrategyAudit) -> Panel:
    top = audit["top_negatives"]
    bars = ranked_bars([row["object"] for row in top], [row["questions"] for row in top], "Questions")
    return Panel(
        f"Negatives: {strategy}", f"The {len(top)} most asked of {audit['distinct_negatives']:,}.", tables=[bars]
    )
