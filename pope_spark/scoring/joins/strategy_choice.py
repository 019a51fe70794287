"""Decide which strategy a file's answers belong to, when their keys do not say.

Each published POPE file numbers its questions from 1, so an id without a strategy refers to three questions. The
prompts decide if they can, and then the file's name. If neither does, the file is refused.
"""

from dataclasses import dataclass

import numpy as np

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, Ints, Mask
from pope_spark.questions.strategy_names import UNAMBIGUOUS_STRATEGIES, UNNAMED, strategy_in_path
from pope_spark.scoring.answers import AnswerFile
from pope_spark.scoring.joins.evidence import Evidence
from pope_spark.scoring.joins.keys import KeyIndex

STRATEGY_HINT = "Put the strategy in the file's name, or in a `category` field of each answer."


@dataclass(frozen=True)
class Matches:
    """One file's matches: answer `rows[i]` belongs to question `questions[i]`, which is NONE if there is none."""

    rows: Ints
    questions: Ints
    #: For interleaved strategies only: how many of them each answer could belong to.
    candidate_counts: Ints | None = None


def strategy_from_path(file: AnswerFile, strategies: list[str]) -> str | None:
    """Return the strategy that the file's path names, if any."""
    return None if strategies == [UNNAMED] else strategy_in_path(file.table.location, strategies)


def match_by_key(file: AnswerFile, index: KeyIndex, evidence: Evidence, key_has_evidence: bool) -> Matches:
    """Match a file's answers through `index`, choosing the strategy where several have the same key.

    `key_has_evidence` says that the key is more than an id or a row number: it includes the prompt or the image. A
    match may still contradict the answer's prompt or image: the caller checks that, and reports it with examples.
    """
    rows = np.arange(file.rows.start, file.rows.stop, dtype=np.int32)
    strategies = evidence.questions.strategies
    if _states_strategies(file, evidence):
        stated = evidence.answers.strategy.take(file.rows).positions_in(evidence.questions.strategy.values)
        return Matches(rows, index.lookup_in_strategy(stated, file.rows))
    hint = strategy_from_path(file, strategies)
    has_prompts = bool(np.all(evidence.normalised_question[file.rows] != NONE))
    if index.is_unique:
        found = index.lookup(file.rows)
        if hint is not None and not has_prompts:
            _check_hint(file, hint, found, evidence)
        return Matches(rows, found)
    if has_prompts:
        return _match_by_prompts(file, rows, index, evidence, hint, key_has_evidence)
    if hint is None:
        raise ambiguous_strategy_error(file, strategies)
    return Matches(rows, index.lookup_in_strategy(strategies.index(hint) if hint in strategies else NONE, file.rows))


def _match_by_prompts(
    file: AnswerFile, rows: Ints, index: KeyIndex, evidence: Evidence, hint: str | None, key_has_evidence: bool
) -> Matches:
    """Try the file as one strategy, then as several concatenated, then as several interleaved."""
    strategies = evidence.questions.strategies

    def mismatch(found: Ints) -> Mask:
        if key_has_evidence:  # the question exists, but only in another strategy
            return np.asarray((found == NONE) & (index.answer_codes[file.rows] != NONE))
        return evidence.contradicts(file.rows, found)

    in_hinted_strategy = index.lookup_in_strategy(strategies.index(hint), file.rows) if hint in strategies else None
    if in_hinted_strategy is not None and np.any(in_hinted_strategy != NONE) and not mismatch(in_hinted_strategy).any():
        return Matches(rows, in_hinted_strategy)
    options = [index.lookup_in_strategy(code, file.rows) for code in range(len(strategies))]
    mismatches = list(map(mismatch, options))
    fitting = [
        name for code, name in enumerate(strategies) if np.any(options[code] != NONE) and not mismatches[code].any()
    ]
    if len(fitting) == 1:
        _refuse_partial_mixture(file, options, mismatches, strategies.index(fitting[0]), evidence)
        if hint is not None:
            log.warning("%s is named %s, but answers the %s questions.", file.table.name, hint, fitting[0])
        return Matches(rows, options[strategies.index(fitting[0])])
    if in_hinted_strategy is not None and not _has_repeats(index, file):
        return Matches(rows, in_hinted_strategy)
    order = np.argsort(evidence.answers.row[file.rows], kind="stable")  # several processes write a log out of order
    found = _match_concatenated([option[order] for option in options], [wrong[order] for wrong in mismatches])
    if found is not None:
        return Matches(rows[order], found)
    return _match_interleaved(file, options, mismatches, evidence)


