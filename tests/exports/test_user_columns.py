"""`subset` and the columns of `--keep-columns` are in every format."""

import csv
import json
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import permutations

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from tests.exports.test_left_out import blocks_of, card_of
from tests.exports.test_shards import lines_of, shards_of

KEPT = ["url", "is_public", "taken", "seen", "price", "quality"]


@pytest.fixture(scope="module")
def described(scenes):
    return {
        image: {
            "subset": "ab"[number % 2],
            "url": f'="é\\{number}"' if number else None,
            "is_public": number % 3 == 0,
            "taken": date(2020, 1, 1 + number % 28),
            "seen": datetime(2021, 1, 1, 12, number, tzinfo=UTC),
            "price": Decimal(number) / 4,
            "quality": number / 8,
        }
        for number, image in enumerate(scenes)
    }


@pytest.fixture(scope="module")
def tables(scenes, described, sail, tmp_path_factory):
    folder = tmp_path_factory.mktemp("described")
    rows = [{"image": image, "objects": names, **described[image]} for image, names in scenes.items()]
    table = pa.Table.from_pylist(rows)
    pq.write_table(table.rename_columns({"subset": "source"}), folder / "in.parquet")
    options = {"strategies": "random,balanced", "stats_by": "source", "keep_columns": KEPT, "spark": sail.spark}
    pope_spark.build(folder / "in.parquet", folder / "tables", **options)
    return folder / "tables"


@pytest.mark.parametrize(
    ("to", "options", "files"),
    [
        ("parquet", {}, "*.parquet"),
        ("parquet", {"shard_rows": 200}, "data/*"),
        ("huggingface", {}, "data/*/*"),
        ("dpo", {}, "data/*/*"),
        ("trl-sft", {"shard_rows": 200}, "data/*/*"),
        ("pope", {}, "manifest/*.parquet"),
    ],
)
def test_parquet_files_keep_their_types(export, described, pictures, to, options, files):
    rows = [row for shard in shards_of(export(to, image_root=pictures, **options), files) for row in shard]
    assert len(rows) >= 360
    for row in rows:
        expected = described[row["images"][0]["path"] if "images" in row else row.get("image_source", row["image"])]
        assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("to", "options", "files"),
    [
        ("pope", {}, "coco_pope_*"),
        ("llava", {}, "*.jsonl"),
        ("lmms-eval", {}, "data/*"),
        ("sft", {}, "*.jsonl"),
        ("sft", {"shard_rows": 200}, "data/*/*"),
    ],
)
def test_json_lines_have_them(export, described, to, options, files):
    lines = lines_of(*export(to, **options).glob(files))
    assert len(lines) >= 360
    for line in lines:
        expected = described[line["image"]]
        expected = expected | {name: expected[name].isoformat() for name in ("taken", "seen")}
        assert {name: line[name] for name in expected} == expected


def test_vlmevalkit_has_them_and_none_is_a_formula(export, described):
    with (export("vlmevalkit") / "coco_POPE.tsv").open(newline="", encoding="utf-8") as file:
        rows = {row["image_path"]: row for row in csv.DictReader(file, delimiter="\t")}
    assert [rows["im 01"][name] for name in ("subset", "url", "taken")] == ["b", ' ="é\\1"', "2020-01-02"]


@pytest.mark.parametrize("options", [{}, {"shard_rows": 200}])
def test_the_cards_ceiling_knows_the_subset_as_the_audits_does(export, options):
    folder = export("sft", **options)
    details = blocks_of(card_of(folder))[0]["random"]
    audited = pope_spark.audit(questions=folder)["strategies"]["random"]
    assert details["name_only_ceiling"] == round(audited["name_only_ceiling"], 4)
    assert {name[-4:] for name in details["most_skewed_names"]} <= {" (a)", " (b)"}


def test_popes_statistics_add_the_subsets_up(export, scenes):
    folder = export("pope")
    frequencies = Counter(name for names in scenes.values() for name in names)
    pairs = Counter(pair for names in scenes.values() for pair in permutations(names, 2))
    assert json.loads((folder / "coco_ground_truth_objects.json").read_text()) == frequencies
    rankings = json.loads((folder / "coco_co_occur.json").read_text())
    assert {anchor: [pairs[anchor, name] for name in names] for anchor, names in rankings.items()} == {
        anchor: sorted((count for pair, count in pairs.items() if pair[0] == anchor), reverse=True)
        for anchor in frequencies
    }
