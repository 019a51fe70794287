"""`--stats-by`, and sources that label different names."""

import json
import random

import pytest

import pope_spark
from pope_spark import InputError
from pope_spark.rules.subsets import MAX_SUBSETS
from tests.support import boxed, probes_of, rows_of, write_jsonl

NAMES = {"kitchen": ["person", "cup", "pan", "oven", "sink", "fork"], "street": ["person", "car", "bus", "dog", "sign"]}
ONE_PAIR = {"pairs_per_image": 1}


def scenes(place, numbers, column="place"):
    draws = ((number, random.Random(f"{place}{number}")) for number in numbers)
    return [
        boxed(f"{place}{n}", **{name: d.sample(range(5), d.randint(1, 2)) for name in d.sample(NAMES[place], 2)})
        | ({column: place} if column else {})
        for n, d in draws
    ]


def names_asked(folder, prefix):
    return {probe.object for probe in probes_of(folder) if probe.image.startswith(prefix)}


def test_subsets_equal_separate_builds(build, sail, tmp_path):
    records = scenes("kitchen", range(40)) + scenes("street", range(40))
    options = {"strategies": "random,popular,adversarial,balanced,count,position", "difficulty": True, **ONE_PAIR}
    build(records, tmp_path / "both", stats_by="place", **options)
    for place in NAMES:
        build(records, tmp_path / place, where=f"place = '{place}'", **options)
        # A name's pairs are numbered on from subset to subset.
        own = [each._replace(subset=None, pair=None) for each in probes_of(tmp_path / "both") if each.subset == place]
        assert sorted(own, key=str) == sorted(
            (each._replace(pair=None) for each in probes_of(tmp_path / place)), key=str
        )
        for table in ("frequencies", "cooccurrence"):
            assert [row[:-1] for row in rows_of(tmp_path / "both", table) if row[-1] == place] == rows_of(
                tmp_path / place, table
            )
    verified = pope_spark.verify(tables=tmp_path / "both", annotations=records, spark=sail.spark)
    assert verified["passed"]
    moved = [record | {"place": "kitchen"} if record["image"] == "street0" else record for record in records]
    verified = pope_spark.verify(tables=tmp_path / "both", annotations=moved, spark=sail.spark)
    assert not verified["checks"]["subsets"]["passed"]


def test_an_image_with_two_values_is_one_image_in_their_combination(build, tmp_path):
    rows = [("a", "cup", "kitchen"), ("a", "car", "street"), ("b", "pan", "street"), ("b", "bus", "kitchen")]
    records = [{"image": image, "objects": [name], "place": place} for image, name, place in rows]
    build(records + scenes("street", range(9)), tmp_path, stats_by="place", strategies="popular", pairs_per_image=2)
    own = {(each.object, each.label, each.subset) for each in probes_of(tmp_path) if each.image == "a"}
    labels = {"cup": "yes", "car": "yes", "pan": "no", "bus": "no"}
    assert own == {(name, label, "kitchen+street") for name, label in labels.items()}


def test_appends_and_stats_from_keep_to_each_subset(build, sail, tmp_path):
    first, options = scenes("kitchen", range(20)) + scenes("street", range(20)), {"stats_by": "place", **ONE_PAIR}
    build(first, tmp_path / "out", **options)
    build(scenes("street", range(20, 40)), tmp_path / "out", append=True, **options)
    assert names_asked(tmp_path / "out", "street") == set(NAMES["street"])
    build(scenes("street", range(20, 40)), tmp_path / "other", stats_from=tmp_path / "out", **options)
    assert set(probes_of(tmp_path / "other")) < set(probes_of(tmp_path / "out"))
    everything = first + scenes("street", range(20, 40))
    assert pope_spark.verify(tables=tmp_path / "out", annotations=everything, spark=sail.spark)["passed"]

    beach = [record | {"place": "beach"} for record in scenes("street", range(50, 55))]
    with pytest.raises(InputError, match="no statistics of the subset 'beach'"):
        build(beach, tmp_path / "out", append=True, **options)
    with pytest.raises(InputError, match="counted with `stats_by"):
        build(beach, tmp_path / "third", stats_from=tmp_path / "out", **ONE_PAIR)


