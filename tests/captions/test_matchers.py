"""Which words of a caption each matcher takes for a mention."""

import pytest

from pope_spark.captions.default_matcher import DefaultMatcher
from pope_spark.captions.original_matcher import OriginalMatcher
from pope_spark.captions.phrases import character_spans, coco_words, tokens_of

DEFAULT = DefaultMatcher(coco_words())
_OBJECTS = [
    "bear",
    "bird",
    "bus",
    "car",
    "cat",
    "chair",
    "dog",
    "orange",
    "person",
    "plate",
    "sheep",
    "tie",
    "toilet",
    "train",
]
WORDS = {name: name for name in _OBJECTS} | {"baby": "person", "seat": "chair", "hot dog": "hot dog"}


def objects_in(caption, matcher):
    return ", ".join(mention.object for mention in matcher.mentions(tokens_of(caption)))


@pytest.mark.parametrize(
    ("caption", "objects"),
    [
        ("Two MEN, three knives and some buses.", "person, knife, bus"),
        ("Children feed geese, mice and sheep.", "person, bird, mouse, sheep"),
        ("A hot dog, a teddy bear and a dog.", "hot dog, teddy bear, dog"),
        ("The woman's cat sits on a carpet by a cupboard.", "person, cat"),
        ("dog\ncat\r\nbench", "dog, cat, bench"),
        ("There are no people, but there is a dog.", "dog"),
        ("There are no cars, buses or large trucks. A bench stands there.", "bench"),
        ("No cars\nA bench", "bench"),
        ("A giraffe nurses from its mother.", "giraffe"),
        ("A woman with a baby, beside a giraffe.", "person, person, giraffe"),
        ("A baby and a dog beside a calf.", "person, dog, cow"),
        ("The train is made up of several cars.", "train"),
        ("The train passes a line of cars.", "train, car"),
        ("A bird's eye view of a bird.", "bird"),
        ("There aren't any people near the bench.", "bench"),
        ("The image doesn\u2019t show a dog.", ""),
        ("A street without cars, and a man on it.", "person"),
        ("The rider is not visible.", ""),
        ("The dog is not sleeping.", "dog"),
        ("A man with no shirt holds a frisbee.", "person, frisbee"),
        ("A man without a helmet rides his bike, without a dog or a cat.", "person, bicycle"),
        ("A cake shaped like a bear.", "cake"),
        ("People are waiting for a train.", "person"),
        ("A man in an orange shirt eats an orange.", "person, orange"),
        ("The cat is orange and white.", "cat"),
        ("Some orange slices and two oranges.", "orange, orange"),
        ("A bus stops at a bus stop.", "bus"),
        ("Train cars stand on the train tracks.", "train"),
        ("A mother bear and a baby elephant.", "bear, elephant"),
        ("A crab cake in a remote village.", ""),
    ],
)
def test_the_default_matcher(caption, objects):
    assert objects_in(caption, DEFAULT) == objects


def test_a_train_car_is_no_car_in_any_word_list():
    assert objects_in("Two train cars and a car.", DefaultMatcher(WORDS)) == "car"


@pytest.mark.parametrize(
    ("caption", "objects"),
    [
        ("There are no people.", "person"),
        ("An orange shirt, and train cars.", "orange, train, car"),
        ("A baby bird, a baby and two hot dogs.", "bird, person, hot dog"),
        ("A passenger train on the train tracks, by home plate.", "train"),
        ("A bow tie on a seat.", "tie, chair"),
        ("A toilet seat. The seat is up.", "toilet"),
        ("One bus, two buses.", "bus, bus"),
    ],
)
def test_the_original_matcher(caption, objects):
    assert objects_in(caption, OriginalMatcher(WORDS)) == objects


def test_spans_count_the_characters_of_the_caption_as_written():
    caption = "Stra\u00dfe \U0001f600\nA man\u2019s  Hot  Dogs"
    spans = character_spans(caption, DEFAULT.mentions(tokens_of(caption)))
    assert [caption[start:end] for start, end in spans] == ["man", "Hot  Dogs"]
