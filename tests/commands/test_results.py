"""Each result is a plain dict that has exactly the fields of its declared type."""

import inspect
import json
import shutil

import pytest
from PIL import Image
from typeguard import CollectionCheckStrategy, check_type

import pope_spark
from pope_spark import results
from pope_spark.commands import COMMANDS
from tests.conftest import ROOT
from tests.support import write_detections

ANNOTATIONS, ANSWERS = ROOT / "examples" / "annotations.jsonl", ROOT / "examples" / "answers.jsonl"
CAPTIONS = [{"image": "dinner_01.jpg", "caption": "A dog beside a fork."}]
NEW_IMAGE = [{"image": "new", "objects": ["dog", "cat", "fork"]}]
#: Each case's command and keywords. The paths are those of the fixture `stored`.
CASES = {
    "examples": {"output": "new"},
    "ingest": {"input": ANNOTATIONS, "output": "new"},
    "stats": {"input": ANNOTATIONS, "output": "new"},
    "build": {"input": ANNOTATIONS, "output": "new"},
    "build balanced": {"input": ANNOTATIONS, "output": "new", "strategies": "balanced"},
    "build append": {"input": NEW_IMAGE, "output": "tables", "append": True},
    "build replace": {"input": ANNOTATIONS, "output": "tables", "append": True, "replace": True},
    "verify": {"tables": "tables", "annotations": ANNOTATIONS},
    "curate": {"tables": "tables", "output": "new", "size": 60},
    "audit": {"tables": "tables", "annotations": ANNOTATIONS},
    "export": {"tables": "tables", "to": "pope", "output": "new"},
    "export some": {"tables": "tables", "to": "pope", "output": "new", "exclude_images": ["dinner_01.jpg"]},
    "score": {"questions": "questions", "answers": ANSWERS, "by": "object,template", "model": "c", "scores": "scores"},
    "review": {"scores": "scores", "sample": 2},
    "ask": {
        "questions": [{"image": "a.png", "text": "Is there a dog?"}],
        "image_root": ".",
        "model": "m",
        "output": "new",
        "batch": True,
    },
    "chair": {"captions": CAPTIONS, "annotations": ANNOTATIONS, "model": "c", "scores": "scores"},
    "compare": {"base": "a", "new": "b", "scores": "scores", "max_drop": 0.1},
    "table": {"scores": "scores", "baseline": "a", "metrics": "f1,recall"},
    "report": {"output": "report.html", "tables": "tables", "scores": "scores"},
    "remove": {"tables": "tables", "images": ["dinner_01.jpg"]},
    "runs": {"tables": "tables"},
    "vacuum": {"tables": "tables"},
    "calibrate": {"detections": "detections", "annotations": ANNOTATIONS},
}


@pytest.fixture(scope="module")
def stored(sail, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    pope_spark.build(ANNOTATIONS, folder / "tables", spark=sail.spark)
    pope_spark.build(NEW_IMAGE, folder / "tables", append=True, spark=sail.spark)
    pope_spark.remove(tables=folder / "tables", images=["new"], spark=sail.spark)
    pope_spark.export(folder / "tables", "pope", folder / "questions")
    unsure = [json.loads(line) for line in ANSWERS.read_text().splitlines()]
    unsure[::10] = [answer | {"answer": "Perhaps"} for answer in unsure[::10]]
    for model, answers in (("a", ANSWERS), ("b", unsure)):
        pope_spark.score(questions=folder / "questions", answers=answers, model=model, scores=folder / "scores")
        pope_spark.chair(captions=CAPTIONS, annotations=ANNOTATIONS, model=model, scores=folder / "scores")
    Image.new("RGB", (1, 1)).save(folder / "a.png")
    write_detections(folder / "detections", {"dinner_01.jpg": {"fork": 0.99}})
    return folder


@pytest.mark.parametrize("case", CASES)
def test_a_result_matches_its_type(case, stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    function = getattr(pope_spark, case.split()[0])
    result = function(**CASES[case])
    kind = inspect.signature(function).return_annotation
    kind = getattr(results, kind) if isinstance(kind, str) else kind
    check_type(result, kind, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
    assert json.loads(json.dumps(result)) == result
    assert isinstance(result["warnings"], list)


def test_every_command_has_a_case():
    # `detect` needs a model, and is checked beside one.
    assert {case.split()[0] for case in CASES} == set(COMMANDS) - {"detect"}
