"""Made-up annotations, and what a folder shows to its readers."""

import random
from contextlib import contextmanager
from unittest import mock

import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder

import pope_spark
from pope_spark.storage import run_log
from tests.support import write_jsonl

TABLES = ("frequencies", "cooccurrence", "probes", "skipped")


def write_scenes(path, numbers):
    """An image for each number, always with the same objects. About one in six has too few to be probed."""
    names = [f"thing {letter}" for letter in "abcdefghijklmnopqrst"]
    draws = ((number, random.Random(number)) for number in numbers)
    return write_jsonl(path, [{"image": f"{n}.jpg", "objects": d.sample(names, d.randint(2, 7))} for n, d in draws])


def in_order(table):
    return sorted(table.to_pylist(), key=str)


def through_runs(folder, run=None):
    """Every table, as pope-spark reads it."""
    opened = pope_spark.open_run(folder, run)
    return {name: in_order(opened.arrow(name)) for name in TABLES}


def read_directly(folder):
    """Every table at its latest version, as somebody without pope-spark reads it."""
    queries = {name: QueryBuilder().register("t", DeltaTable(folder / name)) for name in TABLES}
    return {name: in_order(pa.table(query.execute("SELECT * FROM t").read_all())) for name, query in queries.items()}


def run_ids(folder):
    return [run["run_id"] for run in pope_spark.runs(tables=folder)["runs"]]


@contextmanager
def before_it_is_recorded(action):
    """Call `action` when the next run has committed all its tables, and has no row in `runs` yet."""
    record_run = run_log.record_run

    def patched(*arguments, **keywords):
        run_log.record_run = record_run
        action()
        record_run(*arguments, **keywords)

    with mock.patch.object(run_log, "record_run", patched):
        yield


class Crash(BaseException):
    """Not an Exception, so that the run undoes nothing, as after `kill -9`."""


def crash(job):
    def stop():
        raise Crash

    with before_it_is_recorded(stop), pytest.raises(Crash):
        job()
