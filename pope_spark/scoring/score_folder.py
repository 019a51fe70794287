"""The scores of questions in a scores folder: each is `metrics/<id>.parquet` and `outcomes/<id>.parquet`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.questions.coded import NONE, EncodedColumn, Ints, Mask, positions
from pope_spark.results import ScoreResult
from pope_spark.scoring.bootstrap import Floats, resampled_counts, warn_of_few_images
from pope_spark.scoring.joins.outcomes import Outcomes
from pope_spark.scoring.metrics import CELLS, RATIOS, cell_numbers, confusion, false_yes_rate_of
from pope_spark.scoring.parsers.verdict import MISSING, NAMES
from pope_spark.scoring.probabilities import resampled_auroc
from pope_spark.scoring.store import Columns, Layout, Measure, Score

#: One row is a strategy of a score, or with a null `strategy` all its questions pooled.
METRICS = pa.schema(
    [
        ("format_version", pa.int32()),
        *((name, pa.string()) for name in ("score_id", "model", "parser", "questions_fingerprint", "package_version")),
        ("scored_at", pa.timestamp("us", "UTC")),
        ("strategy", pa.string()),
        *((name, pa.float64()) for name in ("f1", "f1_low", "f1_high", "accuracy", "precision", "recall", "yes_ratio")),
        *((name, pa.float64()) for name in ("pair_accuracy", "mean_f1")),
        *((name, pa.int64()) for name in ("n", "tp", "fp", "tn", "fn", "unparsed", "missing")),
        *(
            (name, pa.float64())
            for name in ("auroc", "auroc_low", "auroc_high", "best_f1", "best_threshold", "calibration_error")
        ),
        *((name, pa.float64()) for name in ("group_accuracy", "false_yes_rate")),
        ("dataset", pa.string()),
        ("tags", pa.map_(pa.string(), pa.string())),
        *((name, pa.bool_()) for name in ("corrected", "model_labelled")),
    ]
)
#: One row is a question of a score. Two scores with one fingerprint list their questions in the same order.
OUTCOMES = pa.schema(
    [
        *((name, pa.string()) for name in ("score_id", "model", "strategy", "question_id", "image", "question")),
        *((name, pa.string()) for name in ("object", "anchor", "label", "answer", "verdict")),
        ("pair", pa.int64()),
        ("correct", pa.bool_()),
        ("p_yes", pa.float64()),
        ("claim", pa.string()),
        ("slices", pa.map_(pa.string(), pa.string())),
    ]
)

_BATCH_ROWS = 250_000


@dataclass(frozen=True)
class OutcomeArrays:
    """A score's outcomes, which have the same order in all scores of one question set."""

    cell: Ints
    is_correct: Mask
    is_yes: Mask
    p_yes: Floats


