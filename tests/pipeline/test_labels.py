"""Which questions may be asked. Every expected value is worked out by hand."""

import logging

import pytest

import pope_spark
from pope_spark import InputError
from tests.support import probes_of, records_of, rows_of, write_csv, write_jsonl

TREE = [("dog", "animal"), ("cat", "animal"), ("poodle", "dog"), ("car", "vehicle")]


@pytest.fixture
def build(sail, tmp_path):
    def run(records, files=None, **options):
        paths = {name: write_csv(tmp_path / f"{name}.csv", *content) for name, content in (files or {}).items()}
        source = write_jsonl(tmp_path / "in.jsonl", records)
        options = {"strategies": "popular", "pairs_per_image": 1, **options, **paths}
        return pope_spark.build(source, tmp_path / "out", spark=sail.spark, **options)

    return run


@pytest.fixture
def asked(tmp_path):
    return lambda image, label: {p.object for p in probes_of(tmp_path / "out") if (p.image, p.label) == (image, label)}


def test_no_relative_of_a_present_object_is_a_negative(build, asked):
    records = records_of(x="dog", a="animal", b="animal", p="poodle", q="poodle", c="cat")
    build(records, {"hierarchy": (["child", "parent"], TREE)}, on_exhausted="skip")
    assert asked("x", "no") == {"cat"}
    assert asked("a", "no") == set()


def test_verified_absences_flow_down_and_outweigh_a_present_ancestor(build, asked):
    records = [{"image": "x", "objects": ["animal", "tree", "sky"], "absent": ["dog", "boat"]}]
    build(records, {"hierarchy": (["child", "parent"], TREE)}, negatives="verified", pairs_per_image=3)
    assert asked("x", "no") == {"dog", "poodle", "boat"}


def test_a_trimmed_object_still_bars_its_ancestors(build, asked):
    records = records_of(x="dog tree", a="animal", b="animal", c="boat")
    build(records, {"hierarchy": (["child", "parent"], TREE), "exclude_objects": (["name"], [["dog"]])})
    assert (asked("x", "yes"), asked("x", "no")) == ({"tree"}, {"boat"})


def test_a_trimmed_namesake_keeps_the_qualifier_in_the_question(build, tmp_path):
    build(
        records_of(a="pan_(for_cooking)", b="pan_(for_cooking)", c="pan_(metal_container) dog", d="dog"),
        min_frequency=2,
    )
    rows = rows_of(tmp_path / "out", "probes", "image", "label", "question")
    assert ("c", "no", "Is there a pan (for cooking) in the image?") in rows


def test_unfit_and_disputed_objects_count_but_are_never_asked(build, asked, tmp_path):
    records = [{"image": "x", "objects": ["dog", "cat"], "unfit": ["fly"], "absent": ["Cat"]}]
    build([*records, *records_of(a="fly", b="cat", c="boat")], min_objects=1)
    assert (asked("x", "yes"), asked("x", "no")) == ({"dog"}, {"boat"})
    assert dict(rows_of(tmp_path / "out", "frequencies", "object", "image_count"))["fly"] == 2


def test_too_few_verified_negatives_always_skip(build, tmp_path):
    records = [{"image": "x", "objects": ["dog"], "absent": ["cat"]}, {"image": "y", "objects": ["dog"], "absent": []}]
    build(records, negatives="verified")
    assert rows_of(tmp_path / "out", "skipped", "image", "reason") == [("y", "too_few_negatives")]
    assert rows_of(tmp_path / "out", "frequencies") == [("cat", 0, 2), ("dog", 2, 1)]


def test_synonyms_merge_and_the_present_one_wins(build, asked):
    records = [{"image": "x", "objects": ["puppy"], "absent": ["dog"]}, *records_of(y="dog", z="cat")]
    result = build(records, {"synonyms": (["alias", "name"], [("puppy", "hound"), ("hound", "dog")])})
    assert (asked("x", "yes"), asked("x", "no")) == ({"dog"}, {"cat"})
    assert result["counts"]["name_merges"] == {"dog": ["puppy"]}


