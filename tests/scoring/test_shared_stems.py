"""`--match-images stem` never takes `train/1.jpg` and `val/1.jpg` for one image."""

import pytest

from pope_spark import InputError, chair, score
from tests.scoring.samples import ask, numbered

TWO, SAME = ("train/1.jpg", "val/1.jpg"), ("data/val/1.jpg", "val/1.png")


def scored(asked=("1",), answered=None, **options):
    questions = numbered((image, "dog", "yes") for image in (*asked, "2"))
    answers = [{"question_id": each["question_id"], "response": "yes"} for each in questions]
    if answered:
        answers = [{"image": image, "question": ask("dog"), "response": "yes"} for image in (*answered, "2")]
    return score(questions=questions, answers=answers, match_images="stem", **options)


def captioned(images=("1",), annotated=("1",), **options):
    captions = [{"image": image, "caption": "A dog."} for image in images]
    annotations = [{"image": image, "objects": ["dog"]} for image in annotated]
    return chair(captions=captions, annotations=annotations, match_images="stem", **options)


CASES = {
    "answers": lambda ids: scored(answered=ids),
    "corrections": lambda ids: scored(corrections=[(image, "dog", "yes") for image in ids]),
    "corrected questions": lambda ids: scored(ids, corrections=[("1", "dog", "yes")]),
    "metadata": lambda ids: scored(by="time", metadata=[{"image": image, "time": "day"} for image in ids]),
    "sliced questions": lambda ids: scored(ids, by="time", metadata=[{"image": "1", "time": "day"}]),
    "captions": lambda ids: captioned(ids),
    "annotations": lambda ids: captioned(annotated=ids),
    "references": lambda ids: captioned(reference_captions=[{"image": image, "caption": "A dog."} for image in ids]),
}


@pytest.mark.parametrize("case", CASES)
def test_two_folders_are_refused_and_two_spellings_are_not(case):
    with pytest.raises(InputError, match=r"would count train/1\.jpg and val/1\.jpg as one image"):
        CASES[case](TWO)
    result = CASES[case](SAME)
    assert (result["recall"] if "recall" in result else result["pooled"]["recall"]) == 1


def test_images_that_are_not_used_may_share_a_stem():
    assert captioned(["2"], [*TWO, "2"])["recall"] == 1
    assert scored(TWO, corrections=[("2", "dog", "no")])["corrected"] == {"flipped": 1, "dropped": 0}
