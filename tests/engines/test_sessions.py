"""Choosing an engine, what it opens to the network, and what it leaves behind."""

import gc
import logging
import os
import re
import signal
import socket
import stat
import subprocess
import sys
import time
import weakref
from pathlib import Path

import psutil
import pyspark
import pytest
from pyspark.sql import SparkSession
from pyspark.sql.connect.client import SparkConnectClient

from pope_spark import InputError, PopeSparkError
from pope_spark.engines import sail as sail_module
from pope_spark.engines import start_engine
from pope_spark.engines.apache_spark import session_settings
from pope_spark.engines.choice import active_session
from pope_spark.engines.engine import environment
from pope_spark.engines.port_guard import close_listener
from pope_spark.options.groups.engine import EngineOptions
from tests.storage.scenes import write_scenes


def listening(process):
    return {each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN}


def test_sail_listens_on_no_port_while_a_job_runs():
    before = listening(psutil.Process())
    with start_engine(EngineOptions(engine="sail")) as engine:
        assert listening(psutil.Process()) == before
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", engine.spark.client._builder._port))
        assert engine.spark.range(3).count() == 3


def test_sails_session_ends_only_after_the_idle_time_that_we_set(monkeypatch):
    """Sail would silently ignore a misspelt setting, and end the session of a driver that works alone for a while."""
    assert sail_module._IDLE_SECONDS > 30 * 86_400
    monkeypatch.setattr(sail_module, "_IDLE_SECONDS", 2)
    monkeypatch.delenv("SAIL_SPARK__SESSION_TIMEOUT_SECS", raising=False)  # another test's Sail may be running
    with start_engine(EngineOptions(engine="sail")) as engine:
        time.sleep(4)
        with pytest.raises(Exception, match="is not running"):
            engine.spark.range(1).count()


def test_sail_ignores_a_proxy(tmp_path):
    """The job gets its own process, since gRPC reads these variables once. The proxy accepts, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        variables = {name: value for name, value in os.environ.items() if not re.search("proxy", name, re.IGNORECASE)}
        variables |= dict.fromkeys(["http_proxy", "https_proxy", "grpc_proxy", "HTTP_PROXY", "HTTPS_PROXY"], url)
        arguments = ["--input", write_scenes(tmp_path / "in.jsonl", range(20)), "--output", tmp_path / "out"]
        subprocess.run(
            [sys.executable, "-m", "pope_spark", "build", *arguments], env=variables, check=True, timeout=200
        )
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_sail_leaves_the_environment_and_the_active_session_as_they_were(engine):
    before = dict(os.environ), active_session()
    with start_engine(EngineOptions(engine="sail")) as own:
        assert own.spark.range(3).count() == 3
    assert (dict(os.environ), active_session()) == before
    assert engine.spark.range(2).count() == 2


@pytest.mark.spark
def test_local_spark_listens_on_loopback_with_authentication_and_no_ui(spark_engine):
    context = spark_engine.spark.sparkContext
    addresses = listening(psutil.Process(context._gateway.proc.pid))
    assert {address.ip.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
    assert context.uiWebUrl is None
    assert context._jsc.sc().env().securityManager().isAuthenticationEnabled()


@pytest.mark.spark
def test_local_spark_reaches_python_through_a_private_folder(spark_engine):
    spark = spark_engine.spark
    assert spark.range(3).mapInArrow(lambda batches: batches, "id long").count() == 3
    folder = Path(spark.conf.get("spark.python.unix.domain.socket.dir"))
    assert any(file.is_socket() for file in folder.iterdir())
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


@pytest.mark.spark
def test_spark_does_not_replace_the_ctrl_c_handler(spark_engine):
    assert signal.getsignal(signal.SIGINT) in (signal.default_int_handler, signal.SIG_IGN)


@pytest.mark.spark
@pytest.mark.parametrize("choice", [{"engine": "auto"}, {"engine": "spark", "master": "local[2]"}])
def test_the_callers_session_is_used_and_left_as_it_was(spark_engine, choice):
    spark, key = spark_engine.spark, "spark.sql.files.ignoreCorruptFiles"
    spark.conf.set(key, "true")
    try:
        before = spark.conf.getAll, dict(os.environ)
        with start_engine(EngineOptions(**choice)) as engine_in_use:
            assert engine_in_use.spark is spark
            assert spark.conf.get(key) == "false"
        assert (spark.conf.getAll, dict(os.environ)) == before
        assert SparkSession.active() is spark
        assert spark.range(2).count() == 2
    finally:
        spark.conf.set(key, "false")


def test_collecting_an_ended_session_does_not_close_it_again(monkeypatch):
    closed, close = [], SparkConnectClient.close

    def recording_close(client):
        closed.append(client._session_id)
        close(client)

    monkeypatch.setattr(SparkConnectClient, "close", recording_close)
    with start_engine(EngineOptions(engine="sail")) as engine:
        session, session_id = weakref.ref(engine.spark), engine.spark.session_id
    del engine
    gc.collect()
    assert session() is None
    assert closed.count(session_id) == 1


def batch_sizes(engine, row_bytes):
    def sizes(batches):
        import pyarrow as pa

        for batch in batches:
            yield pa.record_batch({"rows": [len(batch)]})

    rows = engine.spark.range(0, 100, 1, 1).selectExpr(f"repeat(cast(id % 10 AS string), {row_bytes}) AS text")
    return [row.rows for row in rows.mapInArrow(sizes, "rows long").collect()]


@pytest.mark.spark
def test_only_large_rows_reach_python_in_batches_of_limited_bytes(spark_engine):
    assert batch_sizes(spark_engine, 2**20) == [100]
    with spark_engine.sending_large_rows():
        assert batch_sizes(spark_engine, 2**20) == [64, 36]
    assert batch_sizes(spark_engine, 2**20) == [100]


@pytest.mark.spark
def test_the_users_own_limit_on_a_batchs_bytes_stays(spark_engine):
    with (
        session_settings(spark_engine.spark, {"spark.sql.execution.arrow.maxBytesPerBatch": "40m"}),
        start_engine(EngineOptions(spark=spark_engine.spark)) as engine,
        engine.sending_large_rows(),
    ):
        assert batch_sizes(engine, 2**20) == [40, 40, 20]


@pytest.mark.spark
def test_another_master_is_refused_while_a_session_runs(spark_engine):
    with (
        pytest.raises(InputError, match=r"already running here on local\[2\]"),
        start_engine(EngineOptions(engine="spark", master="local[1]")),
    ):
        pass


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"engine": "flink"}, "must be one of auto, spark, sail"),
        ({"master": "local", "remote": "sc://127.0.0.1"}, "not both"),
        ({"engine": "sail", "master": "local"}, "takes no --master"),
        ({"master": "local[many]"}, r"is like local\[4\]"),
        ({"remote": "127.0.0.1:15002"}, "must be like sc://"),
    ],
)
def test_invalid_engine_options_are_refused(choice, message):
    with pytest.raises(InputError, match=message), start_engine(EngineOptions(**choice)):
        pass


def test_an_older_spark_is_refused(monkeypatch):
    monkeypatch.setattr(pyspark, "__version__", "3.4.4")
    with (
        pytest.raises(PopeSparkError, match=r"3\.5 or later, and this is 3\.4\.4"),
        start_engine(EngineOptions(engine="spark")),
    ):
        pass


FORKS_BESIDE_SAIL = """
import subprocess, threading
from pope_spark.engines import start_engine
from pope_spark.options.groups.engine import EngineOptions

