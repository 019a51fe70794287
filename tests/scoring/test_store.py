import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pope_spark import InputError, PopeSparkError, compare, report, score
from pope_spark.files.location import Location
from tests.scoring.samples import write_case


@pytest.fixture
def case(tmp_path):
    return write_case(tmp_path, ["yes", "no", "no"], ["Yes", "=1+1", "Yes"]) | {"scores": tmp_path / "scores"}


def query(folder, table, columns):
    return duckdb.execute(f"select {columns} from read_parquet(?) order by all", [f"{folder}/{table}/*"]).fetchall()


def test_a_notebook_can_query_the_folder(case):
    score(**case, model="../team/model 'v1'")
    assert query(case["scores"], "metrics", "strategy, model, f1, unparsed, format_version") == [
        ("all", "../team/model 'v1'", 0.5, 1, 1),
        (None, "../team/model 'v1'", 0.5, 1, 1),
    ]
    assert query(case["scores"], "outcomes", "question_id, image, object, label, answer, verdict, correct") == [
        ("1", "0.jpg", "dog", "yes", "Yes", "yes", True),
        ("2", "1.jpg", "dog", "no", "=1+1", "unparsed", False),
        ("3", "2.jpg", "dog", "no", "Yes", "yes", False),
    ]


def test_concurrent_writers_lose_nothing(case):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda number: score(**case, model=f"m{number % 4}"), range(16)))
    ids = sorted((result["score_id"],) for result in results)
    assert query(case["scores"], "metrics", "distinct score_id") == ids
    assert query(case["scores"], "outcomes", "score_id") == sorted(ids * 3)


KILLED = """
import os, signal, sys
import pyarrow.parquet as pq
import pope_spark

questions, answers, scores, fatal_column = sys.argv[1:]
write = pq.ParquetWriter.write_table

def write_and_die(writer, table):
    write(writer, table)
    if fatal_column in table.column_names:
        os.kill(os.getpid(), signal.SIGKILL)

pq.ParquetWriter.write_table = write_and_die
pope_spark.score(questions=questions, answers=answers, scores=scores, model="killed")
"""


@pytest.mark.parametrize("fatal_column", ["verdict", "f1"])
def test_a_killed_writer_leaves_no_partial_score(case, fatal_column):
    score(**case, model="first")
    assert subprocess.run([sys.executable, "-c", KILLED, *case.values(), fatal_column]).returncode == -signal.SIGKILL
    assert query(case["scores"], "metrics", "distinct model") == [("first",)]
    assert {
        count for _, count in query(case["scores"], "outcomes", "score_id, count(*) over (partition by score_id)")
    } == {3}
    score(**case, model="killed")
    assert compare("first", "killed", scores=case["scores"], max_drop=0)["passed"]


def test_a_full_disk_leaves_nothing(case, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(pq.ParquetWriter, "write_table", fail)
    with pytest.raises(PopeSparkError, match="No space left"):
        score(**case, model="m")
    assert [path for path in case["scores"].rglob("*") if path.is_file()] == []


def test_a_newer_format_is_refused_by_every_command(case, tmp_path):
    score(**case, model="m")
    pq.write_table(pa.table({"format_version": [2]}), case["scores"] / "metrics" / "later.parquet")
    for command in (
        lambda: score(**case, model="m"),
        lambda: compare("m", "m", scores=case["scores"]),
        lambda: report(scores=case["scores"], output=tmp_path / "r.html"),
    ):
        with pytest.raises(InputError, match=r"(?s)format version 2.*Upgrade"):
            command()


@pytest.fixture
def bucket(monkeypatch):
    from moto.server import ThreadedMotoServer
    from pyarrow.fs import S3FileSystem

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"):
        monkeypatch.setenv(name, endpoint)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True).create_dir("scores")
    yield "s3://scores"
    server.stop()


def test_everything_on_an_object_store(case, bucket):
    remote = {"scores": f"{bucket}/team a", "questions": f"{bucket}/questions", "answers": f"{bucket}/answers"}
    for name in ("questions", "answers"):
        with Location.parse(f"{remote[name]}/part.jsonl").create() as stream:
            stream.write(case[name].read_bytes())
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda model: score(**remote, model=model), "abc"))
    assert compare("a", "c", scores=remote["scores"])["sets"][0]["pooled"]["f1"]["new"] == 0.5
    assert sorted(report(scores=remote["scores"], output=f"{bucket}/report.html")["models"]) == ["a", "b", "c"]
    assert Location.parse(f"{bucket}/report.html").exists()
