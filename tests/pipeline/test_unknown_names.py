"""A name that may be in an image is never its "no", and input that cannot prove a "no" is refused."""

import json
import random
from collections import defaultdict

import pytest

import pope_spark
from pope_spark import InputError
from pope_spark.commands.build.summary import summarize
from pope_spark.rules.word_forms import form_groups
from tests.support import boxed, probes_of, records_of, rows_of, write_csv

NAMES = ["ant", "bee", "cat", "eel", "fox", "gnu", "hen", "owl"]
ONE_PAIR = {"pairs_per_image": 1}
WIDE_DOG = "\uff44\uff4f\uff47"
COCO_PARTS = ("categories", "name"), ("images", "file_name")


def asked(folder, image, label):
    return {probe.object for probe in probes_of(folder) if (probe.image, probe.label) == (image, label)}


def with_dogs(count=12):
    """Dog is the commonest name, so `popular` asks about it wherever it may."""
    return [{"image": f"d{n}", "objects": ["dog", NAMES[n % 8]]} for n in range(count)]


@pytest.mark.parametrize("other", ["dogs", "dog.", WIDE_DOG, '"Dog"', "dog\u200b", "d\xadog", "dog\u3002", "_dog"])
def test_forms_of_a_name(other):
    assert form_groups(["cat", "dog", other.lower()]) == [sorted(["dog", other.lower()])]


def test_names_that_differ_in_meaning():
    assert form_groups(["c", "c++", "1.5 l", "15 l", "ca", "cá", "कल", "काल", "?", "!", "glas", "glass"]) == []


def test_a_form_of_a_present_name_is_no_negative_and_stays_a_name(build, tmp_path):
    build([*with_dogs(), *records_of(x="dogs", y="dog.", z="ant")], tmp_path, **ONE_PAIR)
    assert "dog" in asked(tmp_path, "z", "no")
    assert not (asked(tmp_path, "x", "no") | asked(tmp_path, "y", "no")) & {"dog", "dogs", "dog."}
    assert {("dog", 12), ("dogs", 1), ("dog.", 1)} < set(rows_of(tmp_path, "frequencies", "object", "image_count"))

    # The batch has the singular too, so that it has not lost it.
    build(records_of(late="Dogs!", other="dog", control="bee"), tmp_path, append=True, **ONE_PAIR)
    assert "dog" in asked(tmp_path, "control", "no") - asked(tmp_path, "late", "no")


def test_rows_that_say_no_or_have_a_low_score(build, tmp_path):
    rows = [
        {"image": f"i{n}", "object": name, "label": label}
        for n in range(8)
        for name, label in (("dog", "yes"), (NAMES[n], "no"))
    ]
    result = build(rows, tmp_path / "verdicts", **ONE_PAIR)
    assert {(probe.image, probe.object, probe.label) for probe in probes_of(tmp_path / "verdicts")} == {
        tuple(row.values()) for row in rows
    }
    assert "verified" in summarize(result)

    rows = [{"image": each["image"], "object": name, "score": 0.9} for each in with_dogs() for name in each["objects"]]
    rows += [{"image": "x", "object": "dog", "score": 0.01}, {"image": "x", "object": "ant", "score": 0.9}]
    with pytest.raises(InputError, match="min_score"):
        build(rows, tmp_path / "scores", **ONE_PAIR)
    build(rows, tmp_path / "scores", min_score=0.5, **ONE_PAIR)
    assert asked(tmp_path / "scores", "x", "yes") == {"ant"}
    assert "dog" not in asked(tmp_path / "scores", "x", "no")


def test_absences_are_verified_only_where_most_images_have_some(build, tmp_path):
    records = with_dogs()
    records[0]["absent"] = ["owl"]
    build(records, tmp_path, **ONE_PAIR)
    assert len({probe.image for probe in probes_of(tmp_path)}) == 12
    for record in records[:7]:
        record["absent"] = ["owl"]
    build(records, tmp_path, **ONE_PAIR)
    assert {probe.object for probe in probes_of(tmp_path) if probe.label == "no"} == {"owl"}


def test_an_object_that_where_leaves_out_is_unknown_also_after_ingest(build, sail, tmp_path):
    rows = [{"image": each["image"], "object": name, "size": 0.5} for each in with_dogs() for name in each["objects"]]
    rows += [{"image": "x", "object": "dog", "size": 0.001}, {"image": "x", "object": "ant", "size": 0.5}]
    rows += [{"image": "only small", "object": "cat", "size": 0.001}]
    result = build(rows, tmp_path / "direct", where="size > 0.01", **ONE_PAIR)
    assert "dog" not in asked(tmp_path / "direct", "x", "no") | asked(tmp_path / "direct", "x", "yes")
    assert result["counts"]["images"] == 13
    pope_spark.ingest(rows, tmp_path / "table", where="size > 0.01", spark=sail.spark)
    assert (
        build(tmp_path / "table", tmp_path / "later", **ONE_PAIR)["probes_fingerprint"] == result["probes_fingerprint"]
    )


