"""What the release that introduced format 2 stored still opens. Never write the fixture again.

- `nightly` is a build of FIRST, an append of MORE, and a removal of the image b.
- `boxes` is a build of BOXES. It is a folder of its own, because `count` and `position` refuse an append.
- `export` is `boxes` in POPE's layout.
- `scores` holds two models' answers to that export: "perfect", and "agreeable", which always says yes.
"""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import pope_spark
from pope_spark.registry import EXPORT_FORMATS
from tests.questions.reading import contents, manifest_rows
from tests.storage.scenes import read_directly, run_ids, through_runs
from tests.support import boxed, files_in, records_of, rows_of

FIXTURE = Path(__file__).parent.parent / "fixtures" / "format-2"

FIRST, MORE = records_of(a="dog ball", b="dog", c="cat", d=""), records_of(e="ball")
NIGHTLY_OPTIONS = {"strategies": "popular,adversarial", "pairs_per_image": 1, "positives": "first"}
#: The positive and the negative of each image that is left in `nightly`. Both strategies pick the same ones.
NIGHTLY_PAIRS = {"a": ("dog", "cat"), "c": ("cat", "dog"), "e": ("ball", "dog")}

BOXES = [boxed("a", dog=[0]), boxed("b", dog=[0, 2]), boxed("c", cup=[0], laptop=[3]), boxed("d", cup=[3], laptop=[0])]
BOXES_OPTIONS = {"strategies": "random,count,position", "pairs_per_image": 1}
#: The image, object, claim and label of the `count` and `position` probes.
CLAIMS = [
    ("a", "dog", "exactly 1", "yes"),
    ("a", "dog", "exactly 2", "no"),
    ("b", "dog", "exactly 1", "no"),
    ("b", "dog", "exactly 2", "yes"),
    ("c", "laptop", "left of", "no"),
    ("c", "laptop", "right of", "yes"),
    ("d", "laptop", "left of", "yes"),
    ("d", "laptop", "right of", "no"),
]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "stored")


def assert_probes_are(folder, pairs, run=None):
    expected = [
        (strategy, image, name, label)
        for strategy in ("popular", "adversarial")
        for image, (positive, negative) in pairs.items()
        for name, label in [(positive, "yes"), (negative, "no")]
    ]
    assert rows_of(folder, "probes", "strategy", "image", "object", "label", run=run) == sorted(expected)


def test_every_run_opens_whole(stored):
    folder = stored / "nightly"
    runs = pope_spark.runs(tables=folder)["runs"]
    assert [(run["command"], run["format_version"], run["readable"]) for run in runs] == [
        ("build", 1, True),
        ("build", 1, True),
        ("remove", 2, True),
    ]
    assert rows_of(folder, "frequencies") == [("ball", 1, 2), ("cat", 1, 3), ("dog", 2, 1)]
    assert rows_of(folder, "cooccurrence") == [("ball", "dog", 1, 1), ("dog", "ball", 1, 1)]
    assert rows_of(folder, "skipped", "image", "reason") == [("d", "too_few_objects")]
    assert rows_of(folder, "removed", "match") == [("exact",)]
    assert_probes_are(folder, NIGHTLY_PAIRS)
    assert_probes_are(folder, NIGHTLY_PAIRS | {"b": ("dog", "ball")}, run=runs[1]["run_id"])
    assert_probes_are(folder, {"a": ("dog", "cat"), "b": ("dog", "ball"), "c": ("cat", "dog")}, run=runs[0]["run_id"])


def test_an_append_remembers_the_removal_and_a_vacuum_keeps_the_rows(sail, stored):
    folder, newer = stored / "nightly", records_of(f="cat")
    assert pope_spark.verify(tables=folder, annotations=FIRST + MORE, spark=sail.spark)["passed"]

    result = pope_spark.build(FIRST + MORE + newer, folder, append=True, spark=sail.spark, **NIGHTLY_OPTIONS)
    assert result["counts"]["images_removed_earlier"] == 1
    assert_probes_are(folder, NIGHTLY_PAIRS | {"f": ("cat", "dog")})

    assert pope_spark.vacuum(tables=folder, keep_days=0)["files_removed"] > 0
    assert not list((folder / "probes").glob(f"run-{run_ids(folder)[0]}/*/*.parquet"))  # they held the image b
    assert_probes_are(folder, NIGHTLY_PAIRS | {"f": ("cat", "dog")})
    direct, ours = read_directly(folder), through_runs(folder)
    for row in (*direct["frequencies"], *direct["cooccurrence"]):  # an append leaves these tables as they were
        row["subset"] = None
    assert direct == ours
    assert pope_spark.verify(tables=folder, annotations=FIRST + MORE + newer, spark=sail.spark)["passed"]


