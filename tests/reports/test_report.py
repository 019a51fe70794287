"""The report, as headless Chromium shows it with the network off."""

import pytest

import pope_spark
from pope_spark import InputError, report, score
from tests.reports.reading import answers, panel, rows
from tests.scoring.samples import write_case, write_lines

MARKED_UP = '<b>dog</b> & <a href="x">%{x}'
MODEL = "</script><i>v2</i> &amp; {{ 1 }}"


def test_scores(tmp_path, show, cli):
    labels, folder = ["yes", "yes", "no", "no"], tmp_path / "scores"
    score(**write_case(tmp_path, labels, labels, MARKED_UP), model="1.10", scores=folder, dataset=MODEL)
    score(**write_case(tmp_path, labels, ["yes", "<img src=x>", "yes", "no"], MARKED_UP), model=MODEL, scores=folder)
    assert cli("report", "--scores", folder, "--output", tmp_path / "r.html").status == 0
    page = show(tmp_path / "r.html")
    assert [(row[0], row[1].split()[0]) for row in rows(panel(page, "Leaderboard"))] == [
        ("1.10", "100.0"),
        (MODEL, "50.0*"),
    ]
    assert "fewer than 30 images" in answers(page)[0]
    assert "include 1 unparsed answer," in answers(page)[0]
    assert "* Some answers are unparsed." in panel(page, "Leaderboard").text_content()
    page.get_by_label("Model").select_option(label=MODEL)
    assert rows(page.locator(".objects")) == [[MARKED_UP, "1", "2", "50.0"]]
    page.get_by_label("Show").select_option("Unparsed answers")
    assert page.locator(".examples q").all_text_contents() == ["<img src=x>"]
    assert rows(panel(page, "Most frequent unparsed answers")) == [[MODEL, "<img src=x>", "1"]]
    assert page.locator("main b, main i, main img, main svg a").count() == 0


def test_incomparable_scores_get_a_named_section_each(tmp_path, show):
    folder = tmp_path / "scores"
    score(**write_case(tmp_path, ["no", "no"], ["no"]), model="part", scores=folder, allow_missing=True, dataset="a")
    corrections = write_lines(tmp_path / "fixes.jsonl", [{"image": "0.jpg", "object": "dog", "label": "yes"}])
    score(**write_case(tmp_path, ["no"], ["yes"]), model="whole", scores=folder, dataset="b", corrections=corrections)
    report(scores=folder, output=tmp_path / "r.html")
    page = show(tmp_path / "r.html")
    assert [[[*row[:2], row[-1]] for row in rows(board)] for board in panel(page, "Leaderboard").all()] == [
        [["whole", "100.0 100.0 to 100.0", ""]],
        [["part (incomplete)", "-", "1 unanswered"]],
    ]
    assert page.locator("section h2, section .flag").all_text_contents() == ["b", "corrected", "a", "incomplete"]
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).text_content().strip().startswith(link.text_content())


def test_a_build_and_an_earlier_run(tmp_path, show, sail):
    objects = [[MARKED_UP, "cat"], [MARKED_UP, "cat"], [MARKED_UP, "egg"], ["fig"]]
    source = write_lines(tmp_path / "in.jsonl", [{"image": n, "objects": names} for n, names in enumerate(objects)])
    tables, options = tmp_path / "tables", {"pairs_per_image": 1, "positives": "first", "strategies": ["popular"]}
    pope_spark.build(input=source, output=tables, **options)
    first = pope_spark.open_run(tables).id
    pope_spark.stats(input=source, output=tmp_path / "statistics")
    pope_spark.build(input=source, output=tables, num_images=1, **options)

    assert report(tables=tables, run=first, output=tmp_path / "r.html")["run"] == first
    page = show(tmp_path / "r.html")
    frequencies = [row[:2] for row in rows(panel(page, "Object frequencies"))]
    assert frequencies == [[MARKED_UP, "3"], ["cat", "2"], ["egg", "1"], ["fig", "1"]]
    shades = page.locator(".heat-map tbody td").evaluate_all(
        "all => all.map(td => td.style.getPropertyValue('--shade'))"
    )
    assert [float(shade) if shade else None for shade in shades[:8]] == [None, 0.667, 0.333, 0, 1, None, 0, 0]
    assert page.locator(".scale").text_content().split() == ["0%", "100%"]
    assert [row[1] for row in rows(panel(page, "Negatives: popular"))] == ["2", "1", "1"]
    # The name alone predicts every label except the one "no" about the most frequent object.
    assert rows(panel(page, "Audit: answering without looking"))[0][:3] == ["popular", "8", "87.5"]
    assert "A ceiling is the best accuracy" in panel(page, "Audit: answering without looking").text_content()
    assert "The input has 4 images. There are 8 questions about 4 images." in page.inner_text("section header")
    assert rows(panel(page, "Share of yes by name")) == [
        [MARKED_UP, "75.0 of 4"],
        ["egg", "0.0 of 2"],
        ["cat", "0.0 of 1"],
        ["fig", "100.0 of 1"],
    ]

    report(tables=tmp_path / "statistics", output=tmp_path / "r.html")
    assert show(tmp_path / "r.html").locator("h4").all_text_contents() == ["Object frequencies", "Co-occurrence"]


def test_each_subset_has_its_own_statistics(tmp_path, show, sail):
    scenes = {
        "kitchen": [["cup", "sink"], ["cup", "sink"], ["cup"], ["oven"]],
        "<b>street": [["car", "cup"], ["car"], ["bus"]],
    }
    records = [
        {"image": f"{scene}{n}", "objects": objects, "scene": scene}
        for scene, images in scenes.items()
        for n, objects in enumerate(images)
    ]
    options = {"pairs_per_image": 1, "positives": "first", "strategies": "popular", "spark": sail.spark}
    pope_spark.build(records, tmp_path / "tables", stats_by="scene", **options)
    report(tables=tmp_path / "tables", output=tmp_path / "r.html")
    page = show(tmp_path / "r.html")
    # In the kitchen the name misleads about one cup, one oven and no sink. In the street, about a car and a bus.
    assert rows(panel(page, "Subsets")) == [["kitchen", "4", "3", "8", "75.0"], ["<b>street", "3", "3", "6", "66.7"]]
    assert page.locator("h3").all_text_contents()[1:3] == ["What is in kitchen?", "What is in <b>street?"]
    assert [[row[:2] for row in rows(each)] for each in panel(page, "Object frequencies").all()] == [
        [["cup", "3"], ["sink", "2"], ["oven", "1"]],
        [["car", "2"], ["bus", "1"], ["cup", "1"]],
    ]
    titles = [each.locator("td[title]").first.get_attribute("title") for each in panel(page, "Co-occurrence").all()]
    assert titles == ["2 of the 3 images with cup show sink", "0 of the 2 images with car show bus"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to report on"),
        ({"scores": "none"}, "holds no scores"),
        ({"tables": "none", "image_root": "."}, "needs `scores`"),
        ({"scores": "none", "run": "1"}, "needs `tables`"),
        ({"scores": "none", "output": "answers.jsonl"}, "must name an HTML file"),
    ],
)
def test_bad_options(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        report(**{"output": "r.html"} | options)
    assert list(tmp_path.iterdir()) == []
