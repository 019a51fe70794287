"""Compute a stored score anew from its stored answers: with today's parser, for some strategies, or by slice."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, EncodedColumn, Ints, positions
from pope_spark.questions.question_set import QuestionSet
from pope_spark.results import Metrics
from pope_spark.rules.english import counted
from pope_spark.scoring.joins.outcomes import Outcomes
from pope_spark.scoring.parsers.column import default_verdicts, unfinished_reasoning_rows
from pope_spark.scoring.parsers.verdict import MISSING, NAMES, UNPARSED
from pope_spark.scoring.parsers.versions import FIRST_VERSION, parser_version
from pope_spark.scoring.score_folder import OUTCOMES, StoredScore
from pope_spark.scoring.score_summary import summarize, summarize_slices
from pope_spark.scoring.slices import Slicing
from pope_spark.scoring.store import AnyScore, Measure, Score

_QUESTION_PARTS = ("strategy", "image", "question", "object", "anchor", "claim")
#: Every score stores these, whatever its `--by` was.
_ALWAYS_STORED_SLICES = ("object", "anchor", "claim")


@dataclass(frozen=True)
class _Recomputed(StoredScore):
    """A score whose outcomes are in memory. The folder's files stay as they are."""

    rows: pa.Table = field(compare=False)

    def batches(self, table: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
        if table != self.layout.details_table:
            yield from super().batches(table, columns)
        else:
            yield from self.rows.select(columns).to_batches(self.layout.batch_rows)


@dataclass(frozen=True)
class SlicedScore(StoredScore):
    """A score whose slices, such as `area=low`, take the place of its strategies."""

    whole: StoredScore = field(compare=False)
    #: The value of each of `strategies`.
    values: list[str | None]
    #: Each question's index in `strategies`, or NONE.
    codes: Ints = field(compare=False)

    def batches(self, table: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
        return self.whole.batches(table, columns)

    def image_and_strategy_codes(self) -> tuple[Ints, Ints]:
        return self.column("image").distinct().codes, self.codes

    def measured(self, metrics: Sequence[str]) -> dict[Measure, float]:
        """Return the metrics of each slice. F1 is left out of one that lacks "yes" or "no" questions: it misleads."""
        values = super().measured(metrics)
        for name, found in self.result["strategies"].items():
            if "f1" in metrics and None in (found["recall"], found["false_yes_rate"]):
                values[name, "f1"] = np.nan
        return values

    @property
    def has_mean(self) -> bool:
        return False


def with_current_verdicts(scores: Sequence[AnyScore]) -> list[AnyScore]:
    """Return the scores. If they come from several versions of the default parser, today's reads them all."""
    parsed = [score for score in scores if isinstance(score, StoredScore) and score.parser == "default"]
    versions = {score.id: score.result.get("parser_version", FIRST_VERSION) for score in parsed}
    if len(set(versions.values())) < 2:
        return list(scores)
    reparsed = {score.id: _reparsed(score) for score in parsed if versions[score.id] != parser_version("default")}
    return [cast(AnyScore, reparsed.get(score.id, score)) for score in scores]


def shared_strategies(one: StoredScore, other: StoredScore) -> list[str]:
    """Return the strategies in which two scores of different sets have the same questions, labels and parser."""

    def size(score: StoredScore, name: str) -> int | None:
        metrics = score.result["strategies"].get(name)
        return metrics["n"] + metrics["missing"] if metrics else None

    if (one.parser, one.is_corrected) != (other.parser, other.is_corrected):
        return []
    names = [name for name in one.strategies if size(one, name) == size(other, name)]
    sides = [_questions(_rows(score)) for score in (one, other)] if names else []
    return [
        name
        for name in names
        if len({each.take(each.strategy.codes == each.strategies.index(name)).fingerprint() for each in sides}) == 1
    ]


def restricted(score: StoredScore, strategies: Collection[str]) -> StoredScore:
    """Return the score of only these strategies."""
    if set(score.strategies) <= set(strategies):
        return score
    rows = _rows(score)
    return _recomputed(score, rows.filter(pc.is_in(rows["strategy"], pa.array(strategies))))


def sliced(scores: Sequence[StoredScore], name: str) -> list[SlicedScore] | None:
    """Break scores of one set down by `name`, or return None if none of them stores that slice.

    All get the slices of the latest that has it, so that they can be compared question by question.
    """
    having = [score for score in scores if name in score.result.get("slices", ())]
    if having:
        slicing = _stored_slicing(max(having, key=lambda score: score.scored_at), name)
    elif name in _ALWAYS_STORED_SLICES and (column := scores[0].column(name).distinct()).present.any():
        slicing = Slicing(column)
    else:
        return None
    views = []
    for score in scores:
        slices = summarize_slices(_outcomes(_rows(score)), slicing, score.parser, intervals=())
        values = [each["value"] for each in slices]
        codes = pc.index_in(slicing.values.to_arrow(), pa.array(values, pa.large_string())).fill_null(NONE).to_numpy()
        metrics: dict[str, Metrics] = {f"{name}={each['value'] or '(no value)'}": each for each in slices}
        views.append(
            SlicedScore(score.folder, score.scored_at, score.result | {"strategies": metrics}, score, values, codes)
        )
    return views


def no_slice_error(name: str, scores: Sequence[Score]) -> InputError:
    stored = [each for score in scores if isinstance(score, StoredScore) for each in score.result.get("slices", ())]
    others = f" They have: {', '.join(dict.fromkeys(stored)):.400}." if stored else ""
    return InputError(f"--by {name}: the scores lack that slice.{others}\nScore one of them again with --by {name}.")


def _reparsed(score: StoredScore) -> StoredScore:
    if "answer_words" in score.result:  # the English rules had no part in it
        return score
    rows = _rows(score)
    outcomes = _outcomes(rows)
    questions = outcomes.questions
    verdicts = default_verdicts(
        outcomes.answer, questions.object, questions.claim, questions.question, questions.anchor
    )
    verdicts[unfinished_reasoning_rows(outcomes.answer)] = UNPARSED
    verdicts[outcomes.verdict == MISSING] = MISSING
    if not (changed := np.count_nonzero(verdicts != outcomes.verdict)):
        return score
    log.info("Today's parser reads %s of %s (score %s) differently.", counted(changed, "answer"), score.model, score.id)
    columns = {
        "verdict": EncodedColumn(verdicts, pa.array(NAMES)).to_arrow(),
        "correct": pa.array(verdicts == questions.is_yes, mask=verdicts == MISSING),
    }
    for name, column in columns.items():
        rows = rows.set_column(rows.schema.get_field_index(name), name, column)
    return _recomputed(replace(score, result=score.result | {"parser_version": parser_version(score.parser)}), rows)


def _recomputed(score: StoredScore, rows: pa.Table) -> StoredScore:
    outcomes = replace(_outcomes(rows), extra=score.result["extra"], fields=score.result.get("fields", {}))
    result = score.result | summarize(outcomes, score.parser)
    result["parser_version"] = score.result.get("parser_version", FIRST_VERSION)
    recomputed = _Recomputed(score.folder, score.scored_at, result, rows)
    if "slices" in result:
        result["slices"] = {
            name: summarize_slices(outcomes, _stored_slicing(recomputed, name), score.parser)
            for name in result["slices"]
        }
    return recomputed


def _stored_slicing(score: StoredScore, name: str) -> Slicing:
    slices = score.result["slices"][name]
    found = [EncodedColumn.of(pc.map_lookup(batch["slices"], name, "first")) for batch in score.outcomes(["slices"])]
    in_order = pa.array([each["value"] for each in slices if each["value"] is not None], pa.large_string())
    ranges = {str(each["value"]): each["ranges"] for each in slices if "ranges" in each}
    return Slicing(EncodedColumn(EncodedColumn.concat(found).positions_in(in_order), in_order), ranges)


def _rows(score: StoredScore) -> pa.Table:
    return pa.Table.from_batches(score.outcomes(OUTCOMES.names))


def _questions(rows: pa.Table) -> QuestionSet:
    columns: dict[str, Any] = {
        **{name: EncodedColumn.of(rows[name]).distinct() for name in _QUESTION_PARTS},
        **dict.fromkeys(("source", "image_path", "split", "left_out"), EncodedColumn.constant(None, len(rows))),
    }
    return QuestionSet(
        question_id=rows["question_id"],
        row=np.zeros(len(rows), np.int32),
        is_yes=np.asarray(pc.equal(rows["label"], "yes")),
        pair=np.asarray(rows["pair"].fill_null(NONE)),
        **columns,
    )


def _outcomes(rows: pa.Table) -> Outcomes:
    verdicts = positions(rows["verdict"], pa.array(NAMES)).astype(np.int8)
    return Outcomes(_questions(rows), EncodedColumn.of(rows["answer"]), verdicts, 0, {}, rows["p_yes"].to_numpy())
