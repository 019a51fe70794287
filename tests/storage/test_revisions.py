"""`remove`, `--replace`, compaction, other people's commits, and damage."""

import json
import os
import time

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import pope_spark
from pope_spark import InputError
from pope_spark.engines.engine import connect_mode, environment
from pope_spark.storage.tables import TABLE_PROPERTIES
from tests.storage.scenes import crash, read_directly, run_ids, through_runs, write_scenes
from tests.support import files_in, probes_of, rows_of

DOOMED = ["11.jpg", "12.jpg"]
THOROUGH = [pytest.mark.spark, pytest.mark.cluster, pytest.mark.thorough]
on_every_writer = pytest.mark.parametrize(
    "how", ["sail", pytest.param("files", marks=THOROUGH), pytest.param("delta-spark", marks=THOROUGH)], indirect=True
)


def scenes(tmp_path, numbers):
    return [json.loads(line) for line in write_scenes(tmp_path / "scenes.jsonl", numbers).read_text().splitlines()]


@pytest.fixture(
    params=[
        "sail",
        pytest.param("files", marks=[pytest.mark.spark, pytest.mark.cluster]),
        pytest.param("delta-spark", marks=THOROUGH),
    ]
)
def how(request):
    name = "sail" if request.param == "sail" else "spark_engine"
    with environment(connect_mode(name == "sail")):
        yield {"spark": request.getfixturevalue(name).spark} | (
            {} if name == "sail" else {"engine": "spark", "writer": request.param}
        )


@pytest.fixture
def on_sail(sail):
    return {"spark": sail.spark}


@pytest.fixture
def folder(tmp_path):
    pope_spark.build(scenes(tmp_path, range(40)), tmp_path / "out")
    pope_spark.build(scenes(tmp_path, range(40, 60)), tmp_path / "out", append=True)
    return tmp_path / "out"


def texts_in(folder):
    return "".join(
        str(pq.ParquetFile(file).read().to_pylist()) + str(file.read_bytes()) for file in folder.rglob("*.parquet")
    )


def probe_files(folder):
    return set(DeltaTable(folder / "probes").file_uris())


def test_a_removal_a_replacement_and_a_vacuum(how, folder, tmp_path):
    before, files = probes_of(folder), probe_files(folder)
    result = pope_spark.remove(tables=folder, images=DOOMED, **how)
    assert probes_of(folder) == [probe for probe in before if probe.image not in DOOMED]
    assert (result["images_removed"], result["probes_removed"]) == (2, len(before) - len(probes_of(folder)))
    assert len(files & probe_files(folder)) == 3  # those of the append

    current = scenes(tmp_path, range(62))
    probed = sorted({probe.image for probe in probes_of(folder)})
    by_id = {record["image"]: record for record in current}
    by_id[probed[0]]["objects"], by_id[probed[1]]["objects"] = ["thing a", "thing b", "thing q"], ["thing a"]
    counts = pope_spark.build(current, folder, append=True, replace=True, **how)["counts"]
    pope_spark.build([each for each in current if each["image"] not in DOOMED], tmp_path / "fresh", stats_from=folder)
    assert probes_of(folder) == probes_of(tmp_path / "fresh")
    assert rows_of(folder, "skipped", "image") == rows_of(tmp_path / "fresh", "skipped", "image")
    added = sum(len(each["objects"]) >= 3 for each in current[60:])
    assert [counts[f"images_{name}"] for name in ("added", "replaced", "unchanged", "removed_earlier")] == [
        added,
        2,
        len(probed) - 2,
        2,
    ]
    assert counts["probes"] == pope_spark.open_run(tmp_path / "fresh").record["counts"]["probes"]
    assert pope_spark.verify(tables=folder, annotations=current)["passed"]

    pope_spark.vacuum(tables=folder, keep_days=0)
    assert through_runs(folder) == read_directly(folder)
    assert "'11.jpg'" not in texts_in(folder)


def test_repeats_write_nothing_and_a_correction_can_be_taken_back(on_sail, folder, tmp_path):
    first, second = (
        [{"image": "3.jpg", "objects": [f"thing {each}" for each in letters]}] for letters in ("abc", "def")
    )
    pope_spark.remove(tables=folder, images=["11"], match_images="stem", **on_sail)
    for records in (first, second, first):
        assert not pope_spark.build(records, folder, append=True, replace=True, **on_sail)["unchanged"]
    before = files_in(folder)
    assert pope_spark.build(first, folder, append=True, replace=True, **on_sail)["unchanged"]
    assert pope_spark.remove(tables=folder, images=["11"], match_images="stem", **on_sail)["unchanged"]
    assert files_in(folder) == before
    with pytest.raises(InputError, match="none of its ids"):
        pope_spark.remove(tables=folder, images=["13"], **on_sail)
    assert [run["format_version"] for run in pope_spark.runs(tables=folder)["runs"]] == [1, 1, 2, 2, 2, 2]


def test_a_balanced_pair_goes_whole_and_no_id_stays(on_sail, tmp_path):
    records, folder = scenes(tmp_path, range(60)), tmp_path / "out"
    records[5]["image"] = "secret.jpg"
    pope_spark.build(
        records, folder, strategies="random,balanced", corrections=[("secret.jpg", "thing a", "yes")], **on_sail
    )
    pairs = {
        (each.object, each.pair) for each in probes_of(folder) if each.image == "secret.jpg" and each.pair is not None
    }
    expected = [
        each for each in probes_of(folder) if each.image != "secret.jpg" and (each.object, each.pair) not in pairs
    ]
    pope_spark.remove(tables=folder, images=["secret.jpg"], **on_sail)
    assert pairs
    assert probes_of(folder) == expected
    assert pope_spark.verify(tables=folder, annotations=records, **on_sail)["passed"]
    pope_spark.vacuum(tables=folder, keep_days=0)
    assert "secret" not in texts_in(folder)
    assert len(run_ids(folder)) == 2


