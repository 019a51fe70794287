"""Paths and URLs."""

import pytest


@pytest.mark.parametrize("path", ["dbfs:/pope/out", "adl:/out", "s3:/bucket/out", "nothing://host/out"])
def test_an_unknown_scheme_is_not_a_local_folder(cli, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    assert cli("report", "--scores", path, "--output", "a.html").status == 2
    assert cli("build", "--input", "a.jsonl", "--output", path).status == 2
    assert not list(tmp_path.iterdir())