def test_an_image_without_annotations_is_no_unless_verified(build, tmp_path):
    records = [
        *records_of(a="dog", b="dog cat", c="cat", blank=""),
        {"image": "checked", "objects": [], "absent": ["dog"]},
    ]
    build(records, tmp_path, strategies="balanced")
    assert {probe.image for probe in probes_of(tmp_path)} <= set("abc")
    build(records, tmp_path, strategies="balanced", negatives="verified")
    assert {probe.image for probe in probes_of(tmp_path) if probe.label == "no"} == {"checked"}


def test_an_object_with_an_unknown_instance_is_not_counted(build, tmp_path):
    records = [boxed(f"i{n}", dog=list(range(1 + n % 2))) for n in range(8)]
    records[0]["unknown_objects"] = records[1]["unknown_objects"] = ["dog"]
    build(records, tmp_path, strategies="count")
    assert {probe.image for probe in probes_of(tmp_path)} == {f"i{n}" for n in range(2, 8)}


def test_free_text_is_refused_until_negatives_are_typed(build, tmp_path):
    chance = random.Random(0)
    records = [
        {"image": str(n), "objects": [name + chance.choice(["", "s"]) for name in chance.sample(NAMES, 3)]}
        for n in range(60)
    ]
    with pytest.raises(InputError, match=r'(?s)free text.*`negatives="unannotated"`'):
        build(records, tmp_path)
    build(records, tmp_path, negatives="unannotated")
    present = {record["image"]: {name.rstrip("s") for name in record["objects"]} for record in records}
    assert all((p.object.rstrip("s") in present[p.image]) == (p.label == "yes") for p in probes_of(tmp_path))


@pytest.mark.parametrize("strategies", ["popular", "count"])
def test_a_scene_graph_cannot_prove_an_absence(build, shared, tmp_path, strategies):
    with pytest.raises(InputError, match='`negatives="unannotated"`'):
        build(shared / "formats" / "gqa", tmp_path, strategies=strategies)


def test_two_inputs_whose_one_id_has_two_sizes(build, tmp_path):
    def coco(name, width):
        document = {
            "images": [{"id": 1, "file_name": "1.jpg", "width": width, "height": 10}],
            "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}, {"id": 3, "name": "owl"}],
            "annotations": [{"image_id": 1, "category_id": 1 + width // 20, "bbox": [0, 0, 5, 5]}],
        }
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    with pytest.raises(InputError, match=r"'1\.jpg' has two sizes"):
        build([coco("a.json", 10), coco("b.json", 20)], tmp_path / "out")


def test_wordnet_bars_synonyms_ancestors_and_descendants(build, sail, wordnet, tmp_path):
    records = [{"image": f"p{n}", "objects": ["person", "couch", "poodle", NAMES[n]]} for n in range(8)]
    records += records_of(x="women sofa dog", control="kite")
    options = {"strategies": "popular", "min_objects": 1, "hierarchy": wordnet}
    build(records, tmp_path, pairs_per_image=3, **options)
    assert asked(tmp_path, "control", "no") == {"couch"}
    assert asked(tmp_path, "x", "no") == {"ant", "bee", "cat"}
    assert pope_spark.verify(tables=tmp_path, annotations=records, spark=sail.spark)["passed"]


def test_a_folder_that_is_not_wordnet(build, tmp_path):
    write_csv(tmp_path / "notes.csv", ["a"], [])
    with pytest.raises(InputError, match=r"no folder of WordNet, which has index\.noun"):
        build(with_dogs(), tmp_path / "out", hierarchy=tmp_path)


def test_wordnet_on_tags_from_captions(build, shared, wordnet, tmp_path):
    """The figure of docs/guides/tag-data.md."""
    coco = json.loads((shared / "coco" / "instances_val2017_rebuilt.json").read_text())
    names, files = ({each["id"]: each[key] for each in coco[part]} for part, key in COCO_PARTS)
    truth = defaultdict(set)
    for box in coco["annotations"]:
        truth[files[box["image_id"]]].add(names[box["category_id"]])
    options = {"strategies": "adversarial", "negatives": "unannotated", "hierarchy": wordnet}
    build(shared / "tags" / "coco-val2017-caption-tags.jsonl", tmp_path, **options)
    negatives = [probe for probe in probes_of(tmp_path) if probe.label == "no"]
    is_false = [probe.object in truth[probe.image] for probe in negatives if probe.object in names.values()]
    assert sum(is_false) <= 0.17 * len(is_false)
    assert len(is_false) > 2_000
    assert sum(probe.fallback for probe in negatives) < 0.01 * len(negatives)