@pytest.mark.parametrize("job", ["remove", "replace"])
def test_a_crash_loses_nothing(on_sail, folder, job):
    def run():
        if job == "remove":
            return pope_spark.remove(tables=folder, images=DOOMED, **on_sail)
        return pope_spark.build(
            [{"image": each, "objects": ["thing a"]} for each in DOOMED], folder, append=True, replace=True, **on_sail
        )

    before, expected = through_runs(folder), [probe for probe in probes_of(folder) if probe.image not in DOOMED]
    crash(run)
    assert through_runs(folder) == before
    run()
    assert probes_of(folder) == expected
    assert through_runs(folder) == read_directly(folder)


def test_vacuum_merges_what_appends_left(on_sail, folder, tmp_path):
    for start in (60, 70, 80):
        last = pope_spark.build(scenes(tmp_path, range(start, start + 10)), folder, append=True, **on_sail)
    runs = {run: through_runs(folder, run) for run in run_ids(folder)}
    assert pope_spark.vacuum(tables=folder)["files_merged"] == 15
    assert len(probe_files(folder)) == 3
    assert {run: through_runs(folder, run) for run in runs} == runs
    pope_spark.vacuum(tables=folder, keep_days=0)
    assert through_runs(folder) == read_directly(folder) == runs[last["run_id"]]
    assert len(list((folder / "runs").glob("*.parquet"))) == 1
    assert pope_spark.build(scenes(tmp_path, range(80, 90)), folder, append=True, **on_sail)["unchanged"]
    assert pope_spark.verify(tables=folder, annotations=scenes(tmp_path, range(90)), **on_sail)["passed"]


@on_every_writer
def test_someone_elses_delete(how, folder, tmp_path, caplog):
    before, more = through_runs(folder), scenes(tmp_path, range(60, 70))
    image, other = sorted({row["image"] for row in before["probes"]})[:2]
    DeltaTable(folder / "probes").delete(f"image = '{image}'")
    for job in (
        lambda: pope_spark.build(more, folder, append=True, **how),
        lambda: pope_spark.vacuum(tables=folder),
        lambda: pope_spark.remove(tables=folder, images=[other], **how),
    ):
        with pytest.raises(InputError, match=r"(?s)commit 3 \(DELETE\).*remove.*build again.*`restore`"):
            job()
    assert image not in {row["image"] for row in read_directly(folder)["probes"]}
    caplog.clear()
    assert through_runs(folder) == before
    assert "commit 3 (DELETE)" in caplog.text

    pope_spark.vacuum(tables=folder, restore=True)
    assert read_directly(folder) == before
    DeltaTable(folder / "probes").delete(f"image = '{image}'")
    pope_spark.remove(tables=folder, images=[image], **how)
    pope_spark.build(more, folder, append=True, **how)
    assert image not in {row["image"] for row in read_directly(folder)["probes"]}


@on_every_writer
def test_someone_elses_optimize_and_vacuum(how, folder, tmp_path):
    before, table = through_runs(folder), DeltaTable(folder / "probes")
    table.optimize.compact()
    assert table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert through_runs(folder) == before
    pope_spark.remove(tables=folder, images=DOOMED, **how)
    pope_spark.build(scenes(tmp_path, range(70)), folder, append=True, **how)
    assert pope_spark.verify(tables=folder, annotations=scenes(tmp_path, range(70)), **how)["passed"]
    assert through_runs(folder) == read_directly(folder)


@on_every_writer
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_damaged_file(how, tmp_path, is_deleted):
    records, folder = scenes(tmp_path, range(20)), tmp_path / "out"
    pope_spark.build(records, folder, **how)
    before, file = through_runs(folder), next((folder / "probes").glob("**/*random/*.parquet"))
    file.unlink() if is_deleted else file.write_bytes(b"")
    for job in (
        lambda: pope_spark.export(folder, "pope", tmp_path / "questions"),
        lambda: pope_spark.build(records, folder, append=True, **how),
    ):
        with pytest.raises(InputError, match=f"are gone.*{file.name}" if is_deleted else f"{file.name} is damaged"):
            job()
    assert not pope_spark.build(records, folder, **how)["unchanged"]
    assert through_runs(folder) == before


@pytest.mark.spark
def test_a_run_of_last_week_reads_through_sql(spark_engine, tmp_path, monkeypatch):
    folder = tmp_path / "out"
    with monkeypatch.context() as as_the_first_release:
        as_the_first_release.delitem(TABLE_PROPERTIES, "delta.deletedFileRetentionDuration")
        first = pope_spark.build(scenes(tmp_path, range(20)), folder)
    pope_spark.build(scenes(tmp_path, range(30)), folder, append=True)
    for entry in folder.glob("*/_delta_log/*.json"):
        os.utime(entry, (time.time() - 8 * 86_400,) * 2)
    rows = spark_engine.spark.sql(f"SELECT * FROM delta.`{folder / 'probes'}` VERSION AS OF 1").collect()
    assert len(rows) == sum(first["counts"]["probes"].values())
