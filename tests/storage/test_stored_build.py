"""A build's folder in format 1 still opens. Never write the fixture again: later releases must open it as it is."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import pope_spark
from pope_spark.registry import EXPORT_FORMATS
from tests.questions.reading import manifest_rows
from tests.support import records_of, rows_of, write_jsonl

FIXTURE = Path(__file__).parent.parent / "fixtures" / "format-1" / "build"
#: What the fixture was built from. The second part was appended.
FIRST, MORE = records_of(a="dog ball", b="dog", c="cat", d=""), records_of(e="ball")
OPTIONS = {"strategies": "popular,adversarial", "pairs_per_image": 1, "positives": "first"}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "build")


def test_it_opens_whole(folder):
    first, second = pope_spark.runs(tables=folder)["runs"]
    assert (first["format_version"], first["readable"], second["readable"]) == (1, True, True)
    assert rows_of(folder, "frequencies") == [("ball", 1, 2), ("cat", 1, 3), ("dog", 2, 1)]
    assert rows_of(folder, "cooccurrence") == [("ball", "dog", 1, 1), ("dog", "ball", 1, 1)]
    assert rows_of(folder, "skipped", "image", "reason") == [("d", "too_few_objects")]
    negatives = [row[1:] for row in rows_of(folder, "probes", "label", "image", "object") if row[0] == "no"]
    assert negatives == sorted(2 * [("a", "cat"), ("b", "ball"), ("c", "dog"), ("e", "dog")])
    assert len(rows_of(folder, "probes", run=first["run_id"])) == 12


def test_its_fingerprints_still_hold_and_it_can_be_extended(sail, folder, tmp_path):
    first_id = pope_spark.runs(tables=folder)["runs"][0]["run_id"]
    first, more = write_jsonl(tmp_path / "first.jsonl", FIRST), write_jsonl(tmp_path / "more.jsonl", MORE)
    assert pope_spark.verify(tables=folder, run=first_id, annotations=first, spark=sail.spark)["passed"]
    assert pope_spark.build(more, folder, append=True, spark=sail.spark, **OPTIONS)["unchanged"]
    newer = write_jsonl(tmp_path / "newer.jsonl", records_of(f="cat"))
    assert (
        pope_spark.build(newer, folder, append=True, spark=sail.spark, **OPTIONS)["counts"]["probes"]["popular"] == 10
    )
    assert pope_spark.verify(tables=folder, annotations=[first, more, newer], spark=sail.spark)["passed"]


@pytest.mark.parametrize("is_extended", [False, True])
def test_every_format_exports_it(sail, folder, tmp_path, is_extended):
    """The stored files lack the column `claim`, while the files that an append adds have it."""
    asked = {"a": ("dog", "cat"), "b": ("dog", "ball"), "c": ("cat", "dog"), "e": ("ball", "dog")}
    if is_extended:
        newer = write_jsonl(tmp_path / "newer.jsonl", records_of(f="cat"))
        pope_spark.build(newer, folder, append=True, spark=sail.spark, **OPTIONS)
        asked["f"] = ("cat", "dog")
    for image in asked:
        Image.new("RGB", (4, 4)).save(tmp_path / f"{image}.jpg")
    options = {"strategies": "popular", "image_root": tmp_path, "image_pattern": "{image}.jpg"}
    expected = sorted(row for image, (yes, no) in asked.items() for row in [(image, yes, "yes"), (image, no, "no")])

    for to in EXPORT_FORMATS:
        pope_spark.export(folder, to, tmp_path / to, **options)
        assert sorted((row["image"], row["object"], row["label"]) for row in manifest_rows(tmp_path / to)) == expected


@pytest.mark.parametrize(
    "writer",
    ["files", pytest.param("delta-spark", marks=[pytest.mark.spark, pytest.mark.cluster, pytest.mark.thorough])],
)
def test_a_vacuum_frees_its_files_once_they_are_replaced(request, sail, folder, tmp_path, writer):
    """Sail named these files, and not as our writers or Delta's do."""
    old = list(folder.glob("*/run-*/**/*.parquet"))
    pope_spark.build(write_jsonl(tmp_path / "first.jsonl", FIRST), folder, spark=sail.spark, seed=1, **OPTIONS)
    rows = rows_of(folder, "probes")
    how = {}
    if writer == "delta-spark":
        how = {"spark": request.getfixturevalue("spark_engine").spark, "engine": "spark", "writer": writer}
        (folder / "probes" / "mine.parquet").write_text("x")
        with pytest.raises(pope_spark.InputError, match=r"mine\.parquet, which Delta's VACUUM would delete"):
            pope_spark.vacuum(tables=folder, keep_days=0, **how)
        (folder / "probes" / "mine.parquet").unlink()

    pope_spark.vacuum(tables=folder, keep_days=0, **how)
    assert (len(old), [file for file in old if file.exists()]) == (8, [])
    assert rows_of(folder, "probes") == rows
