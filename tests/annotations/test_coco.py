"""COCO and its relatives, and detection results."""

import json

import pytest

import pope_spark
from pope_spark.errors import InputError
from pope_spark.rules.oracle import build_probes
from pope_spark.rules.settings import Settings
from tests.support import probes_of, records_of


def image(number, **fields):
    return {"id": number, "file_name": f"{number}.jpg", "width": 100, "height": 100, **fields}


def annotation(image_id, category_id, **fields):
    return {"image_id": image_id, "category_id": category_id, "bbox": [0, 0, 50, 50], **fields}


def coco(**sections):
    categories = [{"id": 1, "name": "dog"}, {"id": 90, "name": "kite"}]
    return {"annotations": [annotation(1, 1)], "images": [image(1), image(2)], "categories": categories, **sections}


def test_ids_of_mixed_types_and_an_image_without_annotations(read_labels, write):
    path = write("a.json", coco(annotations=[annotation("1", 90.0), annotation(1, "1", area=float("nan"))]))
    assert read_labels(path) == {"1.jpg": ["dog", "kite"], "2.jpg": []}


def test_an_object_is_unfit_if_every_instance_is_small(read_labels, write):
    small = {"area": 99}
    annotations = [annotation(1, 1, **small), annotation(1, 1, area=100), annotation(1, 90, **small)]
    path = write("a.json", coco(annotations=[*annotations, annotation(2, 90, area=0)]))
    assert read_labels(path, min_area=0.01) == {"1.jpg": ["dog"], "2.jpg": ["kite"]}
    assert read_labels(path, min_area=0.01, column="unfit") == {"1.jpg": ["kite"], "2.jpg": []}


def test_roboflow_folder_and_its_dummy(sail, open_on, read_labels, write):
    categories = [{"id": 0, "name": "dog", "supercategory": "none"}, {"id": 1, "name": "dog", "supercategory": "dog"}]
    categories.append({"id": 2, "name": "cat", "supercategory": "dog"})
    write("set/train/_annotations.coco.json", coco(categories=categories))
    write("set/README.roboflow.txt", "Exported on a Tuesday")
    other = coco(images=[image(1, file_name="v.jpg")], categories=categories, annotations=[annotation(1, 2)])
    source = open_on(sail, write("set/valid/_annotations.coco.json", other).parent.parent, wanted=["split"])
    assert (read_labels(source), source.shared_names) == ({"1.jpg": ["dog"], "2.jpg": [], "v.jpg": ["cat"]}, ())
    assert source.classes == ("dog", "cat")
    assert read_labels(source, column="split") == {"1.jpg": ["train"], "2.jpg": ["train"], "v.jpg": ["valid"]}


def test_lvis_v1(sail, open_on, read_labels, write):
    names = ["bow_(weapon)", "mouse", "Mouse", "fish", "pan"]
    document = {
        "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
        "images": [
            {
                "id": 7,
                "coco_url": "http://images.example/train2017/07.jpg",
                "neg_category_ids": [0, 2, 3],
                "not_exhaustive_category_ids": [4],
            }
        ],
        "annotations": [annotation(7, 1), annotation(7, 3)],
    }
    source = open_on(sail, write("a.json", document))
    assert read_labels(source) == {"train2017/07.jpg": ["fish", "mouse", "pan"]}
    # The other mouse is present, so that name is not absent. The fish is a conflict, which the build settles.
    assert read_labels(source, column="absent") == {"train2017/07.jpg": ["bow_(weapon)", "fish"]}
    assert (source.format, source.shared_names) == ("lvis", ("Mouse",))


