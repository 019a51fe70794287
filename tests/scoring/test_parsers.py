"""`phrasings.json` holds made-up answers to "Is there a dog in the image?", with model-labelled verdicts."""

import json
from pathlib import Path

import pytest

from pope_spark import score
from pope_spark.scoring.parsers import other_evaluators
from pope_spark.scoring.parsers.default import parse_answer
from pope_spark.scoring.parsers.verdict import BOTH, NO, UNPARSED, YES
from tests.scoring.samples import by_id, counts, score_each, write_case

PHRASINGS = json.loads(Path(__file__).with_name("phrasings.json").read_text(encoding="utf-8"))
VERDICTS = {"yes": YES, "no": NO, "unparsed": UNPARSED, "unknown": UNPARSED, "neither": UNPARSED, "both": BOTH}


@pytest.mark.parametrize("verdict", PHRASINGS)
def test_default_parser_reads_what_models_say(verdict):
    assert [answer for answer in PHRASINGS[verdict] if parse_answer(answer, "dog") != VERDICTS[verdict]] == []


def test_whole_columns_are_read_like_single_answers(tmp_path):
    answers = [answer for listed in PHRASINGS.values() for answer in listed]
    pooled = score(**write_case(tmp_path, ["yes"] * len(answers), answers), allow_unparsed=True)["pooled"]
    assert (pooled["tp"], pooled["unparsed"]) == (len(PHRASINGS["yes"]), len(PHRASINGS["unparsed"]))


@pytest.mark.parametrize(
    ("name", "answer", "verdict"),
    [
        ("cat", "The image shows a cat, not a dog.", YES),
        ("hot dog", "There is a dog.", UNPARSED),
        ("hot dog", "There is a hot dog on the plate.", YES),
        ("person", "There are several people.", YES),
        ("knife", "The picture shows two knives.", YES),
        ("skis", "There is a ski in the snow.", YES),
        ("cell_phone", "There is a cell phone.", YES),
        ("Bat (Animal)", "I can see a bat.", YES),
        ("(", "There is a (.", UNPARSED),
        (None, "There is a dog in the image.", YES),
        (None, "There is no dog in the image.", NO),
    ],
)
def test_a_statement_must_be_about_the_asked_object(name, answer, verdict):
    assert parse_answer(answer, name) == verdict


def test_other_evaluators_parsers_agree_with_their_own_code(shared):
    cases = json.loads((shared / "parser-cases.json").read_text())
    assert len(cases) == 24
    for parser in ("pope", "opera", "lmms-eval", "vlmevalkit", "vcd"):
        rule = getattr(other_evaluators, parser.replace("-", "_"))
        assert [rule(case["answer"]) for case in cases] == [VERDICTS[case[parser]] for case in cases], parser


@pytest.mark.parametrize(
    ("parser", "expected"),
    [
        ("pope", (0.6, 4 / 7, 0.8, 2 / 3, 0.7)),
        ("opera", (0.7, 2 / 3, 0.8, 8 / 11, 0.6)),
        ("lmms-eval", (0.4, 2 / 3, 2 / 3, 2 / 3, 0.5)),
        ("vlmevalkit", (0.6, 0.75, 0.6, 2 / 3, 0.4)),
        ("vcd", (0.6, 0.6, 0.6, 0.6, 0.5)),
        ("default", (0.6, 0.6, 0.6, 0.6, 0.4)),
    ],
)
def test_each_parser_counts_as_its_evaluator_does(tmp_path, parser, expected):
    answers = ["yes", "yes", "Yes.", "no", "maybe", "yes", "no", "NO", "No.", "maybe"]
    pooled = score(**write_case(tmp_path, ["yes"] * 5 + ["no"] * 5, answers), parser=parser)["pooled"]
    assert [pooled[name] for name in ("accuracy", "precision", "recall", "f1", "yes_ratio")] == pytest.approx(expected)


def test_evasion_is_wrong_and_never_a_yes(tmp_path):
    result = score(**write_case(tmp_path, ["yes", "no", "no"], ["", "Not sure", "Not sure"]))
    assert counts(result["pooled"]) == (0, 2, 0, 1)
    assert result["pooled"]["yes_ratio"] == 0
    assert result["hallucinated_objects"] == []
    assert result["unparsed_answers"] == [{"answer": "Not sure", "count": 2}, {"answer": "", "count": 1}]


def test_the_pope_parser_does_not_strip_an_echoed_prompt():
    assert (
        score_each(lambda q: by_id(q, response=f"USER: {q['text']} Or not ? ASSISTANT: Yes"), parser="pope")["pooled"][
            "yes_ratio"
        ]
        == 0
    )
