"""What a job refuses to replace or to bring back, and the nights of a schedule on which nothing happens."""

import polars
import pytest
from deltalake import DeltaTable

import pope_spark
from pope_spark import InputError
from pope_spark.commands.runs.summary import summarize
from pope_spark.commands.shared.run_choice import opened_run
from pope_spark.errors import GateError, PopeSparkError
from pope_spark.options.groups.engine import EngineOptions
from tests.storage.scenes import run_ids, write_scenes
from tests.support import files_in, probes_of, records_of


def images_in(folder):
    return {probe.image for probe in probes_of(folder)}


def test_a_forgotten_append_replaces_nothing(history, cli, tmp_path):
    night, before = write_scenes(tmp_path / "night.jsonl", range(45, 200)), files_in(history.folder)
    outcome = cli("build", "--input", night, "--output", history.folder)
    assert outcome.status == 3
    assert "--append" in outcome.err
    assert "--max-change 1" in outcome.err
    assert files_in(history.folder) == before
    assert cli("build", "--input", night, "--output", history.folder, "--max-change", 1).status == 0
    assert "20.jpg" not in images_in(history.folder)


def test_a_build_does_not_replace_a_curated_run(history, build, sail, tmp_path):
    pope_spark.curate(tables=history.folder, output=tmp_path / "set", size=12, spark=sail.spark)
    with pytest.raises(GateError, match="holds a curated run"):
        build(history.inputs[1], tmp_path / "set")
    build(history.inputs[1], tmp_path / "set", max_change=1)


def test_ingest_replaces_only_a_table_of_mostly_the_same_images(sail, tmp_path):
    def ingest(images, **options):
        records = [{"image": image, "objects": ["dog"]} for image in images]
        return pope_spark.ingest(records, tmp_path, spark=sail.spark, **options)

    ingest("abcd")
    ingest("cdef")
    with pytest.raises(GateError, match="75% of its images") as caught:
        ingest("fghi")
    assert caught.value.result["passed"] is False
    assert sorted(polars.read_delta(tmp_path)["image"]) == list("cdef")
    assert ingest("fghi", max_change=1)["version"] == DeltaTable(tmp_path).version()


def test_a_removal_holds_in_later_builds(history, build, sail):
    gone = min(images_in(history.folder))
    pope_spark.remove(tables=history.folder, images=[gone], spark=sail.spark)
    for options in ({}, {"strategies": "balanced", "pairs_per_object": "all"}, {"seed": 1}):
        result = build(history.inputs[1], history.folder, **options)
        assert gone not in images_in(history.folder)
        assert result["counts"]["images_removed_earlier"] == 1
    assert pope_spark.verify(tables=history.folder, annotations=history.inputs[1], spark=sail.spark)["passed"]
    assert build(history.inputs[1], history.folder, seed=1)["unchanged"]
    build(history.inputs[1], history.folder, seed=1, forget_removals=True)
    assert gone in images_in(history.folder)
    build(history.inputs[1], history.folder)
    assert gone in images_in(history.folder)


def test_vacuum_spares_the_users_files(history):
    old_run = history.folder / "probes" / f"run-{history.ids[0]}"
    dead_job = history.folder / "probes" / "run-20200101T000000-0123abcd"
    dead_job.mkdir()
    theirs = [history.folder / "probes" / "notes.txt", old_run / "mine.parquet", dead_job / "mine.csv"]
    for file in (*theirs, dead_job / "part-0123.parquet"):
        file.write_text("x")
    assert pope_spark.vacuum(tables=history.folder, keep_days=0)["files_removed"]
    assert all(file.exists() for file in theirs)
    assert not [*old_run.rglob("part-*"), *dead_job.rglob("part-*")]


def test_a_batch_that_has_not_landed(build, tmp_path):
    records = [each | {"day": 1} for each in records_of(a="dog", b="cat")]
    options = {"append": True, "pairs_per_image": 1}
    build(records, tmp_path, where="day = 1", **options)
    with pytest.raises(GateError, match="`allow_empty`"):
        build(records, tmp_path, where="day = 2", **options)
    assert build(records, tmp_path, where="day = 2", allow_empty=True, **options)["unchanged"]
    assert len(run_ids(tmp_path)) == 1
    build([*records, {"image": "c", "objects": ["dog"], "day": 2}], tmp_path, where="day = 2", **options)
    assert images_in(tmp_path) == set("abc")
    assert summarize(pope_spark.runs(tables=tmp_path)).splitlines()[-1].endswith("day = 2")


def test_an_empty_list_of_takedowns(history, cli, tmp_path):
    (tmp_path / "takedowns.txt").write_text("")
    assert cli("remove", "--tables", history.folder, "--images", tmp_path / "takedowns.txt").status == 0
    assert run_ids(history.folder) == history.ids


@pytest.mark.parametrize("is_named", [False, True])
def test_a_run_that_is_vacuumed_while_it_is_read(history, build, is_named):
    def read():
        with opened_run(history.folder, history.ids[1] if is_named else None, EngineOptions()) as (run, _):
            build(history.inputs[1], history.folder, seed=1)
            pope_spark.vacuum(tables=history.folder, keep_days=0)
            run.arrow("probes")

    with pytest.raises(PopeSparkError) as caught:
        read()
    assert isinstance(caught.value, InputError) == is_named  # only the latest run is worth a retry
