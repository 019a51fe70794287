"""Frames, dicts and lists give what the same file gives."""

import itertools
import re
import shutil

import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from nbclient import NotebookClient

import pope_spark
from pope_spark import InputError
from tests.conftest import ROOT
from tests.support import probes_of, records_of, rows_of, write_csv, write_jsonl

RECORDS = records_of(a="dog cat", b="puppy kite", c="cow", d="cat owl", e="ant bee")
FORMS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.Table.from_pylist,
    "dicts": list,
    "generator": iter,
    "columns": lambda rows: {key: [row[key] for row in rows] for key in rows[0]},
}


def asked(tables):
    return rows_of(tables, "probes", "strategy", "image", "question", "label")


@pytest.fixture
def build(sail, tmp_path):
    numbers = itertools.count()

    def run(given=RECORDS, **options):
        folder = tmp_path / f"out-{next(numbers)}"
        pope_spark.build(given, folder, pairs_per_image=1, spark=sail.spark, **options)
        return folder

    return run


@pytest.fixture(scope="module")
def run(sail, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    pope_spark.build(write_jsonl(folder / "a.jsonl", RECORDS), folder / "<b>", pairs_per_image=1, spark=sail.spark)
    return pope_spark.open_run(folder / "<b>")


@pytest.mark.parametrize("form", FORMS)
def test_annotations(build, run, form):
    assert probes_of(build(FORMS[form](RECORDS))) == probes_of(run)


def test_a_bad_row_of_a_frame_is_named(build):
    with pytest.raises(InputError, match="the DataFrame, row 2: this row has no image id"):
        build(pd.DataFrame({"image": ["a", None], "objects": [["dog"], ["cat"]]}))


@pytest.mark.parametrize("form", [*FORMS, "pyspark"])
def test_questions_and_answers(sail, run, form):
    convert = FORMS.get(form, sail.spark.createDataFrame)
    questions = run.arrow("probes", ["strategy", "image", "question", "label"]).to_pylist()
    answers = [{"answer": "Yes", **{key: row[key] for key in ("strategy", "image", "question")}} for row in questions]
    pooled = pope_spark.score(questions=convert(questions), answers=convert(answers))["pooled"]
    assert (pooled["tp"], pooled["fp"], pooled["n"]) == (15, 15, 30)


@pytest.mark.parametrize(
    ("name", "table", "forms"),
    [
        ("synonyms", [("alias", "name"), ("puppy", "dog")], [{"puppy": "dog"}, {"dog": ["puppy"]}, [("puppy", "dog")]]),
        ("hierarchy", [("child", "parent"), ("kite", "cat")], [{"kite": "cat"}]),
        ("phrases", [("name", "phrase"), ("cow", "any cattle")], [pd.Series({"cow": "any cattle"})]),
        ("exclude_objects", [("name",), ("dog",)], [["dog"], {"dog"}, np.array(["dog"]), pd.Series(["dog"])]),
        ("exclude_images", [("image",), ("a",)], [["a"], pa.array(["a"])]),
        (
            "corrections",
            [("image", "object", "label"), ("a", "dog", "no")],
            [{("a", "dog"): False}, {"a": {"dog": "no"}}],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_side_files(build, run, tmp_path, name, table, forms):
    expected = asked(build(**{name: write_csv(tmp_path / "side.csv", table[0], table[1:])}))
    assert expected != asked(run)
    for given in [*forms, pd.DataFrame(table[1:], columns=table[0])]:
        assert asked(build(**{name: given})) == expected


def test_a_run_serves_wherever_tables_does(sail, build, run, tmp_path):
    assert pope_spark.export(run, "pope", tmp_path / "questions", exclude_images=["a"])["questions"] == 24
    assert pope_spark.audit(tables=run, annotations=pd.DataFrame(RECORDS))["strategies"]["random"]["wrong_labels"] == 0
    assert pope_spark.verify(tables=run, annotations=RECORDS, spark=sail.spark)["passed"]
    assert pope_spark.report(tables=run, output=tmp_path / "a.html")["run"] == run.id
    assert [each["run_id"] for each in pope_spark.runs(tables=run)["runs"]] == [run.id]
    assert pope_spark.vacuum(tables=run)["files_removed"] == 0
    assert rows_of(build(RECORDS[:1], stats_from=run), "frequencies") == rows_of(run, "frequencies")


def test_a_misspelt_strategy_lists_the_right_ones(run):
    with pytest.raises(InputError, match=r"no strategy 'adverserial'\. It has random, popular, adversarial"):
        run.arrow("probes", strategy="adverserial")


def test_a_runs_html_keeps_text_as_text(run):
    assert "&lt;b&gt;" in run._repr_html_()
    assert "<b>" not in run._repr_html_()


def test_open_scores_leaves_out_a_half_written_score(run, tmp_path):
    questions = run.pandas("probes", ["strategy", "image", "question", "label"])
    answers = questions.drop(columns="label").assign(answer="No")
    stored = [pope_spark.score(questions=questions, answers=answers, model=name, scores=tmp_path) for name in "ab"]
    (tmp_path / "metrics" / f"{stored[1]['score_id']}.parquet").unlink()
    scores = pope_spark.open_scores(tmp_path)
    assert scores.pandas("outcomes")["model"].tolist() == ["a"] * 30
    assert scores.arrow("metrics", ["accuracy"]).to_pydict() == {"accuracy": [0.5] * 4}


def test_the_tour_runs_in_a_real_kernel(tmp_path, monkeypatch):
    shutil.copy(ROOT / "examples" / "draw_pictures.py", tmp_path)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert '<progress value="1.000">' in "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    values = [output["data"] for output in outputs if output["output_type"] == "execute_result"]
    _, built, sample, boats, one, explained, scores, report = values
    assert "Images   60 read" in built["text/plain"]
    assert f"Tables   {temporary}/pope-spark-" in built["text/html"]
    assert [each["text/html"].count("<img ") for each in (sample, boats, one)] == [4, 4, 1]
    assert explained["text/html"].count("<td>adversarial</td>") == 2
    assert re.search(r"always yes.*(66\.7|66\.67|0\.667)", scores["text/plain"])
    assert report["text/html"].startswith("<iframe")
    assert len(report["text/plain"]) < 200
    assert not list(temporary.glob("pope-spark-*"))  # the tables went with the kernel
