"""Score existing answers against corrected labels, for `score --corrections`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pope_spark.errors import InputError
from pope_spark.questions.coded import NONE, Mask
from pope_spark.questions.question_set import QuestionSet
from pope_spark.rules.corrections import Correction, QuestionKey, contradicting_rows, question_key
from pope_spark.rules.names import image_key
from pope_spark.scoring.joins.outcomes import Outcomes
from pope_spark.scoring.shared_stems import refuse_shared_stems


def apply_corrections(
    outcomes: Outcomes, corrections: Sequence[Correction], match: str, drop_unlisted: bool
) -> tuple[Outcomes, dict[str, int], int]:
    """Return the corrected outcomes, the numbers of questions `flipped` and `dropped`, and the number not listed.

    `match` is the value of `--match-images`. A question whose label becomes `unknown` is dropped, and with
    `drop_unlisted` also one that `corrections` does not list. A correction has no boxes, so the other labels of a
    matched group cannot be recomputed. A group is therefore dropped if one of its claims gets another label, or if an
    object that it asks about does.
    """
    questions = outcomes.questions
    asked, corrected_images = questions.image.values.to_pylist(), {row.image for row in corrections}
    image_keys = {image_key(image, match) for image in corrected_images}
    refuse_shared_stems(asked, match, image_keys, "The questions")
    keys = _keys_in_images(questions, image_keys, match)
    refuse_shared_stems(corrected_images, match, {image for image, *_ in keys.values()}, "--corrections")
    labels = _labels_by_key(corrections, match)
    old_labels = {row: "yes" if questions.is_yes[row] else "no" for row in keys}
    label_before = {key: old_labels[row] for row, key in keys.items()}

    is_yes, is_kept = questions.is_yes.copy(), np.ones(len(questions), bool)
    is_listed, is_refuted, matches_any = np.zeros_like(is_kept), np.zeros_like(is_kept), False
    for row, key in keys.items():
        image, name, anchor, claim = key
        label = labels.get(key, old_labels[row])
        is_listed[row] = key in labels
        if not claim:
            is_yes[row], is_kept[row] = label == "yes", label != "unknown"
            continue
        objects = [each for each in ((image, name, "", ""), (image, anchor, "", "")) if each in labels]
        matches_any |= bool(objects)
        # Unless a question says otherwise, an object of which something is claimed was taken to be there.
        has_changed_object = any(labels[each] != label_before.get(each, "yes") for each in objects)
        is_refuted[row] = has_changed_object or label != old_labels[row]
    if not (matches_any or is_listed.any()):
        raise InputError("--corrections: none of its rows matches a question. Check --match-images and --template.")
    is_refuted = _whole_groups(questions, is_refuted)
    is_kept &= ~is_refuted
    is_listed |= is_refuted
    if drop_unlisted:
        is_kept &= ~_whole_groups(questions, ~is_listed)
    if not is_kept.any():
        raise InputError("--corrections leaves no question to score.")
    counts = {
        "flipped": int(np.count_nonzero((is_yes != questions.is_yes) & is_kept)),
        "dropped": int(np.count_nonzero(~is_kept)),
    }
    corrected = replace(questions, is_yes=is_yes).take(is_kept)
    answer, verdict, p_yes = outcomes.answer.take(is_kept), outcomes.verdict[is_kept], outcomes.p_yes[is_kept]
    unlisted = int(np.count_nonzero(~is_listed))
    return replace(outcomes, questions=corrected, answer=answer, verdict=verdict, p_yes=p_yes), counts, unlisted


def _labels_by_key(corrections: Sequence[Correction], match: str) -> dict[QuestionKey, str]:
    """Index the labels. Two files may spell one image differently, so their rows can first disagree under `match`."""
    contradictions = []
    for earlier, later in contradicting_rows(corrections, match):
        first, row = corrections[earlier], corrections[later]
        other = "" if first.subject == row.subject else f"{first.subject} is "
        contradictions.append(
            f"{row.subject} is {row.label} in {row.image}, but {other}{first.label} in {first.image}."
        )
    if contradictions:
        heading = f"--corrections gives one image two labels under --match-images {match}. Keep one of each:"
        raise InputError("\n".join([heading, *contradictions]))
    return {row.key(match): row.label for row in corrections}


def _keys_in_images(questions: QuestionSet, image_keys: set[str], match: str) -> dict[int, QuestionKey]:
    """Return the key of each question about one of these images, by row."""
    images = questions.image.map(lambda image: image_key(image, match))
    keys = {}
    for row in np.flatnonzero(images.positions_in(pa.array(image_keys, images.values.type)) != NONE).tolist():
        claim = questions.claim[row]
        anchor = questions.anchor[row] if claim else None
        keys[row] = question_key(str(questions.image[row]), questions.object[row], anchor, claim, match)
    return keys


def _whole_groups(questions: QuestionSet, is_marked: Mask) -> Mask:
    """Extend a mask to all the questions of each group of claims that it touches. A balanced pair may be split."""
    return np.asarray(is_marked | questions.whole_groups(is_marked & questions.claim.present))
