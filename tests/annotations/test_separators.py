"""`--separator`, and the refusal of names that look like lists."""

import csv
import json

import pandas as pd
import pytest

from pope_spark.annotations.tables.separators import refuse_lists
from pope_spark.errors import InputError


def test_names_with_spaces_between(cases, counted):
    with pytest.raises(InputError, match="look like lists with spaces"):
        counted(cases / "space-separated/labels.csv")
    assert len(counted(cases / "space-separated/labels.csv", separator="none")) == 3
    assert len(counted(cases / "space-separated/labels.csv", separator="space")) == 4


def test_lists_that_were_stored_as_text(engine, open_on, read_labels, tmp_path):
    pd.DataFrame({"image": ["a", "b"], "objects": ["['hot dog', 'cat']", "['cat']"]}).to_parquet(tmp_path / "a.parquet")
    expected = {"a": ["cat", "hot dog"], "b": ["cat"]}
    for labels in (
        read_labels(tmp_path / "a.parquet", separator=","),
        read_labels(open_on(engine, tmp_path / "a.parquet", separator=",")),
    ):
        assert {image: list(filter(None, names)) for image, names in labels.items()} == expected


@pytest.mark.parametrize(
    ("names", "between"),
    [
        (["dog", "traffic light", "cat", "dog traffic light", "cat dog"], "spaces"),
        (["clear forest", "haze forest road", "clear road", "haze water", "clear forest water"], "spaces"),
        (["dog;cat", "cat", "cup;dog"], "semicolons"),
        (["dog+cat", "cat+cup"], "plus signs"),
    ],
)
def test_lists_are_refused(names, between):
    with pytest.raises(InputError, match=f"lists with {between}"):
        refuse_lists("a.csv", names)


def test_real_vocabularies_pass_and_their_lists_do_not(shared):
    def categories(path):
        return [each["name"] for each in json.loads(path.read_text())["categories"]]

    vocabularies = [categories(shared / "coco/instances_val2017_rebuilt.json"), ["golf ball", "tennis ball", "dog"]]
    vocabularies.append([name.replace("_", " ") for name in categories(shared / "formats/lvis/lvis_val_100.json")])
    for path in (shared / "formats/openimages").glob("*class*.csv"):
        vocabularies.append([row[1] for row in csv.reader(path.read_text().splitlines())])
    assert len(vocabularies) > 3
    for names in vocabularies:
        refuse_lists("real", names)
    joined = pd.read_parquet(shared / "coco/trainval.parquet")["objects"][:300].map(" ".join).unique()
    with pytest.raises(InputError, match="--separator space"):
        refuse_lists("joined", list(filter(None, joined)))
