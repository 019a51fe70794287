"""The questions that a report answers, as headless Chromium shows them with the network off."""

import pytest
from PIL import Image

from pope_spark import chair, compare, report, score
from pope_spark.reports import mistakes
from tests.reports.reading import answers, panel, rows, traces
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
    board = rows(panel(show_report(), "Leaderboard"))
    assert [(row[0], row[1].split()[0]) for row in board] == [("steady", "90.0"), ("lucky (mean of 2 seeds)", "80.0")]


def test_checkpoints_are_in_order_with_one_point_each(tmp_path, show_report):
    for step, misses, false_yeses in [(1000, 5, 25), (200, 50, 50), (90, 10, 5), (200, 5, 5)]:
        store(tmp_path, f"<b>m</b>-step{step}", misses, false_yeses)
    store(tmp_path, "unrelated", 20, 20)
    page = show_report()
    rates = panel(page, "Error rates by checkpoint")
    assert rates.locator(".xtick text").all_text_contents() == ["90", "200", "1000"]
    assert {trace["name"]: trace["y"] for trace in traces(rates)} == {
        "false-yes rate": pytest.approx([0.1, 0.1, 0.5]),
        "miss rate": pytest.approx([0.2, 0.1, 0.1]),
    }
    # F1 goes from 90 / 100 to 90 / 120.
    assert "from checkpoint 200 to checkpoint 1000, where the mean F1 falls by 15.0 points" in answers(page)[1]
    assert "false-yes rate from 10.0 to 50.0" in answers(page)[1]
    assert page.locator("main b").count() == 0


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


def test_limited_examples_cover_each_object_and_keep_the_counts(animals, show_report, monkeypatch):
    monkeypatch.setattr(mistakes, "MAX_LISTED", 3)
    page = show_report()
    page.get_by_label("Model").select_option(label="eager")
    assert rows(page.locator(".objects")) == [["cat", "3", "4", "75.0"], ["ox", "1", "4", "25.0"]]
    assert "Is there an ox in the image?" in page.locator(".question").all_text_contents()
    assert "holds 3 of the 4 mistakes" in page.get_by_role("status").text_content()


def test_thumbnails(tmp_path, animals, show):
    options = {"scores": tmp_path / "scores", "output": tmp_path / "r.html", "image_root": tmp_path / "images"}
    assert report(**options)["thumbnails"] == 4
    assert report(**options, max_thumbnails=2)["thumbnails"] == 2
    page = show(tmp_path / "r.html")
    page.get_by_label("Model").select_option(label="eager")
    assert page.locator(".examples img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 320
    assert "thumbnails of 2 images" in page.get_by_role("status").text_content()


def test_roc_curves(tmp_path, show_report):
    for number in range(7):
        case = write_case(tmp_path, ["yes", "no"], [])
        given = [{"question_id": 1, "answer": "yes", "p_yes": 0.9}, {"question_id": 2, "answer": "no", "p_yes": 0.2}]
        write_lines(case["answers"], given)
        score(**case, model="abcdefg"[number], scores=tmp_path / "scores")
    roc = show_report().locator("article").filter(has_text="ROC")
    *curves, chance = traces(roc)
    assert (chance["name"], chance["x"], chance["y"]) == ("chance", [0, 1], [0, 1])
    assert (curves[0]["x"], curves[0]["y"]) == ([0, 0, 1], [0, 1, 1])
    assert len({trace["line"]["dash"] for trace in [*curves, chance]}) == 7
    assert "6 of 7 models" in roc.text_content()


def test_long_names_fit_the_screen_and_the_paper(tmp_path, show_report):
    names = [f"{'w' * 28}{letter}{'w' * 25}-step{step}" for letter in "ab" for step in (1, 2)]
    for number, name in enumerate(names):
        store(tmp_path, name, number, number)
    page = show_report()
    assert [row[0] for row in rows(panel(page, "Leaderboard"))] == names
    overflowing = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
    for media, width in [("screen", 1366), ("print", 703)]:  # A4 within its margins
        page.emulate_media(media=media, color_scheme="dark")
        page.set_viewport_size({"width": width, "height": 768})
        assert page.locator("html, .scroll, article").evaluate_all(overflowing) == 0
        # This takes one call, because a resize makes plotly.js replace the element.
        ink = page.evaluate("getComputedStyle(document.querySelector('.xtick text')).fill")
        assert (int(ink.removeprefix("rgb(").split(",")[0]) > 128) == (media == "screen")


def test_a_folder_with_only_chair_scores(tmp_path, show_report):
    records = [{"image": f"{n}.jpg", "objects": ["dog"]} for n in range(40)] + [{"image": "x.jpg", "objects": ["cat"]}]
    annotations = write_lines(tmp_path / "pets.jsonl", records)
    wordy = "\N{DOG FACE} <b>A dog</b> and two cats."
    for model, texts in [("wordy", [wordy] * 20 + ["A dog."] * 20), ("terse", ["A dog."] * 30 + ["An animal."] * 10)]:
        given = [{"image": f"{n}.jpg", "caption": text} for n, text in enumerate(texts)]
        captions = write_lines(tmp_path / "captions.jsonl", given)
        chair(captions=captions, annotations=annotations, model=model, scores=tmp_path / "scores")
    page = show_report()
    assert page.locator("h2").all_text_contents() == ["Captions: pets"]
    assert [[row[0], row[1].split()[0], *row[2:4], row[-1]] for row in rows(panel(page, "Leaderboard"))] == [
        ["terse", "0.0", "75.0", "2.0 words", "best"],
        ["wordy", "50.0", "100.0", "4.0 words", "behind"],
    ]
    assert "It leads wordy by 50.0 points" in answers(page)[0]
    assert page.locator("blockquote span").all_text_contents() == [wordy]
    assert page.locator("mark").all_text_contents() == ["cats"]


def test_counts_have_their_own_cells_axes_and_kind_of_mistake(tmp_path, show_report):
    # One group: a.jpg has one dog, and b.jpg has two. Only the answer about two dogs in a.jpg is wrong.
    asked = [("a.jpg", 1, "yes", 0.9), ("a.jpg", 2, "no", 0.6), ("b.jpg", 1, "no", 0.1), ("b.jpg", 2, "yes", 0.8)]
    common = {"object": "dog", "anchor": "dog", "pair": 0, "strategy": "count"}
    questions = [
        {"question_id": n, "image": image, "text": f"Exactly {count}?", "label": label, "claim": f"exactly {count}"}
        | common
        for n, (image, count, label, _) in enumerate(asked)
    ]
    given = [
        {"question_id": n, "answer": "yes" if row[3] > 0.5 else "no", "p_yes": row[3]} for n, row in enumerate(asked)
    ]
    score(questions=questions, answers=given, model="m", scores=tmp_path / "scores")
    page = show_report()
    assert rows(panel(page, "Claims: count")) == [["m", "0.0", "100.0 n = 2\nyes 50.0", "50.0 n = 2\nyes 100.0"]]
    axes = panel(page, "ROC, count").locator(".xtitle, .ytitle").all_text_contents()
    assert axes == ["false claims accepted", "true claims accepted"]
    assert page.get_by_label("Show").locator("option").all_text_contents() == ["Wrong counts and positions (1)"]
