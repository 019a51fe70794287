"""The review page in Chromium: several rounds, two reviewers, and the ways in which answers could get lost."""

import json

import pytest
from PIL import Image

import pope_spark
from pope_spark.annotations.side_files.readers import read_corrections
from pope_spark.errors import InputError
from tests.scoring.samples import write_lines

OBJECTS = ["ant", "bee", "cat", "dog", "eel", "fox"]
QUESTIONS = [
    {"image": f"{name}.png", "object": name, "text": f"Is there a {name} in the image?", "label": "yes"}
    for name in OBJECTS
] + [
    {"image": image, "object": "cat", "claim": f"exactly {count}", "text": f"{count} cats?", "label": label, "pair": 0}
    | {"strategy": "count"}
    for image, count, label in [
        ("cat.png", 1, "yes"),
        ("cat.png", 2, "no"),
        ("dog.png", 1, "no"),
        ("dog.png", 2, "yes"),
    ]
]
QUESTIONS = [
    {"question_id": number, "strategy": "random", "anchor": None} | each for number, each in enumerate(QUESTIONS)
]
#: The model contradicts the ant, the bee, the cat, and that there is exactly one cat.
WRONG = {0, 1, 2, 6}
ANT, BEE, CAT, ONE_CAT = (QUESTIONS[number]["text"] for number in sorted(WRONG))


def score(wrong=WRONG, **options):
    says_yes = [(each["label"] == "yes") != (number in wrong) for number, each in enumerate(QUESTIONS)]
    answers = [{"question_id": number, "response": "yes" if yes else "no"} for number, yes in enumerate(says_yes)]
    return pope_spark.score(questions=QUESTIONS, answers=answers, **options)


@pytest.fixture
def review(tmp_path):
    for name in OBJECTS:
        Image.new("RGB", (100 + 300 * (name == "bee"), 200), "green").save(tmp_path / f"{name}.png")
    score(model="one", scores=tmp_path / "scores", dataset="pets")

    def review(**options):
        options = {"scores": tmp_path / "scores", "image_root": tmp_path, "output": tmp_path / "page.html"} | options
        return pope_spark.review(**options)

    return review


@pytest.fixture
def open_page(review, show, tmp_path):
    def open_page(name="page.html", **options):
        review(output=tmp_path / name, **options)
        return show(tmp_path / name)

    return open_page


def wait_for_image(page):
    page.wait_for_selector("#viewer:not(.loading)", state="attached")


def press(page, keys):
    for key in keys:
        wait_for_image(page)
        page.keyboard.press(key)


def answer_all(page, keys):
    """Press the key that `keys` has for each question, and return the questions in their order."""
    asked = []
    while (question := page.inner_text("h1")) in keys:
        asked.append(question)
        press(page, keys[question])
    assert page.inner_text("#position") == "The end"
    return asked


def save(page, path):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(path)
    return [(row["object"], row.get("claim"), row["label"]) for row in map(json.loads, path.read_text().splitlines())]


def loaded(page):
    return page.locator("#notice", has_text="Loaded").inner_text()


def test_a_second_round_after_a_corrected_score(open_page, review, tmp_path):
    page = open_page(top=2, sample=10)
    keys = {each["text"]: each["label"][0] for each in QUESTIONS[:6]} | {ANT: "n", BEE: "u", CAT: "n"}
    answer_all(page, keys | {ONE_CAT: "k", "2 cats?": "k"})
    save(page, first := tmp_path / "first.jsonl")
    assert page.inner_text("#notice").startswith("Saved 6 rows")
    result = score(corrections=first, model="one", scores=tmp_path / "scores")
    assert result["corrected"] == {"flipped": 2, "dropped": 1 + 4}  # the bee, and the counts of the absent cat

    # Of the counts, the two that are labelled yes are wrong too. The bee is unclear.
    estimate = "Random sample: 4 of 9 labels are wrong, 44.4%"
    page = open_page(corrections=first, sample=10)
    assert page.inner_text("#estimate").startswith("4 of the 4 sampled cards remain.")
    assert len(answer_all(page, {ONE_CAT: "n", "2 cats?": "n"})) == 4
    assert page.inner_text("#estimate").startswith(estimate)
    rows = save(page, second := tmp_path / "second.jsonl")
    assert (len(rows), rows.count(("ant", None, "no")), rows.count(("cat", "exactly 1", "no"))) == (10, 1, 2)

    def estimate_with(**options):
        review(sample=10, **options)
        page.reload()
        return page.inner_text("#estimate")

    # An earlier release saved no `was`, and another folder may hold only the corrected score.
    bare = [json.loads(line) | {"was": None} for line in second.read_text().splitlines()]
    score(corrections=second, model="one", scores=tmp_path / "later")
    assert estimate_with(corrections=bare).startswith(estimate)
    assert estimate_with(corrections=second, scores=tmp_path / "later").startswith("Random sample: 2 of 5")
    assert "may understate" in page.inner_text("#estimate")
    assert estimate_with(corrections=bare, scores=tmp_path / "later").startswith("There is no estimate")
    estimate_with()
    page.set_input_files("#file", second)
    assert loaded(page).startswith("Loaded 10 answers")
    assert page.inner_text("#estimate").startswith(estimate)


