"""Provide the questions to audit in one form, whether they come from a run or from files."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.questions.question_set import QuestionSet
from pope_spark.questions.strategy_names import strategy_order
from pope_spark.registry import ABOUT_CLAIMS
from pope_spark.rules.names import name_key

if TYPE_CHECKING:
    from pope_spark.storage.run import Run

_COLUMNS = ["image", "object", "label"]


@dataclass(frozen=True)
class AuditedQuestions:
    strategies: list[str]
    #: Streams a strategy's (image, object, label) rows, plus `question` if they have claims. Each call starts again.
    tables: Callable[[str], Iterable[pa.Table]]


def questions_in_run(run: Run) -> AuditedQuestions:
    """Return the run's probes. Strategies without probes are left out."""
    counts = run.metadata.probes

    def tables(strategy: str) -> Iterable[pa.Table]:
        columns = [*_COLUMNS, "question"] if strategy in ABOUT_CLAIMS else _COLUMNS
        return map(pa.table, run.batches("probes", columns, strategy))

    strategies = [strategy for strategy, rows in counts.items() if rows]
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
    rows = pa.table([questions["image"], _unify_spellings(questions["object"]), questions["label"]], names=_COLUMNS)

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
