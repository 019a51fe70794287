"""Provide the questions to audit in one form, whether they come from a run or from files."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.questions.coded import EncodedColumn
from pope_spark.questions.question_set import QuestionSet
from pope_spark.questions.strategy_names import strategy_order
from pope_spark.registry import ABOUT_CLAIMS
from pope_spark.rules.names import name_key

if TYPE_CHECKING:
    from pope_spark.storage.run import Run

_COLUMNS = ["image", "object", "label", "subset"]


@dataclass(frozen=True)
class AuditedQuestions:
    strategies: list[str]
    #: Streams a strategy's `_COLUMNS`, plus `question` if they have claims. Each call starts again.
    tables: Callable[[str], Iterable[pa.Table]]


def questions_in_run(run: Run, split: str | None = None) -> AuditedQuestions:
    """Return the run's probes, or those of one split. Strategies without any are left out."""
    counts = run.metadata.probes

    def tables(strategy: str) -> Iterable[pa.Table]:
        columns = [*_COLUMNS, "question"] if strategy in ABOUT_CLAIMS else _COLUMNS
        if split is None:
            return map(pa.table, run.batches("probes", columns, strategy))
        batches = run.batches("probes", [*columns, "split"], strategy)
        return filter(len, (pa.table(batch).filter(pc.field("split") == split).select(columns) for batch in batches))

    strategies = [strategy for strategy, rows in counts.items() if rows and any(map(len, tables(strategy)))]
    return AuditedQuestions(sorted(strategies, key=strategy_order), tables)


def questions_in_files(question_set: QuestionSet, template: str) -> AuditedQuestions:
    """Return questions that were read from files. One that does not follow `template` raises InputError."""
    questions = question_set.to_arrow()
    unparsed = questions.filter(pc.is_null(questions["object"]))
    if unparsed.num_rows:
        raise InputError(
            f"{unparsed.num_rows:,} of the {questions.num_rows:,} questions do not follow the template {template!r}, "
            f"so their object is unknown. One is {unparsed['question'][0].as_py()!r}.\n"
            "Give their wording with --template, with {object} in the name's place."
        )
    subsets = question_set.attributes.get("subset", EncodedColumn.constant(None, len(question_set))).to_arrow()
    names = _unify_spellings(questions["object"])
    rows = pa.table([questions["image"], names, questions["label"], subsets.cast(pa.string())], names=_COLUMNS)

    def tables(strategy: str) -> Iterable[pa.Table]:
        in_strategy = pc.equal(questions["strategy"], strategy)
        selected = rows.filter(in_strategy)
        if not questions["claim"].filter(in_strategy).null_count:
            selected = selected.append_column("question", questions["question"].filter(in_strategy))
        return map(pa.table, selected.to_batches(1 << 18))

    return AuditedQuestions(sorted(pc.unique(questions["strategy"]).to_pylist(), key=strategy_order), tables)


def _unify_spellings(names: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace each name with the most frequent spelling of its object."""
    uses = sorted((-use["counts"], use["values"]) for use in pc.value_counts(names).to_pylist())
    spellings = [spelling for _, spelling in uses]
    shown: dict[str, str] = {}
    chosen = [shown.setdefault(name_key(spelling), spelling) for spelling in spellings]
    return pa.array(chosen).take(pc.index_in(names, pa.array(spellings)))