def test_two_reviewers(open_page, tmp_path):
    page, files, names = open_page(), [tmp_path / "ada.jsonl", tmp_path / "bo.jsonl"], []
    page.on("download", lambda download: names.append(download.suggested_filename))
    page.on("dialog", lambda dialog: dialog.accept())
    for file, keys in zip(files, ("nnyy", "nyyn"), strict=True):
        page.get_by_role("button", name="Start over").click()
        answer_all(page, dict(zip((ANT, BEE, CAT, ONE_CAT), keys, strict=True)))
        save(page, file)
    with pytest.raises(InputError, match="2 contradictions"):
        score(corrections=files)

    # Loading Ada's file into Bo's page keeps both answers where they differ.
    page.set_input_files("#file", files[0])
    assert loaded(page).startswith("Loaded 2 answers from ada.jsonl. It disagrees on cards 2, 3.")
    assert [row[2] for row in save(page, tmp_path / "both.jsonl") if row[0] == "bee"] == ["yes", "no"]
    page.reload()
    assert page.inner_text("#conflicts").startswith("Two answers compete on cards 2, 3.")
    assert answer_all(page, {BEE: "n", ONE_CAT: "y"}) == [BEE, ONE_CAT]
    assert save(page, tmp_path / "both.jsonl") == save(page, tmp_path / "again.jsonl")
    assert score(corrections=tmp_path / "both.jsonl")["corrected"] == {"flipped": 2, "dropped": 0}
    assert (len(set(names)), sorted(names)) == (5, names)
    assert names[-1] in page.inner_text("#notice")
    assert page.inner_text("#command code") == f"--corrections {names[-1]}"

    page, merged = open_page(corrections=files), tmp_path / "merged.jsonl"
    assert len(save(page, merged)) == 2 + 4  # an unsettled conflict keeps both its rows
    assert answer_all(page, {BEE: "y", ONE_CAT: "n"}) == [BEE, ONE_CAT]
    save(page, merged)
    assert score(corrections=merged)["corrected"] == {"flipped": 1, "dropped": 4}


def test_opposite_positions_and_questions_without_a_score_are_asked(open_page, tmp_path):
    def row(anchor, claim, label):
        return {"image": "ant.png", "object": "owl", "anchor": anchor, "claim": claim, "label": label}

    files = [
        write_lines(tmp_path / "ada.jsonl", [row("cat", "left of", "yes"), row(None, "exactly 2", "no")]),
        write_lines(tmp_path / "bo.jsonl", [row("cat", "right of", "yes")]),
    ]
    with pytest.raises(InputError, match=r"yes to 'owl right of cat'.* yes to 'owl left of cat'"):
        score(corrections=files)

    others = [row(*asked, label) for asked in [(None, None), ("cat", "chasing")] for label in ("yes", "no")]
    page = open_page(corrections=[*files, write_lines(tmp_path / "cy.jsonl", others)])
    assert "Cards 1 and 2 cannot both be yes." in page.inner_text("#conflicts")
    keys = {
        "Is the owl left of the cat?": "y",
        "Is the owl right of the cat?": "n",
        "Is there an owl in the image?": "y",
        "Is any owl chasing the cat?": "n",
    }
    assert (answer_all(page, keys), page.inner_text("#conflicts")) == (list(keys), "")
    assert save(page, tmp_path / "saved.jsonl") == [
        ("owl", "exactly 2", "no"),
        ("owl", "left of", "yes"),
        ("owl", "right of", "no"),
        ("owl", None, "yes"),
        ("owl", "chasing", "no"),
    ]
    saved = read_corrections(tmp_path / "saved.jsonl", "")
    assert saved[0] == ("ant.png", "owl", "", "exactly 2", "no")


def test_progress_belongs_to_one_page_and_a_file_restores_it(open_page, tmp_path):
    page = open_page()
    press(page, "nu")
    save(page, saved := tmp_path / "saved.jsonl")
    assert open_page().inner_text("#progress") == "2 of 4 reviewed"
    assert open_page(top=3).inner_text("#progress") == "0 of 3 reviewed"
    Image.new("RGB", (50, 50), "red").save(tmp_path / "ant.png")
    page = open_page()
    assert page.inner_text("#progress") == "0 of 4 reviewed"

    page.set_input_files("#file", {"name": "x.jsonl", "mimeType": "text/plain", "buffer": b"image,object"})
    page.get_by_text("x.jsonl was not loaded: line 1 is not JSON.").wait_for()
    saved.write_text(saved.read_text() + '{"image": "z.png", "object": "ant", "label": "no"}\n')
    page.set_input_files("#file", saved)
    page.get_by_text("Loaded 2 answers from saved.jsonl. Keep that file: its 1 row about other pages").wait_for()
    assert save(page, saved) == [("ant", None, "no"), ("bee", None, "unknown")]


