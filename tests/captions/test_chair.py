"""`chair` on small inputs, with values that are worked out by hand."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark.errors import InputError
from tests.support import records_of, write_csv, write_detections, write_jsonl

ANNOTATIONS = records_of(a="dog couch", b="cat", c="person car bus", uncaptioned="fork")
CAPTIONS = [
    {"image_id": "a", "caption": "A puppy and a cat. The cat sleeps."},  # 2 of 3 mentions are wrong; 1 of 2 recalled
    {"image_id": "b", "caption": "A cat, and no dog."},  # 0 of 1; 1 of 1
    {"image_id": "c", "caption": "Two men, a fork and a cat."},  # 2 of 3; 1 of 3
]


def wrong_objects(caption, annotations, **options):
    result = pope_spark.chair(captions=[{"image": "a", "caption": caption}], annotations=annotations, **options)
    return sorted(each["object"] for each in result["hallucinated_objects"])


def test_the_metrics(caplog):
    result = pope_spark.chair(captions=CAPTIONS, annotations=ANNOTATIONS, dataset="toy")
    assert len(result.pop("fingerprint")) >= 16
    assert result.pop("made_with")["max_tokens"] is None
    # One resample in 27 draws the same image three times, which is more than the 2.5% at each end.
    assert result == {
        "warnings": ["toy has 3 images, and below 30 the intervals are too narrow."],
        "chair_s": 2 / 3,
        "chair_s_interval": [0, 1],
        "chair_i": 4 / 7,
        "chair_i_interval": [0, 2 / 3],
        "recall": 3 / 6,
        "recall_interval": [1 / 3, 1],
        "mean_length": (8 + 5 + 7) / 3,
        "images": 3,
        "captions": 3,
        "hallucinating_captions": 2,
        "mentions": 7,
        "hallucinated_mentions": 4,
        "hallucinated_objects": [
            {"object": "cat", "captions": 2, "mentions": 3},
            {"object": "fork", "captions": 1, "mentions": 1},
        ],
        "missing": 0,
        "parser": "default",
        "parser_version": 2,
        "negatives": "unannotated",
        "dataset": "toy",
        "tags": {},
    }
    assert "toy has 3 images, and below 30 the intervals are too narrow." in caplog.text
    assert pope_spark.chair(captions=CAPTIONS[::-1], annotations=ANNOTATIONS, parser="chair")["chair_i"] == 5 / 8


def test_each_layout_gives_the_same_result(tmp_path):
    expected = pope_spark.chair(captions=CAPTIONS, annotations=ANNOTATIONS)
    pairs = [tuple(each.values()) for each in CAPTIONS]
    (tmp_path / "results.json").write_text(json.dumps(CAPTIONS))
    (tmp_path / "coco.json").write_text(json.dumps({"images": [{"id": "a"}], "annotations": CAPTIONS}))
    (tmp_path / "nested.json").write_text(json.dumps({"sentences": CAPTIONS, "overall": {}}))
    for options in (
        {"captions": tmp_path / "results.json"},
        {"captions": tmp_path / "coco.json"},
        {"captions": tmp_path / "nested.json", "caption_field": "sentences.caption"},
        {"captions": write_csv(tmp_path / "a.csv", ["Image", "Caption"], pairs[::-1])},
        {"captions": [{"image": image, "text": text} for image, text in pairs]},
        {
            "captions": [{"image": f"val/{image}.jpg", "response": text} for image, text in pairs],
            "match_images": "stem",
        },
        {"captions": pd.DataFrame(pairs, columns=["n", "said"]), "caption_field": "said", "image_field": "n"},
        {"captions": pa.Table.from_pylist(CAPTIONS), "annotations": pd.DataFrame(ANNOTATIONS)},
    ):
        result = pope_spark.chair(**{"annotations": ANNOTATIONS} | options)
        result["made_with"]["files"] = expected["made_with"]["files"]
        assert result == expected, options


def test_spark_dataframes(sail):
    captions, annotations = (sail.spark.createDataFrame(pd.DataFrame(rows)) for rows in (CAPTIONS, ANNOTATIONS))
    assert pope_spark.chair(captions=captions, annotations=annotations)["chair_i"] == 4 / 7


def test_reference_captions_add_true_objects(tmp_path, caplog):
    references = [
        {"image_id": "a", "id": 1, "caption": "A kitten, but no fork."},
        {"image_id": "c", "id": 2, "caption": "A bus."},
        {"image_id": "elsewhere", "id": 3, "caption": "A fork."},
    ]
    file = tmp_path / "captions_val2014.json"
    file.write_text(json.dumps({"info": {}, "images": [{"id": "a"}], "licenses": [], "annotations": references}))
    result = pope_spark.chair(captions=CAPTIONS, annotations=ANNOTATIONS, reference_captions=file)
    assert (result["chair_s"], result["chair_i"], result["recall"]) == (1 / 3, 2 / 7, 4 / 7)
    assert "covers only 2 of the 3 images" in caplog.text
    assert result["fingerprint"] != pope_spark.chair(captions=CAPTIONS, annotations=ANNOTATIONS)["fingerprint"]


def test_any_vocabulary_with_its_plurals_and_synonyms():
    annotations = [
        {"image": "a", "objects": ["Lorry"]},
        {"image": "b", "objects": ["pallet_jack", "Shelf", "Hard Hat", "forklift"]},
    ]
    caption = "Pallet jacks, shelves, two helmets, a truck and a dog."
    assert wrong_objects(caption, annotations) == ["Shelf", "pallet_jack"]
    synonyms = {"helmet": "hard hat", "lorry": "truck"}
    assert wrong_objects(caption, annotations, synonyms=synonyms) == ["Hard Hat", "Shelf", "pallet_jack"]


def test_relatives_of_a_present_object_are_no_hallucinations(tmp_path):
    links = [("poodle", "dog"), ("dog", "animal"), ("cat", "animal"), ("car", "vehicle")]
    options = {"hierarchy": write_csv(tmp_path / "hierarchy.csv", ["child", "parent"], links)}
    annotations = records_of(a="dog", b="cat car")
    assert wrong_objects("An animal, a poodle, a cat and a vehicle.", annotations, **options) == ["cat", "vehicle"]
    for caption, recall in (("A poodle.", 1), ("An animal.", 0)):
        captions = [{"image": "a", "caption": caption}]
        assert pope_spark.chair(captions=captions, annotations=annotations, **options)["recall"] == recall


def coco_file(path, **image):
    document = {
        "images": [{"id": 1, "file_name": "a", "width": 10, "height": 10, **image}],
        "categories": [{"id": number, "name": name} for number, name in enumerate(["dog", "cat", "fork"])],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 0, "bbox": [0, 0, 9, 9], "area": 81},
            {"id": 2, "image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1], "area": 1},
        ],
    }
    path.write_text(json.dumps(document))
    return path


def test_an_unfit_object_is_no_hallucination_and_need_not_be_recalled(tmp_path):
    options = {"annotations": coco_file(tmp_path / "coco.json"), "min_area": 0.1}
    result = pope_spark.chair(captions=[{"image": "a", "caption": "A cat."}], **options)
    assert (result["mentions"], result["chair_s"], result["recall"]) == (1, 0, 0)
    assert pope_spark.chair(captions=[{"image": "a", "caption": "A dog."}], **options)["recall"] == 1


def test_only_verified_absences_count_where_most_images_have_some(tmp_path, cli):
    lvis = coco_file(tmp_path / "lvis.json", neg_category_ids=[2], not_exhaustive_category_ids=[])
    assert wrong_objects("A dog and a fork.", lvis) == ["fork"]
    one = [{"image": "a", "objects": ["dog"], "absent": ["fork"]}] * 3 + [{"image": "b", "objects": ["bus"]}]
    most = [*one, {"image": "c", "objects": ["bus"], "absent": ["dog"]}]
    assert wrong_objects("A dog, a fork and a bus.", most) == ["fork"]
    assert wrong_objects("A dog, a fork and a bus.", most, negatives="unannotated") == ["bus", "fork"]
    assert wrong_objects("A dog, a fork and a bus.", one) == ["bus", "fork"]
    captions = write_jsonl(tmp_path / "c.jsonl", CAPTIONS[:1])
    for rows, rule in ((most, "verified"), (one, "unannotated")):
        outcome = cli("chair", "--captions", captions, "--annotations", write_jsonl(tmp_path / "a.jsonl", rows))
        assert f"as absent (--negatives {rule})" in outcome.out


def test_a_name_that_may_be_there_is_no_hallucination_and_no_hit():
    annotations = [
        {"image": "a", "objects": ["dog"], "unknown_objects": ["Cat"]},
        {"image": "b", "objects": ["cat", "bus"], "unknown_objects": []},
    ]
    result = pope_spark.chair(captions=[{"image": "a", "caption": "A cat and a bus."}], annotations=annotations)
    assert ([each["object"] for each in result["hallucinated_objects"]], result["recall"]) == (["bus"], 0)


def test_a_word_form_of_a_present_name_is_no_hallucination():
    assert wrong_objects("A dog and a cat.", records_of(a="dogs", b="dog cat")) == ["cat"]


def test_a_class_that_the_annotations_lack_is_not_judged(tmp_path):
    (tmp_path / "words.txt").write_text("dog, hound\ngiraffe\n")
    captions = [{"image": "a", "caption": "A hound and a giraffe."}]
    result = pope_spark.chair(captions=captions, annotations=ANNOTATIONS, words=tmp_path / "words.txt")
    assert (result["chair_s"], result["mentions"]) == (0, 1)


@pytest.mark.parametrize(("case", "mentions"), [("thought-in-caption", 3), ("caption-senses", 4)])
def test_only_what_a_caption_says_of_the_image_counts(cases, case, mentions):
    result = pope_spark.chair(captions=cases / case / "captions.jsonl", annotations=cases / case / "annotations.jsonl")
    assert (result["chair_s"], result["mentions"]) == (0, mentions)


@pytest.mark.parametrize("echo", ["USER: <image>\n{} ASSISTANT: ", "{}\n", "[INST] {} [/INST]<THINK>A bus?</THINK>"])
def test_an_echoed_prompt_is_no_part_of_a_caption(echo):
    prompt = "Describe it, such as any car."
    captions = [{"image": "a", "prompt": prompt, "caption": echo.format(prompt) + "A dog."}]
    result = pope_spark.chair(captions=captions, annotations=ANNOTATIONS)
    assert (result["mentions"], result["mean_length"], result["made_with"]["prompt"]) == (1, 2, prompt)


def from_ask(caption):
    asked_with = {"model": "m", "describe": True, "prompt": "Describe.", "max_tokens": 64}
    fields = {"question": "Describe.", "asked_with": asked_with, "images_to_describe": 3, "cut_off": True}
    return {"image": caption["image_id"], "answer": caption["caption"], **fields}


@pytest.mark.parametrize(
    "options",
    [
        {"captions": [CAPTIONS[0], {"image_id": "b", "caption": " "}, {"image_id": "c", "caption": None}]},
        {"captions": [CAPTIONS[0], *({"image_id": image, "caption": "<think>A cat, or"} for image in "bc")]},
        {"captions": [from_ask(CAPTIONS[0])]},
        {"captions": CAPTIONS[:1], "questions": [{"image": image, "text": "Is it?"} for image in "abc"]},
    ],
)
def test_an_empty_or_lacking_caption_is_missing(options):
    with pytest.raises(InputError, match=r"(?s)2 of 3 images have no caption.*allow_missing"):
        pope_spark.chair(annotations=ANNOTATIONS, **options)
    result = pope_spark.chair(annotations=ANNOTATIONS, **options, allow_missing=True)
    assert (result["captions"], result["missing"], result["chair_s"]) == (1, 2, 1)


def test_a_run_says_which_images_were_to_be_described(sail, tmp_path):
    annotations = records_of(a="dog couch bus", b="cat car fork", c="person")
    pope_spark.build(annotations, tmp_path, strategies="random", spark=sail.spark)
    assert pope_spark.chair(captions=CAPTIONS, annotations=annotations, tables=tmp_path)["captions"] == 2
    with pytest.raises(InputError, match="1 of 2 images have no caption, such as 'b'"):
        pope_spark.chair(captions=CAPTIONS[::2], annotations=annotations, tables=tmp_path)


def test_a_detectors_labels_are_called_model_labelled(sail, cli, tmp_path):
    found = write_detections(tmp_path / "found", {"a": {"dog": 0.99, "cat": 0.6}, "b": {"fork": 0.99}})
    pope_spark.ingest(found, tmp_path / "ingested", spark=sail.spark)
    captions = write_jsonl(tmp_path / "c.jsonl", [{"image": "a", "caption": "A dog, a cat and a fork."}])
    for annotations in (found, tmp_path / "ingested"):
        result = pope_spark.chair(captions=captions, annotations=annotations)
        assert (result["chair_i"], result["labelled_by"]) == (1 / 3, ["made/up@1"])
    assert "model-labelled, by made/up@1" in cli("chair", "--captions", captions, "--annotations", found).out


@pytest.mark.parametrize("text", ["dog, hound\n\ncat, moggy, \n", '\ufeffDog;hound;\r\n"cat";moggy;\r\n'])
def test_a_word_list_replaces_ours(tmp_path, text):
    (tmp_path / "words.txt").write_text(text, encoding="utf-8")
    options = {"words": tmp_path / "words.txt"}
    assert wrong_objects("Hounds, moggies, a man and a fork.", ANNOTATIONS, **options) == ["cat", "fork"]


def test_odd_captions_count_and_are_reported(caplog):
    captions = [{"image": "a", "caption": text} for text in ("", "Nothing.", "A room.")]
    result = pope_spark.chair(captions=captions, annotations=ANNOTATIONS)
    assert (result["captions"], result["missing"], result["chair_i"], result["chair_i_interval"]) == (2, 0, None, None)
    for warning in ("1 image has several captions", "No caption mentions any object"):
        assert warning in caplog.text
    with pytest.raises(InputError, match=r"No caption mentions any object.*another language"):
        pope_spark.chair(captions=[{"image": "a", "caption": "一只狗。"}] * 10, annotations=ANNOTATIONS)


def test_the_summary_and_the_stored_files(cli, tmp_path):
    captions, labels = write_jsonl(tmp_path / "c.jsonl", CAPTIONS), write_jsonl(tmp_path / "toy.jsonl", ANNOTATIONS)
    stored = ("--model", "m", "--scores", tmp_path / "scores", "--tag", "seed=1")
    out = cli("chair", "--captions", captions, "--annotations", labels, *stored).out
    for text in ("2 of 3 captions", "4 of 7 mentions", "recall", "6.7 words", "cat (2), fork (1)"):
        assert text in out
    (score,) = pq.read_table(tmp_path / "scores/chair").to_pylist()
    assert (score["model"], score["dataset"], score["tags"], score["chair_i"]) == ("m", "toy", [("seed", "1")], 4 / 7)
    assert pq.read_table(tmp_path / "scores/captions").to_pylist()[2] == {
        "score_id": score["score_id"],
        "model": "m",
        "image": "c",
        "caption": "Two men, a fork and a cat.",
        "mentions": [
            {"object": "person", "start": 4, "end": 7, "hallucinated": False},
            {"object": "fork", "start": 11, "end": 15, "hallucinated": True},
            {"object": "cat", "start": 22, "end": 25, "hallucinated": True},
        ],
        "true_objects": 3,
        "recalled_objects": 1,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"captions": [*CAPTIONS, {"image_id": "z", "caption": "x"}]}, r"1 of the 4 captions .* such as 'z' .* 4\)\.$"),
        ({"captions": [{"image": "a.jpg", "caption": "x"}]}, "ids such as 'a', and none matches"),
        ({"captions": [{"caption": "x"}]}, "this caption has no image"),
        ({"captions": [{"image": " ", "caption": "x"}]}, "this caption has no image"),
        (
            {"captions": [{"image": "a", "said": "x"}]},
            "(?s)holds no captions. Its fields are: image, said.*caption_field",
        ),
        ({"captions": [{"image": "a", "caption": "x", "prediction": "y"}]}, "both `caption` and `prediction`"),
        ({"captions": [{"image": "a", "caption": "x", "pred_caption": "y"}]}, "both `caption` and `pred_caption`"),
        ({"captions": "empty.txt"}, "No captions in"),
        ({"captions": "missing"}, "no such file"),
        ({"caption_field": "said"}, "holds no captions in 'said'"),
        ({"reference_captions": [{"image": "z", "caption": "x"}]}, "has no caption about any image"),
        ({"reference_captions": [{"image": "a", "said": "x"}]}, "name its fields `image_id` and `caption`"),
        ({"negatives": "verified"}, "the annotations have none"),
        ({"words": "empty.txt"}, "is empty"),
        ({"words": "."}, "is a folder"),
        ({"words": "twice.txt"}, "line 2: 'pet' means 'cat', but at .*line 1 it means 'dog'"),
        ({"scores": "scores"}, "give both"),
        ({"scores": "empty.txt", "model": "m"}, "is a file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").touch()
    (tmp_path / "twice.txt").write_text("dog, pet\ncat, pet\n")
    with pytest.raises(InputError, match=message):
        pope_spark.chair(**{"captions": CAPTIONS, "annotations": ANNOTATIONS} | options)
