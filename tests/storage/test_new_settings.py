"""A setting that a later release adds must not make a folder refuse `--append`, nor change its batch ids."""

from dataclasses import dataclass, replace

import pytest

import pope_spark
from pope_spark.commands.build import job
from pope_spark.commands.shared import run_settings
from pope_spark.rules.settings import Settings
from pope_spark.storage import stored_settings
from tests.support import records_of, write_jsonl


@dataclass(frozen=True)
class LaterSettings(Settings):
    colour: str = "red"


@pytest.fixture
def built(tmp_path):
    first = write_jsonl(tmp_path / "first.jsonl", records_of(a="dog cat kite", b="car bus fox", c="owl elk emu"))
    return first, pope_spark.build(first, tmp_path / "out")


@pytest.fixture
def later_release(built, monkeypatch):
    for module in (run_settings, stored_settings):
        monkeypatch.setattr(module, "Settings", LaterSettings)


@pytest.fixture
def more(tmp_path):
    return write_jsonl(tmp_path / "more.jsonl", records_of(d="dog bus owl"))


def test_a_new_setting_at_its_default_changes_nothing(built, later_release, more, tmp_path, monkeypatch):
    first, result = built
    again = pope_spark.build(first, tmp_path / "out")
    assert (again["unchanged"], again["batches"]) == (True, result["batches"])
    assert pope_spark.build(more, tmp_path / "out", append=True)["counts"]["probes"]["random"] == 24
    assert "colour" not in pope_spark.open_run(tmp_path / "out").record["settings"]


def test_a_new_setting_that_is_changed_counts(built, later_release, more, tmp_path, monkeypatch):
    first, result = built
    settings_from = run_settings.settings_from
    monkeypatch.setattr(job, "settings_from", lambda options: replace(settings_from(options), colour="blue"))
    with pytest.raises(pope_spark.InputError, match="colour was 'red' and is now 'blue'"):
        pope_spark.build(more, tmp_path / "out", append=True)
    assert pope_spark.build(first, tmp_path / "out")["batches"] != result["batches"]
    assert pope_spark.open_run(tmp_path / "out").record["settings"]["colour"] == "blue"

    monkeypatch.setattr(job, "settings_from", settings_from)
    with pytest.raises(pope_spark.InputError, match="colour was 'blue' and is now 'red'"):
        pope_spark.build(more, tmp_path / "out", append=True)


def test_verify_reads_the_annotations_in_the_encoding_of_the_build(sail, tmp_path):
    rows = [("a", "狗 猫 风筝"), ("b", "汽车 狐狸 鹿")]
    text = "image,objects\n" + "".join(f"{image},{name}\n" for image, names in rows for name in names.split())
    source, tables = tmp_path / "a.csv", tmp_path / "out"
    source.write_bytes(text.encode("gbk"))
    pope_spark.build(source, tables, encoding="gbk", spark=sail.spark)
    assert pope_spark.verify(tables=tables, annotations=source, spark=sail.spark)["passed"]
    source.write_bytes(text.encode("utf-8"))
    assert pope_spark.verify(tables=tables, annotations=source, encoding="utf-8", spark=sail.spark)["passed"]
