"""Compare a job with what its answer file holds already."""

from array import array
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np

from pope_spark.commands.ask.work import Work
from pope_spark.commands.shared.text import counted
from pope_spark.errors import InputError
from pope_spark.files.folders import for_each
from pope_spark.files.location import Location
from pope_spark.images.decoding import read_image_bytes
from pope_spark.images.orientation import named
from pope_spark.models.answer_file import AnswerFile, StoredAnswer
from pope_spark.models.reply_store import AnswerTest
from pope_spark.models.request_types import sha256_of
from pope_spark.progress import log, stage
from pope_spark.questions.coded import Ints
from pope_spark.questions.prompts import normalise_question


class _State(IntEnum):
    """What the last line about a question says."""

    #: There is no line, or its answer was cut off at a lower limit than this job's.
    TO_ASK = 0
    LEFT_OUT = 1
    COMPLETE = 2
    CUT_OFF = 3
    CUT_OFF_BEFORE_ANSWER = 4


@dataclass(frozen=True)
class Progress:
    """How far an answer file has come with a job's questions."""

    #: The rows still to ask, in the order in which to ask them.
    missing: Ints
    #: The rows that are left out, and that the file does not yet mark as such.
    unmarked: Ints
    #: How many of the answers were cut off, and how many of those before they reached the answer.
    cut_off: int
    unfinished: int
    #: The file's images that the job does not have.
    other_images: set[str]


def read_progress(work: Work, answer_file: AnswerFile, has_answer: AnswerTest) -> Progress:
    """Read the stored answers, of which a later replaces an earlier. Raise `InputError` if an image has changed."""
    questions = work.questions
    image_codes = {image: code for code, image in enumerate(questions.image.values.to_pylist())}
    question_codes = {text: code for code, text in enumerate(questions.normalised_question.values.to_pylist())}
    normalise = lru_cache(maxsize=1 << 16)(normalise_question)

    keys, states = array("q"), array("b")
    hashes: set[tuple[int, str | None]] = set()
    other_images, last_image = set(), -1
    for line in answer_file.answered():
        image_code, question_code = image_codes.get(line.image), question_codes.get(normalise(line.question))
        if image_code is None:
            other_images.add(line.image)
            continue
        if line.answer is not None:
            hashes.add((image_code, line.image_sha256))
        if question_code is not None:
            keys.append(image_code * len(question_codes) + question_code)
            states.append(_state_of(line, has_answer))
            last_image = last_image if line.answer is None else image_code
    _refuse_changed_images(work, hashes, answer_file)

    state, left_out_state = (
        _last_states(np.array(keys, np.int64), np.array(states, np.int8), questions.image_and_question[rows])
        for rows in (work.rows, work.left_out)
    )
    missing = work.rows[state <= _State.LEFT_OUT]
    # The questions that failed before the last answer come last, where they cannot keep the others from being tried.
    first = int(np.searchsorted(questions.image.codes[missing], last_image, side="right"))
    return Progress(
        missing=np.roll(missing, -first),
        unmarked=work.left_out[left_out_state != _State.LEFT_OUT],
        cut_off=int((state >= _State.CUT_OFF).sum()),
        unfinished=int((state == _State.CUT_OFF_BEFORE_ANSWER).sum()),
        other_images=other_images,
    )


def _state_of(line: StoredAnswer, has_answer: AnswerTest) -> _State:
    if line.answer is None:
        return _State.LEFT_OUT
    if not line.cut_off:
        return _State.COMPLETE
    if line.is_outdated:
        return _State.TO_ASK
    return _State.CUT_OFF if has_answer(line.question, line.answer) else _State.CUT_OFF_BEFORE_ANSWER


def _last_states(keys: Ints, states: Ints, wanted: Ints) -> Ints:
    """Return the last state of each of the `wanted` keys, which are sorted and distinct."""
    distinct, last = np.unique(keys[::-1], return_index=True)
    _, in_wanted, in_distinct = np.intersect1d(wanted, distinct, assume_unique=True, return_indices=True)
    found = np.full(len(wanted), _State.TO_ASK, np.int8)
    found[in_wanted] = states[::-1][last[in_distinct]]
    return found


def _refuse_changed_images(work: Work, hashes: set[tuple[int, str | None]], answer_file: AnswerFile) -> None:
    """Compare each image's file with the hashes that its answers have. `hashes` pairs them with the image's code."""
    codes = sorted({code for code, stored in hashes if stored})
    if unchecked := len({code for code, _ in hashes}) - len(codes):
        log.info("The answers about %s of the images have no hash of the file, and are kept.", f"{unchecked:,}")
    if not codes:
        return
    with stage("Checking the images"):
        files = [Location.parse(path) for path in work.paths.take(codes).to_pylist()]
        now = dict(zip(codes, for_each(lambda file: sha256_of(read_image_bytes(file)), files), strict=True))
    if changed := {code for code, stored in hashes if stored and stored != now[code]}:
        images = work.questions.image.values.take(sorted(changed)).to_pylist()
        raise InputError(
            f"{answer_file.path} holds answers about other files than --image-root now has, for {len(changed):,} of "
            f"{counted(len(codes), 'image')}: {named(images)}.\n"
            "Choose another --output, or delete those images' lines to ask about them again."
        )
