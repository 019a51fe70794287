import json
import math
import random

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import pope_spark
from pope_spark.audits.annotation_check import AnnotationCheck
from pope_spark.audits.context_baseline import context_features
from pope_spark.audits.label_matrices import read_label_matrices
from pope_spark.audits.summary import audit_run
from pope_spark.errors import InputError
from pope_spark.pipeline.question_counts import repeats
from pope_spark.rules.settings import Settings


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def questions(tmp_path):
    def write(*rows, template="Is there {} in the image?"):
        records = ({"image": image, "text": template.format(words), "label": label} for image, words, label in rows)
        return write_lines(tmp_path / "questions.jsonl", records)

    return write


@pytest.fixture
def annotations(tmp_path):
    return lambda *rows: write_lines(tmp_path / "labels.jsonl", ({"image": i, "objects": o} for i, o in rows))


def test_the_counts_of_a_small_file(cli, questions):
    path = questions(
        ("a", "a dog", "yes"),
        ("b", "a dog", "yes"),
        ("c", "a Dog", "no"),
        ("a", "an oven", "no"),
        ("a", "a oven", "no"),
        ("b", "an oven", "no"),
        ("b", "a cat", "yes"),
        ("c", "a cat", "no"),
    )
    assert cli("audit", "--questions", path, "--json").json == {
        "warnings": [],
        "strategies": {
            "all": {
                "questions": 8,
                "yes_share": 3 / 8,
                "name_only_ceiling": (2 + 3 + 1) / 8,
                "distinct_negatives": 3,
                "top_negatives": [
                    {"object": "oven", "questions": 3},
                    {"object": "cat", "questions": 1},
                    {"object": "dog", "questions": 1},
                ],
                "top_negatives_share": 1.0,
                "duplicates": 1,
            }
        },
    }
    shown = cli("audit", "--questions", path).out
    assert "0.7500" in shown
    assert "not what a given model does" in shown


def test_another_wording_needs_its_template(questions):
    path = questions(("a", "a dog", "yes"), template="Can you see {}?")
    with pytest.raises(InputError, match=r"(?s)'Can you see a dog\?'.*`template`"):
        pope_spark.audit(questions=path)
    audit = pope_spark.audit(questions=path, template="Can you see a {object}?")["strategies"]["all"]
    assert (audit["name_only_ceiling"], audit["top_negatives_share"]) == (1.0, None)


def test_wrong_labels_are_found_through_natural_wording(cli, questions, annotations):
    labels = annotations(("a", ["tvmonitor", "skis"]), ("b", ["bus_(vehicle)", "fish"]), ("a", ["fish_(food)"]))
    path = questions(
        ("a", "a TV or monitor", "yes"),
        ("a", "a pair of skis", "no"),  # wrong
        ("a", "a fish (food)", "yes"),
        ("a", "a fish", "yes"),  # wrong
        ("b", "a bus", "yes"),
        ("b", "a tvmonitor", "no"),
        ("b", "a dragon", "yes"),
        ("z", "a bus", "yes"),
    )
    result = pope_spark.audit(questions=path, annotations=labels)
    audit = result["strategies"]["all"]
    assert (audit["wrong_labels"], audit["unchecked"], audit["context_only_accuracy"]) == (2, 2, None)
    assert audit["wrong_label_examples"] == [
        {"image": "a", "object": "fish", "label": "yes"},
        {"image": "a", "object": "skis", "label": "no"},
    ]
    assert result["annotations"] == {"matched_images": 2, "unmatched_images": 1, "unmatched_names": ["dragon"]}
    shown = cli("audit", "--questions", path, "--annotations", labels).out
    assert "2 of the questions' 3 images" in shown
    assert "dragon" in shown


def test_where_absences_are_recorded_an_unmentioned_object_contradicts_nothing(questions, tmp_path):
    records = [
        {"image": "a", "objects": ["dog"], "lacks": ["cat"]},
        {"image": "b", "objects": ["bus"], "lacks": ["dog"]},
    ]
    path = questions(("a", "a cat", "yes"), ("a", "a bus", "yes"))
    result = pope_spark.audit(
        questions=path, annotations=write_lines(tmp_path / "labels.jsonl", records), absent_column="lacks"
    )
    assert result["strategies"]["all"]["wrong_label_examples"] == [{"image": "a", "object": "cat", "label": "yes"}]


