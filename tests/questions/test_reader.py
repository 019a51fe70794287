"""Tests of reading question files, label files and exports."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pope_spark import InputError, score
from pope_spark.questions.reader import read_questions
from tests.scoring.samples import (
    FOUR_QUESTIONS,
    INSTRUCTION,
    STRATEGIES,
    ask,
    by_id,
    pope_questions,
    write_lines,
    write_pope_folder,
)


def load_questions(*arguments):
    return read_questions(*arguments).to_arrow()


def test_statistics_files_in_a_pope_folder_are_skipped(tmp_path):
    folder = write_pope_folder(tmp_path)
    (folder / "toy_co_occur.json").write_text(json.dumps({"image": ["text"], "text": ["image"]}))
    rows = load_questions(folder).to_pylist()
    assert len(rows) == 18
    assert rows[1] == {
        "strategy": "adversarial",
        "question_id": "2",
        "image": "a.jpg",
        "question": "Is there a leash in the image?",
        "label": "no",
        "object": "leash",
        "anchor": "dog",
        "pair": None,
        "claim": None,
    }


def test_anchors_are_unknown_where_labels_do_not_alternate(tmp_path):
    path = tmp_path / "array.json"
    path.write_text(json.dumps(pope_questions("random")[1:], indent=4))
    table = load_questions(path)
    assert table["strategy"].to_pylist() == ["all"] * 5
    assert table["anchor"].null_count == 5


@pytest.fixture
def llava(tmp_path):
    records = [
        {
            "question_id": 100 * number + q["question_id"],
            "image": q["image"],
            "text": q["text"] + INSTRUCTION,
            "category": s,
        }
        for number, s in enumerate(STRATEGIES)
        for q in pope_questions(s)[::-1]
    ]
    return write_lines(tmp_path / "llava.jsonl", records)


def test_labels_are_joined_to_llava_questions_by_image_and_question(tmp_path, llava):
    labels = write_pope_folder(tmp_path / "labels")
    assert load_questions(llava, labels)["label"].to_pylist() == ["no", "yes"] * 9
    assert read_questions(llava, labels).fingerprint() == read_questions(labels).fingerprint()
    write_lines(labels / "toy_pope_random.json", pope_questions("random")[1:])
    with pytest.raises(InputError, match="no label for 1 of the 18"):
        load_questions(llava, labels)
    with pytest.raises(InputError, match="--labels"):
        load_questions(llava)


@pytest.mark.parametrize("change", [{"label": "no"}, {"image": "z.jpg"}, {"text": ask("cow")}, {"category": "popular"}])
def test_the_fingerprint_follows_the_content(tmp_path, change):
    first, *rest = pope_questions("random")
    before = read_questions(write_lines(tmp_path / "random.json", [first, *rest])).fingerprint()
    assert read_questions(write_lines(tmp_path / "random.json", [first | change, *rest])).fingerprint() != before


@pytest.mark.parametrize(
    ("change", "message"),
    [({"label": "maybe"}, "line 2: the label is 'maybe'"), ({"image": " "}, "line 2: 'image' is empty")],
)
def test_bad_questions_name_their_line(tmp_path, change, message):
    first, second, *_ = pope_questions("random")
    with pytest.raises(InputError, match=message):
        load_questions(write_lines(tmp_path / "q.jsonl", [first, second | change]))


@pytest.fixture
def export(tmp_path):
    """An lmms-eval export of two `balanced` pairs for dog and one for cat."""
    pairs = [("dog", 0), ("dog", 1), ("cat", 0)]
    rows = [
        {"image": f"{name}{pair}{label}", "object": name, "pair": pair, "label": label, "question": ask(name)}
        for name, pair in pairs
        for label in ("yes", "no")
    ]
    for number, row in enumerate(rows):
        row.update(question_id=number + 1, row=number, strategy="balanced", image_path=f"/p/{row['image']}.jpg")
    folder = tmp_path / "export"
    data = [
        {"question_id": r["question_id"], "image": r["image_path"], "question": r["question"], "answer": r["label"]}
        for r in rows
    ]
    write_lines(folder / "data" / "balanced.jsonl", data)
    manifest = {"format_version": 1, "strategies": {"balanced": 6}, "files": {"data/balanced.jsonl": "balanced"}}
    write_lines(folder / "manifest" / "manifest.json", [manifest])
    table = pa.Table.from_pylist(rows).append_column("anchor", pa.nulls(6, pa.string()))
    pq.write_table(table, folder / "manifest" / "questions.parquet")
    return folder


def test_pairs_count_only_when_both_answers_are_right(export):
    output = ["yes", "no", "yes", "yes", "yes", "no"]
    records = [{"question_id": number, "answer": answer} for number, answer in enumerate(output, 1)]
    records[0]["image"] = "/p/dog0yes.jpg"
    result = score(questions=export / "data" / "balanced.jsonl", answers=records, trust_ids=True)
    assert result["strategies"]["balanced"]["pair_accuracy"] == pytest.approx(2 / 3)
    result = score(questions=export, answers=records[1:], allow_missing=True, trust_ids=True)
    assert result["strategies"]["balanced"]["pair_accuracy"] == 0.5


def test_exported_labels_are_not_mistaken_for_answers(export):
    with pytest.raises(InputError, match="holds no answers"):
        score(questions=export, answers=export / "data" / "balanced.jsonl")


def test_a_label_corrected_in_place_is_not_ignored(export):
    data = export / "data" / "balanced.jsonl"
    data.write_text(data.read_text().replace('"yes"', '"no"', 1))
    with pytest.raises(InputError, match="changed after the export"):
        load_questions(export)


def test_a_newer_manifest_is_refused(export):
    write_lines(export / "manifest" / "manifest.json", [{"format_version": 3}])
    with pytest.raises(InputError, match=r"(?s)format version 3.*Upgrade"):
        load_questions(export)


def test_two_label_fields():
    questions = [each | {"ground_truth": "no"} for each in FOUR_QUESTIONS]
    answers = [by_id(each, response="no") for each in FOUR_QUESTIONS]
    with pytest.raises(InputError, match=r"`label` and `ground_truth` disagree.*`label_field`"):
        score(questions=questions, answers=answers)
    assert score(questions=questions, answers=answers, label_field="ground_truth")["pooled"]["accuracy"] == 1
