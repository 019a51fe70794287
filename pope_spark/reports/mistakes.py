"""Collect what `mistakes.js` shows: each model's wrong answers, counted by object and slice, and examples of them.

The counts cover every question. The examples are limited, so that the page stays small enough to open.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.questions.coded import NONE, EncodedColumn, Ints, Mask
from pope_spark.scoring.parsers.verdict import MISSING, NAMES, NO, UNPARSED, YES
from pope_spark.scoring.score_folder import StoredScore

#: The most examples, and the most values of a slice, for one kind of mistake of one model.
MAX_LISTED = 2000
#: With many models, each gets an equal part of this instead.
_MAX_LISTED_FOR_ALL = 20_000
_MAX_ANSWER_LENGTH = 300
_WORST_IMAGES = 10
#: One in this many examples is set aside for the worst images.
_EXAMPLES_PER_WORST_IMAGE = 20
_EXAMPLE_COLUMNS = ("image", "question", "label", "answer")


@dataclass(frozen=True)
class _Kind:
    name: str
    #: The questions on which this mistake can be made, and those on which it was.
    is_asked: Mask
    is_wrong: Mask


class _Texts:
    """Numbers each distinct text, since the models share most of their images, questions and answers."""

    def __init__(self) -> None:
        self.numbers: dict[str | None, int] = {}

    def of(self, column: EncodedColumn) -> list[int]:
        return [self.numbers.setdefault(text, len(self.numbers)) for text in column.to_arrow().to_pylist()]


def mistakes_of(scores: Mapping[str, StoredScore]) -> dict[str, Any]:
    """Return the mistakes of each named score. Every text in them is an index into `texts`."""
    limit = max(1, min(MAX_LISTED, _MAX_LISTED_FOR_ALL // len(scores)))
    texts = _Texts()
    models = [{"name": name, "kinds": _mistakes_by_kind(score, limit, texts)} for name, score in scores.items()]
    return {"models": models, "texts": list(texts.numbers)}


def example_images(mistakes: dict[str, Any]) -> list[str]:
    """Return the examples' images, taking the models and the kinds of mistake in turn."""
    lists = [kind["examples"]["image"] for model in mistakes["models"] for kind in model["kinds"]]
    numbers = dict.fromkeys(number for turn in zip_longest(*lists) for number in turn if number is not None)
    return [mistakes["texts"][number] for number in numbers]


def worst_images(scores: Sequence[StoredScore]) -> list[list[str]]:
    """Return the images with the most wrong answers in scores of one set, each with its worst question and counts."""
    image, question, label = (scores[0].column(name) for name in ("image", "question", "label"))
    wrong, asked = np.zeros((2, len(image)), np.int32)
    for score in scores:
        truth, verdict = (score.column(name).positions_in(pa.array(NAMES)) for name in ("label", "verdict"))
        wrong += verdict == YES - truth
        asked += verdict != MISSING
    image = image.distinct()
    image_wrong, image_asked = (np.bincount(image.codes, counts).astype(np.int64) for counts in (wrong, asked))
    rows = []
    for code in np.lexsort((image_asked, -image_wrong))[: min(_WORST_IMAGES, int(np.count_nonzero(image_wrong)))]:
        row = np.argmax(wrong * (image.codes == code))
        text = str(question[row]).replace("\\n", "\n").partition("\n")[0]
        rows.append(
            [str(image[row]), f"{text} Label: {label[row]}.", f"{image_wrong[code]:,}", f"{image_asked[code]:,}"]
        )
    return rows


