"""`--separator`, and the warning about names that look like lists."""

import pandas as pd


def test_names_with_spaces_between(cases, counted, caplog):
    counted(cases / "space-separated/labels.csv")
    assert "look like lists with spaces" in caplog.text
    assert len(counted(cases / "space-separated/labels.csv", separator="space")) == 4


def test_lists_that_were_stored_as_text(engine, open_on, read_labels, tmp_path):
    pd.DataFrame({"image": ["a", "b"], "objects": ["['hot dog', 'cat']", "['cat']"]}).to_parquet(tmp_path / "a.parquet")
    expected = {"a": ["cat", "hot dog"], "b": ["cat"]}
    for labels in (
        read_labels(tmp_path / "a.parquet", separator=","),
        read_labels(open_on(engine, tmp_path / "a.parquet", separator=",")),
    ):
        assert {image: list(filter(None, names)) for image, names in labels.items()} == expected


def test_unsplit_lists_cause_a_warning(counted, caplog):
    counted(pd.DataFrame({"image": ["a", "b"], "objects": ["['hot dog', 'cat']", "['cat']"]}))
    assert "look like lists with commas" in caplog.text
