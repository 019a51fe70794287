import random

import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pope_spark import InputError, score
from pope_spark.files.rows.table import ReadHints
from pope_spark.questions.reader import read_questions
from pope_spark.scoring.answers import read_answers
from pope_spark.scoring.joins.outcomes import join_answers
from tests.scoring.samples import (
    INSTRUCTION,
    STRATEGIES,
    ask,
    by_id,
    counts,
    numbered,
    pope_questions,
    score_each,
    write_lines,
    write_pope_folder,
)

#: The model says yes to every present object, and to these absent ones.
HALLUCINATED = ("person", "leash")
EXPECTED = {"random": (3, 0, 3, 0), "popular": (3, 2, 1, 0), "adversarial": (3, 1, 2, 0)}


def answers(strategy, *fields):
    records = []
    for question in pope_questions(strategy):
        says_yes = question["label"] == "yes" or question["text"] in map(ask, HALLUCINATED)
        known = {**question, "prompt": question["text"] + INSTRUCTION, "category": strategy}
        records.append({**{field: known[field] for field in fields}, "answer": "Yes" if says_yes else "No"})
    return records


def everything(*fields):
    return [record for strategy in ("popular", "random", "adversarial") for record in answers(strategy, *fields)]


def shuffled(records):
    return random.Random(1).sample(records, len(records))


@pytest.fixture
def scored(tmp_path):
    """Return a function that scores {file name: records} against the three strategies."""

    def run(files, questions=None, **options):
        for name, records in files.items():
            write_lines(tmp_path / "out" / name, records)
        result = score(questions=questions or write_pope_folder(tmp_path / "q"), answers=tmp_path / "out", **options)
        return {name: counts(metrics) for name, metrics in result["strategies"].items()}

    return run


@pytest.mark.parametrize("name", ["model-{}.jsonl", "{}/chunk.jsonl", "random_seed_pope_{}.jsonl"])
def test_bare_ids_take_the_strategy_from_the_path(scored, name):
    assert scored({name.format(s): shuffled(answers(s, "question_id")) for s in STRATEGIES}) == EXPECTED


@pytest.mark.parametrize("fields", [("question_id", "prompt"), ("image", "prompt")])
def test_prompts_tell_unnamed_files_apart(scored, fields):
    assert scored({f"{n}.jsonl": shuffled(answers(s, *fields)) for n, s in enumerate(STRATEGIES)}) == EXPECTED


def test_prompts_overrule_a_misleading_name(scored, caplog):
    names = dict(zip(STRATEGIES, ("popular", "random", "adversarial"), strict=True))
    assert scored({f"{names[s]}.jsonl": answers(s, "question_id", "prompt") for s in STRATEGIES}) == EXPECTED
    assert "is named popular, but answers the random questions" in caplog.text


@pytest.mark.parametrize("fields", [("question_id", "prompt"), ("image", "prompt"), ("prompt",)])
def test_concatenated_strategies(scored, fields):
    assert scored({"all.jsonl": everything(*fields)}) == EXPECTED


@pytest.mark.parametrize("fields", [("question_id", "category"), ("question_id", "prompt"), ("image", "prompt")])
def test_strategies_mixed_and_cut_into_chunks(scored, fields):
    records = shuffled(everything(*fields))
    assert scored({"0.jsonl": records[:9], "1.jsonl": records[9:]}) == EXPECTED


@pytest.mark.parametrize("fields", [("question_id",), ("question_id", "image")])
def test_ids_that_could_be_any_strategys_are_refused(scored, fields):
    with pytest.raises(InputError, match="could answer any of the strategies"):
        scored({"model.jsonl": answers("random", *fields)}, allow_missing=True)


def test_a_shared_question_answered_both_ways_is_not_attributed(scored):
    records = shuffled(everything("question_id", "prompt"))
    next(record for record in records if record["question_id"] == 1)["answer"] = "No"
    with pytest.raises(InputError, match="several strategies ask"):
        scored({"all.jsonl": records})