@pytest.mark.parametrize(
    ("document", "options", "message"),
    [
        (coco(annotations=[annotation(3, 1)]), {}, "points to the image 3"),
        (coco(annotations=[annotation(2, 5)]), {}, "image 2.jpg: an annotation points to the category 5"),
        (coco(images=[image(1, neg_category_ids=[5])]), {}, "image 1.jpg: it points to the category 5"),
        (coco(images=[image(1), image("1", file_name="x")]), {}, "entry 2 of 'images': two images have the id 1"),
        (coco(images=[image(1), image(2, file_name="1.jpg")]), {}, "two images have the file name '1.jpg'"),
        (coco(categories=[{"id": 1, "name": "dog"}, {"id": 1, "name": "cat"}]), {}, "both 'dog' and 'cat'"),
        (coco(annotations=[{"image_id": 1}]), {}, "entry 1 of 'annotations': the field 'category_id' is missing"),
        (coco(annotations=[annotation(None, 1)]), {}, "null is not an id"),
        (coco(annotations=[7]), {}, "wrong type"),
        (coco(annotations=[{"image_id": 1, "caption": "A dog."}]), {}, "captions"),
        ({"images": [image(1)], "categories": []}, {}, "has no 'annotations'"),
        (coco(images=[{"id": 1}]), {"min_area": 0.1}, "--min-area needs the size"),
        (coco(), {"input_format": "lvis"}, "is not lvis but coco"),
        (coco(), {"keep_difficult": True}, "--keep-difficult has no effect on coco"),
        (coco(), {"min_area": 5}, "a fraction of the image"),
        ('{"images": [\n{"id": 1},\n{"id": 2', {}, "line 3: broken JSON"),
        ({"people": []}, {}, "its format cannot be detected"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_documents(read_labels, write, document, options, message):
    with pytest.raises(InputError, match=message):
        read_labels(write("a.json", document), **options)


def test_detections_by_score(read_labels, write):
    scores = [(1, 1, 0.5), (1, 1, 0.3), (1, 90, 0.3), (2, 90, 0.2)]
    path = write("found.json", [annotation(number, category, score=score) for number, category, score in scores])
    options = {"categories": str(write("a.json", coco(images=[image(1), image(2), image(3)]))), "min_score": 0.5}
    assert read_labels(path, **options) == {"1.jpg": ["dog"], "2.jpg": [], "3.jpg": []}
    assert read_labels(path, column="unfit", **options) == {"1.jpg": ["kite"], "2.jpg": [], "3.jpg": []}
    assert read_labels(path, column="unfit", unsure_score=0.1, **options)["2.jpg"] == ["kite"]
    assert read_labels(path, column="unfit", min_area=0.5, **options)["1.jpg"] == ["dog", "kite"]


@pytest.mark.parametrize(
    ("detection", "min_score", "message"),
    [
        (annotation(1, 1, score=0.9), None, "--min-score"),
        (annotation(9, 1, score=0.9), 0.5, "detection 1: the image 9 is not in"),
        (annotation(1, 0, score=0.01), 0.5, "the category 0 is not in"),
        (annotation(1, 1, score="high"), 0.5, "the score 'high' is not a number"),
    ],
)
def test_bad_detections(read_labels, write, detection, min_score, message):
    with pytest.raises(InputError, match=message):
        read_labels(write("found.json", [detection]), categories=str(write("a.json", coco())), min_score=min_score)


def test_panoptic_leftovers(sail, cases, tmp_path):
    pope_spark.build(cases / "panoptic-leftovers/panoptic.json", tmp_path, on_exhausted="skip", spark=sail.spark)
    document = json.loads((cases / "panoptic-leftovers/panoptic.json").read_text())
    names = {each["id"]: each["name"] for each in document["categories"]}
    shown = {
        f"{each['image_id']}.jpg": {names[s["category_id"]] for s in each["segments_info"]}
        for each in document["annotations"]
    }
    covers = {"wall-other-merged": "wall-brick", "food-other-merged": "pizza", "table-merged": "dining table"}
    negatives = [probe for probe in probes_of(tmp_path) if probe.label == "no"]
    assert negatives
    assert not [probe for probe in negatives if covers.get(probe.object) in shown[probe.image]]


@pytest.mark.parametrize(("water", "is_barred"), [("water-other", True), ("water", False)])
def test_leftovers_only_in_a_panoptic_vocabulary(sail, tmp_path, water, is_barred):
    records = records_of(a="sea banana", b=f"{water} fruit", c=f"{water} fruit dog", d="cat dog")
    pope_spark.build(records, tmp_path, strategies="popular", pairs_per_image=2, spark=sail.spark)
    negatives = {probe.object for probe in probes_of(tmp_path) if probe.image == "a" and probe.label == "no"}
    assert negatives == ({"dog", "cat"} if is_barred else {"dog", "fruit"})
    expected = build_probes(records, Settings(("popular",), pairs_per_image=2, min_objects=2)).probes
    assert probes_of(tmp_path) == sorted(expected, key=str)
