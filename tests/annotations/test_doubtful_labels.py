"""Annotations that would give false labels: rotated boxes, predictions, unlinked classes."""

import json

import pytest

import pope_spark
from pope_spark import InputError
from pope_spark.annotations.inputs import image_sizes_in, instances_in
from pope_spark.options.groups.reading import ReadOptions
from tests.support import rows_of


def coco(**fields):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a", "width": 200, "height": 100}],
            "categories": [{"id": 1, "name": "pen"}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": [20, 10, 40, 40]} | fields],
        }
    )


def voc(extra):
    return (
        "<annotation><size><width>200</width><height>100</height></size><object><name>pen</name>"
        f"<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>50</ymax></bndbox>{extra}</object></annotation>"
    )


def labelme(degrees):
    shape = {"label": "pen", "shape_type": "rectangle", "points": [[20, 10], [60, 50]], "rotation": degrees}
    return json.dumps({"shapes": [shape], "imageWidth": 200, "imageHeight": 100})


ROTATABLE = {
    "cvat-coco.json": lambda degrees: coco(attributes={"occluded": False, "rotation": degrees}),
    "coco.json": lambda degrees: coco(angle=degrees),
    "cvat-voc.xml": lambda degrees: voc(
        f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    ),
    "voc.xml": lambda degrees: voc(f"<robndbox><angle>{degrees}</angle></robndbox>"),
    "cvat.xml": lambda degrees: (
        '<annotations><image name="a" width="200" height="100">'
        f'<box label="pen" xtl="20" ytl="10" xbr="60" ybr="50" rotation="{degrees}"/></image></annotations>'
    ),
    "labelme.json": labelme,
    "table.csv": lambda degrees: f"image,object,x,y,w,h,Rotation,width,height\na,pen,20,10,40,40,{degrees},200,100\n",
}


def boxes_in(path, **options):
    return [list(box.values())[:5] for _, box in instances_in([path], ReadOptions(**options))]


@pytest.mark.parametrize("name", ROTATABLE)
def test_a_rotated_box_is_no_box(name, tmp_path):
    options = {"box_format": "xywh"} if name.endswith(".csv") else {}
    for degrees, is_kept in ((90.0, False), (-0.5, False), (0.0, True), (180, True)):
        (tmp_path / name).write_text(ROTATABLE[name](degrees))
        assert boxes_in(tmp_path / name, **options) == ([["pen", 0.1, 0.1, 0.3, 0.5]] if is_kept else [])
    assert [size for _, size in image_sizes_in([tmp_path / name], ReadOptions(**options))] == [[200, 100]]


def test_a_rotation_as_people_write_it(tmp_path):
    for written, boxes in (("12,5", 0), ("90°", 0), ("1e-05", 0), ("0 deg", 1), ("front", 1), ("", 1)):
        (tmp_path / "a.xml").write_text(voc(f"<angle>{written}</angle>"), encoding="utf-8")
        assert len(boxes_in(tmp_path / "a.xml")) == boxes


def test_a_fifth_number_in_a_coco_box(tmp_path):
    (tmp_path / "coco.json").write_text(coco(bbox=[40, 30, 40, 40, 45]))
    assert boxes_in(tmp_path / "coco.json") == []
    detection = {"image_id": 1, "category_id": 1, "score": 0.9, "bbox": [20, 10, 40, 40]}
    (tmp_path / "found.json").write_text(json.dumps([detection, detection | {"bbox": [40, 30, 40, 40, 45]}]))
    found = boxes_in(tmp_path / "found.json", categories=str(tmp_path / "coco.json"), min_score=0.5)
    assert found == [["pen", 0.1, 0.1, 0.3, 0.5]]


def test_rotations_in_a_row_of_several_objects():
    row = {"objects": ["pen", "cup"], "boxes": [[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]]}
    angles = {"a": "30, 0", "b": "30", "c": "front", "d": None}
    rows = [row | {"image": image, "angle": angle} for image, angle in angles.items()]
    kept = [image + box["object"] for image, box in instances_in([rows], ReadOptions(box_format="xyxy-shares"))]
    assert kept == ["acup", "cpen", "ccup", "dpen", "dcup"]


