"""From a dataset's own files to the finished tables."""

import json

import pytest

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


def doubtful_rows(**columns):
    """Give each image a dog or a cat, an ant, and the other of the two, with these three values in each column."""
    for number in range(8):
        large, other = ("dog", "cat") if number % 2 else ("cat", "dog")
        for place, name in enumerate((large, "ant", other)):
            yield {"image": f"{number}.jpg", "object": name} | {key: each[place] for key, each in columns.items()}
    yield {"image": "8.jpg", "object": "bus"} | {key: each[0] for key, each in columns.items()}


@pytest.mark.parametrize(
    ("columns", "options", "negatives"),
    [
        ({"label": ["yes", "unknown", "no"]}, {}, {"cat"}),
        ({"score": [0.9, 0.3, 0.01]}, {"min_score": 0.5}, {"bus"}),
        ({"score": [0.9, 0.3, 0.01]}, {"min_score": 0.5, "unsure_score": 0.1}, {"bus", "cat"}),
        ({"area": [0.5, 0.001, 0.001]}, {"where": "area > 0.01"}, {"bus"}),
    ],
)
def test_a_doubtful_object_is_never_asked_about(sail, table_as, tmp_path, columns, options, negatives):
    given = table_as("parquet", list(doubtful_rows(**columns)))
    pope_spark.ingest(given, tmp_path / "table", spark=sail.spark, **options)
    for number, (source, reading) in enumerate(((given, options), (tmp_path / "table", {}))):
        output = tmp_path / str(number)
        pope_spark.build(source, output, pairs_per_image=1, min_objects=1, spark=sail.spark, **reading)
        probes = table(output, "probes", ["image", "object", "label"])
        with_a_dog = {(name, label) for image, name, label in probes if int(image[0]) % 2}
        assert with_a_dog == {("dog", "yes"), *((name, "no") for name in negatives)}


def test_an_unsure_instance_stops_the_count(sail, table_as, tmp_path):
    def dogs(image, *scores):
        boxes = [[place / 4, 0, place / 4 + 0.2, 1] for place in range(len(scores))]
        return {"image": image, "objects": ["dog"] * len(scores), "scores": list(scores), "boxes": boxes}

    rows = [dogs("one", 0.9), dogs("two", 0.9, 0.9), dogs("maybe two", 0.9, 0.2), dogs("also two", 0.9, 0.9)]
    options = {"strategies": "count", "box_format": "xyxy-shares", "min_score": 0.5, "min_objects": 1}
    pope_spark.build(table_as("parquet", rows), tmp_path / "out", spark=sail.spark, **options)
    images = {image for (image,) in table(tmp_path / "out", "probes", ["image"])}
    assert images in ({"one", "two"}, {"one", "also two"})


def test_an_unfit_object_is_no_question(sail, cases, tmp_path):
    for case, name in (("struct-list-table/labels.parquet", "gate"), ("unfit-also-listed/labels.jsonl", "coin")):
        pope_spark.build(cases / case, tmp_path / name, pairs_per_image=1, min_objects=1, spark=sail.spark)
        asked = {asked for image, asked in table(tmp_path / name, "probes", ["image", "object"]) if image == "p1.jpg"}
        assert asked
        assert name not in asked


def test_a_folders_parts_splits_and_kept_columns(sail, write, tmp_path):
    for source, names in (("farm", ("cow", "hen")), ("town", ("bus", "van"))):
        rows = [f"{source}{number},{names[number % 2]},{'Test' if number else 'train'},{number}" for number in range(2)]
        write(f"set/source={source}/a.csv", "\n".join(["image,objects,split,year", *rows]))
    options = {"strategies": "random", "pairs_per_image": 1, "min_objects": 1, "spark": sail.spark}
    pope_spark.build(tmp_path / "set", tmp_path / "out", stats_by="source", keep_columns="year", **options)
    probes = table(tmp_path / "out", "probes", ["label", "image", "object", "subset", "split", "year"])
    assert [row[1:] for row in probes if row[0] == "no"] == [
        ("farm0", "hen", "farm", "train", 0),
        ("farm1", "cow", "farm", "test", 1),
        ("town0", "van", "town", "train", 0),
        ("town1", "bus", "town", "test", 1),
    ]


def test_scene_graphs_prove_no_absence_also_after_ingest(sail, write, tmp_path):
    graphs = write("gqa.json", {name: {"objects": {"1": {"name": name}}} for name in ("dog", "cat")})
    pope_spark.ingest(graphs, tmp_path / "table", spark=sail.spark)
    for given in (graphs, tmp_path / "table"):
        with pytest.raises(pope_spark.InputError, match="GQA names objects freely"):
            pope_spark.build(given, tmp_path / "out", pairs_per_image=1, spark=sail.spark)
