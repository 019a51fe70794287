"""`--register`, with a Hive metastore."""

import shutil
from contextlib import closing

import pytest

import pope_spark
from pope_spark import InputError
from pope_spark.engines import start_engine
from pope_spark.options.groups.engine import EngineOptions
from tests.cluster.processes import ROOT, Launcher, connect_server
from tests.storage.scenes import TABLES
from tests.storage.test_stored_build import FIXTURE, OPTIONS
from tests.support import files_in, records_of

pytestmark = [pytest.mark.versions, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def spark(java, tmp_path_factory):
    with (
        closing(Launcher(tmp_path_factory.mktemp("server"))) as launcher,
        start_engine(EngineOptions(engine="spark", remote=connect_server(launcher))) as engine,
    ):
        yield engine.spark


def comment_of_label(spark, schema):
    return next(each.description for each in spark.catalog.listColumns(f"{schema}.probes") if each.name == "label")


def test_sql_follows_builds_appends_and_removals(spark, tmp_path, yesterday, appended):
    folder = tmp_path / "night's tables #1"
    job = {"register": "nightly", "spark": spark}
    assert pope_spark.build(yesterday.input, folder, **job)["input"]["writer"] == "files"
    listed = {each.name: each for each in spark.catalog.listTables("nightly")}
    assert sorted(listed) == sorted([*TABLES, "runs"])
    assert all(each.tableType == "EXTERNAL" and each.description for each in listed.values())
    assert comment_of_label(spark, "nightly") == "The right answer: yes or no"
    assert spark.table("nightly.probes").count() == len(yesterday.tables["probes"])
    assert len(list(folder.glob("probes/_delta_log/*.json"))) == 2  # registering took no commit

    before = files_in(folder)
    assert pope_spark.build(yesterday.input, folder, **job)["unchanged"]
    assert files_in(folder) == before

    assert pope_spark.build(appended.input, folder, append=True, **job)["probes_fingerprint"] == appended.fingerprint
    assert spark.table("nightly.probes").count() == len(appended.tables["probes"])
    of_one_image = "SELECT * FROM nightly.probes WHERE image = '11.jpg'"
    assert spark.sql(of_one_image).count() == 18
    pope_spark.remove(tables=folder, images=["11.jpg"])
    assert spark.sql(of_one_image).count() == 0

    pope_spark.curate(tables=folder, output=tmp_path / "set", size=60, register="curated", spark=spark)
    assert spark.table("curated.probes").count() == 60

    shutil.rmtree(folder)
    pope_spark.build(yesterday.input, folder, **job)
    assert spark.table("nightly.probes").count() == len(yesterday.tables["probes"])


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_a_name_that_is_taken_is_refused_before_any_work(spark, tmp_path, yesterday, kind):
    schema = f"taken_by_{kind.lower()}"
    spark.sql(f"CREATE SCHEMA {schema}")
    spark.sql(f"CREATE {kind} {schema}.probes AS SELECT 7 AS mine")
    with pytest.raises(InputError, match=f"has {schema}.probes already"):
        pope_spark.build(yesterday.input, tmp_path / "out", register=schema, spark=spark)
    assert [each.name for each in spark.catalog.listTables(schema)] == ["probes"]
    assert spark.table(f"{schema}.probes").collect()[0]["mine"] == 7
    assert not (tmp_path / "out").exists()


def test_a_dry_run_registers_nothing(spark, tmp_path, yesterday):
    pope_spark.build(yesterday.input, tmp_path / "out", register="dry", dry_run=True, spark=spark)
    assert not spark.catalog.databaseExists("dry")


def test_the_first_releases_folder_gets_its_comments_and_goes_on(spark, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "build")
    pope_spark.build(records_of(f="cat"), folder, append=True, register="earlier", spark=spark, **OPTIONS)
    assert comment_of_label(spark, "earlier") == "The right answer: yes or no"
    result = pope_spark.build(records_of(g="dog"), folder, append=True, **OPTIONS)
    assert spark.table("earlier.probes").count() == sum(result["counts"]["probes"].values())


def test_the_command_line_starts_spark_with_a_metastore_that_lasts(java, launcher, tmp_path, yesterday):
    metastore = f"spark.hadoop.javax.jdo.option.ConnectionURL=jdbc:derby:{tmp_path}/metastore;create=true"
    words = ("--input", yesterday.input, "--register", "main")
    variables = {"PYSPARK_SUBMIT_ARGS": f"--conf '{metastore}' pyspark-shell", "PYTHONPATH": ROOT}
    assert launcher.build(*words, "--output", tmp_path / "one", **variables).result()["engine"] == "spark"
    other = launcher.build(*words, "--output", tmp_path / "other", **variables)
    assert (other.status(), f"at file:{tmp_path}/one/" in other.err) == (2, True)
