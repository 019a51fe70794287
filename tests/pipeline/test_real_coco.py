"""Real COCO annotations, with results that were counted without this code."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, cross_val_score

import pope_spark
from tests.support import rows_of


@pytest.fixture(scope="module")
def trainval(shared):
    return shared / "coco" / "trainval.parquet"


@pytest.fixture(scope="module")
def on_sail(sail, trainval, tmp_path_factory):
    folder = tmp_path_factory.mktemp("coco") / "sail"
    pope_spark.build(trainval, folder, spark=sail.spark)
    return folder


def sorted_table(folder, name):
    table = DeltaTable(folder / name).to_pyarrow_dataset().to_table()
    return table.sort_by([(column, "ascending") for column in table.column_names])


def test_statistics_and_probe_counts(on_sail):
    by_rank = sorted(rows_of(on_sail, "frequencies", "rank", "object", "image_count"))
    assert by_rank[:3] == [(1, "person", 70_169), (2, "dining table", 20_720), (3, "car", 14_653)]
    pairs = rows_of(on_sail, "cooccurrence", "anchor", "object", "image_count")
    assert len(pairs) == 5_732
    assert ("car", "person", 10_151) in pairs
    assert pope_spark.open_run(on_sail).arrow("probes", ["slot"]).num_rows == 1_249_452
    assert len(rows_of(on_sail, "skipped", "image")) == 123_287 - 69_414


@pytest.mark.spark
def test_spark_writes_the_same_rows(spark_engine, trainval, on_sail, tmp_path):
    pope_spark.build(trainval, tmp_path / "spark", spark=spark_engine.spark)
    for name in ("frequencies", "cooccurrence", "probes", "skipped"):
        assert sorted_table(tmp_path / "spark", name).equals(sorted_table(on_sail, name)), name


def test_the_published_negatives_are_replayed(sail, shared, tmp_path):
    source = shared / "coco" / "pope500.jsonl"
    result = pope_spark.build(source, tmp_path / "out", positives="first", wording="plain", spark=sail.spark)
    rows = rows_of(tmp_path / "out", "probes", "strategy", "image", "slot", "label", "question")
    ours = {row[:4]: row[4] for row in rows}

    def equal_questions(strategy, label):
        published = map(json.loads, (shared / "pope" / f"coco_pope_{strategy}.json").read_text().splitlines())
        return sum(
            ours[strategy, row["image"], number % 6 // 2, label] == row["text"].replace("an traffic", "a traffic")
            for number, row in enumerate(published)
            if row["label"] == label
        )

    assert equal_questions("popular", "yes") == equal_questions("popular", "no") == 1_500
    assert equal_questions("adversarial", "no") == 1_337
    assert result["counts"]["fallbacks"] == {"random": 0, "popular": 0, "adversarial": 3}


def test_balanced_probes_give_nothing_away(sail, trainval, tmp_path):
    pope_spark.build(trainval, tmp_path / "out", strategies="balanced", spark=sail.spark)
    audit = pope_spark.audit(tables=tmp_path / "out", annotations=trainval)["strategies"]["balanced"]
    assert (audit["questions"], audit["name_only_ceiling"], audit["wrong_labels"]) == (16_000, 0.5, 0)
    assert 0.46 <= audit["context_only_accuracy"] <= 0.53

    objects = {row["image"]: set(row["objects"]) for row in pq.read_table(trainval).to_pylist()}
    rows = rows_of(tmp_path / "out", "probes", "image", "object", "label", "context")
    names = sorted({name for _, name, _, _ in rows})
    assert len(names) == 80
    assert all(context in objects[image] - {name} for image, name, _, context in rows)
    features = np.array(
        [
            [names.index(name), *(other != name and other in objects[image] for other in names)]
            for image, name, *_ in rows
        ]
    )
    model = HistGradientBoostingClassifier(categorical_features=[0], max_iter=40, random_state=0)
    labels, images = [row[2] for row in rows], [row[0] for row in rows]
    assert cross_val_score(model, features, labels, groups=images, cv=GroupKFold(3)).mean() < 0.56
