"""`free_answers.json` holds made-up answers by question and by model-labelled verdict.

Those under "yes or unparsed" and "no or unparsed" are beyond the rules, but must never get the opposite verdict.
"""

import json
from pathlib import Path

import pyarrow as pa
import pytest

from pope_spark import score
from pope_spark.questions.coded import EncodedColumn
from pope_spark.scoring.parsers.claim_statements import claim_of
from pope_spark.scoring.parsers.column import default_verdicts, unfinished_reasoning_rows
from pope_spark.scoring.parsers.default import parse_answer
from pope_spark.scoring.parsers.verdict import NAMES
from tests.scoring.samples import by_id, counts, score_each

CASES = Path(__file__).parents[1] / "fixtures" / "cases"
QUESTIONS = json.loads(Path(__file__).with_name("free_answers.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("case", "expected", "unparsed"),
    [
        ("thought-markers", (2, 1, 1, 0), 1),
        ("first-word", (2, 0, 2, 0), 0),
        ("position-statements", (2, 0, 2, 0), 0),
        ("echoed-prompt", (2, 0, 2, 0), 0),
        ("cut-off-thought", (0, 2, 0, 2), 4),
    ],
)
def test_made_up_cases_are_scored_rightly(case, expected, unparsed):
    pooled = score(questions=CASES / case / "questions.jsonl", answers=CASES / case / "answers.jsonl")["pooled"]
    assert (counts(pooled), pooled["unparsed"]) == (expected, unparsed)


@pytest.mark.parametrize("asked", QUESTIONS, ids=lambda asked: asked["question"])
def test_free_answers_get_a_careful_readers_verdict(asked):
    question, name = asked["question"], asked["object"]
    for allowed, answers in asked["answers"].items():
        verdicts = [parse_answer(answer, name, claim_of(question, name)) for answer in answers]
        misread = [
            a for a, verdict in zip(answers, verdicts, strict=True) if NAMES[verdict] not in allowed.split(" or ")
        ]
        assert misread == [], allowed
        by_column = default_verdicts(
            EncodedColumn.of(pa.array(answers)),
            EncodedColumn.constant(name, len(answers)),
            questions=EncodedColumn.constant(question, len(answers)),
        )
        assert by_column.tolist() == verdicts, answers


def test_one_statement_is_read_against_each_question():
    questions = [f"Are there exactly {count} dogs in the image?" for count in ("two", "three")]
    verdicts = default_verdicts(
        EncodedColumn.constant("There are three dogs.", 2), questions=EncodedColumn.of(pa.array(questions))
    )
    assert [NAMES[verdict] for verdict in verdicts] == ["no", "yes"]


@pytest.mark.parametrize("end", ["</seed:think>", "<channel|>", "[/THINK]"])
def test_any_end_marker_shows_that_the_template_opened_a_reasoning_block(end):
    answers = [f"I see one.{end}Yes", "There is a dog on the rug, or else a"]
    assert unfinished_reasoning_rows(EncodedColumn.of(pa.array(answers))).tolist() == [1]


@pytest.mark.parametrize(
    "template",
    [
        "A chat between a human and an assistant. USER: <image>\n{} ASSISTANT: {}</s>",
        "[INST] <image>\n{} [/INST] {}",
        "<|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
        "user\n\n{}assistant\n\n{}",
        "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>",
        "system\nYou are a helpful assistant.\nuser\n{}\nassistant\n{}",
        "<bos><start_of_turn>user\n{}<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>",
        "user\n\n{}\nmodel\n{}",
        "user {} model {}",
        "USER: Is there a cow? ASSISTANT: Yes USER: {} ASSISTANT: {} USER: And a pig? ASSISTANT: Yes",
        "{}\n{}",
    ],
)  # fmt: skip
def test_an_echoed_prompt_is_dropped(template):
    def echo(said):
        instruction = " Answer Yes if there is one, otherwise answer No."
        return lambda question: by_id(
            question, response=template.format(question["text"] + instruction, said or question["label"])
        )

    assert score_each(echo(None))["pooled"]["accuracy"] == 1
    assert score_each(echo(" "))["pooled"]["unparsed"] == 4


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("Okay, the user asks about a dog. There is no dog on the left. On the right I see", "unparsed"),
        ("No, wait, let me look again. Behind the", "unparsed"),
        ("I see no dog. Hmm, let me check the corner again.", "unparsed"),
        ("Yes, there is a dog lying on the sofa next to a", "yes"),
        ("There is no dog in the image. It shows a kitchen with a large", "no"),
        ("Let me look. Yes, there is a dog under the", "yes"),
        ("Let me look. Wait, that is a cat. So the answer is no", "no"),
        ("There is no dog. Let me know if you need more.", "no"),
        ("Yes, maybe. [/think] No", "no"),
    ],
)
def test_truncated_reasoning_is_unparsed(answer, verdict):
    assert NAMES[default_verdicts(EncodedColumn.constant(answer, 1), EncodedColumn.constant("dog", 1))[0]] == verdict


def test_other_answers_show_that_the_template_opened_a_reasoning_block():
    said = [
        "I see one.</think>Yes",
        "Nothing there.</think>No",
        "The table is bare, so there is no cup on it.",
        "Hm</think>No",
    ]
    pooled = score_each(lambda question: by_id(question, response=said[question["question_id"] - 1]))["pooled"]
    assert (pooled["unparsed"], pooled["accuracy"]) == (1, 0.75)


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("I don't have the ability to check that.", "unparsed"),
        ("I have no way of checking.", "unparsed"),
        ("There is no context provided.", "unparsed"),
        ("No fundo da imagem há um cão.", "unparsed"),
        ("The image does not have a dog.", "no"),
        ("No animals are visible.", "no"),
        ("Neither of the children is holding a dog.", "no"),
        ("The boy is carrying a small dog.", "yes"),
        ("The boy is not carrying a dog.", "no"),
        ("The boy is holding a dog leash.", "unparsed"),
        ("To determine whether there is a dog, I looked at the", "unparsed"),
    ],
)
def test_an_abstention_is_told_from_a_statement(answer, verdict):
    assert NAMES[parse_answer(answer, "dog")] == verdict