def test_corrections_override_single_labels(build, asked, caplog):
    rows = [("x.png", "dog", "no"), ("x.png", "owl", "yes"), ("x.png", "cat", "unknown")]
    records = records_of(**{"x.jpg": "dog", "a": "cat dog", "b": "cat", "c": "boat"})
    with caplog.at_level(logging.INFO, "pope_spark"):
        build(records, {"corrections": (["image", "object", "label"], rows)}, match_images="stem")
    assert (asked("x.jpg", "yes"), asked("x.jpg", "no")) == ({"owl"}, {"boat"})
    assert "lists 1 image, and matches 1" in caplog.text


def test_a_list_that_matches_no_image_is_an_error(build):
    with pytest.raises(InputError, match=r"none of its ids.*match_images=.exact"):
        build(records_of(a="dog", b="cat"), {"exclude_images": (["image"], [["a.jpg"]])})


def test_excluded_images_still_count_in_the_statistics(build, tmp_path):
    records = records_of(**{"000000000042.jpg": "dog", "b": "cat"})
    build(records, {"exclude_images": (["image"], [["COCO_val2014_000000000042.jpg"]])}, match_images="coco-id")
    assert rows_of(tmp_path / "out", "probes", "image", "object", "label") == [("b", "cat", "yes"), ("b", "dog", "no")]


@pytest.mark.parametrize(("option", "header"), [("hierarchy", ["child", "parent"]), ("synonyms", ["alias", "name"])])
def test_a_cycle_is_an_error(build, option, header):
    with pytest.raises(InputError, match="cycle"):
        build(records_of(a="dog"), {option: (header, [("dog", "pet"), ("pet", "beast"), ("beast", "Dog")])})


def test_an_image_with_fewer_objects_than_pairs_gets_a_pair_for_each(build, tmp_path):
    build(records_of(a="ant", b="bee cat", c="dog eel fox gnu"), pairs_per_image=3, min_objects=2)
    assert sorted(set(rows_of(tmp_path / "out", "probes", "image", "slot"))) == [
        ("b", 0), ("b", 1), ("c", 0), ("c", 1), ("c", 2)
    ]  # fmt: skip


def test_balanced_pairs_match_on_context_and_report_short_objects(build, tmp_path):
    records = records_of(a="dog grass sky", b="grass sky", c="dog sofa", d="lamp")
    result = build(records, strategies="balanced", pairs_per_object=2)
    rows = rows_of(tmp_path / "out", "probes", "object", "pair", "label", "image", "context", "fallback")
    assert [row[1:] for row in rows if row[0] == "dog"] == [
        (0, "no", "b", "grass", False),
        (0, "yes", "a", "grass", False),
        (1, "no", "d", None, True),
        (1, "yes", "c", None, True),
    ]
    assert result["counts"]["balanced"]["short"] == {"lamp": 0, "sofa": 1}


def test_ingested_annotations_build_the_same_probes(sail, build, tmp_path):
    records = [{"image": " x", "objects": ["Dog", "bee"], "unfit": ["fly"], "absent": ["cat"]}]
    direct = build([*records, *records_of(y="dog ant", z="dog cat")], positives="first")
    pope_spark.ingest(tmp_path / "in.jsonl", tmp_path / "table", spark=sail.spark)
    options = {"strategies": "popular", "pairs_per_image": 1, "positives": "first", "spark": sail.spark}
    again = pope_spark.build(tmp_path / "table", tmp_path / "again", **options)
    assert again["batches"] == direct["batches"]
    assert probes_of(tmp_path / "again") == probes_of(tmp_path / "out")
    with pytest.raises(InputError, match="did not write"):
        pope_spark.ingest(tmp_path / "in.jsonl", tmp_path / "out", spark=sail.spark)