@dataclass(frozen=True)
class StoredScore(Score):
    """A stored score of questions."""

    layout = Layout("metrics", "outcomes", {"metrics": METRICS, "outcomes": OUTCOMES}, b"pope_spark.score", _BATCH_ROWS)

    result: ScoreResult

    def __post_init__(self) -> None:
        for metrics in [*self.result["strategies"].values(), self.result["pooled"]]:
            if "false_yes_rate" not in metrics:  # earlier releases did not store it
                metrics["false_yes_rate"] = false_yes_rate_of(metrics, self.parser)

    @property
    def fingerprint(self) -> str:
        return self.result["questions_fingerprint"]

    @property
    def strategies(self) -> list[str]:
        return list(self.result["strategies"])

    @property
    def missing(self) -> int:
        return self.result["pooled"]["missing"]

    @property
    def size(self) -> str:
        return ", ".join(f"{each['n'] + each['missing']:,} {name}" for name, each in self.result["strategies"].items())

    def unparsed(self, strategy: str) -> int:
        return self.result["strategies"].get(strategy, self.result["pooled"])["unparsed"]

    def outcomes(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        return self.batches("outcomes", columns)

    def column(self, name: str) -> EncodedColumn:
        """Read one text column of the outcomes."""
        return EncodedColumn.concat([EncodedColumn.of(batch[name]) for batch in self.outcomes([name])])

    def image_and_strategy_codes(self) -> tuple[Ints, Ints]:
        """Read each question's image, numbered in the order of the names, and its index in `strategies`."""
        return self.column("image").distinct().codes, self.column("strategy").positions_in(pa.array(self.strategies))

    def outcome_arrays(self) -> OutcomeArrays:
        """Read the outcomes of a score that has no missing answers."""
        parts = []
        for batch in self.outcomes(["label", "verdict", "p_yes"]):
            is_yes, verdict = np.asarray(pc.equal(batch["label"], "yes")), positions(batch["verdict"], pa.array(NAMES))
            p_yes = batch["p_yes"].to_numpy(zero_copy_only=False)
            parts.append((cell_numbers(is_yes, verdict.astype(np.int8)), verdict == is_yes, is_yes, p_yes))
        return OutcomeArrays(*map(np.concatenate, zip(*parts, strict=True)))

    def measured(self, metrics: Sequence[str]) -> dict[Measure, float]:
        """Return the metrics of each strategy, and of several also their unweighted mean."""
        strategies: dict[str, Any] = self.result["strategies"]
        values = {
            (strategy, metric): np.nan if found.get(metric) is None else found[metric]
            for strategy, found in strategies.items()
            for metric in metrics
        }
        if self.has_mean:
            for metric in metrics:
                values[self._mean_name, metric] = float(np.mean([values[strategy, metric] for strategy in strategies]))
        return values

    def resampled(self, metrics: Sequence[str], warn_as: str | None = None) -> dict[Measure, Floats]:
        outcomes, (image, strategy) = self.outcome_arrays(), self.image_and_strategy_codes()
        if warn_as:
            warn_of_few_images(warn_as, image[strategy != NONE], strategy[strategy != NONE])
        ratios = [metric for metric in metrics if metric in RATIOS]
        values: dict[Measure, Floats] = {}
        for code, name in enumerate(self.strategies):
            rows = strategy == code
            counted = confusion(resampled_counts(image[rows], outcomes.cell[rows], CELLS), self.parser)
            values |= {(name, metric): getattr(counted, metric) for metric in ratios}
            if "auroc" in metrics and not np.isnan(outcomes.p_yes[rows]).any():
                values[name, "auroc"] = resampled_auroc(outcomes.p_yes[rows], outcomes.is_yes[rows], image[rows])
        if self.has_mean:
            counts = resampled_counts(image, strategy * CELLS + outcomes.cell, len(self.strategies) * CELLS)
            counted = confusion(counts.reshape(len(counts), -1, CELLS), self.parser)
            values |= {(self._mean_name, metric): getattr(counted, metric).mean(axis=1) for metric in ratios}
        return values

    @property
    def has_mean(self) -> bool:
        """Return whether the measures include the mean of the strategies."""
        return len(self.strategies) > 1

    @property
    def _mean_name(self) -> str:
        return "mean of all" if "mean" in self.strategies else "mean"


def require_scores(folder: Location) -> list[StoredScore]:
    """Return the folder's scores of questions, oldest first, and raise InputError if there are none."""
    scores = StoredScore.read_all(folder)
    if not scores:
        raise InputError(f"{folder} holds no scores.\nStore some with `pope-spark score --model NAME --scores DIR`.")
    return scores


def metric_rows(result: ScoreResult) -> list[dict[str, Any]]:
    """Return the rows of `METRICS` for `Score.store`."""
    flags = {"corrected": "corrected" in result, "model_labelled": "labelled_by" in result}
    rows = []
    for strategy, metrics in [*result["strategies"].items(), (None, result["pooled"])]:
        low, high = metrics["f1_interval"] or (None, None)
        rows.append({**flags, **metrics, "strategy": strategy, "f1_low": low, "f1_high": high})
        rows[-1]["auroc_low"], rows[-1]["auroc_high"] = metrics.get("auroc_interval") or (None, None)
    return rows


def outcome_columns(outcomes: Outcomes, slices: Mapping[str, EncodedColumn]) -> Iterator[Columns]:
    """Yield the columns of `OUTCOMES` for `Score.store`. `slices` has each question's value for each name of `--by`."""
    questions = outcomes.questions
    ids, names = questions.question_id.combine_chunks(), pa.array(NAMES)
    texts = {name: getattr(questions, name) for name in ("strategy", "image", "question", "object", "anchor", "claim")}
    for start in range(0, len(questions), _BATCH_ROWS):
        rows = questions.canonical_order[start : start + _BATCH_ROWS]
        verdict, is_yes, pair = outcomes.verdict[rows], questions.is_yes[rows], questions.pair[rows]
        yield {
            "question_id": ids.take(rows),
            **{name: column.take(rows).to_arrow() for name, column in texts.items()},
            "label": names.take(is_yes.astype(np.int8)),
            "answer": outcomes.answer.take(rows).to_arrow(),
            "verdict": EncodedColumn(verdict, names).to_arrow(),
            "pair": pa.array(pair, mask=pair == NONE),
            "correct": pa.array(verdict == is_yes, mask=verdict == MISSING),
            "p_yes": pa.array(outcomes.p_yes[rows], from_pandas=True),
            "slices": _slice_maps(slices, rows),
        }


def _slice_maps(slices: Mapping[str, EncodedColumn], rows: Ints) -> pa.Array:
    """Return a map from each name to its value for each of `rows`, or nulls if there are no names."""
    if not slices:
        return pa.nulls(len(rows), OUTCOMES.field("slices").type)
    values = pa.concat_arrays([column.take(rows).to_arrow().cast(pa.string()) for column in slices.values()])
    row, name = np.divmod(np.arange(len(values)), len(slices))
    offsets = np.arange(0, len(values) + 1, len(slices), dtype=np.int32)
    return pa.MapArray.from_arrays(offsets, pa.array(list(slices)).take(name), values.take(name * len(rows) + row))
