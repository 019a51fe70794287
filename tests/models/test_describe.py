"""`ask --describe`, and `chair` on what it writes."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark.errors import InputError
from tests.models.chat_stub import IMAGES, ask_arguments, completion, image_in, lines
from tests.support import probes_of, write_jsonl

#: Even images are red and hold a dog. The model sees a dog in all six, and a cat in the three blue ones.
ANNOTATIONS = [{"image": image, "objects": ["cat" if number % 2 else "dog"]} for number, image in enumerate(IMAGES)]


def caption_reply(body):
    if body["max_tokens"] < 5:
        return 200, completion("A", finish_reason="length")
    return 200, completion("A dog." if image_in(body).getpixel((0, 0))[0] > 200 else "A cat and a dog.")


@pytest.fixture(autouse=True)
def _captioning(server):
    server.reply = caption_reply


def assert_scored(captions, **options):
    result = pope_spark.chair(captions=captions, annotations=ANNOTATIONS, **options)
    assert (result["captions"], result["chair_s"], result["chair_i"], result["recall"]) == (6, 3 / 6, 3 / 9, 1)
    return result


def prompts_of(bodies):
    return [body["messages"][0]["content"][1]["text"] for body in bodies]


def test_each_image_is_described_once_and_a_job_resumes(server, options, cli, tmp_path):
    assert "describes 6 images: 6 asked now" in cli(*ask_arguments(options), "--describe").out
    assert prompts_of(server.bodies) == ["Please describe this image in detail."] * 6
    assert {(body["max_tokens"], "logprobs" in body) for body in server.bodies} == {(512, False)}
    written = options["output"].read_text().splitlines(keepends=True)
    options["output"].write_text("".join(written[:4]) + written[4][:20])
    result = pope_spark.ask(**options, describe=True)
    assert (result["distinct"], result["already_answered"], result["asked"]) == (6, 4, 2)
    assert assert_scored(options["output"], scores=tmp_path / "scores")["model"] == "m"


def test_longer_captions_replace_those_that_were_cut_off(server, options):
    short = pope_spark.ask(**options, describe=True, prompt="What is here?", max_tokens=2)
    assert (short["cut_off"], short["warnings"]) == (6, [])
    assert pope_spark.ask(**options, describe=True, prompt="What is here?")["asked"] == 6
    assert set(prompts_of(server.bodies)) == {"What is here?"}
    assert_scored(options["output"])


def test_a_folder_or_a_data_set_needs_no_questions(options, tmp_path):
    root, job = options["image_root"], options | {"questions": None, "describe": True}
    (root / "notes.txt").write_text("no image")
    (root / "._0.png").write_text("a Mac's litter")
    assert pope_spark.ask(**job)["asked"] == 6
    assert [line["images_to_describe"] for line in lines(options)] == [6] * 6
    assert_scored(options["output"])
    images = [{"bytes": (root / name).read_bytes(), "path": name} for name in IMAGES]
    pq.write_table(pa.table({"image": images}), tmp_path / "set.parquet")
    assert pope_spark.ask(**job | {"image_root": tmp_path / "set.parquet"})["already_answered"] == 6
    stems = job | {"output": tmp_path / "stems.jsonl", "image_pattern": "{image}.png"}
    pope_spark.ask(**stems)
    assert sorted(line["image"] for line in lines(stems)) == list("012345")
    for given, message in (
        ({"image_root": None}, "needs `image_root`"),
        ({"image_pattern": "{}.gif"}, "no image files"),
    ):
        with pytest.raises(InputError, match=message):
            pope_spark.ask(**job | given)


@pytest.mark.parametrize("has_questions", [True, False])
def test_a_sample_is_the_one_that_build_draws_and_can_grow(sail, options, tmp_path, has_questions):
    job = options | {"describe": True, "seed": 5} | ({} if has_questions else {"questions": None})
    pope_spark.build(ANNOTATIONS, tmp_path / "tables", pairs_per_image=1, num_images=2, seed=5, spark=sail.spark)
    pope_spark.ask(**job, num_images=2)
    assert {line["image"] for line in lines(job)} == {probe.image for probe in probes_of(tmp_path / "tables")}
    assert pope_spark.ask(**job, num_images=4)["asked"] == 2
    assert [line["images_to_describe"] for line in lines(job)] == [2, 2, 4, 4]
    for count, message in ((3, "describes images that this sample lacks"), (7, "there are only 6")):
        with pytest.raises(InputError, match=message):
            pope_spark.ask(**job, num_images=count)


def test_captions_that_end_within_their_reasoning_fail(server, options):
    server.reply = lambda _: (200, completion("<think>A dog, or", finish_reason="length"))
    with pytest.raises(InputError, match="Raise `max_tokens`"):
        pope_spark.ask(**options, describe=True)


def test_captions_are_asked_on_executors(engine, options):
    assert pope_spark.ask(**options, describe=True, spark=engine.spark, engine=engine.name)["asked"] == 6
    assert_scored(options["output"])


def test_batch_results_need_no_questions(options, tmp_path):
    pope_spark.ask(**options | {"output": tmp_path / "batch"}, describe=True, batch=True)
    requests = map(json.loads, (tmp_path / "batch/requests-00001.jsonl").read_text().splitlines())
    results = [
        {
            "id": "x",
            "custom_id": each["custom_id"],
            "response": {"status_code": 200, "body": caption_reply(each["body"])[1]},
        }
        for each in requests
    ]
    file = write_jsonl(tmp_path / "results.jsonl", results[::-1])
    assert_scored(file)
    with pytest.raises(InputError, match="holds captions"):
        pope_spark.score(questions=options["questions"], answers=file)


def test_captions_and_answers_are_never_mixed(options, tmp_path):
    answers = options | {"output": tmp_path / "answers.jsonl"}
    pope_spark.ask(**answers)
    pope_spark.ask(**options, describe=True)
    for keywords, message in (
        (answers | {"describe": True}, "line 1 was asked without"),
        (options, "Captions and answers cannot share a file"),
        (options | {"describe": True, "prompt": "What?"}, "'Please describe this image in detail.', not 'What\\?'"),
        (answers | {"prompt": "What?"}, "needs"),
    ):
        with pytest.raises(InputError, match=message):
            pope_spark.ask(**keywords)
    with pytest.raises(InputError, match="holds answers to questions"):
        assert_scored(answers["output"])
    with pytest.raises(InputError, match="holds captions"):
        pope_spark.score(questions=options["questions"], answers=options["output"])
