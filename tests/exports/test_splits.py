"""Exports of runs with splits, and of curated runs. The runs' own tables say what each export must hold."""

import json
from collections import Counter

import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark.errors import InputError
from pope_spark.questions.reader import read_questions
from pope_spark.registry import EXPORT_FORMATS
from tests.exports.test_shards import lines_of, manifest_of, shards_of
from tests.questions.reading import manifest_rows

SPLITS = {"train": 0.5, "val": 0.25, "test": 0.25}
INSTRUCTION = "Answer the question using a single word or phrase."
TEMPLATES = ["Do you see a {object}?", f"<image> Is a {{object}} here? {INSTRUCTION}"]


@pytest.fixture(scope="module")
def built(sail, annotations, tmp_path_factory):
    folder, strategies = tmp_path_factory.mktemp("built"), ["random", "adversarial", "balanced"]
    pope_spark.build(annotations, folder, strategies=strategies, pairs_per_object=8, splits=SPLITS, difficulty=True)
    return folder


@pytest.fixture(scope="module")
def curated(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("curated")
    mix = {"random": 0.45, "adversarial": 0.45, "balanced": 0.1}
    pope_spark.curate(
        tables=built, output=folder, size=200, mix=mix, templates=TEMPLATES, exclude_images=[{"image": "im 03"}]
    )
    return folder


def probes_in(tables, split=None):
    return [row for row in pope_spark.open_run(tables).arrow("probes").to_pylist() if split in (None, row["split"])]


def keys_of(rows):
    return sorted((row["strategy"], row["image"], row["object"]) for row in rows)


def keys_read_from(paths):
    return keys_of(read_questions(paths).to_arrow().to_pylist())


@pytest.mark.parametrize("to", EXPORT_FORMATS)
def test_any_format_exports_one_split_of_a_curated_run_whole(curated, pictures, tmp_path, to):
    result = pope_spark.export(curated, to, tmp_path / "out", split="val", image_root=pictures)
    expected = probes_in(curated, "val")
    assert result["splits"] == {"val": len(expected)}
    assert keys_read_from(tmp_path / "out") == keys_of(expected)
    assert {row.pop("subset") for row in expected} == {None}
    stored = pq.read_table(tmp_path / "out/manifest/questions.parquet", columns=list(expected[0])).to_pylist()
    assert sorted(stored, key=str) == sorted(expected, key=str)


@pytest.mark.parametrize(
    ("to", "options", "path"),
    [
        ("sft", {}, "{}.jsonl"),
        ("dpo", {}, "data/{}"),
        ("sft", {"shard_rows": 30}, "data/{}"),
        ("trl-sft", {"shard_rows": 30}, "data/{}"),
        ("parquet", {"shard_rows": 30}, "data/{}"),
    ],
)
def test_each_split_is_written_apart(curated, pictures, tmp_path, to, options, path):
    pope_spark.export(curated, to, tmp_path / "out", image_root=pictures, **options)
    for split in SPLITS:
        expected, place = probes_in(curated, split), tmp_path / "out" / path.format(split)
        assert keys_read_from(place) == keys_of(expected)
        files = sorted(place.iterdir()) if place.is_dir() else [place]
        written = lines_of(*files) if to == "sft" else [row for shard in shards_of(place, "*") for row in shard]
        assert len(written) == len(expected)
        if to in ("sft", "parquet"):
            assert Counter(row["image"] for row in written) == Counter(row["image"] for row in expected)


def test_hugging_face_has_a_folder_for_each_strategy_and_split(built, pictures, tmp_path):
    pope_spark.export(built, "huggingface", tmp_path / "out", image_root=pictures)
    parts = [("random", "val"), ("balanced", "train")]
    expected = [row for row in probes_in(built) if (row["strategy"], row["split"]) in parts]
    folders = [tmp_path / "out/data" / strategy / split for strategy, split in parts]
    assert keys_read_from(folders) == keys_of(expected)
    rows = [row for folder in folders for shard in shards_of(folder, "*") for row in shard]
    assert sorted(row["context_score"] for row in rows) == sorted(row["context_score"] for row in expected)


def test_one_split_of_a_build_is_sharded_like_its_single_file(built, tmp_path, monkeypatch):
    monkeypatch.setattr("pope_spark.exports.shards.job.SHARED_BUCKET_ROWS", 50)
    for name, options in (("single", {}), ("shards", {"shard_rows": 20})):
        pope_spark.export(built, "sft", tmp_path / name, split="train", **options)
    assert keys_read_from(tmp_path / "shards") == keys_read_from(tmp_path / "single")


@pytest.mark.parametrize("options", [{}, {"shard_rows": 500}])
def test_each_phrasing_ends_up_with_one_token_and_one_instruction(curated, tmp_path, options):
    pope_spark.export(curated, "sft", tmp_path / "out", split="train", **options)
    prompts = [line["conversations"][0]["value"] for line in lines_of(*(tmp_path / "out").rglob("*.jsonl"))]
    assert {(prompt.count("<image>"), prompt.count(INSTRUCTION)) for prompt in prompts} == {(1, 1)}
    assert {"Do you see" in prompt for prompt in prompts} == {True, False}


def test_lmms_eval_gets_the_instruction_once_under_mixed_phrasings(curated, tmp_path):
    pope_spark.export(curated, "lmms-eval", tmp_path / "out", split="train")
    assert {line["question"].count(INSTRUCTION) for line in lines_of(tmp_path / "out/data/random.jsonl")} == {1}
    assert 'post_prompt: ""' in (tmp_path / "out/tasks/coco_pope_random.yaml").read_text()


@pytest.mark.parametrize(("to", "files"), [("pope", "coco_pope_*"), ("llava", "*.jsonl"), ("sft", "test_questions*")])
def test_question_files_carry_the_runs_columns(curated, tmp_path, to, files):
    def described(rows):
        return Counter(
            tuple(row[name] for name in ("image", "split", "template", "context_score", "area")) for row in rows
        )

    pope_spark.export(curated, to, tmp_path / "out", split="test")
    assert described(lines_of(*(tmp_path / "out").glob(files))) == described(probes_in(curated, "test"))


@pytest.mark.parametrize("options", [{}, {"shard_rows": 500}])
def test_the_card_describes_the_export(built, curated, tmp_path, options):
    # The curation left this image out already, so it is no error that the list matches nothing.
    pope_spark.export(curated, "sft", tmp_path / "out", exclude_images=[{"image": "im 03"}], **options)
    card = (tmp_path / "out/README.md").read_text()
    for (split, strategy), rows in Counter((row["split"], row["strategy"]) for row in probes_in(curated)).items():
        assert f"| {split} | {strategy} | {rows // 2} | {rows // 2} |" in card
    source = json.loads(card.split("```json")[-1].removesuffix("```\n"))
    assert source["run"] == manifest_of(tmp_path / "out")["run"] == pope_spark.open_run(curated).id
    assert source["curated_from"]["run"] == pope_spark.open_run(built).id
    assert (source["settings"]["splits"], source["settings"]["curation"]["size"]) == (SPLITS, 200)
    assert "`curate` left out a list of images" in card
    assert "annotations.jsonl (jsonl)" in card
    assert str(tmp_path.parent) not in card


@pytest.mark.parametrize("to", ["pope", "llava", "lmms-eval", "vlmevalkit"])
def test_a_harness_gets_the_test_split(built, tmp_path, cli, to):
    outcome = cli("export", "--tables", built, "--to", to, "--output", tmp_path / "out")
    assert "Exported only the split test. --split all" in outcome.out
    assert keys_of(manifest_rows(tmp_path / "out")) == keys_of(probes_in(built, "test"))
    assert pope_spark.export(built, to, tmp_path / "out", split="all")["split"] is None
    assert keys_of(manifest_rows(tmp_path / "out")) == keys_of(probes_in(built))


def test_without_a_test_split_a_harness_gets_validation_or_nothing(tables_with_splits, annotations, sail, tmp_path):
    assert list(pope_spark.export(tables_with_splits, "llava", tmp_path / "out")["splits"]) == ["val"]
    pope_spark.build(annotations, tmp_path / "tables", splits={"a": 0.5, "b": 0.5}, spark=sail.spark)
    with pytest.raises(InputError, match="no test or validation split"):
        pope_spark.export(tmp_path / "tables", "llava", tmp_path / "out")
    assert list(pope_spark.export(tmp_path / "tables", "parquet", tmp_path / "all")["splits"]) == ["a", "b"]


@pytest.mark.parametrize(("options", "path"), [({}, "{}.jsonl"), ({"shard_rows": 500}, "data/{}")])
def test_llama_factory_is_told_of_each_split(curated, tmp_path, options, path):
    pope_spark.export(curated, "sft", tmp_path / "out", dataset="toy", **options)
    layout = {"formatting": "sharegpt", "columns": {"messages": "conversations", "images": "image"}}
    assert json.loads((tmp_path / "out/dataset_info.json").read_text()) == {
        f"toy_pope_{split}": {"file_name": path.format(split), **layout} for split in SPLITS
    }


@pytest.mark.parametrize(("to", "answer"), [("dpo", "chosen"), ("trl-sft", "completion")])
def test_trl_gets_each_question_with_its_image_and_answer(curated, pictures, tmp_path, to, answer):
    pope_spark.export(curated, to, tmp_path / "out", image_root=pictures)
    questions = {row["question_id"]: row for row in manifest_rows(tmp_path / "out")}
    rows = [row for shard in shards_of(tmp_path / "out") for row in shard]
    assert len(rows) == len(probes_in(curated))
    for row in rows:
        question = questions[row["question_id"]]
        text = question["question"].removeprefix("<image> ")  # the chat template adds the token
        assert row["images"] == [{"bytes": (pictures / question["image"]).read_bytes(), "path": question["image"]}]
        assert [part["text"] for part in row["prompt"][0]["content"]] == [
            None,
            text if INSTRUCTION in text else f"{text}\n{INSTRUCTION}",
        ]
        assert row[answer] == [{"role": "assistant", "content": [{"type": "text", "text": question["label"].title()}]}]


def test_splits_that_the_run_lacks_are_refused(built, tables, tmp_path):
    with pytest.raises(InputError, match=r"no split 'dev'\. Choose `split` from test, train, val"):
        pope_spark.export(built, "pope", tmp_path / "out", split="dev")
    with pytest.raises(InputError, match=r"has no splits\. Build with"):
        pope_spark.export(tables, "pope", tmp_path / "out", split="test")
