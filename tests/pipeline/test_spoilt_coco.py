"""COCO, spoilt as data lakes spoil their tables. No label may be false by the unspoilt data."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark import InputError
from pope_spark.errors import GateError


@pytest.fixture(scope="module")
def coco(shared):
    rows = pq.read_table(shared / "coco" / "trainval.parquet", columns=["image", "objects"]).to_pylist()
    return {row["image"]: row["objects"] for row in random.Random(0).sample(rows, 10_000)}


def table(images, change=lambda names: names, **columns):
    return [{"image": image, "objects": change(names), **columns} for image, names in images]


def without_people(names):
    return [name for name in names if name != "person"]


def false_labels(folder, coco):
    probes = pope_spark.open_run(folder).arrow("probes", ["image", "object", "label"]).to_pylist()
    assert len(probes) > 20_000
    meant = {"sofa": "couch", "dogs": "dog", "people": "person"}
    return [p for p in probes if (meant.get(p["object"], p["object"]) in coco[p["image"]]) != (p["label"] == "yes")]


def test_a_source_that_never_labels_people(build, coco, tmp_path):
    images = list(coco.items())
    records = table(images[:5_000], source="full") + table(images[5_000:], without_people, source="no people")
    with pytest.raises(InputError, match="'no people' has 'person'"):
        build(records, tmp_path)
    build(records, tmp_path, stats_by="source", strategies="popular,adversarial,balanced")
    assert not false_labels(tmp_path, coco)


@pytest.mark.parametrize(
    ("spoil", "options"),
    [
        (lambda doubtful: {"score": 0.1 if doubtful else 0.9}, {"min_score": 0.5}),
        (lambda doubtful: {"area": 0.001 if doubtful else 0.5}, {"where": "area > 0.01"}),
    ],
)
def test_objects_that_are_unsure_or_filtered(build, coco, tmp_path, spoil, options):
    chance = random.Random(1)
    rows = [{"image": image, "object": name, **spoil(chance.random() < 0.2)} for image in coco for name in coco[image]]
    build(pa.Table.from_pylist(rows), tmp_path, strategies="popular,adversarial,balanced", **options)
    assert not false_labels(tmp_path, coco)


def test_rows_that_say_no(build, coco, tmp_path):
    common = ["person", "car", "chair", "cup", "bottle", "bowl", "bench", "dog"]
    rows = [
        {"image": image, "object": name, "present": name in coco[image]}
        for image in coco
        for name in {*coco[image], *common}
    ]
    build(pa.Table.from_pylist(rows), tmp_path)
    assert not false_labels(tmp_path, coco)


def test_plurals_and_images_that_nobody_annotated(build, coco, tmp_path):
    images, plurals = list(coco.items()), {"dog": "dogs", "person": "people"}
    records = table(images[:6_000]) + table(images[6_000:9_000], lambda names: [plurals.get(n, n) for n in names])
    build(records + table(images[9_000:], lambda names: []), tmp_path, strategies="popular,adversarial,balanced")
    assert not false_labels(tmp_path, coco)


def test_batches_that_lose_or_rename_a_class(build, coco, tmp_path):
    images = list(coco.items())
    build(table(images[:5_000]), tmp_path)
    with pytest.raises(GateError, match="'person'"):
        build(table(images[5_000:7_000], without_people), tmp_path, append=True, max_change=0.1)
    result = build(table(images[4_000:7_000], without_people), tmp_path, append=True)
    assert (result["counts"]["names_lost"], result["counts"]["images_contradicted"]) == (["person"], 0)
    renamed = table(images[7_000:9_000], lambda names: ["sofa" if name == "couch" else name for name in names])
    assert "couch" in build(renamed, tmp_path, append=True)["counts"]["names_lost"]
    assert not false_labels(tmp_path, coco)
    for start, stop in ((9_000, 9_020), (9_020, 9_200), (9_200, 10_000)):
        assert "names_lost" not in build(table(images[start:stop]), tmp_path, append=True, dry_run=True)["counts"]
