"""Each result is a plain dict that has exactly the fields of its declared type."""

import inspect
import json

from PIL import Image
from typeguard import CollectionCheckStrategy, check_type

import pope_spark
from pope_spark import results
from pope_spark.commands import COMMANDS
from tests.conftest import ROOT
from tests.support import write_detections

ANNOTATIONS, ANSWERS = ROOT / "examples" / "annotations.jsonl", ROOT / "examples" / "answers.jsonl"


def test_results_match_their_types(sail, tmp_path):
    called = set()

    def call(name, *arguments, **keywords):
        function = getattr(pope_spark, name)
        result = function(*arguments, **keywords)
        kind = inspect.signature(function).return_annotation
        kind = getattr(results, kind) if isinstance(kind, str) else kind
        check_type(result, kind, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
        assert json.loads(json.dumps(result)) == result
        called.add(name)

    tables, scores, engine = tmp_path / "tables", tmp_path / "scores", {"spark": sail.spark}
    call("ingest", ANNOTATIONS, tmp_path / "annotations", **engine)
    call("stats", ANNOTATIONS, tmp_path / "statistics", **engine)
    call("build", ANNOTATIONS, tmp_path / "balanced", strategies="balanced", **engine)
    call("build", ANNOTATIONS, tables, **engine)
    call("verify", tables=tables, annotations=ANNOTATIONS, **engine)
    call("curate", tables=tables, output=tmp_path / "curated", size=60, **engine)
    call("audit", tables=tables, annotations=ANNOTATIONS)
    call("export", tables, "pope", tmp_path / "some", exclude_images=["dinner_01.jpg"])
    call("export", tables, "pope", tmp_path / "questions")
    lazy = [json.loads(line) | {"answer": "Perhaps"} for line in ANSWERS.read_text().splitlines()]
    for model, answers in (("a", ANSWERS), ("b", lazy)):
        call(
            "score", questions=tmp_path / "questions", answers=answers, by="object,template", model=model, scores=scores
        )
    call("review", scores=scores, sample=2)
    Image.new("RGB", (1, 1)).save(tmp_path / "a.png")
    one = [{"image": "a.png", "text": "Is there a dog?"}]
    call("ask", questions=one, image_root=tmp_path, model="m", output=tmp_path / "batch", batch=True)
    captions = [{"image": "dinner_01.jpg", "caption": "A dog beside a fork."}]
    for model in "ab":
        call("chair", captions=captions, annotations=ANNOTATIONS, model=model, scores=scores)
    call("compare", "a", "b", scores=scores, max_drop=0.1)
    call("table", scores=scores, baseline="a", metrics="f1,recall")
    call("report", output=tmp_path / "report.html", tables=tables, scores=scores)
    call("build", [{"image": "new", "objects": ["dog", "cat", "fork"]}], tables, append=True, **engine)
    call("remove", tables=tables, images=["new"], **engine)
    call("build", ANNOTATIONS, tables, append=True, replace=True, **engine)
    call("runs", tables=tables)
    call("vacuum", tables=tables)
    found = write_detections(tmp_path / "detections", {"dinner_01.jpg": {"fork": 0.99}})
    call("calibrate", detections=found, annotations=ANNOTATIONS)
    assert called == set(COMMANDS) - {"detect"}  # which needs a model, and is checked beside one
