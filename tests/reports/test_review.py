"""`review`: the ranking, and the page in Chromium."""

import json
import re
import shutil

import pytest
from PIL import ExifTags, Image

import pope_spark
from pope_spark.annotations.inputs import instances_in
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.questions.reader import read_questions
from pope_spark.rules.names import image_key
from tests.reports.test_review_loop import press, wait_for_image

MARKED_UP = "</script><b>cat"
ASKED = [
    ("a.png", "dog", "yes"),
    ("a.png", MARKED_UP, "no"),
    ("b.png", "dog", "no"),
    ("b.png", "cow", "yes"),
    *[(f"{n}.png", "ant", label) for n, label in enumerate(["yes", "no"] * 4)],
]
QUESTIONS = [
    {"question_id": n, "image": image, "text": f"Is there a {name} in the image?", "label": label}
    for n, (image, name, label) in enumerate(ASKED)
]
#: The boxes of turned-pictures, as fractions of 160 by 80 pixels, and where a quarter turn to the right takes them.
AS_GIVEN = [[0.0625, 0.25, 0.3125, 0.75], [0.6875, 0.25, 0.9375, 0.75]]
QUARTER_TURN = [[0.25, 0.0625, 0.75, 0.3125], [0.25, 0.6875, 0.75, 0.9375]]


def answers(wrong):
    return [
        {"question_id": n, "response": "yes" if (label == "yes") != (n in wrong) else "no", "p_yes": n / 20}
        for n, (_, _, label) in enumerate(ASKED)
    ]


@pytest.fixture
def review_options(tmp_path):
    for image, _, _ in ASKED:
        Image.new("RGB", (400, 200), "green").save(tmp_path / image)
    for model, wrong in (("one", {0, 1}), ("two", {0})):
        pope_spark.score(questions=QUESTIONS, answers=answers(wrong), model=model, scores=tmp_path / "scores")
    return {"scores": tmp_path / "scores", "image_root": tmp_path, "output": tmp_path / "review.html"}


