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
