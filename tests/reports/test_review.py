"""`review`: the ranking, and the page in Chromium."""

import json

import pytest
from PIL import Image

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
    page.keyboard.press("0")
    image_box, box = (page.locator(part).bounding_box() for part in ("img", ".box"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert ((box["x"] - image_box["x"]) / image_box["width"], box["height"] / image_box["height"]) == pytest.approx(
        (0.5, 0.5), abs=0.01
    )
    assert "the label is" not in page.inner_text("body")
    press(page, "yzn")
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


def test_a_sample_estimates_the_error_rate(review_options, show):
    pope_spark.review(**review_options, sample=12)
    page = show(review_options["output"])
    press(page, "y" * len(ASKED))
    assert page.inner_text("#estimate") == "Random sample: 6 of 12 labels are wrong, 50.0% (25.4% to 74.6%)."


def test_the_report_draws_roc_curves(review_options, show):
    pope_spark.report(scores=review_options["scores"], output=review_options["output"])
    chart = show(review_options["output"]).locator("article", has_text="ROC, all").locator(".chart")
    *curves, chance = chart.evaluate("chart => chart.data.map(line => [line.x.at(-1), line.y[1]])")
    assert (curves, chance) == ([[1, 0]] * 2, [1, 1])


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
