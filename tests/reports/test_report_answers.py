"""The questions that a report answers, as headless Chromium shows them with the network off."""

import pytest
from PIL import Image

from pope_spark import chair, compare, report, score
from pope_spark.reports import mistakes
from tests.reports.reading import answers, panel, rows
from tests.scoring.samples import numbered, write_case, write_lines

LABELS = ["yes"] * 50 + ["no"] * 50


def store(folder, model, misses, false_yeses, **options):
    """Store a score with 50 questions of each label, of which the first so many are answered wrongly."""
    given = ["no"] * misses + ["yes"] * (50 - misses + false_yeses) + ["no"] * (50 - false_yeses)
    return score(**write_case(folder, LABELS, given), model=model, scores=folder / "scores", **options)


@pytest.fixture
def show_report(tmp_path, show):
    def write_and_show(**options):
        report(scores=tmp_path / "scores", output=tmp_path / "r.html", **options)
        return show(tmp_path / "r.html")

    return write_and_show


def test_a_lead_is_real_although_the_intervals_overlap(tmp_path, show_report):
    best, other = store(tmp_path, "otter", 10, 10), store(tmp_path, "heron", 14, 14)
    assert other["mean_f1_interval"][1] > best["mean_f1_interval"][0]
    low, high = compare(scores=tmp_path / "scores", base="heron", new="otter")["sets"][0]["mean_f1"]["interval"]
    assert answers(show_report()) == [
        "otter is best, with a mean F1 of 80.0. "
        f"It leads heron by 8.0 points (95% interval {100 * low:.1f} to {100 * high:.1f}), so the lead is real."
    ]

    store(tmp_path, "stoat", 10, 11)
    page = show_report()
    assert answers(page)[0].endswith("so the lead may be chance.")
    assert [row[-1] for row in rows(panel(page, "Leaderboard"))] == ["best", "too close to call", "behind"]
    assert page.locator(".chart").count() == 0


def test_no_model_wins_by_its_luckiest_seed(tmp_path, show_report):
    store(tmp_path, "lucky", 0, 0, tag="seed=1")
    store(tmp_path, "lucky", 20, 20, tag="seed=2")
    store(tmp_path, "steady", 5, 5)
    # A later, incomplete score does not displace the complete one.
    score(**write_case(tmp_path, LABELS, ["yes"]), model="steady", scores=tmp_path / "scores", allow_missing=True)
    board = rows(panel(show_report(), "Leaderboard"))
    assert [(row[0], row[1].split()[0]) for row in board] == [("steady", "90.0"), ("lucky (mean of 2 seeds)", "80.0")]


@pytest.fixture
def animals(tmp_path):
    """Score two models on four images, of which the first two were taken by day."""
    asked = [
        (f"{n}.jpg", name, label) for n in range(4) for name, label in [("dog", "yes"), ("cat", "no"), ("ox", "no")]
    ]
    questions = write_lines(tmp_path / "questions.jsonl", numbered(asked))
    light = write_lines(
        tmp_path / "m.jsonl", [{"image": f"{n}.jpg", "light": "day" if n < 2 else "night"} for n in range(4)]
    )
    for model, wrong in [("eager", {2, 8, 11, 12}), ("shy", {4})]:
        given = [
            {"question_id": number, "answer": "Yes, I see it." if (label == "yes") != (number in wrong) else "No."}
            for number, (_, _, label) in enumerate(asked, 1)
        ]
        file = write_lines(tmp_path / "answers.jsonl", given)
        score(questions=questions, answers=file, model=model, scores=tmp_path / "scores", by=["light"], metadata=light)
    (tmp_path / "images").mkdir()
    for n in range(4):
        Image.new("RGB", (640, 480)).save(tmp_path / "images" / f"{n}.jpg")


def shown_images(page):
    return sorted(text.split(",")[0] for text in page.locator(".examples small").all_text_contents())


def test_browsing_mistakes(animals, show_report):
    page = show_report()
    page.get_by_label("Show").select_option("Misses")
    assert page.locator(".chosen").text_content() == "Misses of shy: 1 in 4 questions."
    assert shown_images(page) == ["1.jpg"]

    page.get_by_label("Model").select_option(label="eager")
    page.get_by_label("Show").select_option("Hallucinations")
    page.get_by_label("Slice by").select_option("light")
    assert rows(page.locator(".objects")) == [["cat", "3", "4", "75.0"], ["ox", "1", "4", "25.0"]]
    assert rows(page.locator(".slices")) == [["night", "3", "4", "75.0"], ["day", "1", "4", "25.0"]]
    page.get_by_role("button", name="cat").click()
    assert shown_images(page) == ["0.jpg", "2.jpg", "3.jpg"]
    page.get_by_role("button", name="day").click()
    assert page.locator(".examples li").inner_text().splitlines()[:2] == [
        "Is there a cat in the image?",
        "Label: no. Answer: Yes, I see it.",
    ]
    page.get_by_role("button", name="Show all").click()
    assert len(shown_images(page)) == 4
    page.get_by_label("Find objects").fill("O")
    assert [row[0] for row in rows(page.locator(".objects"))] == ["ox"]

    page.get_by_label("Slice by").select_option("image")
    assert rows(page.locator(".slices"))[0] == ["3.jpg", "2", "2", "100.0"]
    page.get_by_role("button", name="3.jpg").click()
    assert shown_images(page) == ["3.jpg", "3.jpg"]
    assert rows(panel(page, "Worst images"))[0] == ["3.jpg", "Is there a cat in the image? Label: no.", "2", "6"]

    assert not page.get_by_text("Printed are only this model").is_visible()
    page.emulate_media(media="print")
    assert page.get_by_text("Printed are only this model").is_visible()
    page.emulate_media(media="screen")

    page.goto("about:blank")
    page.go_back()
    model, kind = (page.get_by_label(name).locator("option:checked").text_content() for name in ("Model", "Show"))
    assert page.locator(".chosen").text_content().startswith(f"{kind.split()[0]} of {model}:")


