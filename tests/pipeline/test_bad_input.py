"""Input that the pipeline refuses. The readers' own refusals are tested with them."""

import pytest

import pope_spark
from pope_spark import InputError
from tests.support import files_in, records_of, rows_of, write_jsonl

GOOD = records_of(a="ant bee cat", b="dog eel fox", c="ant dog gnu")


def test_a_null_id_is_located_alike_on_both_engines(engine, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [*GOOD, {"image": None, "objects": ["ant"]}])
    with pytest.raises(InputError, match=r"in\.jsonl, line 4: this row has no image id\.\n1 row is bad"):
        pope_spark.build(source, tmp_path / "out", spark=engine.spark)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        (records_of(big="a b c d"), {"max_objects": 3}, r"line 4: image 'big' has over 3 objects \(`max_objects`\)"),
        (records_of(a="yak"), {"max_objects": 3}, r"line 1: image 'a' has over 3 objects"),
        (records_of(long="x" * 257), {}, r"line 4: image 'long' has a name of over 256 .*`max_name_length`"),
        ([], {"max_names": 6}, r"7 names, and `max_names` is 6"),
        ([], {"min_objects": 4}, r"in\.jsonl: no usable image\. 3 images have fewer than 4 objects"),
        ([], {"min_frequency": 9}, r"no usable image"),
        ([], {"num_images": 4}, r"`num_images` is 4, but only 3"),
        (records_of(full="ant bee cat dog eel"), {}, r"line 4: image 'full' leaves too few of the 7 names"),
        (records_of(b="ant"), {"positives": "first"}, r"image 'b' has several rows"),
        ([], {"template": "Is it there?"}, r"\{object\}"),
        (
            [],
            {"strategies": "popular,hard", "seed": -1},
            r"`strategies` must .* not 'popular,hard'.*\n`seed` must .* not -1",
        ),
        ([], {"pairs_per_object": "most"}, r"`pairs_per_object` must .* not 'most'"),
    ],
)
def test_a_refusal_leaves_the_earlier_output_as_it_was(sail, tmp_path, extra, options, message):
    pope_spark.build(write_jsonl(tmp_path / "in.jsonl", GOOD), tmp_path / "out", spark=sail.spark)
    before = files_in(tmp_path / "out")
    with pytest.raises(InputError, match=message):
        pope_spark.build(
            write_jsonl(tmp_path / "in.jsonl", GOOD + extra), tmp_path / "out", spark=sail.spark, **options
        )
    assert files_in(tmp_path / "out") == before


@pytest.mark.parametrize("command", [pope_spark.build, pope_spark.stats])
def test_forgiven_rows_are_recorded_and_their_images_left_out_whole(sail, tmp_path, command):
    bad = [{"image": " ", "objects": ["owl"]}, *records_of(big="p q r s t", long="yak"), *records_of(long="x" * 300)]
    source = write_jsonl(tmp_path / "in.jsonl", [bad[3], *GOOD, *bad[:3]])
    with pytest.raises(InputError, match="3 rows are bad, and `max_bad_rows` is 2"):
        command(source, tmp_path / "out", max_objects=4, max_bad_rows=2, spark=sail.spark)
    command(source, tmp_path / "out", max_objects=4, max_bad_rows=3, spark=sail.spark)
    assert set(rows_of(tmp_path / "out", "skipped", "image", "reason")) == {
        ("big", "bad_row"), ("long", "bad_row"), (None, "bad_row")
    }  # fmt: skip
    assert len(rows_of(tmp_path / "out", "frequencies")) == 7


def test_an_exhausted_image_can_be_skipped_under_every_strategy(sail, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", GOOD + records_of(full="ant bee cat dog eel"))
    pope_spark.build(source, tmp_path / "out", on_exhausted="skip", spark=sail.spark)
    assert rows_of(tmp_path / "out", "skipped", "image", "reason") == [("full", "too_few_negatives")]
    assert set(rows_of(tmp_path / "out", "probes", "image")) == {("a",), ("b",), ("c",)}


def test_two_inputs_that_share_ids_are_merged_with_a_warning(sail, tmp_path, caplog):
    sources = [write_jsonl(tmp_path / "1.jsonl", GOOD), write_jsonl(tmp_path / "2.jsonl", records_of(a="ant dog"))]
    result = pope_spark.stats(sources, tmp_path / "out", spark=sail.spark)
    assert (result["counts"]["images"], result["counts"]["images_merged"]) == (3, 1)
    assert ("ant", "dog", 2) in rows_of(tmp_path / "out", "cooccurrence", "anchor", "object", "image_count")
    assert "in more than one input, such as 'a'" in caplog.text


def test_stats_refuses_a_folder_with_probes(sail, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", GOOD)
    pope_spark.build(source, tmp_path / "out", spark=sail.spark)
    with pytest.raises(InputError, match="holds probes"):
        pope_spark.stats(source, tmp_path / "out", spark=sail.spark)


def test_the_output_may_not_lie_in_the_input(sail, tmp_path):
    write_jsonl(tmp_path / "in.jsonl", GOOD)
    with pytest.raises(InputError, match="lies in the input"):
        pope_spark.build(tmp_path, tmp_path / "out", spark=sail.spark)
