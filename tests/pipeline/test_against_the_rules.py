"""The kernels and the pipeline must give exactly what the plain Python rules give."""

import random
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import groupby, permutations
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest

import pope_spark
from pope_spark import registry
from pope_spark.arrays import batches
from pope_spark.commands.build.options import BuildOptions
from pope_spark.commands.shared.run_settings import settings_from
from pope_spark.execution import file_shuffle
from pope_spark.execution import partitions as partitioning
from pope_spark.kernels import difficulty as scoring
from pope_spark.kernels import pairs
from pope_spark.pipeline import balanced as balancing
from pope_spark.pipeline import difficulty, verification
from pope_spark.pipeline import pairs as statistics
from pope_spark.rules import balanced
from pope_spark.rules.oracle import build_probes, build_subsets
from pope_spark.storage.tables import COOCCURRENCE, FREQUENCIES
from tests.support import probes_of, rows_of, write_csv

#: Those that need boxes are compared with the rules in test_matched_groups.py.
STRATEGIES = list(registry.ABOUT_EXISTENCE)
PLAIN_NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay", "koi", "lynx"]
ODD_NAMES = ["Dog", " dog\t", "DOG", "caf\xe9", "cafe\u0301", "Stra\xdfe", "STRASSE", "a\xa0 b", "a b", "", None, "{}"]
ODD_NAMES += ["\U0001f600", "\uffee", "it's", "100%"]
WORD_FORMS = ["ant", "ants", "Dog.", "dog", "dogs", "hot dog", "hot-dogs", "people", "person", "fox", "gnu", "hen"]
LISTS = ("objects", "unfit", "absent", "unknown_objects")
SCHEMA = pa.schema(dict.fromkeys(("image", "site", "split"), pa.string()) | dict.fromkeys(LISTS, pa.list_(pa.string())))


