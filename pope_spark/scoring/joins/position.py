"""The last resort: answers that carry only their question's text, as the original POPE's do."""

import numpy as np

from pope_spark.errors import InputError
from pope_spark.questions.coded import Ints
from pope_spark.scoring.answer_fields import NAME_THEM
from pope_spark.scoring.answers import AnswerFile
from pope_spark.scoring.joins.evidence import Evidence
from pope_spark.scoring.joins.strategy_choice import Pairing, ambiguity, named_strategy

_REMEDY = f"Keep every answer, in the questions' order, or add `question_id` or `image` to each.\n{NAME_THEM}"


def pair_by_position(file: AnswerFile, evidence: Evidence) -> Pairing:
    """The file must hold whole strategies, with every text in its place."""
    questions = evidence.questions
    rows = np.arange(file.rows.start, file.rows.stop, dtype=np.int32)
    members = {name: np.flatnonzero(questions.strategy.codes == code) for code, name in enumerate(questions.strategies)}
    hint = named_strategy(file, questions.strategies)

    def fits(start: int, found: Ints) -> bool:
        block = rows[start : start + len(found)]
        return len(block) == len(found) and not evidence.contradicts(block, found).any()

    if len(rows) == len(questions) and fits(0, everything := np.arange(len(questions))):
        return Pairing(rows, everything)
    taken: dict[str, Ints] = {}
    while (start := sum(map(len, taken.values()))) < len(rows):
        names = [name for name, found in members.items() if name not in taken and fits(start, found)]
        stated = evidence.answers.strategy[rows[start]] or hint
        names = [name for name in names if name == stated] or names
        if not names:
            raise _refusal(file, evidence, members, hint)
        if len(names) > 1:
            raise ambiguity(file, names)
        taken[names[0]] = members[names[0]]
    return Pairing(rows, np.concatenate(list(taken.values())))


def _refusal(file: AnswerFile, evidence: Evidence, members: dict[str, Ints], hint: str | None) -> InputError:
    count = file.rows.stop - file.rows.start
    opening = f"{file.table.name} has no ids or images, so its answers can be paired only by position"
    candidates = [members[hint]] if hint in members else [*members.values(), np.arange(len(evidence.questions))]
    as_long = [found for found in candidates if len(found) == count]
    if not as_long:
        counts = ", ".join(f"{len(found):,} {name}" for name, found in members.items())
        return InputError(f"{opening},\nbut it has {count:,} answers, and the questions are {counts}.\n{_REMEDY}")
    found = min(as_long, key=lambda found: int(evidence.contradicts(file.rows, found).sum()))
    differing = np.flatnonzero(evidence.contradicts(file.rows, found))
    return InputError(
        f"{opening},\nbut {len(differing):,} of them carry another question than the one in their place, such as\n"
        f"  {evidence.answers.describe(file.rows.start + differing[0])}\n"
        f"    in the place of {evidence.questions.describe(found[differing[0]])}\n{_REMEDY}"
    )
