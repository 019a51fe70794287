"""`curate --extend`: a release keeps its questions as its source grows."""

import shutil

import pytest

import pope_spark
from pope_spark.errors import InputError
from tests.curation.scenes import SPLITS, TEMPLATES, by_the_rule, groups_in, rows_in, scenes, skews_in
from tests.support import probes_of

MIX = {"random": 0.4, "adversarial": 0.3, "balanced": 0.2, "count": 0.1}
FIRST = {"mix": MIX, "size": {"test": 80, "train": 120}}
LARGER = {"mix": MIX, "size": {"test": 80, "train": 160}}


@pytest.fixture(scope="module")
def first(sail, tmp_path_factory):
    """A release from the first 90 of the 120 images, built with another seed."""
    folder = tmp_path_factory.mktemp("extend")
    options = {"strategies": list(MIX), "splits": SPLITS, "difficulty": True, "seed": 5}
    pope_spark.build(scenes(90), folder / "all", spark=sail.spark, **options)
    pope_spark.curate(tables=folder / "all", output=folder / "v1", balance=True, spark=sail.spark, **FIRST)
    return folder / "v1"


def in_split(folder, split):
    return {probe for probe in probes_of(folder) if probe.split == split}


def test_a_release_only_grows_and_its_full_split_stays(sail, curate, source, first, tmp_path):
    result = curate(extend=first, balance=True, **LARGER)
    grown = tmp_path / "set"
    assert probes_of(grown) == by_the_rule(source, first, balance=True, **LARGER)
    assert in_split(grown, "test") == in_split(first, "test")
    assert in_split(grown, "train") > in_split(first, "train")
    assert (result["questions"], result["extends"]["kept"]) == (240, 200)
    assert result["extends"]["run_id"] == pope_spark.open_run(first).id
    assert not skews_in(grown)
    assert {len(group) for (strategy, *_), group in groups_in(grown).items() if strategy != "count"} == {2}
    assert pope_spark.verify(tables=grown, annotations=scenes(), spark=sail.spark)["passed"]


def test_a_release_grows_in_place_and_keeps_its_wording(curate, first, tmp_path):
    grown = shutil.copytree(first, tmp_path / "set")
    curate(extend=grown, templates=TEMPLATES, **LARGER)
    assert sum(row["template"] is None and not row["claim"] for row in rows_in(grown)) == 180
    assert set(probes_of(grown)) > set(probes_of(first))
    assert curate(extend=grown, templates=TEMPLATES, **LARGER)["unchanged"]


def test_only_the_groups_of_an_image_that_is_taken_down_are_replaced(sail, curate, source, first, tmp_path):
    excluded, removed = sorted({probe.image for probe in in_split(first, "train") if probe.pair is None})[:2]
    copy = shutil.copytree(source, tmp_path / "all")
    pope_spark.remove(tables=copy, images=[removed], spark=sail.spark)
    result = curate(tables=copy, extend=first, exclude_images=[excluded], **FIRST)
    images = [({row["image"] for row in group}, len(group)) for group in groups_in(first).values()]
    assert result["extends"]["dropped"] == {
        "removed_images": sum(size for shown, size in images if removed in shown),
        "excluded_images": sum(size for shown, size in images if excluded in shown and removed not in shown),
        "benchmark_images": 0,
        "contradicted": 0,
    }
    after = set(probes_of(tmp_path / "set"))
    assert len(after) == 200
    assert len(after - set(probes_of(first))) == sum(result["extends"]["dropped"].values())
    assert {probe.image for probe in after}.isdisjoint([excluded, removed])

    curate(extend=tmp_path / "set", output=tmp_path / "later")
    assert {row["image"] for row in rows_in(tmp_path / "later")}.isdisjoint([excluded, removed])
    curate(extend=tmp_path / "set", output=tmp_path / "later", forget_removals=True)
    assert {row["image"] for row in rows_in(tmp_path / "later")} > {excluded, removed}


def test_contradicted_groups_are_dropped(sail, tmp_path):
    def release(name, records, **options):
        settings = {"strategies": "popular", "min_objects": 1, "corrections": options.pop("corrections", None)}
        pope_spark.build(records, tmp_path / f"{name} source", spark=sail.spark, **settings)
        return pope_spark.curate(
            tables=tmp_path / f"{name} source", output=tmp_path / name, spark=sail.spark, **options
        )

    # Each image is asked about its object, and about the commonest one that it lacks.
    objects = {"a": "dog", "b": "dog", "c": "dog", "d": "dog", "e": "cat", "f": "cat", "g": "owl", "h": "owl"}
    release("v1", [{"image": image, "objects": [name]} for image, name in objects.items()])
    changed = [{"image": image, "objects": [name]} for image, name in (objects | {"e": "dog"}).items()]
    result = release("v2", changed, extend=tmp_path / "v1", corrections=[("g", "dog", "unknown")])
    assert (result["extends"]["kept"], result["extends"]["dropped"]["contradicted"]) == (12, 4)
    asked = {(row["image"], row["object"], row["label"]) for row in rows_in(tmp_path / "v2") if row["image"] in "eg"}
    assert asked == {("e", "dog", "yes"), ("e", "owl", "no"), ("g", "owl", "yes"), ("g", "cat", "no")}


def test_balance_makes_up_for_the_skew_of_an_earlier_release(curate, tmp_path):
    earlier = tmp_path / "v1"
    curate(output=earlier, mix="random=1", size=24, where="anchor <> 'person'")
    assert skews_in(earlier)
    with pytest.raises(InputError, match="earlier release is not balanced"):
        curate(extend=earlier, size=24, balance=True)
    curate(extend=earlier, mix="random=1", size=240, balance=True)
    assert not skews_in(tmp_path / "set")


def test_a_release_that_did_not_record_its_exclusions_needs_them_again(curate, tmp_path):
    curate(output=tmp_path / "v1", size=40, exclude_images=["0.jpg"])
    earlier = pope_spark.open_run(tmp_path / "v1")
    del earlier.metadata.input["curated_from"]["excluded"]
    with pytest.raises(InputError, match="does not record the list"):
        curate(extend=earlier, size=60)
    assert curate(extend=earlier, size=60, exclude_images=["0.jpg"])["extends"]["kept"] == 40


def test_what_cannot_be_extended(sail, curate, source, first, tmp_path):
    with pytest.raises(InputError, match="holds a build"):
        curate(extend=source)
    with pytest.raises(InputError, match="asks for 60 questions in test, but the earlier release has 80"):
        curate(extend=first, size="train=200,test=60")
    options = {"strategies": "random", "spark": sail.spark}
    pope_spark.build(scenes(), tmp_path / "moved", splits={"train": 0.9, "test": 0.1}, **options)
    with pytest.raises(InputError, match=r"in another split, such as '\d+\.jpg', which was in test"):
        curate(tables=tmp_path / "moved", extend=first)
    pope_spark.build(scenes(), tmp_path / "whole", **options)
    with pytest.raises(InputError, match="those of the source are none"):
        curate(tables=tmp_path / "whole", extend=first)