def _refuse_partial_mixture(
    file: AnswerFile, options: list[Ints], mismatches: list[Mask], code: int, evidence: Evidence
) -> None:
    """Refuse a file that fits only the strategy `code`, but repeats a question that other strategies ask too.

    If answers are missing, such a repeat suggests parts of several strategies, which would all be credited to this one.
    """
    questions, found = evidence.questions, options[code]
    if len(evidence.answers) >= len(questions):
        return
    answered, counts = np.unique(found[found != NONE], return_counts=True)
    is_repeat = np.isin(found, answered[counts > 1])
    sharing = [
        name
        for name, option, mismatch in zip(questions.strategies, options, mismatches, strict=True)
        if np.any(is_repeat & (option != NONE) & ~mismatch)
    ]
    if len(sharing) > 1:
        raise ambiguous_strategy_error(file, sharing)


def ambiguous_strategy_error(file: AnswerFile, strategies: list[str]) -> InputError:
    return InputError(f"{file.table.name} could answer any of the strategies {', '.join(strategies)}.\n{STRATEGY_HINT}")


def _states_strategies(file: AnswerFile, evidence: Evidence) -> bool:
    """Return whether the answers' `category` field holds strategies. Some harnesses use it for other things."""
    strategies, stated = evidence.questions.strategies, evidence.answers.strategy.take(file.rows)
    names = {stated.values[code].as_py() for code in np.flatnonzero(np.bincount(stated.codes + 1)[1:])}
    if strategies == [UNNAMED] or not names & {*strategies, *UNAMBIGUOUS_STRATEGIES}:
        return False
    if not stated.present.all():
        place = evidence.answers.place(file.rows.start + np.argmin(stated.present))
        raise InputError(f"{place}: this answer names no strategy, though others in the file do. Fill it in.")
    return True


def _check_hint(file: AnswerFile, hint: str, found: Ints, evidence: Evidence) -> None:
    """Raise an error if the file is named after one strategy, but its ids all belong to others."""
    reached = {
        evidence.questions.strategies[code] for code in set(evidence.questions.strategy.codes[found[found >= 0]])
    }
    if reached and hint not in reached:
        raise InputError(
            f"{file.table.name} is named {hint}, but its ids are those of {', '.join(sorted(reached))} questions, "
            "and it has no prompts to check.\nGive the questions that the model was asked, or rename the file."
        )


def _has_repeats(index: KeyIndex, file: AnswerFile) -> bool:
    return bool(np.bincount(index.answer_codes[file.rows] + 1)[1:].max(initial=0) > 1)


def _match_concatenated(options: list[Ints], mismatches: list[Mask]) -> Ints | None:
    """Match the file as several strategies concatenated, each in its questions' order. Return None if it is not.

    `options` and `mismatches` have one array for each strategy: the question that each answer would match there, and
    whether that match is contradicted.
    """
    found = np.full(len(options[0]), NONE, np.int32)
    start, unused = 0, set(range(len(options)))
    while start < len(found):
        lengths = {code: _matching_prefix_length(options[code][start:], mismatches[code][start:]) for code in unused}
        max_length = max(lengths.values(), default=0)
        longest = [code for code, length in lengths.items() if length == max_length]
        if max_length == 0 or len(longest) != 1:
            return None
        code, stop = longest[0], start + lengths[longest[0]]
        found[start:stop] = options[code][start:stop]
        start = stop
        unused.remove(code)
    return found


def _matching_prefix_length(found: Ints, mismatch: Mask) -> int:
    """Count the leading answers that match without a contradiction, and in the questions' order."""
    goes_back = np.append(False, (found[1:] != NONE) & (found[1:] <= np.maximum.accumulate(found)[:-1]))
    return int(np.argmax(np.append(mismatch | goes_back, True)))


def _match_interleaved(file: AnswerFile, options: list[Ints], mismatches: list[Mask], evidence: Evidence) -> Matches:
    """Match a file that mixes strategies in any order.

    If several strategies ask the same question, an answer to it is matched to each of them.
    """
    candidates = np.stack(options)
    fits = (candidates != NONE) & ~np.stack(mismatches)
    candidate_counts = fits.sum(axis=0)
    unmatched = np.flatnonzero(candidate_counts == 0)  # extra, or contradicted by every question with its key
    # Give these to the strategy that has their key and fits the most answers, so that the caller can report them.
    likeliest = (candidates[:, unmatched] != NONE) * (1 + fits.sum(axis=1, keepdims=True))
    fits[np.argmax(likeliest, axis=0), unmatched] = True
    strategy, position = np.nonzero(fits)
    found = candidates[strategy, position]
    first = candidates[np.argmax(fits, axis=0)[position], position]
    other_image = np.flatnonzero(evidence.questions.image.codes[found] != evidence.questions.image.codes[first])
    if len(other_image):
        case = other_image[0]
        raise InputError(
            f"{evidence.answers.describe(file.rows.start + position[case])} could answer either of\n"
            f"  {evidence.questions.describe(first[case])}\n"
            f"  {evidence.questions.describe(found[case])}\n{STRATEGY_HINT}"
        )
    return Matches(position + file.rows.start, found, candidate_counts[position])
