"""CHAIR scores in a scores folder: `chair/<id>.parquet` has the metrics, and `captions/<id>.parquet` each caption.

They have other tables than the scores of questions, so that earlier releases can still open the folder.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa

from pope_spark.captions.metrics import RATIOS, JudgedMention, Judgement, resampled_metrics
from pope_spark.files.location import Location
from pope_spark.progress import log
from pope_spark.results import ChairResult
from pope_spark.rules.english import counted
from pope_spark.scoring.bootstrap import MIN_IMAGES, Floats
from pope_spark.scoring.parsers.versions import FIRST_VERSION
from pope_spark.scoring.score_folder import StoredScore, require_scores
from pope_spark.scoring.store import Columns, Layout, Measure, Score

#: One row is a score.
CHAIR = pa.schema(
    [
        ("format_version", pa.int32()),
        *((name, pa.string()) for name in ("score_id", "model", "dataset", "parser", "fingerprint", "package_version")),
        ("tags", pa.map_(pa.string(), pa.string())),
        ("scored_at", pa.timestamp("us", "UTC")),
        *((name, pa.float64()) for name in ("chair_s", "chair_i", "recall", "mean_length")),
        *((name, pa.int64()) for name in ("captions", "hallucinating_captions", "mentions", "hallucinated_mentions")),
        ("missing", pa.int64()),
    ]
)
_MENTION = pa.struct({"object": pa.string(), "start": pa.int32(), "end": pa.int32(), "hallucinated": pa.bool_()})
#: One row is a caption of a score.
CAPTIONS = pa.schema(
    [
        *((name, pa.string()) for name in ("score_id", "model", "image", "caption")),
        ("mentions", pa.list_(_MENTION)),
        *((name, pa.int32()) for name in ("true_objects", "recalled_objects")),
    ]
)

#: The name that `table` shows in place of a strategy.
_STRATEGY = "captions"


@dataclass(frozen=True)
class StoredChairScore(Score):
    """A stored score of captions."""

    layout = Layout("chair", "captions", {"chair": CHAIR, "captions": CAPTIONS}, b"pope_spark.chair", batch_rows=50_000)

    result: ChairResult

    @property
    def fingerprint(self) -> str:
        return self.result["fingerprint"]

    @property
    def strategies(self) -> list[str]:
        return [_STRATEGY]

    @property
    def missing(self) -> int:
        return self.result.get("missing", 0)

    @property
    def settings(self) -> dict[str, object]:
        """Add the default matcher's version. Unlike answers, captions cannot be judged anew without annotations."""
        version = self.result.get("parser_version", FIRST_VERSION)
        return super().settings | ({"matcher version": version} if self.parser == "default" else {})

    @property
    def size(self) -> str:
        return counted(self.result["images"], "image")

    def measured(self, metrics: Sequence[str]) -> dict[Measure, float]:
        """Return CHAIR with recall and length, whatever `metrics` says, because CHAIR alone favours short captions."""
        result: dict[str, Any] = dict(self.result)
        return {
            (_STRATEGY, name): np.nan if result[name] is None else result[name] for name in (*RATIOS, "mean_length")
        }

    def resampled(self, metrics: Sequence[str], warn_as: str | None = None) -> dict[Measure, Floats]:
        if warn_as:
            warn_of_few_images(warn_as, self.result["images"])
        return {(_STRATEGY, name): values for name, values in resampled_metrics(self.judgements()).items()}

    def judgements(self) -> list[Judgement]:
        return [
            Judgement(
                row["image"],
                row["caption"],
                [JudgedMention(**mention) for mention in row["mentions"]],
                row["true_objects"],
                row["recalled_objects"],
            )
            for batch in self.batches("captions", CAPTIONS.names)
            for row in batch.to_pylist()
        ]


def caption_columns(judgements: Sequence[Judgement]) -> Columns:
    """Return the columns of `CAPTIONS` for `Score.store`."""
    return {field.name: [getattr(each, field.name) for each in judgements] for field in fields(Judgement)}


def require_any_scores(folder: Location) -> tuple[list[StoredScore], list[StoredChairScore]]:
    """Return the folder's scores of questions and of captions, and raise InputError if it has neither."""
    of_captions = StoredChairScore.read_all(folder)
    return StoredScore.read_all(folder) if of_captions else require_scores(folder), of_captions


def warn_of_few_images(dataset: str, images: int) -> None:
    if images < MIN_IMAGES:
        log.warning("%s has %d images, and below %d the intervals are too narrow.", dataset, images, MIN_IMAGES)
