"""What `--register` decides without a catalog. tests/cluster/test_register.py has the rest."""

import pytest

from pope_spark.files.location import Location
from pope_spark.storage.register import _is_same_place
from tests.support import records_of, write_jsonl


@pytest.mark.parametrize(
    ("in_catalog", "table", "is_same"),
    [
        ("file:/data/a b/probes", "/data/a b/probes", True),
        ("file:/data/probes2", "/data/probes", False),
        ("hdfs://host:8020/data/probes", "/data/probes", False),
        ("hdfs://host:8020/data/probes", "hdfs:///data/probes", True),
        ("hdfs://host:8020/data/probes", "hdfs://other:8020/data/probes", False),
        ("s3://bucket/probes/", "s3a://bucket/probes", True),
        ("s3a://other/probes", "s3://bucket/probes", False),
    ],
)
def test_a_location_is_recognised_in_the_catalogs_spelling(in_catalog, table, is_same):
    assert _is_same_place(in_catalog, Location.parse(table)) == is_same


@pytest.mark.parametrize(
    ("output", "schema", "message"),
    [("out", "main", "needs --engine spark"), ("catalog:a", "b", "in the catalog already"), ("out", "", "no schema")],
)
def test_what_cannot_be_registered_is_refused(cli, tmp_path, monkeypatch, output, schema, message):
    monkeypatch.chdir(tmp_path)
    source = write_jsonl(tmp_path / "in.jsonl", records_of(a="ant bee cat", b="dog eel fox"))
    outcome = cli("build", "--input", source, "--output", output, "--register", schema)
    assert (outcome.status, message in outcome.err, list(tmp_path.iterdir())) == (2, True, [source])