def test_no_position_is_asked_of_a_rotated_box(cases, sail, tmp_path):
    content = json.loads((cases / "rotated-boxes/annotations.json").read_text())
    # p2 is p0 without the rotation, and gives p1 a match.
    content["images"].append(content["images"][0] | {"id": 2, "file_name": "p2.jpg"})
    content["annotations"] += [each | {"image_id": 2, "attributes": {}} for each in content["annotations"][:2]]
    content["images"].append(content["images"][1] | {"id": 3, "file_name": "p3.jpg"})
    content["annotations"] += [each | {"image_id": 3} for each in content["annotations"][2:4]]
    (tmp_path / "coco.json").write_text(json.dumps(content))
    pope_spark.build(tmp_path / "coco.json", tmp_path / "out", strategies="position", spark=sail.spark)
    images = {image for (image,) in rows_of(tmp_path / "out", "probes", "image")}
    assert images in ({"p1.jpg", "p2.jpg"}, {"p2.jpg", "p3.jpg"})


CORNERS = "0.25 0.5 0.5 0.25 0.75 0.5 0.5 0.75"


def yolo_boxes(folder, row, description=""):
    (folder / "labels").mkdir()
    (folder / "labels/a.txt").write_text(f"0 {row}\n")
    (folder / "classes.yaml").write_text(f"names: [pen]\n{description}")
    return boxes_in(folder / "labels", categories=str(folder / "classes.yaml"))


@pytest.mark.parametrize(
    ("row", "description"),
    [
        (f"{CORNERS} 0.31", ""),
        (f"{CORNERS} 0.31 7", ""),
        (f"{CORNERS} 0.3 0.6 0.3 0.55 0.9", ""),
        ("0.1 0.1 0.5 0.1 0.3 0.4 0.88", ""),
        ("0.5 0.5 0.5 0.5 0.88 12", ""),
        ("0.5 0.5 0.5 0.5 0.4 0.4 0.97 0.88", "kpt_shape: [1, 3]"),
    ],
)
def test_yolo_predictions_are_refused(row, description, tmp_path):
    with pytest.raises(InputError, match=r"a\.txt, line 1: .* marks a model's prediction.*--min-score"):
        yolo_boxes(tmp_path, row, description)


@pytest.mark.parametrize(
    ("row", "description"),
    [
        (CORNERS, ""),
        ("0.5 0.5 0.5 0.5 0.4 0.4 2", ""),
        ("0.5 0.5 0.5 0.5 0.4 0.4 2 0 0 0", ""),
        ("0.5 0.5 0.5 0.5 0.4 0.4 0.6 0.6", "kpt_shape: [2, 2]"),
    ],
)
def test_yolo_corners_and_poses_are_labels(row, description, tmp_path):
    assert yolo_boxes(tmp_path, row, description) == [["pen", 0.25, 0.25, 0.75, 0.75]]


def open_images(folder, person, man):
    """Image a has two people, one of them boxed as a man. Image b has one."""
    rows = [f"a,{person},0.1,0.3,0.1,0.9", f"a,{man},0.6,0.8,0.1,0.9", f"b,{person},0.1,0.3,0.1,0.9"]
    (folder / "boxes.csv").write_text("\n".join(["ImageID,LabelName,XMin,XMax,YMin,YMax", *rows]))
    return folder / "boxes.csv"


def test_open_images_needs_its_hierarchy_for_counts(sail, tmp_path):
    boxes, names = open_images(tmp_path, "/m/1", "/m/2"), {"/m/1": "Person", "/m/2": "Man"}
    job = {"output": tmp_path / "out", "spark": sail.spark}
    with pytest.raises(InputError, match="need `hierarchy`"):
        pope_spark.build(boxes, categories=names, strategies="count", **job)
    pope_spark.ingest(boxes, tmp_path / "table", categories=names, spark=sail.spark)
    with pytest.raises(InputError, match="need `hierarchy`"):
        pope_spark.build(tmp_path / "table", strategies="position", **job)
    pope_spark.build(boxes, categories=names, strategies="count", hierarchy={"Man": ["Person"]}, **job)
    probes = rows_of(tmp_path / "out", "probes", "image", "claim", "label")
    assert [(image, claim) for image, claim, label in probes if label == "yes"] == [
        ("a", "exactly 2"),
        ("b", "exactly 1"),
    ]


def test_another_data_set_in_its_layout_needs_no_hierarchy(sail, tmp_path):
    boxes = open_images(tmp_path, "pen", "pen")
    pope_spark.build(boxes, tmp_path / "out", strategies="count", spark=sail.spark)
    assert len(rows_of(tmp_path / "out", "probes")) == 4