def test_one_answer_does_not_fill_in_for_another_strategys(scored):
    records = shuffled(everything("question_id", "prompt"))
    records.remove(next(record for record in records if record["question_id"] == 1))
    with pytest.raises(InputError, match="several strategies ask"):
        scored({"all.jsonl": records}, allow_missing=True)


def test_the_same_id_and_text_about_other_images_is_refused(scored, tmp_path):
    for strategy, image in (("random", "a.jpg"), ("popular", "b.jpg")):
        write_lines(tmp_path / "two" / f"{strategy}.json", numbered([(image, "dog", "yes")]))
    with pytest.raises(InputError, match="could answer"):
        scored({"all.jsonl": [{"question_id": 1, "prompt": ask("dog"), "answer": "yes"}] * 2}, tmp_path / "two")


@pytest.mark.parametrize(
    "fields", [("question_id",), ("question_id", "prompt"), ("question_id", "category"), ("prompt",)]
)
def test_another_strategys_answers_are_refused(scored, tmp_path, fields):
    questions = write_lines(tmp_path / "toy_pope_random.json", pope_questions("random"))
    with pytest.raises(InputError):
        scored({"popular.jsonl": answers("popular", *fields)}, questions, allow_extra=True, allow_missing=True)


@pytest.mark.parametrize(
    ("prompt", "accepted"),
    [
        ("Is there an apple in the imange?", True),
        ("is there a apple in the image? Please answer this question with one word.", True),
        ("USER: <image>\nIs there an apple in the image?\nBe brief. ASSISTANT:", True),
        ("Is there a pineapple in the image?", False),
        ("Is there an apple pie in the image?", False),
        ("Answer the question using a single word or phrase.", False),
    ],
)
def test_prompts_are_checked(scored, tmp_path, prompt, accepted):
    questions = write_lines(tmp_path / "q.jsonl", numbered([("a.jpg", "apple", "yes")]))
    files = {"a.jsonl": [{"question_id": 1, "prompt": prompt, "text": "Yes"}]}
    if accepted:
        assert scored(files, questions) == {"all": (1, 0, 0, 0)}
    else:
        with pytest.raises(InputError, match=r"(?s)1 of 1 answers are for other questions.*a\.jsonl, line 1"):
            scored(files, questions)


def test_a_literal_line_break_before_the_question():
    result = score_each(lambda q: by_id(q, prompt=f"Look.\\n{q['text']}\\nBe brief.", text=q["label"]))
    assert result["pooled"]["accuracy"] == 1


def test_a_literal_line_break_after_the_question(cases):
    folder = cases / "literal-backslash-n"
    files = {"questions": folder / "questions.jsonl", "labels": folder / "labels", "answers": folder / "answers.jsonl"}
    pooled = score(**files, allow_missing=True)["pooled"]
    assert (pooled["accuracy"], pooled["unparsed"]) == (1, 0)


def test_images_are_checked(scored):
    files = {f"{s}.jsonl": answers(s, "question_id", "image") for s in STRATEGIES}
    for records in files.values():
        for record in records:
            record["image"] = "/data/" + record["image"]
    with pytest.raises(InputError, match='match_images="stem"'):
        scored(files)
    assert scored(files, match_images="stem") == EXPECTED
    renamed = {name: [each | {"image": "z.jpg"} for each in records] for name, records in files.items()}
    with pytest.raises(InputError, match=r'differently\. Try `match_images="coco-id"`'):
        scored(renamed, match_images="stem")
    files["random.jsonl"][0]["image"] = "b.jpg"
    with pytest.raises(InputError, match="1 of 18 answers are for other questions"):
        scored(files, match_images="stem")


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (answers("random", "prompt")[:-1], "it has 5 answers"),
        (answers("random", "prompt")[::-1], "6 of them carry a different question"),
        (answers("random"), "does not say which question"),
        ([*answers("random", "question_id"), {"answer": "No"}], "line 7: this answer has no id"),
    ],
)
def test_position_is_trusted_only_when_everything_agrees(scored, records, message):
    with pytest.raises(InputError, match=message):
        scored({"random.jsonl": records}, allow_missing=True)


