"""From a dataset's own files to the finished tables."""

import json

import pope_spark


def table(output, name, columns):
    return sorted(zip(*pope_spark.open_run(output).arrow(name, columns).to_pydict().values(), strict=True))


def test_the_three_forms_of_voc_100(shared, tmp_path):
    samples = shared / "formats"
    forms = {
        "coco": {"input": samples / "coco" / "padilla_voc100_instances_default.json"},
        "yolo": {"input": samples / "yolo" / "darknet-voc100"},
        "xml": {"input": samples / "voc"},
        "xml, all": {"input": samples / "voc", "keep_difficult": True},
    }
    for form, options in forms.items():
        pope_spark.build(output=tmp_path / form, min_objects=1, **options)
    frequencies = table(tmp_path / "coco", "frequencies", ["object", "image_count", "rank"])
    assert (len(frequencies), sum(count for _, count, _ in frequencies)) == (20, 164)
    pairs = ["anchor", "object", "image_count", "rank"]
    for form in forms:
        assert table(tmp_path / form, "frequencies", ["object", "image_count", "rank"]) == frequencies
        assert table(tmp_path / form, "cooccurrence", pairs) == table(tmp_path / "coco", "cooccurrence", pairs)
    columns = ["image", "strategy", "slot", "object", "label", "question"]
    probes = {form: table(tmp_path / form, "probes", columns) for form in forms}
    assert probes["xml, all"] == probes["coco"] != probes["xml"]


def test_every_no_from_lvis_was_verified_also_after_ingest(shared, tmp_path):
    path = shared / "formats" / "lvis" / "lvis_val_100.json"
    raw = json.loads(path.read_text())
    names = {category["id"]: category["name"] for category in raw["categories"]}
    verified = {(image["file_name"], names[number]) for image in raw["images"] for number in image["neg_category_ids"]}
    pope_spark.ingest(input=path, output=tmp_path / "ingested")
    for number, source in enumerate((path, tmp_path / "ingested")):
        pope_spark.build(input=source, output=tmp_path / str(number))
        probes = table(tmp_path / str(number), "probes", ["image", "object", "label"])
        negatives = [(image, name) for image, name, label in probes if label == "no"]
        assert (len({image for image, _ in negatives}), len(negatives)) == (50, 50 * 3 * 3)
        assert set(negatives) <= verified


def test_open_images_labels_with_boxes(write, tmp_path):
    classes = write("classes.csv", "/m/dog,Dog\n/m/ant,Ant\n/m/cat,Cat\n/m/bat1,Bat\n/m/bat2,Bat\n/m/cow,Cow\n")
    verdicts = {"dog": 1, "ant": 1, "cat": 0, "bat1": 1, "bat2": 0, "cow": 0}
    rows = "".join(f"01e5,verification,/m/{code},{verdict}\n" for code, verdict in verdicts.items())
    labels = write("labels.csv", "ImageID,Source,LabelName,Confidence\n" + rows)
    boxes = write("boxes.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\n01e5,/m/dog,0,1,0,1\n01e5,/m/ant,0,.1,0,.1\n")
    options = {"categories": classes, "min_area": 0.05, "min_objects": 1, "strategies": ["popular"]}
    pope_spark.build(input=[labels, boxes], output=tmp_path / "out", **options)
    expected = [("Bat", "yes"), ("Cat", "no"), ("Cow", "no"), ("Dog", "yes")]
    assert table(tmp_path / "out", "probes", ["object", "label"]) == expected