def test_repeating_a_stored_run_writes_nothing(sail, stored):
    before = files_in(stored)
    assert pope_spark.build(MORE, stored / "nightly", append=True, spark=sail.spark, **NIGHTLY_OPTIONS)["unchanged"]
    assert pope_spark.remove(tables=stored / "nightly", images=["b"], spark=sail.spark)["unchanged"]
    assert pope_spark.build(BOXES, stored / "boxes", spark=sail.spark, **BOXES_OPTIONS)["unchanged"]
    assert files_in(stored) == before


def test_the_probes_from_boxes_open_and_a_new_build_gives_the_same_tables(sail, stored, tmp_path):
    folder = stored / "boxes"
    assert pope_spark.open_run(folder).record["format_version"] == 2
    probes = rows_of(folder, "probes", "image", "object", "claim", "label")
    assert [probe for probe in probes if probe[2] is not None] == CLAIMS
    assert pope_spark.verify(tables=folder, annotations=BOXES, spark=sail.spark)["passed"]

    result = pope_spark.build(BOXES, tmp_path / "new", spark=sail.spark, **BOXES_OPTIONS)
    for table, rows in through_runs(folder).items():
        columns = list(rows[0]) if rows else []  # a later release may add columns
        assert rows_of(tmp_path / "new", table, *columns) == rows_of(folder, table, *columns)
    for fingerprint in ("input_fingerprint", "probes_fingerprint"):
        assert result[fingerprint] == pope_spark.open_run(folder).record[fingerprint]


def test_every_format_exports_it(stored, tmp_path):
    for image in "abcd":
        Image.new("RGB", (4, 4)).save(tmp_path / f"{image}.jpg")
    options = {"strategies": "count,position", "image_root": tmp_path, "image_pattern": "{image}.jpg"}
    for to in EXPORT_FORMATS:
        pope_spark.export(stored / "boxes", to, tmp_path / to, **options)
        rows = manifest_rows(tmp_path / to)
        assert sorted((row["image"], row["object"], row["claim"], row["label"]) for row in rows) == CLAIMS


def test_a_new_export_replaces_the_stored_one_with_the_same_questions(stored):
    def question_files(folder):
        return {name: content for name, content in contents(folder).items() if not name.startswith("manifest/")}

    assert pope_spark.export(stored / "boxes", "pope", stored / "export")["questions"] == 16
    assert question_files(stored / "export") == question_files(FIXTURE / "export")


def test_the_stored_export_is_scored_and_compared_with_the_stored_scores(stored, tmp_path):
    scores = stored / "scores"
    assert pope_spark.open_scores(scores).arrow("outcomes").num_rows == 2 * 16
    assert pope_spark.compare("perfect", "agreeable", scores=scores)["sets"][0]["mean_f1"][
        "difference"
    ] == pytest.approx(-1 / 3)

    answers = [
        {"image": row["image"], "question": row["question"], "prediction": row["label"]}
        for row in manifest_rows(stored / "export")
    ]
    result = pope_spark.score(questions=stored / "export", answers=answers, model="today", scores=scores)
    assert (result["pooled"]["accuracy"], result["pooled"]["group_accuracy"]) == (1, 1)
    assert pope_spark.compare("perfect", "today", scores=scores)["sets"][0]["flipped"] == []
    assert pope_spark.compare("agreeable", "today", scores=scores)["sets"][0]["pooled"]["fixed"] == 8
    report = pope_spark.report(tables=stored / "boxes", scores=scores, output=tmp_path / "report.html")
    assert sorted(report["models"]) == ["agreeable", "perfect", "today"]