def test_the_page(review_options, show, tmp_path):
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": 400, "height": 200}],
        "categories": [{"id": 1, "name": "dog"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [200, 0, 100, 100]}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    suspects = pope_spark.review(**review_options, annotations=tmp_path / "coco.json")["suspects"]
    assert [(each["object"], each["votes"]) for each in suspects] == [
        ("dog", {"one": "no", "two": "no"}),
        (MARKED_UP, {"one": "yes", "two": "no"}),
    ]

    page = show(review_options["output"])
    page.set_viewport_size({"width": 320, "height": 600})
    wait_for_image(page)
    assert not page.is_visible(".box")
    press(page, "b0")
    image_box, box = (page.locator(part).bounding_box() for part in ("img", ".box"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert ((box["x"] - image_box["x"]) / image_box["width"], box["height"] / image_box["height"]) == pytest.approx(
        (0.5, 0.5), abs=0.01
    )
    assert "the label is" not in page.inner_text("body")
    press(page, "yz")
    wait_for_image(page)
    assert not page.is_visible(".box")
    press(page, ["n", "ArrowLeft"])
    wait_for_image(page)
    assert page.is_visible(".box")
    assert page.inner_text("#last") == (
        "“Is there a dog in the image?” (a.png) You said no, and the label is yes. one: no, two: no."
    )
    page.reload()
    assert page.inner_text("h1") == f"Is there a {MARKED_UP} in the image?"
    wait_for_image(page)
    page.get_by_role("button", name="Unclear").click()
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(saved := tmp_path / "corrections.jsonl")

    result = pope_spark.score(questions=QUESTIONS, answers=answers({0, 1}), corrections=saved)
    assert (result["corrected"], result["pooled"]["accuracy"], result["pooled"]["n"]) == (
        {"flipped": 1, "dropped": 1},
        1,
        11,
    )
    records = [{"image": "a.png", "objects": ["dog", "cow"]}, {"image": "b.png", "objects": ["dog"]}]
    pope_spark.stats(records, tmp_path / "tables", corrections=saved)
    assert pope_spark.open_run(tmp_path / "tables").arrow("frequencies")["image_count"].to_pylist() == [1, 1]


def test_a_build_is_sampled_without_any_score(show, sail, tmp_path):
    records = [{"image": f"{n}.png", "objects": ["dog" if n < 4 else "cat"]} for n in range(7)]
    for record in records[:6]:
        Image.new("RGB", (8, 8)).save(tmp_path / record["image"])
    pope_spark.build(records, tmp_path / "tables", strategies="random,popular", pairs_per_image=1, spark=sail.spark)
    options = {"strategies": "popular", "sample": 50, "image_root": tmp_path, "output": tmp_path / "review.html"}
    assert len(pope_spark.review(tables=tmp_path / "tables", **options)["sample"]) == 14
    page = show(options["output"])
    press(page, "y")
    assert page.inner_text("#estimate").startswith("11 of the 12 sampled cards remain.")
    press(page, "y" * 11)
    assert page.inner_text("#estimate").splitlines() == [
        "Random sample: 6 of 12 labels are wrong, 50.0% (25.4% to 74.6%).",
        "“no” labels: 6 of 6 wrong, 100.0% (61.0% to 100.0%).",
        "“yes” labels: 0 of 6 wrong, 0.0% (0.0% to 39.0%).",
        "This leaves out 2 questions about missing or turned images.",
    ]


@pytest.mark.parametrize(
    ("stored_size", "orientation", "is_turned", "finding"),
    [
        ((160, 80), 6, True, None),
        ((320, 160), 6, True, None),
        ((80, 160), 6, False, None),
        ((160, 80), 3, False, "may have been annotated upright or on the stored pixels"),
        ((160, 120), 8, False, "whose size fits neither"),
    ],
)
def test_a_turned_image_has_no_position_card(stored_size, orientation, is_turned, finding, cases, tmp_path):
    case, exif = cases / "turned-pictures", Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", stored_size).save(tmp_path / "p0.jpg", exif=exif)
    shutil.copy(case / "pictures/p1.jpg", tmp_path)
    questions = [
        {"image": image, "object": "red block", "anchor": anchor, "claim": claim, "text": f"{claim}?", "label": "yes"}
        for image in ("p0.jpg", "p1.jpg")
        for anchor, claim in [(None, None), ("blue block", "left of"), ("blue block", "chasing")]
    ]
    page = tmp_path / "review.html"
    result = pope_spark.review(
        questions=questions, image_root=tmp_path, annotations=case / "annotations", sample=6, output=page
    )
    cards = json.loads(re.search("const review = (.*);", page.read_text())[1])["cards"]
    boxes = {(card["image"], card.get("claim")): sorted(box["sides"] for box in card["boxes"]) for card in cards}
    assert (len(boxes), ("p0.jpg", "left of") in boxes, result["turned_images"]) == (5, False, ["p0.jpg"])
    assert boxes["p0.jpg", "chasing"] == (QUARTER_TURN if is_turned else AS_GIVEN)
    assert boxes["p1.jpg", "left of"] == AS_GIVEN
    assert [finding in text and "'p0.jpg'" in text for text in result["warnings"]] == ([True] if finding else [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give `scores`, or else"),
        ({"scores": "s", "questions": QUESTIONS, "sample": 1}, "Give `scores`, or else"),
        ({"questions": QUESTIONS}, "Give `sample`"),
        ({"questions": QUESTIONS, "sample": 1, "models": "m"}, "choose among `scores`"),
        ({"questions": QUESTIONS, "sample": 1, "strategies": "popular"}, "The strategies are: all"),
        ({"questions": [QUESTIONS[0] | {"text": "Dog?"}], "sample": 1}, "no label to review"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(pope_spark.InputError, match=message):
        pope_spark.review(**options)


def test_voc_and_yolo_give_the_boxes_of_coco(shared):
    paths = ("coco/padilla_voc100_instances_default.json", "voc", "yolo/darknet-voc100")
    found = [
        sorted(
            (image_key(image, "stem"), box["object"], list(box.values())[1:5])
            for image, box in instances_in([shared / "formats" / path], ReadOptions())
        )
        for path in paths
    ]
    for other in found[1:]:
        assert [side for *_, sides in other for side in sides] == pytest.approx(
            [side for *_, sides in found[0] for side in sides], abs=0.01
        )


def test_the_first_suspects_hold_what_repope_flips(shared, tmp_path):
    old, new = shared / "answers/llava-1.5-13b", shared / "answers/llava-1.6-7b"
    for questions, labels, file in (
        (old / "llava_pope_test.jsonl", old / "labels", old / "llava-v1.5-13b.jsonl"),
        (old / "llava_pope_test.jsonl", old / "labels", shared / "answers/qwen2.5-vl-7b/qwen2.5-vl-7b-instruct.jsonl"),
        (new / "questions.jsonl", shared / "pope", new / "llava-v1.6-vicuna-7b.jsonl"),
    ):
        adversarial = [
            each for each in map(json.loads, questions.read_text().splitlines()) if each["category"] == "adversarial"
        ]
        options = {"allow_extra": True, "parser": "pope", "model": file.stem, "scores": tmp_path}
        pope_spark.score(questions=adversarial, labels=labels, answers=file, **options)
    corrected = read_questions(list((shared / "repope").glob("*adversarial*"))).to_arrow().to_pylist()
    labels = {(each["image"], each["object"]): each["label"] for each in corrected}
    suspects = pope_spark.review(scores=tmp_path, top=300)["suspects"]
    assert sum(labels.get((each["image"], each["object"]), each["label"]) != each["label"] for each in suspects) >= 100
