"""Sample labels for a review, and rank those that stored models contradict, with the most likely error first."""

from collections.abc import Collection, Container, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.kernels.hashes import combined, salted, text_hashes
from pope_spark.questions.coded import NONE, EncodedColumn, Ints, Mask
from pope_spark.questions.memory import STORED_ANSWER_BYTES, MemoryCheck
from pope_spark.questions.prompts import normalise_question
from pope_spark.questions.question_set import QuestionSet
from pope_spark.results import Suspect
from pope_spark.rules.corrections import QuestionKey, question_key
from pope_spark.rules.names import image_key
from pope_spark.scoring.catalogue import current_scores
from pope_spark.scoring.score_folder import StoredScore

_QUESTION_COLUMNS = ["image", "object", "question", "anchor", "claim"]
_COLUMNS = [*_QUESTION_COLUMNS, "label", "model", "verdict"]
_NO_AND_YES = pa.array(["no", "yes"], pa.large_string())


class Labels:
    """The distinct questions among some rows, and their labels.

    Sets may label a question differently, as after a correction. The rows come newest first, and the latest label is
    the one under review. `is_corrected` marks the rows of sets to which corrections were applied.
    """

    def __init__(self, texts: Mapping[str, EncodedColumn], is_corrected: Mask) -> None:
        if not len(is_corrected):
            raise InputError(
                "There is no label to review: a question needs an object, and in a score an answer of yes or no.\n"
                "If the questions have their own wording, give it with --template when you read them."
            )
        self._texts = texts
        normalised = texts["question"].map(normalise_question)
        _, self._first_rows, self._question_of_row = np.unique(
            texts["image"].codes.astype(np.int64) * len(normalised.values) + normalised.codes,
            return_index=True,
            return_inverse=True,
        )
        uncorrected = np.flatnonzero(~is_corrected)
        self._original_rows = np.full(len(self._first_rows), NONE)
        np.maximum.at(self._original_rows, self._question_of_row[uncorrected], uncorrected)

    @staticmethod
    def of_questions(questions: QuestionSet, strategies: Collection[str] | None) -> "Labels":
        """Return the labels of questions that no model need have answered. None stands for all strategies."""
        rows = questions.object.present
        if strategies is not None:
            _check_strategies(strategies, questions.strategies)
            rows &= questions.strategy.positions_in(pa.array(strategies)) != NONE
        texts = {name: getattr(questions, name).take(rows) for name in _QUESTION_COLUMNS}
        texts["label"] = EncodedColumn(questions.is_yes[rows].astype(np.int8), _NO_AND_YES)
        return Labels(texts, np.zeros(np.count_nonzero(rows), bool))

    def find(self, keys: Collection[QuestionKey], match: str) -> list[Suspect]:
        """Return the questions that have these keys, whether or not a model contradicts them."""
        images = self._texts["image"].take(self._first_rows).map(lambda image: image_key(image, match))
        wanted = pa.array({image for image, *_ in keys}, images.values.type)
        candidates = np.flatnonzero(images.positions_in(wanted) != NONE).tolist()
        return [self._to_suspect(each) for each in candidates if self._key(each, match) in keys]

    def sample(self, size: int, seed: int) -> list[Suspect]:
        """Return a random sample of all questions, which is the same for the same seed."""
        image, question = (self._texts[name].take(self._first_rows) for name in ("image", "question"))
        random_keys = combined(text_hashes(image.values)[image.codes], text_hashes(question.values)[question.codes])
        return list(map(self._to_suspect, np.argsort(salted(random_keys, f"review {seed}"), kind="stable")[:size]))

    def _key(self, question: int, match: str) -> QuestionKey:
        row = self._first_rows[question]
        image, name, anchor, claim = (self._texts[each][row] for each in ("image", "object", "anchor", "claim"))
        return question_key(str(image), name, anchor if claim else None, claim, match)

    def _votes_on(self, question: int) -> dict[str, str]:
        return {}

    def _to_suspect(self, question: int) -> Suspect:
        row, original_row = self._first_rows[question], self._original_rows[question]
        fields: dict[str, Any] = {name: self._texts[name][row] for name in (*_QUESTION_COLUMNS, "label")}
        votes = self._votes_on(question)
        suspect: Suspect = {
            "image": fields["image"],
            "object": fields["object"],
            "question": fields["question"].replace("\\n", "\n").partition("\n")[0],
            "label": fields["label"],
            "votes": votes,
            "against": sum(vote != fields["label"] for vote in votes.values()),
        }
        original_label = None if original_row == NONE else self._texts["label"][original_row]
        if original_label != fields["label"]:
            suspect["original_label"] = original_label
        if fields["claim"] is not None:
            suspect["claim"], suspect["anchor"] = fields["claim"], fields["anchor"]
        return suspect


class Votes(Labels):
    """Each model's yes or no for each question, over all stored scores.

    A model's scores with different tags, such as its seeds, are its runs. A run's latest answer to a question counts,
    in whichever question set or strategy. The model votes as most of its runs do, and in a tie as the latest.
    """

    def __init__(self, scores: Sequence[StoredScore], strategies: Collection[str] | None = None) -> None:
        newest_first = current_scores(scores)[::-1]
        MemoryCheck(STORED_ANSWER_BYTES).add(sum(score.result["pooled"]["n"] for score in newest_first))
        is_vote = pc.field("verdict").isin(["yes", "no"]) & pc.field("object").is_valid()
        if strategies is not None:
            _check_strategies(strategies, [name for score in scores for name in score.strategies])
            is_vote &= pc.field("strategy").isin(strategies)
        tables, table_runs, table_is_corrected = [], [], []
        runs: dict[object, int] = {}
        for score in newest_first:
            for batch in score.outcomes([*_COLUMNS, "strategy"]):
                tables.append(pa.table(batch).filter(is_vote).select(_COLUMNS))
                table_runs.append(runs.setdefault((score.model, frozenset(score.tags.items())), len(runs)))
                table_is_corrected.append(score.is_corrected)
        sizes = [len(table) for table in tables]
        texts = {
            name: EncodedColumn.concat([EncodedColumn.of(table[name]) for table in tables]).distinct()
            for name in _COLUMNS
        }
        super().__init__(texts, np.repeat(table_is_corrected, sizes))

        question, model, run = self._question_of_row, texts["model"].codes, np.repeat(table_runs, sizes)
        is_yes = texts["label"].positions_in(_NO_AND_YES)[self._first_rows][question]
        says_yes = texts["verdict"].positions_in(_NO_AND_YES)
        self.models: list[str] = texts["model"].values.to_pylist()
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
        return list(map(self._to_suspect, islice(still_open, limit)))

    def _votes_on(self, question: int) -> dict[str, str]:
        start, stop = np.searchsorted(self._question, [question, question + 1])
        return {str(self._texts["model"][row]): str(self._texts["verdict"][row]) for row in self._rows[start:stop]}


def _check_strategies(wanted: Collection[str], known: Collection[str]) -> None:
    if unknown := [name for name in wanted if name not in known]:
        listed = ", ".join(dict.fromkeys(known))
        raise InputError(f"--strategies: no question is of {unknown[0]!r}. The strategies are: {listed}")


def _majority_rows(groups: Ints, says_yes: Ints) -> Ints:
    """Return, in the order of the groups, each one's first row that sides with its majority. A tie excludes no row."""
    group = np.unique(groups, return_inverse=True)[1]
    signs = 2 * says_yes - 1
    in_majority = np.flatnonzero(np.bincount(group, signs)[group] * signs >= 0)
    return np.asarray(in_majority[np.unique(group[in_majority], return_index=True)[1]])
