"""A failed, cut-off or unreadable answer is never scored as if the model had given it."""

import pytest

from pope_spark import InputError, score, table
from tests.scoring.samples import (
    FOUR_QUESTIONS,
    STRATEGIES,
    by_id,
    counts,
    pope_questions,
    score_each,
    write_case,
    write_lines,
    write_pope_folder,
)
from tests.support import write_csv

LABELS = ["yes", "no"] * 25


def from_ask(question, **fields):
    return {"image": question["image"], "question": question["text"], "asked_with": {"model": "m"}, **fields}


@pytest.mark.parametrize("parser", ["default", "pope"])
@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ({"answer": None}, "are null"),
        ({"answer": "<think>The rug", "cut_off": True}, "were cut off"),
        ({"answer": "The image shows a", "finish_reason": "length"}, "were cut off"),
    ],
)
def test_a_failure_is_a_missing_answer(failure, cause, parser):
    def answer(question):
        fields = failure if question["question_id"] > 2 else {"answer": question["label"], "finish_reason": "stop"}
        return by_id(question, **fields)

    with pytest.raises(InputError, match=rf"(?s)2 of 4 questions have no answer.*2 answers {cause}.*allow_missing"):
        score_each(answer, parser=parser)
    pooled = score_each(answer, parser=parser, allow_missing=True)["pooled"]
    assert (pooled["n"], pooled["missing"], pooled["accuracy"]) == (2, 2, 1)
    with pytest.raises(InputError, match="4 of 4 questions have no answer"):
        score_each(lambda question: by_id(question, **failure), parser=parser, allow_missing=True)


def test_a_cut_off_answer_with_a_verdict_counts_and_a_nested_mark_is_found():
    def answer(question):
        text = f"{question['label']}, as the" if question["question_id"] > 1 else "Let me"
        return by_id(question, choices=[{"message": {"content": text}, "finish_reason": "length"}])

    pooled = score_each(answer, answer_field="choices.0.message.content", allow_missing=True)["pooled"]
    assert (counts(pooled), pooled["missing"]) == ((1, 0, 2, 0), 1)


def test_an_empty_cell_is_missing_and_an_empty_text_is_unparsed(tmp_path):
    rows = [(1, ""), (2, "no"), (3, "yes"), (4, "no")]
    cells = write_csv(tmp_path / "a.csv", ["question_id", "response"], rows)
    assert score(questions=FOUR_QUESTIONS, answers=cells, allow_missing=True)["pooled"]["missing"] == 1
    texts = [{"question_id": number, "response": text} for number, text in rows]
    assert score(questions=FOUR_QUESTIONS, answers=texts)["pooled"]["unparsed"] == 1


def test_a_retry_serves_every_strategy(tmp_path):
    asked = {(each["image"], each["text"]): each["label"] for name in STRATEGIES for each in pope_questions(name)}
    answers = [{"image": image, "question": text, "response": label} for (image, text), label in asked.items()]
    pooled = score(questions=write_pope_folder(tmp_path), answers=[answers[0] | {"response": None}, *answers])["pooled"]
    assert counts(pooled) == (9, 0, 9, 0)


def test_a_later_line_of_ask_replaces_an_outdated_one(tmp_path):
    first, second, third, fourth = FOUR_QUESTIONS
    lines = [
        from_ask(first, left_out="exif-orientation"),
        from_ask(second, answer="Yes, or", cut_off=True),
        from_ask(third, answer="No", image_sha256="old"),
        from_ask(fourth, answer="Yes"),
        from_ask(first, answer="Yes"),
        from_ask(second, answer="No"),
        from_ask(third, answer="Yes", image_sha256="new"),
        from_ask(fourth, left_out="exif-orientation"),
    ]
    result = score(questions=FOUR_QUESTIONS, answers=write_lines(tmp_path / "a.jsonl", lines))
    assert (counts(result["pooled"]), result["pooled"]["missing"]) == ((2, 0, 1, 0), 0)
    assert result["left_out"] == {"exif-orientation": 1}
    with pytest.raises(InputError, match="conflicting answers"):
        score(questions=FOUR_QUESTIONS, answers=[*lines, from_ask(second, answer="Yes")])


def test_answers_of_several_served_models_are_refused():
    def answers(*models):
        return [
            from_ask(each, answer="Yes", served_model=name) for each, name in zip(FOUR_QUESTIONS, models, strict=True)
        ]

    assert score(questions=FOUR_QUESTIONS, answers=answers(None, "v1", "v1", "v1"))["made_with"]["served_model"] == "v1"
    with pytest.raises(InputError, match=r"(?s)2 different models.*'v1' in .*item 2.*'v2' in .*item 4"):
        score(questions=FOUR_QUESTIONS, answers=answers(None, "v1", "v1", "v2"))


@pytest.mark.parametrize(
    ("total", "unparsed", "is_refused"), [(50, 10, False), (50, 11, True), (12, 9, False), (12, 10, True)]
)
def test_many_unparsed_answers_are_refused(tmp_path, total, unparsed, is_refused):
    case = write_case(tmp_path, LABELS[:total], ["是"] * unparsed + LABELS[unparsed:total])
    assert score(**case, allow_unparsed=is_refused)["pooled"]["unparsed"] == unparsed
    for parser in ("default", "pope") if is_refused else ():
        with pytest.raises(
            InputError, match=rf"(?s){unparsed} of {total} answers cannot.*answer_words.*allow_unparsed"
        ):
            score(**case, parser=parser)


def test_unparsed_answers_are_explained_and_marked(tmp_path, cli):
    case = write_case(tmp_path, LABELS[:4], ["yes", "maybe", "yes", "no"])
    words = ["--questions", case["questions"], "--answers", case["answers"], "--model", "m", "--scores", tmp_path / "s"]
    assert "1 answer is unparsed. Such answers count as wrong in F1" in cli("score", *words).out
    result = table(scores=tmp_path / "s")
    assert (result["rows"][0]["unparsed"], "80.00*" in result["text"]) == (1, True)


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("**Sí**, hay uno.", "yes"),
        ("<think>No sé.</think>\nSÍ", "yes"),
        ("No hay.", "no"),
        ("No sé.", "unparsed"),
        ("Nosotros vemos uno.", "unparsed"),
        ("Yes", "unparsed"),
        ("有一只", "yes"),
        ("有没有都行", "unparsed"),
    ],
)
def test_the_longest_listed_word_decides(tmp_path, answer, verdict):
    words = {"sí": "yes", "no": "No", "no sé": "unknown", "有": "yes", "有没有": "unknown"}
    pooled = score(**write_case(tmp_path, ["yes"], [answer]), answer_words=words)["pooled"]
    assert ("yes" if pooled["tp"] else "unparsed" if pooled["unparsed"] else "no") == verdict


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("ja", "oui")], "line 2: the verdict is 'oui'"),
        ([("ja", "yes"), ("Ja", "no")], "line 3 gives 'Ja' another verdict"),
        ([("?", "yes")], "has no letter"),
        ([], "lists no word"),
    ],
)
def test_a_bad_table_of_words_is_refused(tmp_path, rows, message):
    words = write_csv(tmp_path / "words.csv", ["word", "verdict"], rows)
    with pytest.raises(InputError, match=message):
        score(**write_case(tmp_path, ["yes"], ["ja"]), answer_words=words)
