"""Score real models' answers, and compare with the counts that other evaluators' own scripts give."""

import pytest

from pope_spark import InputError, score
from tests.scoring.samples import STRATEGIES, counts

FREE_TEXT = "answers/free-text"


def by_strategy(result):
    return [counts(result["strategies"][name]) for name in STRATEGIES]


@pytest.fixture
def pope(shared):
    return [shared / "pope" / f"coco_pope_{name}.json" for name in STRATEGIES]


@pytest.fixture
def llava(shared):
    folder = shared / "answers" / "llava-1.5-13b"
    return {"questions": folder / "llava_pope_test.jsonl", "labels": folder / "labels", "parser": "pope"}


def answers_7b(shared, decoding):
    return sorted((shared / "answers" / "llava-1.5-7b").glob(f"*-{decoding}.jsonl"))


def test_llava_13b(shared, llava):
    result = score(**llava, answers=shared / "answers/llava-1.5-13b/llava-v1.5-13b.jsonl")
    assert by_strategy(result) == [(1182, 31, 1379, 318), (1182, 59, 1441, 318), (1182, 117, 1383, 318)]
    assert result["mean_f1"] == pytest.approx(0.859469, abs=5e-7)


@pytest.mark.parametrize("allowed", [False, True])
def test_llava_13b_did_not_answer_todays_random_questions(shared, pope, allowed):
    answers = shared / "answers/llava-1.5-13b/llava-v1.5-13b.jsonl"
    with pytest.raises(InputError, match="other questions"):
        score(questions=pope[0], answers=answers, allow_extra=allowed, allow_missing=allowed)


@pytest.mark.parametrize("parser", ["default", "pope", "opera", "lmms-eval", "vlmevalkit", "vcd"])
def test_llava_7b(shared, pope, parser):
    greedy = score(questions=pope, answers=answers_7b(shared, "greedy"), parser=parser)
    assert by_strategy(greedy) == [(1150, 40, 1460, 350), (1150, 73, 1427, 350), (1148, 148, 1352, 352)]
    sample = score(questions=pope, answers=answers_7b(shared, "sample"), parser=parser)
    assert by_strategy(sample) == [(1094, 85, 1415, 406), (1075, 123, 1377, 425), (1114, 219, 1281, 386)]


@pytest.mark.parametrize("parser", ["default", "pope", "opera", "lmms-eval", "vlmevalkit", "vcd"])
def test_repope(shared, parser):
    result = score(questions=shared / "repope", answers=answers_7b(shared, "greedy"), allow_extra=True, parser=parser)
    assert by_strategy(result) == [(998, 63, 1552, 161), (1004, 77, 1457, 189), (1009, 129, 1368, 178)]
    assert result["extra"] == 9000 - 2774 - 2727 - 2684


def test_repope_needs_allow_extra(shared):
    with pytest.raises(InputError, match=r"(?s)815 of 9,000 answers.*`allow_extra`"):
        score(questions=shared / "repope", answers=answers_7b(shared, "greedy"))


def test_strategies_concatenated_in_one_file_are_detected(shared, tmp_path):
    joined = tmp_path / "answers.jsonl"
    joined.write_bytes(b"".join(path.read_bytes() for path in answers_7b(shared, "greedy")))
    result = score(questions=shared / "repope", answers=joined, allow_extra=True)
    assert by_strategy(result) == [(998, 63, 1552, 161), (1004, 77, 1457, 189), (1009, 129, 1368, 178)]


@pytest.mark.parametrize(("parser", "expected"), [("pope", (1399, 1143, 357, 101)), ("vcd", (1394, 1118, 382, 106))])
def test_free_text(shared, pope, parser, expected):
    assert counts(score(questions=pope[1], answers=shared / FREE_TEXT, parser=parser)["pooled"]) == expected


def test_default_parser_leaves_little_free_text_unparsed(shared, pope):
    result = score(questions=pope[1], answers=shared / FREE_TEXT)
    assert 0 < result["pooled"]["unparsed"] < 10
    assert {"answer": "Babette", "count": 1} in result["unparsed_answers"]


def test_truncated_run(shared, llava):
    with pytest.raises(InputError, match="3,198 of 8,910 questions have no answer"):
        score(**llava, answers=shared / "answers/truncated")
    result = score(**llava, answers=shared / "answers/truncated", allow_missing=True)
    assert by_strategy(result) == [(1104, 29, 1285, 294), (0, 0, 0, 0), (1187, 133, 1367, 313)]
    assert [result["strategies"][name]["missing"] for name in STRATEGIES] == [198, 3000, 0]
    assert result["strategies"]["popular"]["f1"] is None
    assert result["mean_f1"] is None


def test_two_datasets_under_one_strategy_are_refused(shared):
    with pytest.raises(InputError, match="gqa_pope_seem_adversarial"):
        score(questions=shared / "pope", answers=answers_7b(shared, "greedy"))


@pytest.mark.parametrize(
    ("file", "expected"), [("llava-*", [1179, 151, 4349, 321]), ("clip-*", [1184, 3923, 577, 316])]
)
def test_llava_1_6(shared, file, expected):
    folder = shared / "answers" / "llava-1.6-7b"
    (questions,) = [path for path in folder.iterdir() if not path.match("llava-*") and not path.match("clip-*")]
    pooled = score(questions=questions, labels=shared / "pope", answers=list(folder.glob(file)), parser="pope")[
        "pooled"
    ]
    assert [pooled["tp"] // 3, pooled["fp"], pooled["tn"], pooled["fn"] // 3] == expected
