"""Datasets and execution contexts: right rows, and no silent fall from the fast path."""

import logging
import secrets
import tempfile
import time
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark import progress
from pope_spark.arrays.batches import batch_of
from pope_spark.engines.sail import Sail
from pope_spark.execution import file_context
from pope_spark.execution.counters import TaskCounters, with_counters
from pope_spark.execution.dataset import DirectDataset, from_spark, union
from pope_spark.execution.file_shuffle import read_blocks
from pope_spark.execution.partitions import Partition
from pope_spark.execution.stages import showing_stages
from tests.support import execution_in, probes_of, records_of, rows_of, write_jsonl

IMAGES = {"a": "dog cat kite", "b": "dog car bus", "c": "cat bus fox", "d": "owl elk emu"}


@pytest.fixture
def through_the_engine(monkeypatch):
    """The column names of every dataset whose rows were read by the engine, or handed to it."""
    seen = []
    to_spark, wrap = DirectDataset.to_spark, type(from_spark(None)).__init__

    def watched_to_spark(self):
        seen.append(self.schema.names)
        return to_spark(self)

    def watched_wrap(self, frame, *rest):
        seen.append(frame.columns)
        wrap(self, frame, *rest)

    monkeypatch.setattr(DirectDataset, "to_spark", watched_to_spark)
    monkeypatch.setattr(type(from_spark(None)), "__init__", watched_wrap)
    return seen


def with_images(datasets):
    """The readers number an input's columns."""
    return [columns for columns in datasets if {"image", "_input_0"} & set(columns)]


def parquet_inputs(folder, count):
    records = records_of(**IMAGES)
    for number in range(count):
        pq.write_table(pa.Table.from_pylist(records[number::count]), folder / f"{number}.parquet")
    return sorted(folder.glob("*.parquet"))


@pytest.mark.parametrize("inputs", [1, 3])
def test_a_parquet_build_stays_on_the_fast_path(engine, inputs, through_the_engine, tmp_path):
    files = parquet_inputs(tmp_path, inputs)
    result = pope_spark.build(files, tmp_path / "out", spark=engine.spark, writer="files")
    assert result["counts"]["probes"] == {"random": 24, "popular": 24, "adversarial": 24}
    assert through_the_engine, "counters must have been collected"
    assert not with_images(through_the_engine)


def test_a_filter_leaves_the_fast_path_visibly(sail, through_the_engine, tmp_path):
    files = parquet_inputs(tmp_path, 1)
    pope_spark.build(files, tmp_path / "out", spark=sail.spark, writer="files", where="image != 'x'")
    assert with_images(through_the_engine)


def test_a_union_matches_columns_by_name_and_fills_the_missing(engine, tmp_path):
    execution = execution_in(tmp_path, engine)

    def direct(**columns):
        table = pa.table(columns)
        return execution.from_batches(table.to_batches(), table.schema)

    frame = engine.spark.createDataFrame([(3, "c")], "number long, name string")
    both_direct = union([direct(name=["a"]), direct(number=[2], name=["b"])])
    assert isinstance(both_direct, DirectDataset)
    rows = execution.checkpoint(union([both_direct, from_spark(frame)])).to_arrow().sort_by("name")
    assert rows.to_pydict() == {"name": ["a", "b", "c"], "number": [None, 2, 3]}


def test_equal_keys_reach_one_call_of_the_next_kernel(engine, tmp_path):
    execution, table = execution_in(tmp_path, engine), pa.table({"key": [1, 2, 3, 4] * 5})
    rows, _ = execution.repartition(execution.from_batches(table.to_batches(), table.schema), "key", 3)

    def count_keys(batches):
        if keys := [key for batch in batches for key in batch["key"].to_pylist()]:
            yield pa.record_batch({"key": sorted(set(keys)), "rows": [keys.count(key) for key in sorted(set(keys))]})

    counted = rows.map_batches(count_keys, pa.schema({"key": pa.int64(), "rows": pa.int64()})).to_arrow()
    assert counted.sort_by("key").to_pydict() == {"key": [1, 2, 3, 4], "rows": [5] * 4}


