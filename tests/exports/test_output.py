"""What an export refuses, and what it leaves behind."""

import pkgutil
import shutil

import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer
from pyarrow.fs import S3FileSystem

import pope_spark
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.exports import destination
from pope_spark.exports.formats.pope import PopeWriter
from pope_spark.files.atomic_write import publish
from pope_spark.files.location import Location
from pope_spark.questions.reader import read_questions
from tests.questions.reading import contents, json_lines


def test_the_command_lists_what_it_wrote(cli, tables, tmp_path):
    outcome = cli("export", "--tables", tables, "--to", "llava", "--output", tmp_path / "a/b", "--strategies", "random")
    assert outcome.status == 0
    assert "Wrote 360 questions" in outcome.out
    assert "labels/coco_pope_random.json" in outcome.out
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize(
    ("to", "options", "message"),
    [
        ("csv", {}, "`to` must be one of"),
        ("pope", {"dataset": "../up"}, "`dataset`"),
        ("pope", {"strategies": ["hard"]}, r"must be some of .*\['hard'\]"),
        ("pope", {"strategies": []}, r"`strategies` must be some of .*not \[\]"),
        ("pope", {"num_images": 0}, "`num_images`"),
        ("pope", {"num_images": 1, "strategies": "balanced"}, "No question is left"),
        ("pope", {"image_pattern": "a.jpg"}, "must hold {image}"),
        ("pope", {"image_root": "no/such/folder"}, "is not a folder"),
        ("pope", {"run": "nothing"}, "has no run"),
    ],
)
def test_bad_options_are_refused(export, tmp_path, to, options, message):
    with pytest.raises(InputError, match=message):
        export(to, **options)
    assert not list(tmp_path.iterdir())


def test_missing_images_are_named(export, scenes, tmp_path):
    root = tmp_path / "images"
    root.mkdir()
    for image in set(scenes) - {"im 07", "im 31"}:
        (root / f"{image}.png").touch()
    with pytest.raises(InputError, match=r"2 of 60 image files .*'im 07.png', 'im 31.png'"):
        export("llava", image_root=root, image_pattern="{image}.png")
    assert list(tmp_path.iterdir()) == [root]


def test_paths_stay_relative_for_a_harness_with_its_own_image_folder(export, scenes, image_folder):
    folder = export("llava", image_root=image_folder, image_pattern="{image}.jpg")
    assert {row["image"] for row in json_lines(folder / "coco_pope_questions.jsonl")} == {f"{i}.jpg" for i in scenes}


def test_an_export_replaces_an_earlier_one_completely(export):
    folder = export("lmms-eval")
    (folder / "tasks" / "__pycache__").mkdir()
    (folder / "tasks" / "__pycache__" / "utils.pyc").touch()
    assert contents(export("lmms-eval", strategies="random")) == contents(
        export("lmms-eval", "fresh", strategies="random")
    )
    assert not (folder / "tasks" / "__pycache__").exists()


def test_an_export_of_another_format_is_replaced_only_on_request(export):
    before = contents(export("sft"))
    with pytest.raises(InputError, match=r"in the format sft: .*'train\.jsonl'\.\n.*overwrite"):
        export("pope")
    assert contents(export("sft")) == before
    assert contents(export("pope", overwrite=True)) == contents(export("pope", "fresh"))


@pytest.mark.parametrize(
    ("name", "options"), [("README.md", {}), ("train.jsonl", {}), ("data/train/part-00001.jsonl", {"shard_rows": 200})]
)
def test_an_edited_file_is_replaced_only_on_request(export, sail, name, options):
    folder = export("sft", **options)
    original = contents(folder)
    (folder / name).write_bytes(original[name].replace(b"image", b"photo", 1))
    edited = contents(folder)
    with pytest.raises(InputError, match=f"{name} was changed after it was exported"):
        export("sft", **options)
    assert contents(folder) == edited
    assert contents(export("sft", overwrite=True, **options)) == original


def test_a_rewritten_parquet_file_counts_as_edited(export):
    file = export("parquet") / "coco_pope.parquet"
    pq.write_table(pq.read_table(file).slice(2), file)
    with pytest.raises(InputError, match=r"coco_pope\.parquet was changed"):
        export("parquet")


