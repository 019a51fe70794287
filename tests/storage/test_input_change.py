"""`change`, `--max-change`, `--dry-run`, and repairing a renamed class."""

import shutil

import pytest
from deltalake import DeltaTable
from typeguard import check_type

import pope_spark
from pope_spark import InputError
from pope_spark.engines.engine import connect_mode, environment
from pope_spark.errors import GateError
from pope_spark.results import BuildResult
from tests.conftest import ROOT
from tests.storage.scenes import read_directly, through_runs
from tests.support import files_in, probes_of, records_of, write_jsonl


def images(numbers, person="person"):
    """Each image has four labels. Every second has the person, who so has an eighth of all labels."""
    return [
        {
            "image": f"{n}.jpg",
            "objects": [f"thing {(n + step) % 10}" for step in range(3)] + ["sky" if n % 2 else person],
        }
        for n in numbers
    ]


def state_of(folder):
    return files_in(folder), sorted(folder.rglob("*"))


def fractions(result):
    return [result["change"].get(name) for name in ("images_lost", "labels_new", "labels_gone")]


def test_a_changed_input_is_reported_and_stopped(build, cli, tmp_path, caplog):
    folder = tmp_path / "out"
    first = build(images(range(40)), folder)
    assert not {"change", "passed", "dry_run"} & first.keys()
    before, renamed = state_of(folder), write_jsonl(tmp_path / "in.jsonl", images(range(20), "human"))

    with pytest.raises(GateError, match=r"`max_change` is 0.2 and 50.0% of the 40 images are lost\.") as caught:
        build(renamed, folder, max_change=0.2)
    check_type(caught.value.result, BuildResult)
    change = {
        "images_before": 40,
        "images_lost": 0.5,
        "labels_new": 0.125,
        "new_names": {"human": 10},
        "labels_gone": 0.125,
        "gone_names": {"person": 20},
    }
    assert caught.value.result["change"] == change
    arguments = ("build", "--input", renamed, "--output", folder, "--max-change", "0.2")
    stopped = cli(*arguments, "--json")
    assert (stopped.status, stopped.json["passed"], stopped.json["change"]) == (3, False, change)
    assert "12.5% of labels with a name that is gone (person)" in cli(*arguments).out
    assert state_of(folder) == before

    caplog.clear()
    assert build(renamed, folder, max_change=0.5)["passed"]
    assert "new name ('human')" in caplog.text
    assert "is gone ('person')" in caplog.text
    again = build(renamed, folder, max_change=0)
    assert (again["unchanged"], fractions(again)) == (True, [0, 0, 0])


def test_a_renamed_class_is_stopped_or_repaired(build, sail, tmp_path):
    folder, night = tmp_path / "out", images(range(20, 40), "human")
    build(images(range(20)), folder)
    with pytest.raises(GateError, match="'human'"):
        build(night, folder, append=True, max_change=0.1)
    assert fractions(build(night, folder, append=True)) == [None, 0.125, None]

    def people_denied():
        denied = [each.image for each in probes_of(folder) if (each.object, each.label) == ("person", "no")]
        return [image for image in denied if int(image[:-4]) % 2 == 0]

    assert not people_denied()
    synonyms = {"human": "person"}
    with pytest.raises(InputError, match="once with `replace`"):
        build(night, folder, append=True, synonyms=synonyms)
    with pytest.raises(InputError, match="of their own: 'sky'"):
        build(night, folder, append=True, replace=True, synonyms=synonyms | {"sky": "air"})
    build(night, folder, append=True, replace=True, synonyms=synonyms, max_change=0)
    assert not people_denied()
    assert "human" not in {each.object for each in probes_of(folder)}
    assert pope_spark.verify(tables=folder, annotations=images(range(20)) + night, spark=sail.spark)["passed"]
    with pytest.raises(InputError, match="`synonyms` differs"):
        build(night, folder, append=True, replace=True)


def test_a_rare_name_that_takes_over_is_new(build, tmp_path):
    build(images(range(20)) + images([20], "human"), tmp_path, min_frequency=3)
    with pytest.raises(GateError, match="'human'"):
        build(images(range(30, 50), "human"), tmp_path, min_frequency=3, append=True, max_change=0.1)