def case_of(seed):
    """Records, the options of a build, and the rows of its side files."""
    chance = random.Random(seed)
    names = chance.choice([PLAIN_NAMES[:3], PLAIN_NAMES, PLAIN_NAMES, PLAIN_NAMES[:5] + ODD_NAMES, WORD_FORMS])
    rich, first, has_sites, has_splits = (chance.random() < fraction for fraction in (0.5, 0.25, 0.4, 0.2))

    def some(most):
        return chance.choices(names, weights=range(len(names), 0, -1), k=chance.randint(0, most))

    ids = [f"im\xe4ge-{'x' * (number % 5 * 9)}{number}" for number in range(chance.choice([1, 5, 20, 40, 60, 60]))]
    rows = ids if first or chance.random() < 0.5 else [*ids, *(f" {each}" for each in chance.choices(ids, k=len(ids)))]
    records = [{"image": image, "objects": some(6)} for image in rows]
    for record in records:
        if rich:
            record |= {"unfit": some(1), "absent": some(7), "unknown_objects": some(1)}
        if has_sites:
            record["site"] = chance.choices(["north", "south", None], [5, 5, 1])[0]
        if has_splits:
            record["split"] = chance.choice(["train", "train", "test"])
    chance.shuffle(records)
    options = {
        "strategies": chance.choice([STRATEGIES, STRATEGIES, chance.sample(STRATEGIES, 2), ["balanced"]]),
        "seed": chance.choice([0, 1, 2**63 - 1]),
        "pairs_per_image": chance.randint(1, 4),
        "min_objects": chance.choice([None, 1, 2]),
        "pairs_per_object": chance.choice([1, 3, "all"]),
        "num_images": chance.choice([None, None, None, 1 + len(ids) // 4]),
        "positives": "first" if first else "seeded",
        "negatives": "verified" if rich and chance.random() < 0.5 else "unannotated",
        "stats_scope": chance.choice(["all", "all", "chosen"]),
        "on_exhausted": chance.choice(["skip"] * 5 + ["fail"]),
        "min_frequency": chance.choice([0, 0, 2]),
        "max_rank": chance.choice([None, None, 2]),
    }
    files = {
        "synonyms": [("alias", "name"), ("bee", "ant"), ("koi", "carp")],
        "hierarchy": [
            ("child", "parent"),
            ("cat", "eel"),
            ("gnu", "eel"),
            ("eel", "beast"),
            ("yak", "hen"),
            ("gnu", "hen"),
        ],
        "corrections": [("image", "object", "label")]
        + [(each, chance.choice(["cat", "eel", "owl"]), chance.choice(["yes", "no", "unknown"])) for each in ids[:9]],
        "exclude_objects": [("name",), ("Cat",)],
        "exclude_images": [("image",), (ids[0],), ("no such image",)],
    }
    files = {name: rows for name, rows in files.items() if chance.random() < 0.3}
    options["splits"] = chance.choice([None, None, None, "train=0.7,test=0.3", "c=0.5,a=0.48,b=0.02"])
    options["difficulty"] = chance.random() < 0.3
    if has_sites:
        options |= {"stats_by": "site", "num_images": None}
    return records, options, files


def by_the_rules(records, options):
    """Return the oracle's result for each subset. A run without subsets has the one subset None."""
    settings = settings_from(BuildOptions(output="unused", **options))
    records = [
        record | {"unknown": record.get("unknown_objects"), "part": [record["site"]] if record.get("site") else []}
        for record in records
    ]
    own = {}
    for record in records:
        record["split"] = [record["split"]] if record.get("split") else []
        own[record["image"].strip()] = (
            "test" if own.get(record["image"].strip()) == "test" else "".join(record["split"])
        )
    if not settings.splits and len(counts := Counter(own.values())) > 1:
        settings = replace(settings, splits={name: counts[name] / len(own) for name in counts}, input_splits=True)
    return build_subsets(records, settings) if settings.stats_by else {None: build_probes(records, settings)}


def check_case(engine, case, partitions, tiny):
    records, options, files = case
    # At their real sizes, the paths for large data would never run here.
    sizes = [
        (statistics, "TOP_ENTRIES", 1),
        (statistics, "LEAST_DEPTH", 1),
        (statistics, "LEAST_PAIRS_PER_TASK", 10),
        # With 0, every task is sent all the labels. With 100, partial counts are shuffled.
        (statistics, "PAIRS_PER_COPIED_LABEL", 100 * (len(records) % 2)),
        (pairs, "CHUNK_LENGTH", 2),
        (pairs, "MAX_HELD_LABELS", 1),
        (pairs, "MAX_HELD_ENTRIES", 5),
        (batches, "WORKING_BYTES", 256),
        (balanced, "SHARD_IMAGES", 16),
        (balanced, "SAMPLE_IMAGES", 25),
        (balancing, "PAIRS_PER_BIN", 2),
        (type(engine), "max_shuffle_rows", 50),
        (file_shuffle, "SCRATCH_FILE_BYTES", 500),
        (partitioning, "SMALLEST_PARTITION_BYTES", 100),
        (difficulty, "MAX_SENT_TERMS", 0),
        (difficulty, "WORK_PER_TASK", 150),
        (difficulty, "ROWS_PER_TASK", 200),
        (scoring, "_SLAB_CELLS", 30),
        (scoring, "_SLAB_TERMS", 20),
        (verification, "ASSERTIONS_PER_TASK", 100),
    ]
    with tempfile.TemporaryDirectory() as temporary, pytest.MonkeyPatch.context() as patch:
        for owner, name, size in sizes if tiny else ():
            patch.setattr(owner, name, size)
        folder = Path(temporary)
        options = options | {name: write_csv(folder / f"{name}.csv", rows[0], rows[1:]) for name, rows in files.items()}
        frame = engine.from_arrow(pa.Table.from_pylist(records, SCHEMA))
        frame = frame.repartition(partitions) if partitions > 1 else frame
        try:
            expected = by_the_rules(records, options)
        except pope_spark.InputError:
            expected = {}
        if not (probes := [probe for each in expected.values() for probe in each.probes]):
            with pytest.raises(pope_spark.InputError, match=r"no usable image|too few of the|`num_images` is"):
                pope_spark.build(frame, folder / "out", **options)
            return False

        pope_spark.build(frame, folder / "out", **options)
        assert probes_of(folder / "out") == sorted(probes, key=str)
        skipped = {image: reason for each in expected.values() for image, reason in each.skipped.items()}
        assert dict(rows_of(folder / "out", "skipped", "image", "reason")) == skipped
        frequencies = [
            (name, count, rank, subset)
            for subset, each in expected.items()
            for rank, (name, count) in enumerate(each.frequencies.items(), 1)
        ]
        assert rows_of(folder / "out", "frequencies", *FREQUENCIES.schema.names) == sorted(frequencies, key=str)
        cooccurrence = [
            (anchor, name, count, rank, subset)
            for subset, each in expected.items()
            for anchor, ranking in each.rankings.items()
            for rank, (name, count) in enumerate(list(ranking.items())[: options["max_rank"]], 1)
        ]
        assert rows_of(folder / "out", "cooccurrence", *COOCCURRENCE.schema.names) == sorted(cooccurrence, key=str)
        if tiny:
            assert pope_spark.verify(tables=folder / "out", annotations=frame)["passed"]
        return True


def test_sail_writes_what_the_rules_give(sail):
    were_built = [check_case(sail, case_of(seed), (1, 2, 5)[seed % 3], tiny=seed % 2) for seed in range(40)]
    assert sum(were_built) >= 25, "most cases must give probes, and not be refused"


@pytest.mark.parametrize("parallelism", [1, 3])
def test_a_wide_vocabulary_is_counted_from_copies_of_the_labels(engine, tmp_path, monkeypatch, parallelism):
    chance = random.Random(1)
    names = [f"thing {number}" for number in range(300)]
    records = [{"image": f"i{number}", "objects": chance.sample(names, 20)} for number in range(40)]
    together = Counter(pair for record in records for pair in permutations(record["objects"], 2))
    ordered = sorted(together, key=lambda pair: (pair[0], -together[pair], pair[1]))
    expected = [
        (*pair, together[pair], rank)
        for _, ranking in groupby(ordered, lambda pair: pair[0])
        for rank, pair in enumerate(ranking, 1)
    ]
    monkeypatch.setattr(statistics, "LEAST_PAIRS_PER_TASK", 10)
    monkeypatch.delattr(pairs, "count_pairs")

    pope_spark.stats(records, tmp_path / "out", spark=engine.spark, parallelism=parallelism)
    assert rows_of(tmp_path / "out", "cooccurrence") == sorted(expected, key=str)


@pytest.mark.spark
@pytest.mark.parametrize(
    ("negatives", "writer"),
    [
        ("unannotated", "files"),
        ("verified", "files"),
        pytest.param("unannotated", "delta-spark", marks=[pytest.mark.cluster, pytest.mark.thorough]),
    ],
)
def test_spark_writes_what_the_rules_give(spark_engine, negatives, writer):
    chance = random.Random(5)
    names = [*PLAIN_NAMES, *ODD_NAMES, "ants", "dogs"]
    records = [
        {"image": f"i{chance.randrange(150)}", "objects": chance.sample(names, 3), "absent": chance.sample(names, 5)}
        | {"unknown_objects": chance.sample(names, 1), "site": chance.choice(["north", "south"])}
        for _ in range(200)
    ]
    options = {
        "strategies": STRATEGIES,
        "negatives": negatives,
        "max_rank": None,
        "num_images": 30,
        "seed": 3,
        "writer": writer,
    }
    if negatives == "unannotated":
        options |= {"splits": "train=0.6,test=0.4", "difficulty": True, "stats_by": "site", "num_images": 10}
    files = {"hierarchy": [("child", "parent"), ("cat", "eel")]}
    with (
        mock.patch.multiple(statistics, TOP_ENTRIES=1, LEAST_DEPTH=1),
        mock.patch.object(balancing, "PAIRS_PER_BIN", 8),
        mock.patch.multiple(difficulty, MAX_SENT_TERMS=0, WORK_PER_TASK=1000),
    ):
        assert check_case(spark_engine, (records, options, files), partitions=3, tiny=False)