@pytest.mark.parametrize(
    ("labels", "match", "message"),
    [
        ([("x/a.jpg", ["dog"])], "exact", "None of the questions' images"),
        ([("x/a.jpg", ["dog"]), ("y/a.jpg", ["cat"])], "stem", "'a' matches several"),
        ([("a", ["/m/0bt9lr"])], "exact", "None of the questions' names"),
    ],
)
def test_annotations_that_do_not_match_the_questions_are_refused(questions, annotations, labels, match, message):
    with pytest.raises(InputError, match=message):
        pope_spark.audit(
            questions=questions(("a", "a dog", "yes")), annotations=annotations(*labels), match_images=match
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `questions`"),
        ({"questions": "q", "tables": "t"}, "either `questions`"),
        ({"questions": "q", "run": "r"}, "`run`"),
        ({"tables": "t", "labels": "l"}, "`labels`"),
        ({"questions": "q", "match_images": "name"}, "`match_images`"),
        ({"questions": "q", "image_column": "id"}, "`image_column` says how"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        pope_spark.audit(**options)


def test_context_features_count_on_the_other_images():
    #                                      dog lead ball
    present = sparse.csr_array(np.array([[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 0]], bool))
    features = context_features(present, images=np.array([0, 3, 4]), objects=np.array([0, 0, 0]))
    expected = [[0.501, 0.251, 3], [0.501, 0.501, 2], [0.001, 0.001, 1]]
    assert features == pytest.approx(np.log(expected))


def run_audit(questions, annotations, labels, rows, **options):
    result = pope_spark.audit(questions=questions(*rows), annotations=annotations(*labels), **options)
    return result["strategies"]["all"]


def test_the_baseline_finds_a_context_shortcut_that_the_name_hides(questions, annotations, monkeypatch):
    labels = [(f"k{n}", ["oven", "sink"]) for n in range(200)] + [(f"s{n}", ["bus", "road"]) for n in range(200)]
    rows = [
        (image, f"a {name}", "yes" if name in objects else "no")
        for image, objects in labels
        for name in ("sink", "bus")
    ]
    audit = run_audit(questions, annotations, labels, rows)
    assert (audit["name_only_ceiling"], audit["context_only_accuracy"]) == (0.5, 1.0)

    monkeypatch.setattr("pope_spark.audits.annotation_check.SAMPLE_QUESTIONS", 200)
    sampled = run_audit(questions, annotations, labels, [*rows, ("k0", "a road", "yes")])
    assert 150 < sampled["context_only_questions"] < 250
    assert (sampled["wrong_labels"], sampled["unchecked"]) == (1, 0)
    assert run_audit(questions, annotations, labels[::-1], [("k0", "a road", "yes"), *rows[::-1]]) == sampled


def test_the_baseline_finds_nothing_in_sparse_noise(questions, annotations):
    rng = random.Random(0)
    names = [f"thing {number}" for number in range(300)]
    drawn = {f"i{number}": rng.sample(names, 5) for number in range(1000)}
    # A "yes" image has one more object, so that both kinds show the baseline four others.
    labels = [(image, objects[: 4 + number % 2]) for number, (image, objects) in enumerate(drawn.items())]
    rows = [
        (image, f"a {objects[4]}", "yes" if number % 2 else "no")
        for number, (image, objects) in enumerate(drawn.items())
    ]
    accuracy = run_audit(questions, annotations, labels, rows)["context_only_accuracy"]
    assert accuracy == pytest.approx(0.5, abs=3 * 0.5 / math.sqrt(1000))


def test_a_run_its_export_and_the_engine_give_one_audit(annotations, tmp_path):
    rng = random.Random(1)
    names = ["skis", "trees", "bus_(vehicle)", "sky-other-merged", "apple", "dog", "cat", "kite"]
    labels = annotations(*((f"i{number}", rng.sample(names, 3)) for number in range(40)))
    tables = tmp_path / "tables"
    pope_spark.build(input=labels, output=tables, strategies=["popular", "balanced"], splits="train=0.7,test=0.3")
    pope_spark.export(tables=tables, to="pope", output=tmp_path / "export", split="all")

    stream_batches = audit_run(pope_spark.open_run(tables)) | {"warnings": []}
    assert stream_batches["strategies"]["popular"]["questions"] == 240
    assert stream_batches["strategies"]["balanced"]["name_only_ceiling"] == 0.5
    assert pope_spark.audit(tables=tables, engine="sail") == stream_batches
    assert pope_spark.audit(questions=tmp_path / "export") == stream_batches
    held_out = pope_spark.audit(tables=tables, split="test")
    assert 0 < held_out["strategies"]["popular"]["questions"] < 120
    assert pope_spark.audit(tables=tables, split="test", engine="sail") == held_out
    assert pope_spark.audit(questions=tmp_path / "export", split="test") == held_out

    checked = pope_spark.audit(tables=tables, annotations=labels)["strategies"]["popular"]
    bare_file = (tmp_path / "export" / "coco_pope_popular.json").rename(tmp_path / "popular.json")
    from_text = pope_spark.audit(questions=bare_file, annotations=labels)["strategies"]["popular"]
    assert (checked["wrong_labels"], checked["unchecked"]) == (0, 0)
    assert {**from_text, "top_negatives": None} == {**checked, "top_negatives": None}


def test_the_engine_counts_repeats(engine):
    rows = [("a", "dog", "yes"), ("a", "dog", "no"), ("a", "dog", "no"), ("b", "dog", "yes"), ("b", "cat", "no")]
    probes = pa.Table.from_pylist(
        [{"strategy": "random", "image": image, "object": name, "label": label} for image, name, label in rows]
    )
    frame = engine.from_arrow(probes)
    assert sorted(repeats(frame, partition, 4).collect()[0]["repeats"] for partition in range(4)) == [0, 0, 0, 2]


def test_a_few_absences_do_not_make_the_rest_unknown(questions, tmp_path):
    records = [{"image": image, "objects": ["dog"], "absent": []} for image in "abc"]
    records.append({"image": "d", "objects": ["bus"], "absent": ["dog"]})
    result = pope_spark.audit(
        questions=questions(("a", "a bus", "yes")), annotations=write_lines(tmp_path / "labels.jsonl", records)
    )
    assert result["strategies"]["all"]["wrong_labels"] == 1


def test_an_unknown_object_is_left_unchecked():
    batch = pa.record_batch({"image": ["a", "b"], "objects": [["dog"], ["cat"]], "unknown": [["cat", "dog"], []]})
    check = AnnotationCheck(read_label_matrices([batch], "exact", {}), 0, Settings())
    asked = {"image": ["a", "a", "b"], "object": ["cat", "dog", "dog"], "label": ["yes", "no", "yes"]}
    audit = check.check([pa.table(asked | {"subset": pa.nulls(3, pa.string())})], {"questions": 3})
    assert audit["unchecked"] == 1
    assert [(each["image"], each["object"]) for each in audit["wrong_label_examples"]] == [("a", "dog"), ("b", "dog")]


def test_two_asked_images_cannot_share_one_annotation(questions, annotations):
    path = questions(("train/1.jpg", "a dog", "yes"), ("val/1.jpg", "a dog", "no"))
    with pytest.raises(InputError, match=r"'train/1\.jpg' and 'val/1\.jpg' match the same image"):
        pope_spark.audit(questions=path, annotations=annotations(("1.jpg", ["dog"])), match_images="stem")


def test_opposite_shortcuts_in_two_subsets_do_not_cancel(cli, annotations, tmp_path):
    labels = [(f"{name}{n}", [name]) for name in ("sink", "bus") for n in range(20)]
    rows = [
        {"image": image, "text": f"Is there a {name} in the image?", "label": label, "subset": f"{objects[0]} scenes"}
        for image, objects in labels
        for name, label in (
            ("sink", "yes" if "sink" in objects else "no"),
            ("bus", "no" if "sink" in objects else "yes"),
        )
    ]
    rows[0]["label"] = "no"
    arguments = "audit", "--questions", write_lines(tmp_path / "q.jsonl", rows), "--annotations", annotations(*labels)
    audit = cli(*arguments, "--json").json["strategies"]["all"]
    assert (audit["name_only_ceiling"], audit["context_only_accuracy"]) == (79 / 80, pytest.approx(79 / 80))
    by_subset = {name: (each["name_only_ceiling"], each["wrong_labels"]) for name, each in audit["subsets"].items()}
    assert by_subset == {"bus scenes": (1, 0), "sink scenes": (39 / 40, 1)}
    assert "  bus scenes" in cli(*arguments).out


def test_the_gate_on_the_ceiling(cli, questions):
    path = questions(("a", "a dog", "yes"), ("b", "a dog", "no"), ("a", "a cat", "no"), ("b", "an owl", "yes"))
    assert cli("audit", "--questions", path, "--max-ceiling", 0.75).status == 0
    failed = cli("audit", "--questions", path, "--max-ceiling", 0.74)
    assert failed.status == 3
    assert "FAILED: the name-only ceiling of all is above 0.74" in failed.out
    assert cli("audit", "--questions", path, "--max-ceiling", 0.05).status == 2
