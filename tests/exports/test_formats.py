"""Each format as its harness reads it."""

import csv
import json
import subprocess
import sys
from collections import Counter
from itertools import permutations

import pyarrow.parquet as pq
import pytest

import pope_spark
from tests.questions.reading import contents, json_lines, manifest_rows, write_json_lines
from tests.test_docs import ROOT, blocks

INSTRUCTION = "\nAnswer the question using a single word or phrase."
STRATEGIES = ["random", "popular", "adversarial", "balanced"]


def expected_questions(probes, strategy):
    return sorted((row["image"], row["question"], row["label"]) for row in probes if row["strategy"] == strategy)


def test_pope_writes_the_originals_question_files(export, probes):
    folder = export("pope", dataset="toy")
    for strategy in STRATEGIES:
        path = folder / f"toy_pope_{strategy}.json"
        rows = json_lines(path)
        assert path.read_text() == "".join(json.dumps(row) + "\n" for row in rows)
        assert list(rows[0]) == ["question_id", "image", "text", "label"]
        assert [row["question_id"] for row in rows] == list(range(1, len(rows) + 1))
        assert [row["label"] for row in rows] == ["yes", "no"] * (len(rows) // 2)
        assert sorted((row["image"], row["text"], row["label"]) for row in rows) == expected_questions(probes, strategy)


@pytest.mark.parametrize("rows_in_memory", [5, 1000])
def test_pope_writes_the_originals_statistics(export, scenes, monkeypatch, rows_in_memory):
    monkeypatch.setattr("pope_spark.exports.disk_sort.ROWS_IN_MEMORY", rows_in_memory)
    folder = export("pope", strategies="random")
    frequencies = Counter(name for names in scenes.values() for name in names)
    pairs = Counter(pair for names in scenes.values() for pair in permutations(names, 2))
    rankings = {}
    for anchor, name in sorted(pairs, key=lambda pair: (-pairs[pair], pair[1])):
        rankings.setdefault(anchor, []).append(name)
    assert json.loads((folder / "coco_ground_truth_objects.json").read_text()) == frequencies
    assert json.loads((folder / "coco_co_occur.json").read_text()) == rankings


def test_llava_gets_questions_without_labels_and_a_clean_label_folder(export, probes):
    folder = export("llava", dataset="toy")
    rows = json_lines(folder / "toy_pope_questions.jsonl")
    assert list(rows[0]) == ["question_id", "image", "text", "category"]
    assert len({row["question_id"] for row in rows}) == len(probes)
    assert sorted(contents(folder / "labels")) == sorted(f"coco_pope_{strategy}.json" for strategy in STRATEGIES)
    for strategy in STRATEGIES:
        labels = json_lines(folder / "labels" / f"coco_pope_{strategy}.json")
        # LLaVA pairs them by position.
        assert [(row["image"], row["text"]) for row in rows if row["category"] == strategy] == [
            (label["image"], label["text"] + INSTRUCTION) for label in labels
        ]
        assert sorted((label["image"], label["text"], label["label"]) for label in labels) == expected_questions(
            probes, strategy
        )


def test_lmms_eval_data_is_in_the_manifests_row_order(export, image_folder):
    folder = export("lmms-eval", image_root=image_folder, image_pattern="{image}.jpg")
    data = {strategy: json_lines(folder / "data" / f"{strategy}.jsonl") for strategy in STRATEGIES}
    for row in manifest_rows(folder):
        assert data[row["strategy"]][row["row"]] == {
            "question_id": row["question_id"],
            "image": str(image_folder / f"{row['image']}.jpg"),
            "question": row["question"],
            "answer": row["label"],
            "category": row["strategy"],
        }


def read_tsv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.mark.parametrize(("dataset", "name"), [("toy", "toy_POPE"), ("SUMMER", "summer_POPE")])
def test_vlmevalkit_gets_a_name_that_selects_its_pope_scorer(export, probes, image_folder, dataset, name):
    folder = export("vlmevalkit", dataset=dataset, image_root=image_folder, image_pattern="{}.jpg")
    config = json.loads((folder / "config.json").read_text())
    assert config["data"] == {name: {"class": "ImageYORNDataset", "dataset": name}}
    rows = read_tsv(folder / f"{name}.tsv")
    assert len({row["index"] for row in rows}) == len(probes)
    assert sorted((row["image_path"], row["question"], row["answer"], row["category"]) for row in rows) == sorted(
        (f"{image_folder}/{row['image']}.jpg", row["question"] + INSTRUCTION, row["label"].title(), row["strategy"])
        for row in probes
    )


def test_no_cell_of_the_tsv_is_a_formula_and_the_instruction_comes_once(tmp_path):
    records = [{"image": "=1+1", "objects": ["=cmd"]}, {"image": "@b", "objects": ["-dog"]}]
    source = write_json_lines(tmp_path / "in.jsonl", records)
    pope_spark.build(input=source, output=tmp_path / "t", pairs_per_image=1, template="{object}?" + INSTRUCTION)
    pope_spark.export(tables=tmp_path / "t", to="vlmevalkit", output=tmp_path / "out")
    rows = read_tsv(tmp_path / "out" / "coco_POPE.tsv")
    assert {row["image_path"] for row in rows} == {"./=1+1", "./@b"}
    assert {row["question"] for row in rows} == {" =cmd?" + INSTRUCTION, " -dog?" + INSTRUCTION}


def test_parquet_holds_every_probe_with_a_number(export, probes):
    rows = pq.read_table(export("parquet") / "coco_pope.parquet").to_pylist()
    assert [row.pop("question_id") for row in rows] == list(range(1, len(probes) + 1))
    assert all(row.pop("image_path") == row["image"] for row in rows)
    unused = ("split", "context_score", "area", "template", "subset")
    expected = [{name: value for name, value in row.items() if name not in unused} for row in probes]
    assert sorted(rows, key=str) == sorted(expected, key=str)


def test_the_manifest_names_the_run_and_the_question_files(export, tables):
    run = pope_spark.open_run(tables)
    manifest = json.loads((export("pope", strategies=["popular", "random"]) / "manifest/manifest.json").read_text())
    assert sorted([*manifest.pop("checksums"), "manifest/manifest.json"]) == manifest["written"]
    assert manifest == {
        "format_version": 1,
        "to": "pope",
        "run": run.id,
        "probes_fingerprint": run.record["probes_fingerprint"],
        "template": "Is there a {object} in the image?",
        "strategies": {"random": 360, "popular": 360},
        "files": {"coco_pope_popular.json": "popular", "coco_pope_random.json": "random"},
        "written": [
            "coco_co_occur.json",
            "coco_ground_truth_objects.json",
            "coco_pope_popular.json",
            "coco_pope_random.json",
            "manifest/manifest.json",
            "manifest/questions.parquet",
        ],
    }


def test_the_manuals_recipe_makes_llavas_training_file(export, tmp_path):
    (recipe,) = [text for _, text in blocks(ROOT / "docs/reference/exports.md") if "llava-train.json" in text]
    lines = json_lines(export("sft", "out/sft") / "train.jsonl")
    subprocess.run(recipe.replace("python", sys.executable, 1), shell=True, cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "llava-train.json").read_text()) == lines


def test_the_launcher_gives_a_harness_our_questions_as_its_own_pope(export, tmp_path):
    harness = {
        "run.py": "import sys\nassert 'vlmeval' not in sys.modules\nimport vlmeval.smp\n"
        "from vlmeval.dataset.image_yorn import ImageYORNDataset as D\nprint(D().load_data('POPE'), *sys.argv[1:])",
        "vlmeval/smp.py": "def load(path): return path",
        "vlmeval/dataset/image_yorn.py": "class ImageYORNDataset:\n    def load_data(self, name): return 'a download'\n"
        "    dump_image = build_prompt = None",
    }
    for name, text in harness.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    folder = export("vlmevalkit")
    output = subprocess.check_output(
        [sys.executable, folder / "run_as_pope.py", tmp_path / "run.py", "--model", "M"], text=True
    )
    assert output == f"{folder}/coco_POPE.tsv --work-dir outputs/coco_POPE --model M --data POPE\n"
    (folder / "images/coco_POPE").mkdir(parents=True)
    export("vlmevalkit")
