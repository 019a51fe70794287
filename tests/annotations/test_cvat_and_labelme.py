"""CVAT's XML and LabelMe's JSON."""

import pytest


@pytest.mark.parametrize("tool", ["cvat", "labelme"])
def test_a_tools_folder(cases, read_labels, tool):
    (names,) = read_labels(cases / "other-tools" / tool).values()
    assert "dog" in names


def test_areas_in_cvat_and_labelme(write, read_labels):
    shapes = '<polygon label="cat" points="0,0;10,0;0,10"/><box label="ant" xtl="0" ytl="0" xbr="2" ybr="2"/>'
    shapes += '<tag label="day"/>'
    cvat = write(
        "a.xml",
        f'<?xml version="1.0"?><annotations><meta/>'
        f'<image name="a" width="10" height="10">{shapes}</image></annotations>',
    )
    assert (read_labels(cvat, min_area=0.5), read_labels(cvat, min_area=0.5, column="unfit")) == (
        {"a": ["cat", "day"]},
        {"a": ["ant"]},
    )
    circles = [
        {"label": name, "shape_type": "circle", "points": [[5, 5], [5, 5 + r]]} for name, r in (("cat", 4), ("ant", 3))
    ]
    assert read_labels(write("a.json", {"shapes": circles, "imageWidth": 10, "imageHeight": 10}), min_area=0.5) == {
        "a": ["cat"]
    }


def test_an_oriented_rectangle_has_its_own_area(read_labels, write):
    pole = {"label": "pole", "shape_type": "oriented_rectangle", "points": [[0, 2], [2, 0], [50, 48], [48, 50]]}
    path = write("a.json", {"shapes": [pole], "imageWidth": 100, "imageHeight": 100})  # 192 of 10,000 pixels
    assert [read_labels(path, min_area=area)["a"] for area in (0.019, 0.02)] == [["pole"], []]