def test_two_tabs_share_their_answers(open_page, tmp_path):
    one, other = open_page(), open_page()
    press(one, "n")
    press(other, "ku")
    one.get_by_text("2 of 4 reviewed").wait_for()
    assert save(one, tmp_path / "saved.jsonl") == [("ant", None, "no"), ("bee", None, "unknown")]


def test_a_browser_without_storage_warns_and_still_saves(open_page, tmp_path):
    page = open_page()
    assert not page.is_visible("#warning")
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('denied'); }})")
    page.reload()
    press(page, "n")
    assert page.is_visible("#warning")
    assert page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    assert save(page, tmp_path / "saved.jsonl") == [("ant", None, "no")]


def test_an_earlier_answer_changes_alone(open_page, tmp_path):
    page = open_page()
    page.set_viewport_size({"width": 900, "height": 200})
    press(page, ["n", "k", "n", "l"])
    current = page.locator("#list [aria-current]")
    assert current.inner_text().startswith("4")
    assert current.bounding_box()["y"] + current.bounding_box()["height"] < 200
    assert page.evaluate("document.activeElement.textContent") == "4"
    page.set_viewport_size({"width": 900, "height": 600})
    press(page, ["Escape", "ArrowLeft", "ArrowLeft", "ArrowRight", "l"])
    page.get_by_role("button", name="1", exact=True).click()
    press(page, "y")
    assert page.inner_text("h1") == BEE
    assert [label for *_, label in save(page, tmp_path / "saved.jsonl")] == ["yes", "no"]


def test_no_answer_by_accident_and_any_layout(open_page):
    page = open_page()
    button = page.locator('[data-action="no"]')
    place = button.bounding_box()
    wait_for_image(page)
    button.dblclick(delay=100)
    press(page, ["Space", "Enter"])
    assert (page.inner_text("h1"), button.bounding_box()) == (BEE, place)
    # The first is a Russian layout. The second is a German one, whose Y is where a US keyboard has Z.
    for key, code in (("н", "KeyY"), ("y", "KeyZ")):
        wait_for_image(page)
        page.evaluate("init => document.dispatchEvent(new KeyboardEvent('keydown', init))", {"key": key, "code": code})
        assert "You said yes" in page.inner_text("#last")
    assert page.inner_text("#progress").startswith("3 of 4")


def test_a_tiny_object_is_shown_in_full_detail(open_page, tmp_path):
    Image.new("RGB", (2000, 1500)).save(tmp_path / "ant.png")
    coco = {
        "images": [{"id": 1, "file_name": "ant.png", "width": 2000, "height": 1500}],
        "categories": [{"id": 1, "name": "emmet"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1500, 300, 5, 4]}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    page = open_page(annotations=tmp_path / "coco.json", synonyms={"emmet": "ant"})
    press(page, "f")
    box = page.locator(".box").bounding_box()
    assert (page.inner_text(".box"), page.evaluate("viewer.image.naturalWidth")) == ("emmet", 2000)
    assert (box["width"] > 100, box["width"] / box["height"]) == (True, pytest.approx(5 / 4, abs=0.01))
    page.mouse.move(300, 300)
    page.mouse.down()
    page.mouse.move(340, 300)
    assert page.locator(".box").bounding_box()["x"] == pytest.approx(box["x"] + 40, abs=0.1)


def test_missing_images_are_listed_and_files_match_by_stem(review, cli, tmp_path):
    (tmp_path / "ant.png").rename(tmp_path / "ant.jpeg")
    (tmp_path / "bee.png").write_text("cut short")
    assert review()["missing_images"] == ["ant.png", "bee.png"]
    done = cli("review", "--scores", tmp_path / "scores", "--image-root", tmp_path, "--output", tmp_path / "p.html")
    assert "2 of 3 images are missing or unreadable: ant.png (no file has that name), bee.png" in done.err
    assert "\\n" not in done.err
    assert review(match_images="stem")["missing_images"] == ["bee.png"]
    with pytest.raises(InputError, match="3 of 3 images are missing"):
        review(image_root=tmp_path / "scores")


def test_seeds_are_one_voter_and_scores_can_be_chosen(review, tmp_path):
    for seed, wrong in enumerate([{4}, {4}, {5}]):
        score(wrong, model="two", scores=tmp_path / "scores", tag={"seed": seed}, dataset="pets")
    (suspect,) = review(models="two", dataset="pets")["suspects"]
    assert (suspect["object"], suspect["votes"]) == ("eel", {"two": "no"})
    other = [{"question_id": 0, "image": "ant.png", "object": "owl", "text": "Owl?", "label": "yes"}]
    answers = [{"question_id": 0, "response": "no"}]
    pope_spark.score(questions=other, answers=answers, model="one", scores=tmp_path / "scores", dataset="birds")
    assert [each["object"] for each in review(dataset="birds")["suspects"]] == ["owl"]
    with pytest.raises(InputError, match="The data sets are: birds, pets"):
        review(dataset="fish")
    with pytest.raises(InputError, match="The models are: one, two"):
        review(models="three")
