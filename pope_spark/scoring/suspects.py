"""Rank the labels that stored models contradict, with the most likely error first."""

from collections.abc import Collection, Container, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.kernels.hashes import combined, salted, text_hashes
from pope_spark.questions.coded import NONE, EncodedColumn, Ints
from pope_spark.questions.memory import STORED_ANSWER_BYTES, MemoryCheck
from pope_spark.questions.prompts import normalise_question
from pope_spark.results import Suspect
from pope_spark.rules.corrections import QuestionKey, question_key
from pope_spark.rules.names import image_key
from pope_spark.scoring.catalogue import current_scores
from pope_spark.scoring.score_folder import StoredScore

_COLUMNS = ["model", "image", "object", "question", "label", "verdict", "anchor", "claim"]


class Votes:
    """Each model's yes or no for each question, over all stored scores.

    A model's scores with different tags, such as its seeds, are its runs. A run's latest answer to a question counts,
    in whichever question set or strategy. The model votes as most of its runs do, and in a tie as the latest.
    """

    def __init__(self, scores: Sequence[StoredScore]) -> None:
        newest_first = current_scores(scores)[::-1]
        MemoryCheck(STORED_ANSWER_BYTES).add(sum(score.result["pooled"]["n"] for score in newest_first))
        is_vote = pc.field("verdict").isin(["yes", "no"]) & pc.field("object").is_valid()
        tables, table_runs = [], []
        runs: dict[object, int] = {}
        for score in newest_first:
            for batch in score.outcomes(_COLUMNS):
                tables.append(pa.table(batch).filter(is_vote))
                table_runs.append(runs.setdefault((score.model, frozenset(score.tags.items())), len(runs)))
        run = np.repeat(table_runs, [len(table) for table in tables])
        self._texts = {
            name: EncodedColumn.concat([EncodedColumn.of(table[name]) for table in tables]).distinct()
            for name in _COLUMNS
        }
        image, model = self._texts["image"].codes.astype(np.int64), self._texts["model"].codes
        normalised = self._texts["question"].map(normalise_question)
        is_yes, says_yes = (
            self._texts[name].positions_in(pa.array(["no", "yes"], pa.large_string())) for name in ("label", "verdict")
        )
        _, self._first_rows, question = np.unique(
            image * len(normalised.values) + normalised.codes, return_index=True, return_inverse=True
        )
        # Sets may label a question differently, as after a correction. The latest label is the one under review.
        is_yes = is_yes[self._first_rows][question]
        self.models: list[str] = self._texts["model"].values.to_pylist()
        answers = np.sort(np.unique(question * len(runs) + run, return_index=True)[1])
        self._rows = answers[_majority_rows((question * len(self.models) + model)[answers], says_yes[answers])]
        self._question = question[self._rows]
        model, is_yes, says_yes = model[self._rows], is_yes[self._rows], says_yes[self._rows]

        # A vote's weight is its log-likelihood ratio for a wrong label against a right one, from the model's own
        # error rates with add-one smoothing.
        rates = np.bincount(4 * model + 2 * is_yes + says_yes, minlength=4 * len(self.models)).reshape(-1, 2, 2) + 1.0
        rates /= rates.sum(axis=2, keepdims=True)
        weights = np.log(rates[model, 1 - is_yes, says_yes] / rates[model, is_yes, says_yes])
        self._log_odds = np.bincount(self._question, weights, len(self._first_rows))
        self._against = np.bincount(self._question, is_yes != says_yes, len(self._first_rows))

    @property
    def contradicted(self) -> int:
        """Count the questions whose label at least one model contradicts."""
        return int(np.count_nonzero(self._against))

    def suspects(self, limit: int, settled: Container[QuestionKey], match: str) -> list[Suspect]:
        """Return up to `limit` contradicted labels that are not `settled`, with the most likely error first."""
        contradicted = np.flatnonzero(self._against)
        ranked = contradicted[np.argsort(-self._log_odds[contradicted].round(9), kind="stable")]
        still_open = (question for question in ranked if self._key(question, match) not in settled)
        return self._to_suspects(np.fromiter(islice(still_open, limit), np.int64))

    def find(self, keys: Collection[QuestionKey], match: str) -> list[Suspect]:
        """Return the questions that have these keys, whether or not a model contradicts them."""
        images = self._texts["image"].take(self._first_rows).map(lambda image: image_key(image, match))
        wanted = pa.array({image for image, *_ in keys}, images.values.type)
        candidates = np.flatnonzero(images.positions_in(wanted) != NONE).tolist()
        return self._to_suspects(np.array([each for each in candidates if self._key(each, match) in keys], np.int64))

    def sample(self, size: int, seed: int) -> list[Suspect]:
        """Return a random sample of all questions, which is the same for the same seed."""
        image, question = (self._texts[name].take(self._first_rows) for name in ("image", "question"))
        random_keys = combined(text_hashes(image.values)[image.codes], text_hashes(question.values)[question.codes])
        return self._to_suspects(np.argsort(salted(random_keys, f"review {seed}"), kind="stable")[:size])

    def _key(self, question: int, match: str) -> QuestionKey:
        row = self._first_rows[question]
        image, name, anchor, claim = (self._texts[each][row] for each in ("image", "object", "anchor", "claim"))
        return question_key(str(image), name, anchor if claim else None, claim, match)

    def _to_suspects(self, questions: Ints) -> list[Suspect]:
        def text(name: str, row: int) -> str:
            return str(self._texts[name][row])

        def claim_fields(row: int) -> Any:
            if self._texts["claim"][row] is None:
                return {}
            return {name: self._texts[name][row] for name in ("claim", "anchor")}

        bounds = (np.searchsorted(self._question, questions, side).tolist() for side in ("left", "right"))
        return [
            {
                "image": text("image", first),
                "object": text("object", first),
                "question": text("question", first).replace("\\n", "\n").partition("\n")[0],
                "label": text("label", first),
                "votes": {text("model", row): text("verdict", row) for row in self._rows[start:stop]},
                "against": int(against),
            }
            | claim_fields(first)
            for first, against, start, stop in zip(
                self._first_rows[questions], self._against[questions], *bounds, strict=True
            )
        ]


def _majority_rows(groups: Ints, says_yes: Ints) -> Ints:
    """Return, in the order of the groups, each one's first row that sides with its majority. A tie excludes no row."""
    group = np.unique(groups, return_inverse=True)[1]
    signs = 2 * says_yes - 1
    in_majority = np.flatnonzero(np.bincount(group, signs)[group] * signs >= 0)
    return np.asarray(in_majority[np.unique(group[in_majority], return_index=True)[1]])
