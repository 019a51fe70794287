"""`--splits`: an image keeps its split whatever else changes, and no pair or group spans two."""

import random
from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

import pope_spark
from pope_spark import InputError
from pope_spark.commands.build.summary import summarize as render_run
from pope_spark.commands.verify.summary import summarize as render_checks
from pope_spark.rules.draws import MASK, mix
from pope_spark.rules.splits import share_out
from tests.support import boxed, probes_of, rows_of

SPLITS = "train=0.8,val=0.1,test=0.1"
NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"]


def scenes(numbers, seed=0):
    chance = random.Random(seed)
    return [
        boxed(f"i{number}", **{name: chance.sample(range(5), chance.randint(1, 2)) for name in chance.sample(NAMES, 3)})
        for number in numbers
    ]


def splits_of(folder):
    pairs = set(rows_of(folder, "probes", "image", "split"))
    assert len(pairs) == len(dict(pairs)), "an image is in two splits"
    return dict(pairs)


def test_no_image_changes_its_split(sail, tmp_path):
    job = {"strategies": "random", "spark": sail.spark}
    first = pope_spark.build(scenes(range(300)), tmp_path / "a", splits=SPLITS, **job)
    before = splits_of(tmp_path / "a")
    sizes = Counter(before.values())
    assert first["counts"]["splits"] == {name: 6 * size for name, size in sizes.items()}
    assert f"{6 * sizes['val']} in val" in render_run(first)

    # The manual's formula, with the engine's own hash of the id.
    ids = sail.spark.createDataFrame([(image,) for image in before], "image string")
    for image, hashed in ids.select("image", F.xxhash64("image")).collect():
        fraction = mix(hashed & MASK ^ mix(mix(mix(0) + 10))) / 2**64
        assert before[image] == ("test" if fraction < 0.1 else "train" if fraction < 0.9 else "val")

    folder, job = tmp_path / "b", job | {"seed": 7, "splits": {"val": 0.1, "test": 0.1, "train": 0.8}}
    pope_spark.build(scenes(range(100)), folder, **job)
    pope_spark.build(scenes(range(100, 400)), folder, append=True, **job)
    renewed = pope_spark.build(scenes(range(50), seed=1), folder, append=True, replace=True, **job)
    assert renewed["counts"]["images_replaced"] > 40
    pope_spark.remove(tables=folder, images=["i399"], spark=sail.spark)
    after = splits_of(folder)
    assert len(after) == 399
    assert {image: after[image] for image in before} == before
    current = [*scenes(range(50), seed=1), *scenes(range(100))[50:], *scenes(range(100, 400))]
    assert pope_spark.verify(tables=folder, annotations=current, spark=sail.spark)["passed"]
    assert [run["format_version"] for run in pope_spark.runs(tables=folder)["runs"]] == [3] * 4

    with pytest.raises(InputError, match=r"`splits` was .* and is now not given"):
        pope_spark.build(scenes([500]), folder, append=True, **job | {"splits": None})


def test_images_are_matched_within_a_split(sail, tmp_path):
    records, strategies = scenes(range(900)), ["balanced", "count", "position"]
    options = {"strategies": strategies, "splits": "train=0.6,test=0.4", "pairs_per_object": 5}
    pope_spark.build(records, tmp_path, spark=sail.spark, **options)
    groups = defaultdict(list)
    for probe in probes_of(tmp_path):
        groups[probe.strategy, probe.object, probe.pair].append(probe.split)
    for strategy, size in zip(strategies, (2, 4, 4), strict=True):
        name = next(name for each, name, _ in groups if each == strategy)
        numbered = {number: members for (*key, number), members in groups.items() if key == [strategy, name]}
        assert numbered == {number: ["test" if number < 2 else "train"] * size for number in range(5)}
    assert all(len(set(members)) == 1 for members in groups.values())
    verified = pope_spark.verify(tables=tmp_path, annotations=records, spark=sail.spark)
    assert verified["passed"]
    assert "ok      Every image and every pair is in its own split" in render_checks(verified)


def test_verify_sees_a_probe_in_another_split(sail, tmp_path):
    pope_spark.build(scenes(range(60)), tmp_path, strategies="balanced", splits="a=0.5,b=0.5", spark=sail.spark)
    file = max((tmp_path / "probes").rglob("*.parquet"), key=lambda path: path.stat().st_size)
    table = pq.ParquetFile(file).read()
    rows = table.to_pylist()
    moved = next(row for row in rows if row["split"] == "a")
    moved["split"] = "b"
    pq.write_table(pa.Table.from_pylist(rows, table.schema), file)
    checks = pope_spark.verify(tables=tmp_path, annotations=scenes(range(60)), spark=sail.spark)["checks"]
    assert checks["splits"]["count"] == 2
    assert {"image": moved["image"], "column": "split", "stored": "b", "expected": "a"} in checks["splits"]["examples"]
    across = {"strategy": "balanced", "of": moved["object"], "number": moved["pair"], "split": "a", "other": "b"}
    assert across in checks["splits"]["examples"]
    assert not checks["probes_fingerprint"]["passed"]


def test_a_split_without_a_share_of_the_pairs_is_reported(sail, tmp_path, caplog):
    result = pope_spark.build(
        scenes(range(200)), tmp_path, strategies="balanced", splits=SPLITS, pairs_per_object=2, spark=sail.spark
    )
    assert result["counts"]["splits"] == {"train": 2 * 2 * len(NAMES), "val": 0, "test": 0}
    assert "The split `val` has no balanced probes. It needs more images, or a higher `pairs_per_object`" in caplog.text


@pytest.mark.parametrize(
    ("wanted", "splits", "shares"),
    [
        (1000, {"train": 0.8, "val": 0.1, "test": 0.1}, {"train": 800, "val": 100, "test": 100}),
        (100, {"a": 0.29, "b": 0.71}, {"a": 29, "b": 71}),
        (4, dict.fromkeys("cba", 1 / 3), {"a": 2, "b": 1, "c": 1}),
    ],
)
def test_shares_add_up(wanted, splits, shares):
    assert share_out(wanted, splits) == shares


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        *((each, "add up to 1") for each in ("a=0.8,b=0.1", "a=80,b=20", "a=1,b=0", "a=0.5,a=0.5", "a", "a=nan", {})),
        *((f"{name}=1", "cannot name a split") for name in ("all", "../up", "Train", "val_questions", "")),
    ],
)
def test_bad_splits_are_refused(tmp_path, splits, message):
    with pytest.raises(InputError, match=message):
        pope_spark.build(scenes([1]), tmp_path, splits=splits)