def test_repeats_count_once_unless_they_conflict(scored):
    files = {f"{s}.jsonl": answers(s, "question_id") for s in STRATEGIES}
    assert scored({**files, "random_again.jsonl": [{"question_id": "2.0", "answer": "no."}]}) == EXPECTED
    with pytest.raises(InputError, match=r"(?s)1 question has conflicting.*random question 2.*random_again"):
        scored({**files, "random_again.jsonl": [{"question_id": 2, "answer": "Yes"}]})


def test_a_question_that_is_asked_twice_needs_two_answers(scored, tmp_path):
    questions = write_lines(tmp_path / "q.jsonl", numbered([("a.jpg", "dog", "yes")] * 2))
    records = [{"image": "a.jpg", "question": ask("dog"), "answer": answer} for answer in ("yes", "no")]
    assert scored({"a.jsonl": records}, questions) == {"all": (1, 0, 0, 1)}


def test_text_ids(scored, tmp_path):
    questions = [{**question, "question_id": f"q-{question['question_id']}"} for question in pope_questions("popular")]
    records = [{**record, "question_id": f"q-{record['question_id']}"} for record in answers("popular", "question_id")]
    path = write_lines(tmp_path / "q.jsonl", questions)
    assert scored({"a.jsonl": shuffled(records)}, path) == {"all": EXPECTED["popular"]}


def test_each_answer_is_stored_beside_its_question(tmp_path):
    asked = [question | {"category": strategy} for strategy in STRATEGIES for question in pope_questions(strategy)]
    records = [by_id(each, category=each["category"], answer=f"{each['image']} {each['text']}") for each in asked]
    paths = {"questions": write_pope_folder(tmp_path / "q"), "scores": tmp_path / "scores"}
    score(**paths, answers=shuffled(records)[:12], model="m", allow_missing=True, allow_unparsed=True)
    rows = pq.read_table(tmp_path / "scores" / "outcomes").to_pylist()
    assert sum(row["answer"] == f"{row['image']} {row['question']}" for row in rows) == 12
    assert sum(row["answer"] is None for row in rows) == 6


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    return read_questions(write_pope_folder(tmp_path_factory.mktemp("questions")))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    fields=st.sets(st.sampled_from(["question_id", "prompt", "image", "category"])),
    layout=st.sampled_from(["named", "unnamed", "pooled"]),
    seed=st.integers(0, 10_000),
    shuffle=st.booleans(),
    kept=st.sampled_from([1, 0.8, 0.3]),
    chunks=st.integers(1, 3),
)
@example(fields={"prompt", "question_id"}, layout="pooled", seed=19, shuffle=False, kept=0.3, chunks=1)
def test_no_answer_ever_lands_on_another_question(
    questions, tmp_path_factory, fields, layout, seed, shuffle, kept, chunks
):
    """Each answer spells out its question. Whatever is not refused must have paired all of them rightly."""
    folder, chance = tmp_path_factory.mktemp("case"), random.Random(seed)
    files = {}
    for number, strategy in enumerate(STRATEGIES):
        name = {"named": strategy, "unnamed": f"run{number}", "pooled": "all"}[layout]
        for record, question in zip(answers(strategy, *sorted(fields)), pope_questions(strategy), strict=True):
            if chance.random() < kept:
                files.setdefault(name, []).append({**record, "answer": f"{question['image']} {question['text']}"})
    for name, records in files.items():
        if shuffle and fields - {"prompt", "category"}:
            chance.shuffle(records)
        for chunk in range(chunks):
            part = records[chunk * len(records) // chunks : (chunk + 1) * len(records) // chunks]
            write_lines(folder / "out" / f"{name}-{chunk}.jsonl", part)
    try:
        read = read_answers(folder / "out", ReadHints.max_record_bytes, {})
        outcomes = join_answers(
            questions,
            read,
            parser="default",
            match_images="exact",
            allow_missing=True,
            allow_extra=False,
            allow_unparsed=True,
        )
    except InputError:
        assert not (files and "question_id" in fields and ("category" in fields or layout == "named"))
        return
    assert outcomes.answer.present.sum() == sum(map(len, files.values()))
    for row in range(len(questions)):
        assert outcomes.answer[row] in (None, f"{questions.image[row]} {questions.question[row]}")
