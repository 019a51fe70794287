"""How many tasks a job plans for. tests/cluster/test_autoscaling.py does the same on a real cluster."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import AnalysisException

import pope_spark
from pope_spark.engines import start_engine
from pope_spark.engines.apache_spark import ApacheSpark
from pope_spark.engines.cluster_size import configured_parallelism
from pope_spark.options.groups.engine import EngineOptions
from tests.storage.scenes import through_runs

DYNAMIC = "dynamicAllocation.enabled=true"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (f"master=yarn {DYNAMIC} dynamicAllocation.maxExecutors=30 executor.cores=4 executor.instances=2", 120),
        (f"master=yarn {DYNAMIC} dynamicAllocation.maxExecutors=30", 30),
        (f"master=k8s://host {DYNAMIC} dynamicAllocation.maxExecutors=30 executor.cores=5 task.cpus=2", 60),
        (f"master=yarn {DYNAMIC} executor.cores=4", 200),
        (f"master=yarn {DYNAMIC} dynamicAllocation.maxExecutors=2147483647 executor.cores=4", 200),
        (f"master=yarn {DYNAMIC} dynamicAllocation.maxExecutors=10000 executor.cores=4", 200),
        (f"master=yarn {DYNAMIC} dynamicAllocation.maxExecutors=infinity", 200),
        ("master=yarn dynamicAllocation.maxExecutors=30 executor.instances=3 executor.cores=4", 12),
        (f"master=spark://host:7077 {DYNAMIC} dynamicAllocation.maxExecutors=30 executor.cores=4 cores.max=16", 16),
        (f"master=spark://host:7077 {DYNAMIC} dynamicAllocation.maxExecutors=3 cores.max=48", 48),
        ("master=spark://host:7077", None),
        ("master=local[3,2] executor.instances=9", 3),
        ("master=local", 1),
        ("", None),
    ],
)
def test_the_upper_limit_follows_from_the_settings(settings, expected):
    values = dict(f"spark.{each}".split("=") for each in settings.split())
    assert configured_parallelism(values.get) == expected


def test_the_option_overrules_a_callers_session(engine):
    with start_engine(EngineOptions(spark=engine.spark, parallelism=7)) as sized:
        assert sized.parallelism == 7
        if engine.name == "spark":
            assert engine.spark.conf.get("spark.sql.files.minPartitionNum") == "7"
    assert engine.spark.conf.get("spark.sql.files.minPartitionNum", None) is None


@pytest.mark.spark
def test_the_slots_of_a_cluster_are_its_registered_cores(spark_engine, monkeypatch):
    def refuse(_):
        raise AnalysisException("This is not available here.")

    spark = spark_engine.spark  # it has two cores
    assert [ApacheSpark(spark, limit).slots_now() for limit in (40_000, 1)] == [2, 1]
    with monkeypatch.context() as patch:
        patch.setattr(type(spark), "sparkContext", property(refuse))
        assert ApacheSpark(spark, 200).slots_now() == 2


def test_more_tasks_give_the_same_rows(sail, tmp_path, monkeypatch):
    monkeypatch.setattr("pope_spark.execution.partitions.SMALLEST_PARTITION_BYTES", 100)
    monkeypatch.setattr("pope_spark.execution.file_shuffle.SCRATCH_FILE_BYTES", 100)
    records = [{"image": f"{n}.jpg", "objects": [f"thing {n % size}" for size in (5, 7, 11)]} for n in range(120)]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "in.parquet", row_group_size=10)
    for tasks in (1, 6):
        pope_spark.build(tmp_path / "in.parquet", tmp_path / str(tasks), spark=sail.spark, parallelism=tasks)
    assert through_runs(tmp_path / "1") == through_runs(tmp_path / "6")
    few, many = (len(list((tmp_path / tasks / "probes").glob("run-*/**/*.parquet"))) for tasks in "16")
    assert many > few


def test_zero_is_refused(cli):
    outcome = cli("build", "--input", "in", "--output", "out", "--parallelism", 0)
    assert (outcome.status, "--parallelism must be" in outcome.err) == (2, True)
