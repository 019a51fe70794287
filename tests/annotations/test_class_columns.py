"""Tables with one column for each class."""

import pandas as pd
import pytest


def test_roboflows_classes_csv(cases, counted):
    assert counted(cases / "other-tools/classes.csv").items() >= {"dog": 2, "cat": 1}.items()
    assert counted.result["counts"]["images"] == 2


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx", "jsonl", "frame"])
def test_a_column_for_each_class(counted, tmp_path, kind):
    frame = pd.DataFrame({"File Name": ["a", "b"], "width": [640, 1], "Traffic Light": [1, 1], "cat": [False, True]})
    path = tmp_path / f"a.{kind}"
    save = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
    save.get(kind, lambda path: frame.to_json(path, orient="records", lines=True))(path)
    assert counted(frame if kind == "frame" else path) == {"Traffic Light": 2, "cat": 1}


def test_an_empty_cell_among_zeros_is_unknown(sail, write, open_on, read_labels):
    source = open_on(sail, write("a.csv", "image,cat,dog\na,1,\nb,0,1\n"))
    assert (source.negatives, read_labels(source, column="absent")) == ("verified", {"a": [], "b": ["cat"]})
