"""Checkpoints, ROC curves and claims, in one report that headless Chromium shows with the network off."""

import re

import pytest

from pope_spark import report, score
from tests.reports.reading import answers, panel, rows, traces
from tests.scoring.samples import numbered

QUESTIONS = numbered((f"{number}.jpg", "dog", "yes" if number < 100 else "no") for number in range(200))
LONG_NAME = "w" * 54
#: The misses and the false yeses of each checkpoint, out of 100 each.
SERIES = {
    "<b>jump</b>-step{}": {90: (24, 6), 200: (24, 6), 1000: (9, 27)},
    f"{LONG_NAME}-step{{}}": {step: (10, 4 + 2 * step) for step in range(1, 21)},
    "dip step={}": {1: (20, 6), 2: (0, 90), 3: (20, 6), "4 rerun=1": (20, 30), "final": (20, 30)},
}
UNRELATED = ["llava-v1.5-7b", "llava-v1.6-7b", "m-int4", "m-int8", "m temperature=0", "m temperature=1"]


def store_checkpoints(scores):
    def store(label, misses, false_yeses):
        model, *tags = label.split()
        says_yes = [misses <= number < 100 + false_yeses for number in range(200)]
        given = [{"question_id": n, "answer": "yes" if yes else "no"} for n, yes in enumerate(says_yes, 1)]
        score(questions=QUESTIONS, answers=given, model=model, tag=tags, scores=scores, dataset="checkpoints")

    store("<b>jump</b>-step200", 100, 100)  # a later score replaces it
    for name, checkpoints in SERIES.items():
        for step, errors in reversed(checkpoints.items()):
            store(name.format(step), *errors)
    for number, name in enumerate(UNRELATED):
        store(name, 20, 10 + 50 * (number % 2))


def store_probabilities(scores):
    questions = numbered([("a.jpg", "dog", "yes"), ("b.jpg", "dog", "no")])
    for model in "abcdefgh":
        given = [{"question_id": 1, "answer": "yes"}, {"question_id": 2, "answer": "no"}]
        if model != "h":
            given[0]["p_yes"], given[1]["p_yes"] = (0.3, 0.4) if model == "g" else (0.9, 0.2)
        score(questions=questions, answers=given, model=model, scores=scores, dataset="probabilities")


def store_claims(scores):
    """Score a group of counts and 11 of facts. Only the answer about two dogs in a.jpg is wrong."""
    group = [("a.jpg", 0, "yes", 0.9), ("a.jpg", 1, "no", 0.1), ("b.jpg", 0, "no", 0.1), ("b.jpg", 1, "yes", 0.8)]
    kinds = [("count", None, ["exactly 1", "exactly 2"])]
    kinds += [("fact", "ball", [f"<i>chasing {n}", f"biting {n}"]) for n in range(11)]
    questions, given = [], []
    for pair, (strategy, anchor, claims) in enumerate(kinds):
        for image, claim, label, p_yes in group:
            common = {"question_id": len(given), "image": image}
            questions.append(common | {"text": f"{claims[claim]}?", "label": label, "claim": claims[claim]})
            questions[-1] |= {"object": "dog", "anchor": anchor, "pair": pair, "strategy": strategy}
            given.append(common | {"answer": label, "p_yes": p_yes})
    given[1] |= {"answer": "yes", "p_yes": 0.6}
    score(questions=questions, answers=given, model="m", scores=scores, dataset="claims")