@pytest.mark.parametrize("column", ["source", None])
def test_sources_that_label_other_names_are_not_pooled(build, sail, tmp_path, column):
    inputs = [write_jsonl(tmp_path / f"{place}.jsonl", scenes(place, range(80), column)) for place in NAMES]
    by = column or "input"
    with pytest.raises(InputError, match=rf"(?s)None of the 80 images of 'kitchen.*`stats_by.*{by}"):
        build(inputs, tmp_path / "out", **ONE_PAIR)
    with pytest.raises(InputError, match="None of the 80 images"):
        pope_spark.ingest(inputs, tmp_path / "table", spark=sail.spark)
    result = build(inputs, tmp_path / "out", stats_by=by, **ONE_PAIR)
    assert names_asked(tmp_path / "out", "kitchen") == set(NAMES["kitchen"])
    pope_spark.ingest(inputs, tmp_path / "table", stats_by=by, spark=sail.spark)
    assert (
        build(tmp_path / "table", tmp_path / "later", **ONE_PAIR)["probes_fingerprint"] == result["probes_fingerprint"]
    )
    build(inputs, tmp_path / "pooled", stats_by="none", **ONE_PAIR)
    assert "car" in names_asked(tmp_path / "pooled", "kitchen")


def test_sources_that_label_alike_are_pooled(build, tmp_path):
    records = [record | {"source": f"camera {number % 3}"} for number, record in enumerate(scenes("street", range(90)))]
    with_column = build(records, tmp_path / "a", **ONE_PAIR)
    without = build(scenes("street", range(90)), tmp_path / "b", **ONE_PAIR)
    assert with_column["probes_fingerprint"] == without["probes_fingerprint"]


def test_inputs_that_declare_other_classes_are_subsets(build, tmp_path):
    def coco(name, classes, images):
        document = {
            "images": [{"id": n, "file_name": image, "width": 9, "height": 9} for n, image in enumerate(images)],
            "categories": [{"id": n, "name": each} for n, each in enumerate(classes)],
            "annotations": [{"image_id": n, "category_id": n % len(classes)} for n in range(len(images))],
        }
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    inputs = [coco("a.json", ["couch", "dog"], ["a0", "a1"]), coco("b.json", ["sofa", "dog"], ["b0", "b1"])]
    build(inputs, tmp_path / "out", **ONE_PAIR)
    assert (names_asked(tmp_path / "out", "a"), names_asked(tmp_path / "out", "b")) == (
        {"couch", "dog"},
        {"sofa", "dog"},
    )
    build(inputs, tmp_path / "out", synonyms={"sofa": "couch"}, **ONE_PAIR)
    assert {probe.subset for probe in probes_of(tmp_path / "out")} == {None}


def test_a_source_that_lists_absences_among_others_that_do_not(build, tmp_path):
    checked = [record | {"absent": ["yak"]} for record in scenes("kitchen", range(5))]
    records = [record | {"absent": []} for record in scenes("street", range(20))] + checked
    with pytest.raises(InputError, match="Most images of 'kitchen' list their absences"):
        build(records, tmp_path, stats_by="place", **ONE_PAIR)
    build(records, tmp_path, stats_by="place", negatives="verified", **ONE_PAIR)
    assert {each.object for each in probes_of(tmp_path) if each.label == "no"} == {"yak"}


def test_too_many_subsets(build, tmp_path):
    records = [{"image": str(n), "objects": ["dog"], "shot": n} for n in range(MAX_SUBSETS + 1)]
    with pytest.raises(InputError, match="over 1,000 subsets"):
        build(records, tmp_path, stats_by="shot")