def _mistakes_by_kind(score: StoredScore, limit: int, texts: _Texts) -> list[dict[str, Any]]:
    columns = {name: score.column(name) for name in _EXAMPLE_COLUMNS}
    slicings = _slicings(score)
    found = []
    for kind in _kinds(score, columns["label"], slicings["claim"].present):
        wrong = np.flatnonzero(kind.is_wrong)
        used = {name: column for name, column in slicings.items() if column.take(wrong).present.any()}
        # Nearly every mistake has an image of its own, so giving each image a turn would crowd out the rare objects.
        worst = _only_the_worst(slicings["image"], wrong, limit // _EXAMPLES_PER_WORST_IMAGE)
        rows = _spread_over_slices(wrong, list((used | {"image": worst}).values()))[:limit]
        examples = {name: column.take(rows) for name, column in columns.items()}
        examples["answer"] = _shortened(examples["answer"])
        found.append(
            {
                "name": kind.name,
                "wrong": len(wrong),
                "asked": int(kind.is_asked.sum()),
                "examples": {name: texts.of(column) for name, column in examples.items()},
                "slicings": [
                    {"name": name, "ofExamples": texts.of(column.take(rows)), **_counts(column, kind, limit, texts)}
                    for name, column in used.items()
                ],
            }
        )
    return found


def _slicings(score: StoredScore) -> dict[str, EncodedColumn]:
    """Return each question's object, and its slice for each name of `score --by` and each of its own parts."""
    slicings = {name: score.column(name) for name in ("object", "strategy", "claim", "anchor", "image")}
    for name in score.result.get("slices", {}):
        if name not in slicings:
            parts = [pc.map_lookup(batch["slices"], name, "first") for batch in score.outcomes(["slices"])]
            slicings[name] = EncodedColumn.concat([EncodedColumn.of(part) for part in parts])
    return {name: column.distinct() for name, column in slicings.items()}


def _kinds(score: StoredScore, label: EncodedColumn, is_claim: Mask) -> list[_Kind]:
    """Return the kinds of mistake that the questions allow. A wrong count, position or fact is no hallucination."""
    truth, verdict = (column.positions_in(pa.array(NAMES)) for column in (label, score.column("verdict")))
    is_answered, is_unparsed = verdict != MISSING, verdict == UNPARSED
    is_wrong = is_answered & ~is_unparsed & (verdict != truth)
    asked = {
        "Hallucinations": is_answered & ~is_claim & (truth == NO),
        "Misses": is_answered & ~is_claim & (truth == YES),
        "Wrong counts, positions and facts": is_answered & is_claim,
    }
    kinds = [_Kind(name, is_asked, is_asked & is_wrong) for name, is_asked in asked.items() if is_asked.any()]
    if is_unparsed.any() or not kinds:
        kinds.append(_Kind("Unparsed answers", is_answered, is_unparsed))
    return kinds


def _only_the_worst(column: EncodedColumn, wrong: Ints, count: int) -> EncodedColumn:
    """Return the column with nulls in place of all but the `count` values that most of the rows `wrong` have."""
    worst = np.argsort(-np.bincount(column.codes[wrong]), kind="stable")[:count]
    return EncodedColumn(np.where(np.isin(column.codes, worst), column.codes, NONE), column.values)


def _spread_over_slices(rows: Ints, slicings: list[EncodedColumn]) -> Ints:
    """Order `rows` so that each object and slice gets one example before any gets two, with the largest first."""
    turn, size = np.full(len(rows), len(rows)), np.zeros(len(rows), np.int64)
    for column in slicings:
        codes = column.codes[rows]
        order = np.argsort(codes, kind="stable")
        start, end = (np.searchsorted(codes[order], codes[order], side) for side in ("left", "right"))
        place = np.arange(len(rows)) - start
        is_sooner = place < turn[order]
        turn[order[is_sooner]], size[order[is_sooner]] = place[is_sooner], (end - start)[is_sooner]
    return rows[np.lexsort((-size, turn))]


def _counts(column: EncodedColumn, kind: _Kind, limit: int, texts: _Texts) -> dict[str, Any]:
    """Count the mistakes for each value that has any. As in `score`, the most come first, and then the highest rate."""
    wrong, asked = (
        np.bincount(column.codes[rows & column.present], minlength=len(column.values))
        for rows in (kind.is_wrong, kind.is_asked)
    )
    total = int(np.count_nonzero(wrong))
    top = np.lexsort((asked, -wrong))[: min(total, limit)]
    values = texts.of(EncodedColumn(top, column.values))
    return {"total": total, "values": values, "wrong": wrong[top].tolist(), "asked": asked[top].tolist()}


def _shortened(answers: EncodedColumn) -> EncodedColumn:
    """Cut the middle out of long answers, since a verdict stands at the start or at the end."""
    half = _MAX_ANSWER_LENGTH // 2
    return EncodedColumn.of(answers.to_arrow()).map(
        lambda text: text if len(text) <= _MAX_ANSWER_LENGTH else f"{text[:half]} […] {text[-half:]}"
    )