@pytest.mark.parametrize("case", ["dropped", "chosen", "stats_from"])
def test_a_healthy_night_passes(build, sail, tmp_path, case):
    def night(numbers):
        return [
            each | {"objects": [*each["objects"], *(["cloud"] * (n % 3 == 0)), f"rare {n}"]}
            for n, each in zip(numbers, images(numbers), strict=True)
        ]

    folder, options = tmp_path / "out", {"min_frequency": 2, "max_change": 0}
    if case == "dropped":
        options |= {"exclude_objects": ["cloud"], "exclude_images": ["1.jpg", "2.jpg"]}
    elif case == "chosen":
        options |= {"num_images": 3, "stats_scope": "chosen", "pairs_per_image": 1}
    else:
        other = images(range(20), "unicorn")
        pope_spark.stats(other, tmp_path / "statistics", spark=sail.spark)
        options |= {"stats_from": tmp_path / "statistics"}
    build(night(range(20)), folder, **options)
    build(night(range(20, 30)), folder, append=True, **options)
    build(night(range(40)), folder, append=True, **options)
    pope_spark.remove(tables=folder, images=["0.jpg"], allow_missing=True, spark=sail.spark)
    result = build(night(range(1, 40)), folder, **options)
    assert (result["change"]["images_before"], fractions(result)) == (39, [0, 0, 0])


@pytest.mark.parametrize("stored", ["format-1/build", "format-2/nightly"])
def test_a_released_folder_is_compared(build, tmp_path, stored):
    folder = shutil.copytree(ROOT / "tests" / "fixtures" / stored, tmp_path / "out")
    tables = through_runs(folder)
    count = len({row["image"] for name in ("probes", "skipped") for row in tables[name]})
    names = [row["object"] for row in tables["frequencies"]]
    same = [{"image": str(n), "objects": [names[n % len(names)]]} for n in range(max(count, len(names)))]
    result = build(same, folder, pairs_per_image=1, max_change=1, dry_run=True)
    assert (result["change"]["images_before"], fractions(result)) == (count, [0, 0, 0])


def test_a_dry_run_changes_nothing(build, tmp_path):
    folder = tmp_path / "new" / "out"
    tried = build(images(range(20)), folder, dry_run=True)
    assert state_of(tmp_path) == ({}, [])
    built = build(images(range(20)), folder)
    assert tried == built | {"dry_run": True, "run_id": tried["run_id"]}

    DeltaTable(folder / "probes").delete("image = '3.jpg'")
    dead_job = folder / "_work" / "20200101T000000-0123abcd"
    dead_job.mkdir(parents=True)
    (dead_job / "part").write_text("left behind")
    before, appending = state_of(folder), {"append": True, "restore": True}
    assert build(images(range(20)), folder, dry_run=True, **appending)["unchanged"]
    tried = build(images(range(30)), folder, dry_run=True, **appending)
    assert state_of(folder) == before
    with pytest.raises(GateError):
        build(records_of(a="ant bee elk"), folder, max_change=0.5, **appending)
    assert DeltaTable(folder / "probes").version() == 2  # created, built, and the deletion

    built = build(images(range(30)), folder, **appending)
    assert tried == built | {"dry_run": True, "run_id": tried["run_id"], "warnings": tried["warnings"]}
    assert read_directly(folder) == through_runs(folder)
    assert "3.jpg" in {probe.image for probe in probes_of(folder)}


@pytest.mark.spark
@pytest.mark.cluster
@pytest.mark.thorough
def test_the_gate_and_a_dry_run_through_spark(spark_engine, tmp_path):
    def build(records, **options):
        return pope_spark.build(records, folder, spark=spark_engine.spark, writer="delta-spark", **options)

    folder = tmp_path / "out"
    with environment(connect_mode(False)):
        pope_spark.build(images(range(20)), folder, spark=spark_engine.spark, writer="files")
        pope_spark.build(images(range(20, 40)), folder, spark=spark_engine.spark, writer="files", append=True)
        before = state_of(folder)
        with pytest.raises(GateError, match=r"50\.0% of the 40 images"):
            build(images(range(20)), max_change=0.1)
        assert build(images(range(40, 50)), append=True, dry_run=True)["counts"]["probes_added"]["random"] == 60
    assert state_of(folder) == before