def test_limited_examples_cover_each_object_and_keep_the_counts(animals, show_report, monkeypatch):
    monkeypatch.setattr(mistakes, "MAX_LISTED", 3)
    page = show_report()
    page.get_by_label("Model").select_option(label="eager")
    assert rows(page.locator(".objects")) == [["cat", "3", "4", "75.0"], ["ox", "1", "4", "25.0"]]
    assert "Is there an ox in the image?" in page.locator(".question").all_text_contents()
    assert "holds 3 of the 4 mistakes" in page.get_by_role("status").text_content()


def test_the_thumbnails_that_exist_are_shown(tmp_path, animals, show):
    options = {"scores": tmp_path / "scores", "output": tmp_path / "r.html", "image_root": tmp_path / "images"}
    assert report(**options)["thumbnails"] == 4
    assert report(**options, max_thumbnails=2)["thumbnails"] == 2
    (tmp_path / "images/3.jpg").unlink()
    (tmp_path / "images/2.jpg").write_text("cut short")
    result = report(**options)
    assert (result["thumbnails"], sorted(result["missing_images"])) == (2, ["2.jpg", "3.jpg"])
    page = show(tmp_path / "r.html")
    page.get_by_label("Model").select_option(label="eager")
    assert page.locator(".examples img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 320
    assert "thumbnails of 2 images. Missing or unreadable image files: 2." in page.get_by_role("status").text_content()


def test_without_an_output_the_report_is_shown_in_a_frame(tmp_path, animals, show, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.iterdir())
    result = report(scores="scores")
    assert (result["output"], set(tmp_path.iterdir())) == (None, before)
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8"><body class="drawn">{result["html"]}', "utf-8")
    frame = show(tmp_path / "notebook.html").frame_locator("iframe")
    frame.get_by_label("Model").select_option(label="eager")
    frame.get_by_role("link", name="All metrics").click()
    assert frame.locator(".chosen").text_content() == "Hallucinations of eager: 4 in 8 questions."
    assert frame.locator("body").evaluate("() => scrollY") > 0
    assert cli("report", "--scores", "scores", "--json").json["output"] == str(tmp_path / "report.html")


def test_a_folder_with_only_chair_scores(tmp_path, show_report):
    records = [{"image": f"{n}.jpg", "objects": ["dog"]} for n in range(40)] + [{"image": "x.jpg", "objects": ["cat"]}]
    annotations = write_lines(tmp_path / "pets.jsonl", records)
    wordy = "\N{DOG FACE} <b>A dog</b> and two cats."
    for model, limit, texts in [
        ("wordy", 512, [wordy] * 20 + ["A dog."] * 20),
        ("terse", 64, ["A dog."] * 30 + ["An animal."] * 10),
        ("terse", 64, ["A dog."] + [""] * 39),
        ("silent", 64, ["A dog."] + [""] * 39),
    ]:
        asked_with = {"model": model, "describe": True, "prompt": "Describe it.", "max_tokens": limit}
        given = [{"image": f"{n}.jpg", "answer": text, "asked_with": asked_with} for n, text in enumerate(texts)]
        captions = write_lines(tmp_path / "captions.jsonl", given)
        chair(captions=captions, annotations=annotations, model=model, scores=tmp_path / "scores", allow_missing=True)
    page = show_report()
    assert page.locator("h2").all_text_contents() == ["Captions: pets"]
    assert [[row[0], row[1].split()[0], *row[2:4], row[-1]] for row in rows(panel(page, "Leaderboard"))] == [
        ["terse", "0.0", "75.0", "2.0 words", "best"],
        ["wordy", "50.0‡", "100.0", "4.0 words", "behind"],
        ["silent (incomplete)", "-", "-", "-", "39 without a caption"],
    ]
    assert "It leads wordy by 50.0 points" in answers(page)[0]
    assert answers(page)[0].endswith(
        "). These scores were made with unlike settings, which may cause a difference: token limit 64 or 512."
    )
    assert page.locator("section .flag").all_text_contents() == ["1 of 3 scores incomplete", "unlike settings"]
    assert page.locator("blockquote span").all_text_contents() == [wordy]
    assert page.locator("mark").all_text_contents() == ["cats"]
    page.emulate_media(media="print")
    assert page.get_by_text("The HTML file has all 3.").is_visible()
