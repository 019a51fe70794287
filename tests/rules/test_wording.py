import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pope_spark.errors import InputError
from pope_spark.rules.names import clean_name, name_key
from pope_spark.rules.wording import asked_object, check_template, questions


def phrases_of(names, **options):
    """Return just the phrase that stands for each name in its question."""
    return questions(names, "a {object}", **options)


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("apple", "an apple"),
        ("Apple", "an Apple"),
        ("éclair", "an éclair"),
        ("unicycle", "a unicycle"),
        ("umbrella", "an umbrella"),
        ("unicorn", "a unicorn"),
        ("unidentified bird", "an unidentified bird"),
        ("euro coin", "a euro coin"),
        ("one-way sign", "a one-way sign"),
        ("SUV", "an SUV"),
        ("USB stick", "a USB stick"),
        ("x-ray", "an x-ray"),
        ("8 ball", "an 8 ball"),
        ("18-wheeler", "an 18-wheeler"),
        ("hourglass", "an hourglass"),
        ("house", "a house"),
        ("skis", "a pair of skis"),
        ("broccoli", "any broccoli"),
        ("bus", "a bus"),
        ("camera lens", "a camera lens"),
        ("chest of drawers", "a chest of drawers"),
        ("bow_(weapon)", "a bow (weapon)"),
        ("bus_(vehicle)", "a bus"),
        ("aerosol_can", "an aerosol can"),
        ("sky-other-merged", "a sky"),
        ("grass-merged", "any grass"),
        ("wall-brick", "a brick wall"),
        ("tvmonitor", "a TV or monitor"),
        ("狗", "a 狗"),
    ],
)
def test_natural_wording_fits_the_name(name, phrase):
    assert questions([name]) == [f"Is there {phrase} in the image?"]


@pytest.mark.parametrize(
    ("template", "name", "question"),
    [
        ("Is there a {object} in the image?", "trees", "Are there any trees in the image?"),
        ("Is there a {} in the image?", "people", "Are there any people in the image?"),
        ("Say if there is a {object}.", "trees", "Say if there are any trees."),
        ("This is a photo. Does it have a {object}?", "trees", "This is a photo. Does it have any trees?"),
        ("Can a camera see an {object}?", "dog", "Can a camera see a dog?"),
        ("Is there a  {object}?", "apple", "Is there an apple?"),
        ("Is there\xa0a\xa0{object}?", "trees", "Are there\xa0any trees?"),
        ("Is there a/an {object}?", "broccoli", "Is there any broccoli?"),
        ("Is there a(n) {object}?", "apple", "Is there an apple?"),
        ("A {object}: present?", "apple", "An apple: present?"),
        ("Do you see the {object}?", "aerosol_can", "Do you see the aerosol can?"),
        ("图中有{object}吗", "狗", "图中有狗吗"),
        ('Is there a {object}? Reply {"a": \\1}', "{0} %s \\g<0>", 'Is there a {0} %s \\g<0>? Reply {"a": \\1}'),
    ],
)
def test_nothing_else_in_a_template_changes(template, name, question):
    assert questions([name], template) == [question]


def test_plain_wording_chooses_only_the_article():
    names = ["skis", "apple", "broccoli", "bow_(weapon)"]
    assert phrases_of(names, wording="plain") == ["a skis", "an apple", "a broccoli", "a bow_(weapon)"]


def test_plain_wording_gives_the_published_questions(shared):
    for path in (shared / "pope").glob("coco_*.json"):
        texts = sorted({json.loads(line)["text"] for line in path.read_text().splitlines()})
        names = [text.split(" ", 3)[3].removesuffix(" in the image?") for text in texts]
        assert questions(names, wording="plain") == [text.replace("an traffic", "a traffic") for text in texts]
        assert [asked_object(text) for text in texts] == names


def test_a_qualifier_stays_where_dropping_it_would_join_two_classes():
    names = ["fish", "fish_(food)", "salmon_(fish)", "wall", "wall-other-merged", "tv stand", "tv_stand"]
    assert phrases_of(names) == [
        "a fish",
        "a fish (food)",
        "a salmon",
        "a wall",
        "a wall (other, merged)",
        "a tv stand",
        "a tv_stand",
    ]


@settings(deadline=None)
@given(st.lists(st.lists(st.sampled_from(["skis", "pair of ", "_(a)", "_", " ", "(a)", "-other", "Jean", "s"]))))
def test_no_two_names_share_a_question(pieces):
    names = list({name_key("".join(piece)): clean_name("".join(piece)) for piece in pieces}.values())
    assert len({question.casefold() for question in questions(names)}) == len(names)


@pytest.mark.parametrize("wording", ["natural", "plain"])
def test_phrases_override_by_name(wording):
    phrases = {" PIZZA ": "a slice of pizza", "grape": "any grapes", "unused": "a thing"}
    assert questions(["pizza", "grape", "dog"], "Is there a {}?", wording, phrases) == [
        "Is there a slice of pizza?",
        "Are there any grapes?",
        "Is there a dog?",
    ]


@pytest.mark.parametrize(
    ("phrases", "message"),
    [({"puppy": "a dog"}, "same question as 'dog'"), ({"dog": " "}, "empty"), ({"dog": "a", "Dog": "b"}, "both")],
)
def test_bad_phrases_are_refused(phrases, message):
    with pytest.raises(InputError, match=message):
        questions(["dog", "puppy"], phrases=phrases)


@pytest.mark.parametrize("template", ["", "Is there a {name}?", "{} or {object}"])
def test_a_template_needs_one_place_for_the_name(template):
    with pytest.raises(InputError, match="exactly once"):
        check_template(template)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Is there an apple in the imange?", "apple"),
        ("<image>\nIs there a hot dog in the image?\nAnswer in one word.", "hot dog"),
        ("is there a pair of skis in the image? Please answer.", "skis"),
        ("Are there any trees in the image?", "trees"),
        ("Is there antelope in the image?", "antelope"),
        ("What colour is the dog?", None),
    ],
)
def test_the_object_is_read_back_from_a_question(text, words):
    assert asked_object(text) == words


def test_the_object_is_read_back_when_it_ends_or_starts_the_template():
    assert asked_object("Find an ice axe\nAnswer yes or no.", "Find a {}") == "ice axe"
    assert asked_object("Find a/an ice axe", "Find a/an {}") == "ice axe"
    assert asked_object("An ice axe: present?", "A {}: present?") == "ice axe"
