"""Which field of an answer file holds the model's answer. No choice may silently give a wrong score."""

import pytest

from pope_spark import InputError, score
from tests.scoring.samples import FOUR_QUESTIONS, by_id, score_each
from tests.support import write_jsonl


@pytest.mark.parametrize(
    ("case", "answers", "accuracy"),
    [
        ("labels-as-answers", "answers.jsonl", 0.5),
        ("first-record", "answers.jsonl", 1),
        ("other-field-names", "answers.jsonl", 1),
        ("other-field-names", "ans.jsonl", 1),
    ],
)
def test_the_answer_field_is_detected(cases, case, answers, accuracy):
    pooled = score(questions=cases / case / "questions.jsonl", answers=cases / case / answers, allow_missing=True)[
        "pooled"
    ]
    assert (pooled["accuracy"], pooled["unparsed"]) == (accuracy, 0)


def test_a_benchmarks_own_file_holds_no_answers(cases):
    folder = cases / "labels-as-answers"
    with pytest.raises(InputError, match=r"(?s)holds no answers.*`answer_field`"):
        score(questions=folder / "questions.jsonl", answers=folder / "labels_only.jsonl")

    def as_hugging_face(question):
        return by_id(question, question=question["text"], image=question["image"], answer=question["label"].title())

    with pytest.raises(InputError, match="is the label in every record"):
        score_each(as_hugging_face)
    assert score_each(as_hugging_face, answer_field="answer")["pooled"]["accuracy"] == 1


@pytest.mark.parametrize(("field", "said"), [("generated_answer", "yes"), ("text", "Yes, there is."), ("ans", "Yes!")])
def test_the_field_that_cannot_be_a_label_is_chosen(field, said):
    result = score_each(lambda question: by_id(question, answer=question["label"], **{field: said}))
    assert (result["pooled"]["accuracy"], result["fields"]["answer"]) == (0.5, field)


@pytest.mark.parametrize("fields", [("answer", "llava_7b"), ("text", "answer"), ("prediction", "response")])
def test_fields_that_disagree_are_both_named(fields):
    def record(question):
        return by_id(question, **dict(zip(fields, [question["label"], "yes"], strict=True)))

    with pytest.raises(InputError, match=rf"(?s)`{fields[0]}` and `{fields[1]}`.*`answer_field`"):
        score_each(record)
    assert score_each(record, answer_field=fields[1])["pooled"]["accuracy"] == 0.5


def test_any_field_can_be_named(cli, tmp_path):
    records = [{"pic": each["image"], "q": each["text"], "out": {"said": each["label"]}} for each in FOUR_QUESTIONS]
    files = (
        "--questions",
        write_jsonl(tmp_path / "q.jsonl", FOUR_QUESTIONS),
        "--answers",
        write_jsonl(tmp_path / "a.jsonl", records),
    )
    assert "--answer-field, --id-field, --image-field and --question-field" in cli("score", *files).err
    named = cli("score", *files, "--answer-field", "out.said", "--image-field", "pic", "--question-field", "q")
    assert "Mean F1 over strategies: 1.0000" in named.out
    assert "answer from `out.said`, image from `pic`, question from `q`" in named.out


@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_lines_does_not_decide(order):
    said = ["Is there one? Yes.", "No", "Yes", "No"]
    answers = [by_id(question, text=text) for question, text in zip(FOUR_QUESTIONS, said, strict=True)]
    assert score(questions=FOUR_QUESTIONS, answers=answers[::order])["pooled"]["accuracy"] == 1