@pytest.fixture(scope="module")
def page(show_for_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("charts")
    for store in (store_checkpoints, store_probabilities, store_claims):
        store(folder / "scores")
    report(scores=folder / "scores", output=folder / "r.html")
    return show_for_module(folder / "r.html")


def section(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


def said_of(page, subject):
    (found,) = [answer for answer in answers(page) if answer.startswith(subject)]
    return found


def test_only_checkpoints_are_joined_in_order_with_one_point_each(page):
    jump, dip, rise = panel(page, "Error rates by step").all()
    assert jump.locator(".xtick text").all_text_contents() == ["90", "200", "1000"]
    assert {trace["name"]: trace["y"] for trace in traces(jump)} == {
        "false-yes rate": pytest.approx([0.06, 0.06, 0.27]),
        "miss rate": pytest.approx([0.24, 0.24, 0.09]),
    }
    assert dip.locator(".xtick text").all_text_contents() == ["1", "2", "3", "4 rerun=1", "final"]
    assert "20 complete checkpoints" in rise.text_content()
    assert section(page, "checkpoints").locator(".chart").count() == 2 * len(SERIES)
    assert page.locator("main b, main i").count() == 0


def test_a_jump_in_false_yeses_is_named_although_f1_holds(page):
    assert "clearly worse than an earlier one in the mean F1 or the miss rate." in said_of(
        page, "<b>jump</b>-step… has"
    )
    verdict = said_of(page, "The false-yes rate of <b>jump")
    assert "has been worse since step 1000: 27.0 at step 1000 against 6.0 at step 200, a rise of 21.0 points" in verdict
    # 21 of 100 answers changed, so the standard error is 4.1 points. The allowance takes it more than 1.96 times.
    low, high = map(float, re.search(r"interval (\S+) to (\S+)\)", verdict).groups())
    assert (low + high) / 2 == pytest.approx(21, abs=0.1)
    assert 2 * 4.1 < 21 - low < 3 * 4.1


def test_a_steady_rise_is_dated_from_its_start(page):
    verdict = said_of(page, f"The false-yes rate of {LONG_NAME}")
    found = re.search(r"since step (\d+): 44.0 at step 20 against 6.0 at step 1,", verdict)
    # A step changes two answers, and it takes about a dozen for a difference to stand out among all pairs.
    assert 5 <= int(found[1]) <= 9
    assert "worse still" not in verdict


def test_a_lasting_jump_is_told_from_a_passing_one(page):
    verdict = said_of(page, "The false-yes rate of dip")
    assert "worse since step 4 rerun=1: 30.0 at step final against 6.0 at step 3" in verdict
    assert "also worse for a time, at step 2: 90.0 at step 2 against 6.0 at step 1" in verdict
    assert "worse since step 4 rerun=1" in said_of(page, "The mean F1 of dip")
    assert "was better at step 2, and then went back to its earlier level" in said_of(page, "The miss rate of dip")


def test_every_model_has_its_auroc_and_the_best_a_curve(page):
    table = rows(panel(page, "AUROC by strategy").last)
    assert {row[0]: row[1].split()[0] for row in table} == dict.fromkeys("abcdef", "100.0") | {"g": "0.0", "h": "-"}
    roc = panel(page, "ROC, all")
    *curves, chance = traces(roc)
    assert (chance["name"], chance["x"], chance["y"]) == ("chance", [0, 1], [0, 1])
    assert (curves[0]["x"], curves[0]["y"]) == ([0, 0, 1], [0, 1, 1])
    assert len({trace["line"]["dash"] for trace in [*curves, chance]}) == 7
    assert "6 of 7 models" in roc.text_content()


def test_claims_have_their_own_cells_axes_and_kind_of_mistake(page):
    assert rows(panel(page, "Claims: count")) == [["m", "0.0", "100.0 n = 2\nyes 50.0", "50.0 n = 2\nyes 100.0"]]
    assert rows(panel(page, "Claims: fact"))[0][:3] == ["m", "100.0", "100.0 n = 2\nyes 50.0"]
    assert "the 20 most asked of 22 claims" in panel(page, "Claims: fact").text_content()
    for strategy in ("count", "fact"):
        axes = panel(page, f"ROC, {strategy}").locator(".xtitle, .ytitle").all_text_contents()
        assert axes == ["false claims accepted", "true claims accepted"]
    kinds = section(page, "claims").locator("[name=kind] option")
    assert kinds.all_text_contents() == ["Wrong counts, positions and facts (1)"]


def test_long_names_fit_the_screen_and_the_paper(page):
    assert f"{LONG_NAME}-step1" in [row[0] for row in rows(panel(page, "Leaderboard").last)]
    overflowing = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText)"
    for media, width in [("screen", 1366), ("print", 703)]:  # A4 within its margins
        page.emulate_media(media=media, color_scheme="dark")
        page.set_viewport_size({"width": width, "height": 768})
        assert page.locator("html, .scroll, article").evaluate_all(overflowing) == []
        # This takes one call, because a resize makes plotly.js replace the element.
        ink = page.evaluate("getComputedStyle(document.querySelector('.xtick text')).fill")
        assert (int(ink.removeprefix("rgb(").split(",")[0]) > 128) == (media == "screen")
    page.emulate_media(media="screen")