with start_engine(EngineOptions(engine="sail")) as engine:
    done = threading.Event()
    def query():
        while not done.is_set():
            engine.spark.range(10).collect()
    busy = threading.Thread(target=query)
    busy.start()
    # PySpark starts its JVM in this way.
    print({subprocess.run(["true"], preexec_fn=lambda: None).returncode for _ in range(200)})
    done.set()
    busy.join()
"""


def test_a_child_process_starts_beside_a_busy_sail_session():
    with environment({"GRPC_ENABLE_FORK_SUPPORT": None}):
        done = subprocess.run([sys.executable, "-c", FORKS_BESIDE_SAIL], capture_output=True, text=True)
    assert done.stdout == "{0}\n", done.stderr


@pytest.mark.spark
def test_a_jvm_that_does_not_start_shows_its_output(java, tmp_path):
    arguments = ["build", "--input", __file__, "--output", tmp_path / "out", "--engine", "spark"]
    with environment({"SPARK_DRIVER_MEMORY": "1k"}):
        done = subprocess.run([sys.executable, "-m", "pope_spark", *arguments], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search(r"(?s)JVM did not start. Its output ended with:.*Too small maximum heap", done.stderr)


@pytest.fixture
def other_process():
    """A server of this process, and another process that has connected to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"import socket; s = socket.create_connection({server.getsockname()})"
        script += "; print(flush=True); input(); s.recv(1)"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
            other.stdout.readline()
            yield server, other


def test_the_job_stops_if_another_process_connected_first(other_process):
    server, _ = other_process
    with server.accept()[0], pytest.raises(PopeSparkError, match="Another process connected"):
        close_listener(server.getsockname())


def test_a_connection_that_was_not_yet_accepted_is_reset(other_process):
    server, other = other_process
    assert close_listener(server.getsockname())
    assert b"ConnectionResetError" in other.communicate(b"\n")[1]


@pytest.fixture
def like_windows(monkeypatch, tmp_path):
    """A system that does not list a process's descriptors, and a process with no session."""
    monkeypatch.setattr("pope_spark.engines.port_guard._DESCRIPTORS", str(tmp_path / "missing"))
    monkeypatch.setattr("pope_spark.engines.choice.active_session", lambda: None)


@pytest.mark.spark
def test_auto_takes_spark_where_the_port_would_stay_open(like_windows, spark_engine):
    with start_engine(EngineOptions(engine="auto")) as engine:
        assert engine.name == "spark"


def test_without_java_auto_refuses_there(like_windows, monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with (
        pytest.raises(InputError, match=r"cannot be closed.*--engine sail"),
        start_engine(EngineOptions(engine="auto")),
    ):
        pass


def test_auto_stops_if_the_listener_is_not_found_after_all(like_windows, monkeypatch):
    monkeypatch.setattr("pope_spark.engines.choice.can_close_ports", lambda: True)
    with pytest.raises(InputError, match="cannot be closed"), start_engine(EngineOptions(engine="auto")):
        pass


def test_sail_by_name_goes_on_there_with_a_warning(like_windows, caplog):
    with caplog.at_level(logging.WARNING, "pope_spark"), start_engine(EngineOptions(engine="sail")) as engine:
        assert engine.spark.range(3).count() == 3
    assert "any user of this machine can run code as you" in caplog.text
