"""Both engines read exactly the files that they are given. Left to itself, each would skip some silently."""

import gzip
import json
import socket

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pope_spark import InputError
from pope_spark.files.location import Location

NAMES = ["_first", ".hidden", "a b", "[1]", "{x,y}", "what?", "*", "é#~", "100%", "a%20b", "12:30"]


def test_files_with_special_characters_in_their_names_are_read(engine, tmp_path):
    folder = tmp_path / "_in [é] 1"
    folder.mkdir()
    for name in [*NAMES, "1", "x", "not asked for"]:
        pq.write_table(pa.table({"name": [name]}), folder / f"{name}.parquet")
    frame = engine.read_parquet([Location.parse(folder / f"{name}.parquet") for name in NAMES])
    assert sorted(frame.toArrow()["name"].to_pylist()) == sorted(NAMES)


def test_gzipped_and_plain_text_are_read_together(engine, tmp_path):
    (tmp_path / "a.jsonl").write_text("plain\n")
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(b"packed\n"))
    lines = engine.read_text(Location.parse(tmp_path).children()).toArrow()["value"].to_pylist()
    assert sorted(lines) == ["packed", "plain"]


def test_sail_does_not_read_a_missing_file_as_empty(sail, tmp_path):
    with pytest.raises(InputError, match=r"gone\.parquet: no such file"):
        sail.read_parquet([Location.parse(tmp_path / "gone.parquet")])


def test_google_cloud_storage_that_does_not_answer_fails_soon(monkeypatch, tmp_path):
    """Every address that the client could try is this test's own port, on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        login = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "dummy")
        (tmp_path / "login.json").write_text(
            json.dumps({"type": "authorized_user", "token_uri": f"http://{host}", **login})
        )
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "login.json"))
        monkeypatch.setenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", f"http://{host}")
        monkeypatch.setenv("GCE_METADATA_ROOT", host)
        monkeypatch.setattr("pope_spark.files.schemes._GCS_RETRY_SECONDS", 1)
        with pytest.raises(OSError, match="Retry policy exhausted"):
            Location.parse("gs://bucket/tables").exists()
