"""`--stats-from`, `--append` and `verify`."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark import InputError
from tests.support import probes_of, records_of, rows_of, write_csv, write_jsonl

# Frequencies: person 3, dog 2, then ball, car, cat and sofa 1. Dog's partners: person 2, ball 1.
FIRST = records_of(a="person dog ball", b="person dog", c="person car", d="cat sofa", empty="")
OPTIONS = {"strategies": "popular,adversarial", "pairs_per_image": 1, "positives": "first"}


@pytest.fixture
def build(sail, tmp_path):
    def run(records, folder="out", spark=sail.spark, **options):
        source = write_jsonl(tmp_path / "in.jsonl", records)
        return pope_spark.build(source, tmp_path / folder, spark=spark, **OPTIONS | options)

    return run


def negatives(folder, image):
    return {p.strategy: (p.object, p.fallback) for p in probes_of(folder) if (p.image, p.label) == (image, "no")}


def test_append_samples_new_images_with_the_stored_statistics(engine, build, tmp_path, caplog):
    build(FIRST)
    out = tmp_path / "out"
    before, statistics = probes_of(out), rows_of(out, "frequencies")
    more = records_of(e="DOG person", f="yak", empty="cat", c="person car dog", b="person dog", g="")
    result = build(more, append=True, spark=engine.spark)

    # Both of c's pairs had the negative "dog".
    assert [probe for probe in probes_of(out) if probe.image in "abcd"] == [p for p in before if p.image != "c"]
    assert rows_of(out, "frequencies") == statistics
    assert negatives(out, "e") == {"popular": ("ball", False), "adversarial": ("ball", False)}
    assert negatives(out, "f") == {"popular": ("person", False), "adversarial": ("person", True)}
    assert negatives(out, "empty")["adversarial"] == ("sofa", False)
    assert rows_of(out, "skipped", "image") == [("g",)]
    counts = result["counts"]
    assert (counts["images_already_probed"], counts["images_contradicted"]) == (2, 1)
    assert (counts["probes"]["popular"], counts["probes_added"]["popular"]) == (12, 6)
    assert "'c' (dog)" in caplog.text


def test_a_repeated_append_adds_nothing_and_the_run_verifies(sail, build, tmp_path):
    build(FIRST)
    assert build(FIRST, append=True)["unchanged"]
    more = records_of(e="dog", f="cat")
    first = build(more, append=True)
    assert build(more, append=True) == first | {"unchanged": True}
    assert build(FIRST + more, append=True)["counts"]["probes_added"] == {"popular": 0, "adversarial": 0}
    assert len(probes_of(tmp_path / "out")) == 24
    assert pope_spark.verify(tables=tmp_path / "out", annotations=tmp_path / "in.jsonl", spark=sail.spark)["passed"]


def test_an_append_keeps_an_exclusion_list_that_misses_the_new_images(build, tmp_path):
    excluded = write_csv(tmp_path / "excluded.csv", ["image"], [["a"]])
    build(FIRST, exclude_images=excluded)
    build(records_of(e="dog"), append=True, exclude_images=excluded)
    assert {probe.image for probe in probes_of(tmp_path / "out")} == set("bcde")


def test_append_starts_a_folder_and_refuses_other_settings_and_balanced(build):
    assert build(FIRST, append=True)["probes_fingerprint"] == build(FIRST, folder="whole")["probes_fingerprint"]
    with pytest.raises(InputError, match="`seed` was 0 and is now 1"):
        build(FIRST, append=True, seed=1)
    with pytest.raises(InputError, match="balanced"):
        build(FIRST, append=True, strategies="balanced")


def test_stats_from_fails_only_where_a_cut_ranking_runs_out(sail, build, tmp_path):
    pope_spark.stats(write_jsonl(tmp_path / "all.jsonl", FIRST), tmp_path / "stats", max_rank=1, spark=sail.spark)
    # Car has just one partner, so its stored ranking is whole.
    build(records_of(x="dog", y="car person"), stats_from=tmp_path / "stats")
    assert negatives(tmp_path / "out", "x")["adversarial"] == ("person", False)
    assert negatives(tmp_path / "out", "y")["adversarial"] == ("dog", True)
    for options in ({"stats_from": tmp_path / "stats", "max_change": 1}, {"append": True}):
        with pytest.raises(InputError, match=r"image 'z' needs a ranking beyond where `max_rank` cut"):
            build(records_of(z="dog person"), **options)


def test_stats_from_honours_this_runs_exclusions(build, tmp_path):
    build(FIRST, folder="stats")
    build(
        records_of(x="dog"),
        stats_from=tmp_path / "stats",
        exclude_objects=write_csv(tmp_path / "x.csv", ["name"], [["person"]]),
    )
    assert negatives(tmp_path / "out", "x") == {"popular": ("ball", False), "adversarial": ("ball", False)}


def test_stats_from_refuses_other_synonyms(build, tmp_path):
    build(FIRST, folder="stats")
    synonyms = write_csv(tmp_path / "synonyms.csv", ["alias", "name"], [["sofa", "cat"]])
    with pytest.raises(InputError, match="other `synonyms`"):
        build(FIRST, stats_from=tmp_path / "stats", synonyms=synonyms)


def test_num_images_counts_only_absences_that_the_statistics_have(build, tmp_path):
    build(FIRST, folder="stats")
    records = [{"image": f"y{number}", "objects": ["dog"], "absent": ["yak"]} for number in range(9)]
    records.append({"image": "x", "objects": ["yak"], "absent": ["cat"]})
    build(records, stats_from=tmp_path / "stats", negatives="verified", num_images=1)
    assert negatives(tmp_path / "out", "x")["popular"] == ("cat", False)


def test_an_append_trims_as_its_base_did(build, tmp_path):
    options = {
        "stats_scope": "chosen",
        "min_frequency": 2,
        "exclude_images": write_csv(tmp_path / "x.csv", ["image"], ["c"]),
    }
    build(records_of(a="dog", b="cat", c="dog cat"), **options)
    build(records_of(d="dog", e="yak", f="yak", g="owl"), append=True, **options)
    assert {probe.image for probe in probes_of(tmp_path / "out")} == set("abdef")


def test_an_append_of_nothing_succeeds_and_warns_of_images_that_come_again(build, caplog):
    build(FIRST)
    assert build(records_of(empty="", quiet=""), append=True)["counts"]["probes_added"]["popular"] == 0
    assert "1 image was skipped earlier, and came again" in caplog.text


def test_an_append_refuses_other_thresholds_and_verifies_across_filters(sail, build, tmp_path):
    build(FIRST, where="image < 'd'")
    coco = {"images": [{"id": 1, "file_name": "z", "width": 1, "height": 1}], "categories": [{"id": 1, "name": "dog"}]}
    coco["annotations"] = [{"image_id": 1, "category_id": 1, "area": 1}]
    source = write_jsonl(tmp_path / "coco.json", [coco])
    with pytest.raises(InputError, match=r"`min_area` was 0\.0 and is now 0\.5"):
        pope_spark.build(source, tmp_path / "out", append=True, min_area=0.5, spark=sail.spark, **OPTIONS)
    build(FIRST, where="image >= 'd'", append=True)
    assert pope_spark.verify(tables=tmp_path / "out", annotations=tmp_path / "in.jsonl", spark=sail.spark)["passed"]


def failed_checks(cli, tmp_path):
    outcome = cli("verify", "--tables", tmp_path / "out", "--annotations", tmp_path / "in.jsonl", "--json")
    failed = {name for name, check in outcome.json["checks"].items() if not check["passed"]}
    assert outcome.status == (3 if failed else 0)
    return failed


def test_verify_notices_changed_annotations(build, cli, tmp_path):
    build(FIRST)
    assert failed_checks(cli, tmp_path) == set()
    write_jsonl(tmp_path / "in.jsonl", [*FIRST[:3], *records_of(d="cat sofa person", empty="")])
    assert failed_checks(cli, tmp_path) == {"labels", "input_fingerprint"}


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda rows: rows[1:], {"pairs", "probes_fingerprint"}),
        (lambda rows: [*rows, rows[0]], {"pairs", "repeats", "probes_fingerprint"}),
        (lambda rows: [rows[0] | {"question": "Why?"}, *rows[1:]], {"probes_fingerprint"}),
        (lambda rows: [rows[0] | {"object": "yeti"}, *rows[1:]], {"labels", "probes_fingerprint"}),
    ],
)
def test_verify_notices_damaged_probes(build, cli, tmp_path, damage, expected):
    build(FIRST)
    file = max((tmp_path / "out" / "probes").glob("*/strategy=popular/*.parquet"), key=lambda path: path.stat().st_size)
    table = pq.read_table(file)
    pq.write_table(pa.Table.from_pylist(damage(table.to_pylist()), table.schema), file)
    assert failed_checks(cli, tmp_path) == expected


def test_a_list_of_exclusions_that_matches_nothing_is_named(sail, tmp_path, caplog):
    source = write_jsonl(tmp_path / "a.jsonl", records_of(a="dog cat kite", b="car bus fox", c="owl elk emu"))
    (tmp_path / "right.txt").write_text("a\n")
    (tmp_path / "unrelated.txt").write_text("images/z.jpg\n")
    lists = [tmp_path / "right.txt", tmp_path / "unrelated.txt"]
    pope_spark.build(source, tmp_path / "out", exclude_images=lists, spark=sail.spark)
    (warning,) = [line for line in caplog.messages if "none of the" in line]
    assert "unrelated.txt, such as 'images/z.jpg'" in warning
    (tmp_path / "unrelated.txt").write_text("images/b.jpg\n")
    with pytest.raises(InputError, match=r'would match .* under `match_images="stem"`'):
        pope_spark.build(source, tmp_path / "out", exclude_images=lists, spark=sail.spark)
