"""`curate` on a build with subsets and the user's own columns."""

import datetime
from collections import Counter

import pytest

import pope_spark
from pope_spark.pipeline import curation_groups
from tests.curation.scenes import SPLITS, TEMPLATES, by_the_rule, rows_in, scenes, skews_in
from tests.support import probes_of

KEPT = ["licence", "priority", "taken"]


def records(count=120):
    return [
        {
            "image": scene["image"],
            "objects": scene["objects"],
            "site": "AB"[number % 2],
            "licence": "cc" if number % 3 else None,
            "priority": number,
            "taken": datetime.date(2020, 1, 1 + number % 28),
        }
        for number, scene in enumerate(scenes(count))
    ]


@pytest.fixture(scope="module")
def source(sail, tmp_path_factory):
    folder = tmp_path_factory.mktemp("columns") / "all"
    options = {"strategies": "random,adversarial,balanced", "splits": SPLITS, "stats_by": "site", "keep_columns": KEPT}
    pope_spark.build(records(), folder, spark=sail.spark, **options)
    return folder


def test_subsets_are_mixed_and_each_is_balanced(curate, source, tmp_path):
    options = {"subsets": {"A": 0.3, "B": 0.7}, "size": 200, "balance": True}
    assert curate(**options)["subsets"] == {"A": 60, "B": 140}
    assert Counter(row["subset"] for row in rows_in(tmp_path / "set")) == {"A": 60, "B": 140}
    assert not skews_in(tmp_path / "set")
    assert probes_of(tmp_path / "set") == by_the_rule(source, **options)
    audited = pope_spark.audit(tables=tmp_path / "set")
    assert sum(each["subsets"]["A"]["questions"] for each in audited["strategies"].values()) == 60
    assert pope_spark.audit(tables=tmp_path / "set", engine="sail") == audited


def test_the_users_columns_choose_and_are_carried(engine, source, tmp_path, monkeypatch):
    monkeypatch.setattr(curation_groups, "BROADCAST_GROUPS", 0)
    given = {record["image"]: record for record in records()}
    options = {"tables": source, "output": tmp_path, "templates": TEMPLATES, "spark": engine.spark}
    pope_spark.curate(where="licence = 'cc' AND priority < 90", size=100, **options)
    expected = by_the_rule(
        source, None, lambda p: given[p.image]["licence"] and given[p.image]["priority"] < 90, size=100
    )
    assert probes_of(tmp_path) == expected

    pope_spark.curate(extend=tmp_path, size=300, **options)
    rows = rows_in(tmp_path)
    assert {row["licence"] for row in rows} == {"cc", None}
    assert all(row[name] == given[row["image"]][name] for row in rows for name in KEPT)
    assert pope_spark.verify(tables=tmp_path, annotations=records(), spark=engine.spark)["passed"]
