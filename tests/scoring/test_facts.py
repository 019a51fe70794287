"""Questions about attributes and relations, from a made-up question file."""

import pytest

from pope_spark import score
from pope_spark.scoring.parsers.claim_statements import claim_of
from pope_spark.scoring.parsers.default import parse_answer
from pope_spark.scoring.parsers.verdict import NAMES

RIDING, GREEN, HUGGING = ("person", "riding", "horse"), ("umbrella", "green", None), ("person", "hugging", "person")
SITTING = ("cat", "sitting under", "dining table")


def text_of(name, claim, anchor):
    return (
        f"Is there a {name} {claim} a {anchor} in the image?"
        if anchor
        else f"Is there an {name} that is {claim} in the image?"
    )


def group(name, anchor, claims, images):
    """Return a matched group, in which each claim is true of one image."""
    return [
        {"image": image, "text": text_of(name, claim, anchor), "label": "yes" if at == true_at else "no"}
        | {"strategy": "fact", "object": name, "claim": claim, "pair": 0}
        | ({"anchor": anchor} if anchor else {})
        for true_at, image in enumerate(images)
        for at, claim in enumerate(claims)
    ]


RELATIONS, ATTRIBUTES = (
    group("person", "horse", ("riding", "feeding"), "ab"),
    group("umbrella", None, ("red", "green"), "cd"),
)


def scored(questions, said, **options):
    answers = [
        {"image": each["image"], "question": each["text"], "response": text}
        for each, text in zip(questions, said, strict=True)
    ]
    return score(questions=questions, answers=answers, **options)


def test_groups_and_claims_are_scored():
    said = [
        "He rides the horse.",
        "The person is not feeding it.",
        "No",
        "Yes",
        "Yes",
        "The umbrella is green.",
        "No",
        "Yes",
    ]
    fact = scored(RELATIONS + ATTRIBUTES, said)["strategies"]["fact"]
    assert (fact["accuracy"], fact["group_accuracy"], fact["pair_accuracy"]) == (7 / 8, 0.5, None)
    accuracies = [(claim, each["accuracy"]) for claim, each in fact["claims"].items()]
    assert accuracies == [("feeding", 1), ("green", 0.5), ("red", 1), ("riding", 1)]


def test_a_file_of_attributes_needs_no_anchor():
    result = scored(ATTRIBUTES, [each["label"] for each in ATTRIBUTES])
    assert (result["pooled"]["group_accuracy"], result["hallucinated_objects"]) == (1, [])


@pytest.mark.parametrize(
    ("correction", "left"),
    [
        ({"image": "c", "object": "umbrella", "claim": "red", "label": "no"}, ["feeding", "riding"]),
        ({"image": "c", "object": "umbrella", "claim": "green", "label": "no"}, ["feeding", "green", "red", "riding"]),
        (
            {"image": "a", "object": "person", "claim": "riding", "anchor": "horse", "label": "unknown"},
            ["green", "red"],
        ),
        ({"image": "b", "object": "horse", "label": "no"}, ["green", "red"]),
    ],
)
def test_a_correction_that_changes_a_fact_drops_its_group(correction, left):
    result = scored(RELATIONS + ATTRIBUTES, ["yes"] * 8, corrections=[correction])
    assert (list(result["pooled"]["claims"]), result["pooled"]["n"]) == (left, 2 * len(left))


@pytest.mark.parametrize(
    ("fact", "verdict", "answers"),
    [
        (
            RIDING,
            "yes",
            ["The person is riding it", "A young woman is riding a brown horse.", "The man rides the horse."],
        ),
        (RIDING, "yes", ["There is a person riding a horse in the image.", "I see a man. He is riding the horse."]),
        (RIDING, "no", ["The person is not riding it", "He isn't riding.", "Nobody is riding the horse."]),
        (RIDING, "no", ["The person is feeding the horse, not riding it.", "There is no person riding a horse."]),
        (RIDING, "no", ["There is a person, but she does not ride the horse.", "There is no horse in the image."]),
        (RIDING, "no", ["I don't see a person riding a horse.", "None of the people are riding a horse."]),
        (RIDING, "unparsed", ["There is a person next to a horse.", "The person is riding a bike.", "He is riding."]),
        (
            RIDING,
            "unparsed",
            ["The person might be riding it.", "A monkey is riding the horse.", "The horse is riding it"],
        ),
        (RIDING, "unparsed", ["One man is riding a horse. A woman is not riding it.", "He is riding a horse cart."]),
        (
            RIDING,
            "unparsed",
            ["The person is not riding a bike.", "The person has no horse.", "There is no other person."],
        ),
        (GREEN, "yes", ["The umbrella is green", "It is dark green.", "There is a large green umbrella on the beach."]),
        (GREEN, "yes", ["The umbrellas are green and white.", "There is an umbrella that is green in the image."]),
        (GREEN, "no", ["The umbrella is red, not green.", "There is no green umbrella.", "The umbrella isn't green."]),
        (GREEN, "no", ["There is no umbrella in the image.", "There is no umbrella that is green."]),
        (GREEN, "unparsed", ["The umbrella is red.", "There is an umbrella.", "The car beside the umbrella is green."]),
        (
            GREEN,
            "unparsed",
            ["There is a car. It is green.", "There is a green umbrella stand.", "The grass is green."],
        ),
        (GREEN, "unparsed", ["A green car passes an umbrella.", "The umbrella is not only green."]),
        (HUGGING, "yes", ["A person is hugging another person."]),
        (SITTING, "yes", ["The cat sits under the dining table."]),
        (SITTING, "unparsed", ["The cat is lying under the dining table."]),
    ],
)
def test_statements_about_the_fact(fact, verdict, answers):
    claim = claim_of(text_of(*fact), *fact)
    assert {answer: NAMES[parse_answer(answer, fact[0], claim)] for answer in answers} == dict.fromkeys(
        answers, verdict
    )
