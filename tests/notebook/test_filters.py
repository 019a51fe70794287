"""Reading only some rows of a run."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark import InputError
from pope_spark.arrays import parquet_filter
from pope_spark.arrays.parquet_filter import RowFilter
from pope_spark.kernels.image_sample import FirstImages
from pope_spark.rules.draws import image_hash
from tests.conftest import ROOT


def ordered(frame):
    return frame.sort_values(list(frame.columns)).reset_index(drop=True)


def test_filters_give_what_pandas_gives(build, tmp_path):
    run = pope_spark.open_run(build(ROOT / "examples/annotations.jsonl", tmp_path, splits="train=0.5,test=0.5"))
    whole, images = run.pandas("probes"), ["park_01.jpg", "slope_03.jpg", "none"]
    for filters, condition in [
        ({"split": "test"}, "split == 'test'"),
        ({"split": "all", "image": images}, "image in @images"),
        ({"image": images[0], "strategy": "random"}, "image == 'park_01.jpg' and strategy == 'random'"),
    ]:
        expected = whole.query(condition)
        assert 0 < len(expected) < len(whole)
        for columns in (list(whole.columns), ["strategy"], ["image"]):
            assert ordered(run.pandas("probes", columns, **filters)).equals(ordered(expected[columns]))
    assert run.arrow("probes", image="none").schema == run.arrow("probes").schema
    assert run.pandas("skipped", image="park_06.jpg")["reason"].tolist() == ["too_few_objects"]
    file = pq.ParquetFile(next((tmp_path / "probes").rglob("*.parquet")))
    for name in ("image", "split"):
        statistics = file.metadata.row_group(0).column(file.schema.names.index(name)).statistics
        values = file.read_row_group(0)[name].to_pylist()
        assert (statistics.min, statistics.max) == (min(values), max(values))


@pytest.mark.parametrize(
    ("table", "filters", "message"),
    [
        ("probes", {"split": "test"}, "has no split 'test'. It has none"),
        ("frequencies", {"image": "a"}, "frequencies has no image to filter by"),
        ("probes", {"image": 1.5}, "must be an image's id"),
    ],
)
def test_bad_filters(run, table, filters, message):
    with pytest.raises(InputError, match=message):
        run.arrow(table, **filters)


@pytest.mark.parametrize(("has_statistics", "groups_read"), [(True, [1, 1]), (False, [0, 1, 1, 2])])
def test_only_the_row_groups_that_may_fit_are_read(tmp_path, monkeypatch, has_statistics, groups_read):
    rows = pa.table({"image": ["a", "b", None, "c", "é", "é", "ü", "ü", "ü"], "slot": range(9)})
    pq.write_table(rows, tmp_path / "rows.parquet", row_group_size=3, write_statistics=has_statistics)
    read, read_parquet = [], parquet_filter.read_parquet

    def noting(*arguments, row_groups, **options):
        read.extend(row_groups)
        return read_parquet(*arguments, row_groups=row_groups, **options)

    monkeypatch.setattr(parquet_filter, "read_parquet", noting)
    monkeypatch.setattr(parquet_filter, "_BATCH_ROWS", 2)
    with pa.OSFile(str(tmp_path / "rows.parquet")) as source:
        found = pa.Table.from_batches(parquet_filter.read_matching(source, rows.schema, RowFilter({"image": ["é"]})))
    assert found.to_pydict() == {"image": ["é", "é"], "slot": [4, 5]}
    assert sorted(read) == groups_read


def test_a_sample_has_all_the_rows_of_its_images_from_files_with_the_same_ids(tmp_path):
    images = [f"{number % 40}.jpg" for number in range(120)]
    sample, found = FirstImages({"label": ["no"]}, count=5, salt=-(2**63)), []
    for first in (0, 1000):
        labels = ["yes" if image == "7.jpg" or row % 3 == 0 else "no" for row, image in enumerate(images)]
        rows = pa.table({"image": images, "label": labels, "row": range(first, first + 120)})
        pq.write_table(rows, tmp_path / "rows.parquet", row_group_size=7)
        with pa.OSFile(str(tmp_path / "rows.parquet")) as source:
            found += pa.Table.from_batches(parquet_filter.read_matching(source, rows.schema, sample)).to_pylist()
    assert sample.images == sorted(set(images) - {"7.jpg"}, key=image_hash)[:5]
    wanted = [row for row, image in enumerate(images) if image in sample.images and row % 3]
    assert [each["row"] for each in found if each["image"] in sample.images] == wanted + [row + 1000 for row in wanted]