def test_the_next_export_reclaims_a_killed_ones_folder_but_not_a_running_ones(export, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(destination, "_remove", lambda _: None)  # a killed process cleans nothing up
        export("pope")
        (killed,) = tmp_path.glob(".*")
        export("pope", "other")
    (of_other_output,) = set(tmp_path.glob(".*")) - {killed}
    with destination.staged_output(
        destination.Destination(Location.parse(tmp_path / "out"), "pope", "coco")
    ) as running:
        assert not killed.exists()
        export("pope")
        assert set(tmp_path.glob(".*")) == {of_other_output, running.scratch}
        shutil.copytree(tmp_path / "out", running.folder, dirs_exist_ok=True)


@pytest.mark.parametrize("name", ["answers.jsonl", "labels/notes.txt", ".git"])
def test_a_folder_that_holds_something_else_is_left_alone(export, name):
    folder = export("llava")
    (folder / name).write_text("mine")
    before = contents(folder)
    with pytest.raises(InputError, match=f"holds '{name}', which is not part of an export"):
        export("llava", num_images=3, overwrite=True)
    assert contents(folder) == before


def test_a_file_or_a_build_folder_is_refused_as_output(export, tables, tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        export("parquet")
    with pytest.raises(InputError, match="cannot be written"):
        export("parquet", "out/below")
    with pytest.raises(InputError, match="not part of an export"):
        export("parquet", output=tables)
    with pytest.raises(InputError, match="Delta table"):
        export("parquet", output=tables / "probes" / "export")


def test_a_failure_keeps_the_earlier_export(export, monkeypatch):
    folder = export("pope")
    before = contents(folder)

    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(PopeWriter, "finish", fail)
    with pytest.raises(OSError, match="no space left"):
        export("pope", num_images=3)
    assert contents(folder) == before
    assert not list(folder.glob(".*"))


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {"ENDPOINT_URL_S3": endpoint, "REGION": "us-east-1", "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True).create_dir("exports")
    yield Location.parse("s3://exports")
    server.stop()


def test_an_object_store_follows_the_same_replacement_rules(export, bucket):
    remote = bucket / "team a"
    export("lmms-eval", output=str(remote))
    with pytest.raises(InputError, match="in the format lmms-eval"):
        export("llava", output=str(remote))
    export("llava", output=str(remote), overwrite=True)
    export("llava", output=str(remote))
    uploaded = {file.path.removeprefix("/team a/"): file.open().read() for file in remote.walk()}
    assert uploaded == contents(export("llava"))
    with pytest.raises(InputError, match="holds 'team a'"):
        export("llava", output=str(bucket))


class Killed(BaseException):
    pass


def test_an_interrupted_replacement_is_detected_and_can_be_retried(export, monkeypatch):
    """This can happen only where folders cannot be swapped atomically, as in an object store."""
    folder = export("pope")

    def publish_one(source, target):
        publish(source, target)
        raise Killed

    monkeypatch.setattr(destination, "exchange", lambda *_: False)
    with monkeypatch.context() as patch:
        patch.setattr(destination, "publish", publish_one)
        with pytest.raises(Killed):
            export("pope", num_images=3)
    for given in (folder, folder / "coco_pope_random.json"):
        with pytest.raises(InputError, match="stopped halfway"):
            read_questions(given)
    assert len(read_questions(export("pope", num_images=3, strategies="random"))) == 18


def test_a_local_export_is_replaced_in_one_step(export, monkeypatch):
    export("pope")
    monkeypatch.delattr(destination, "mark_unfinished")
    assert len(read_questions(export("pope", num_images=3, strategies="random"))) == 18


def test_no_submodule_hides_a_public_function():
    """Importing a submodule binds its name on the package, so `export/` would replace `pope_spark.export`."""
    submodules = {module.name for module in pkgutil.iter_modules(pope_spark.__path__)}
    assert "exports" in submodules
    assert not submodules & set(pope_spark.__all__)


@pytest.mark.cluster
def test_tasks_write_shards_to_an_object_store(export, bucket, sail):
    remote = bucket / "shards"
    export("sft", output=str(remote), shard_rows=100)
    export("parquet", output=str(remote), shard_rows=500, overwrite=True)
    uploaded = {file.path.removeprefix("/shards/"): file.open().read() for file in remote.walk()}
    assert uploaded == contents(export("parquet", shard_rows=500))


@pytest.mark.parametrize("options", [{}, {"shard_rows": 500}])
def test_a_source_that_is_vacuumed_meanwhile_is_worth_a_retry(annotations, sail, tmp_path, monkeypatch, options):
    tables, job = tmp_path / "tables", {"strategies": "random", "spark": sail.spark}
    pope_spark.build(annotations, tables, **job)

    def replace_the_run(*_):
        pope_spark.build(annotations, tables, seed=1, **job)
        pope_spark.vacuum(tables=tables, keep_days=0)

    with monkeypatch.context() as patch:
        patch.setattr(destination, "check_outside_tables", replace_the_run)
        with pytest.raises(PopeSparkError, match="vacuumed while it was being read") as error:
            pope_spark.export(tables, "sft", tmp_path / "out", **options)
    assert not isinstance(error.value, InputError)
    assert pope_spark.export(tables, "sft", tmp_path / "out", **options)["questions"] == 360