def test_a_large_shuffle_on_shared_storage_bounds_the_blocks_of_each_file(sail, tmp_path, monkeypatch):
    cluster = Sail(sail.spark, is_local=False, parallelism=100)
    execution, schema = execution_in(tmp_path, cluster), with_counters(number=pa.int64())

    def keys_and_a_count(columns):
        counters = TaskCounters()
        counters.add("tasks", 1)
        return [batch_of(schema, {"number": range(-100, 200)}), *counters.batches(schema)]

    logs = tempfile.mkdtemp(dir=tmp_path)

    def counted_read(schema, blocks, settings, columns):
        Path(logs, secrets.token_hex()).write_text("".join(f"{block.file.path}\n" for block in blocks))
        return read_blocks(schema, blocks, settings, columns)

    monkeypatch.setattr(file_context, "read_blocks", counted_read)
    rows, counters = execution.repartition(
        DirectDataset(cluster, [Partition(keys_and_a_count, 1)] * 50, schema), "number", 100
    )

    assert counters.count("tasks") == 50
    for number, partition in enumerate(rows.partitions):
        keys = [key for batch in partition.read(["number"]) for key in batch["number"].to_pylist()]
        assert sorted(keys) == [number - 100] * 50 + [number] * 50 + [number + 100] * 50
    requests = Counter(line for log in Path(logs).iterdir() for line in log.read_text().splitlines())
    # In one round, each of the 50 files would be read by all 100 tasks.
    assert set(requests.values()) == {10}
    assert requests.total() == 50 * 10 + 10 * 10


def test_a_temporary_file_that_was_cut_short_is_an_error(sail, tmp_path):
    execution, table = execution_in(tmp_path, sail), pa.table({"key": [1, 2, 3]})
    stored = execution.checkpoint(execution.from_batches(table.to_batches(), table.schema))
    (file,) = tmp_path.rglob("*.arrows")
    file.write_bytes(file.read_bytes()[: len(table.schema.serialize())])
    with pytest.raises(OSError, match="shorter than it was written"):
        list(stored.partitions[0].read(["key"]))


def shards(folder, count):
    records = [
        {"image": f"image-{number}", "objects": [f"object {(number + step) % 20}" for step in range(3)]}
        for number in range(count)
    ]
    files = [write_jsonl(folder / f"shard-{number}.jsonl", [record]) for number, record in enumerate(records)]
    return files, write_jsonl(folder / "whole.jsonl", records)


def check_same_as_one_file(folder, count, **options):
    files, whole = shards(folder, count)
    assert pope_spark.build(files, folder / "many", **options)["counts"]["images"] == count
    pope_spark.build(whole, folder / "one", **options)
    assert probes_of(folder / "many") == probes_of(folder / "one")
    assert {count for (count,) in rows_of(folder / "many", "frequencies", "image_count")} == {3 * count // 20}


@pytest.mark.cluster
@pytest.mark.thorough
def test_thousands_of_inputs_on_sail(sail, tmp_path):
    check_same_as_one_file(tmp_path, 5_000, spark=sail.spark)


@pytest.mark.parametrize("where", [None, "image != 'none'"])
def test_hundreds_of_inputs(sail, where, tmp_path):
    check_same_as_one_file(tmp_path, 400, spark=sail.spark, where=where)


@pytest.mark.cluster
@pytest.mark.thorough
@pytest.mark.parametrize("writer", ["files", "delta-spark"])
def test_thousands_of_inputs_on_spark(spark_engine, writer, tmp_path):
    check_same_as_one_file(tmp_path, 5_000, spark=spark_engine.spark, writer=writer)


@pytest.mark.spark
def test_sparks_ui_names_each_stage_and_the_users_description_comes_back(spark_engine, tmp_path):
    context = spark_engine.spark.sparkContext
    context.setJobDescription("the user's own")
    try:
        pope_spark.build(parquet_inputs(tmp_path, 1), tmp_path / "out", spark=spark_engine.spark)
        assert context.getLocalProperty("spark.job.description") == "the user's own"
    finally:
        context.setJobDescription(None)
    jobs = context._jsc.sc().statusStore().jobsList(None)
    described = {jobs.apply(number).description().toString() for number in range(jobs.size())}
    for title in (
        "Reading the annotations",
        "Counting co-occurrences",
        "Sampling the classic probes",
        "Writing probes",
    ):
        assert f"Some(pope-spark: {title})" in described


@pytest.mark.spark
def test_a_long_spark_stage_logs_the_time_remaining(spark_engine, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.05)
    gate = tmp_path / "reported"

    class OpenGate(logging.Handler):
        def emit(self, record):
            if " left" in record.getMessage():
                gate.touch()

    def slow_until_reported(batches):
        time.sleep(0 if gate.exists() else 0.5)
        yield from batches

    tasks = spark_engine.spark.range(0, 40, 1, 40).mapInArrow(slow_until_reported, "id long")
    monkeypatch.setattr(progress.log, "handlers", [OpenGate()])
    with caplog.at_level(logging.INFO, "pope_spark"), showing_stages(spark_engine), progress.stage("Waiting"):
        tasks.collect()
    assert any("Waiting: " in line and " of 40 tasks, about " in line for line in caplog.messages)


def test_a_log_gives_each_stage_one_line(cli, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", records_of(**IMAGES))
    log = cli("build", "--input", source, "--output", tmp_path / "out").err
    assert log.count("Reading the annotations") == log.count("Writing probes") == 1
