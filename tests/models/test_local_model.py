"""`ask` with SmolVLM in this process, and the choice of a GPU as far as a CPU can test it."""

import shutil
import subprocess
import sys

import pytest
from PIL import Image

import pope_spark
from pope_spark import InputError, PopeSparkError
from pope_spark.models import local_model
from pope_spark.models.device import cuda_index
from pope_spark.models.revision import revision_of
from tests.models.chat_stub import ask_arguments, lines
from tests.models.conftest import MODEL
from tests.support import write_jsonl


@pytest.fixture
def job(tmp_path):
    for colour in ("red", "blue"):
        Image.new("RGB", (64, 48), colour).save(tmp_path / f"{colour}.png")
    questions = [
        {"image": f"{colour}.png", "text": f"Is the image {asked}?"}
        for colour in ("red", "blue")
        for asked in ("red", "blue")
    ]
    paths = {"questions": write_jsonl(tmp_path / "q.jsonl", questions), "output": tmp_path / "answers.jsonl"}
    return paths | {"image_root": tmp_path, "model": MODEL, "instruction": "Answer yes or no."}


@pytest.mark.models
def test_each_image_is_encoded_once(job):
    encodings = []
    encoder = local_model._load_model(MODEL, revision_of(MODEL, ())).model.vision_model
    with encoder.register_forward_hook(lambda _, __, output: encodings.append(len(output.last_hidden_state))):
        result = pope_spark.ask(**job, processor_param={"do_image_splitting": False}, max_tokens=1, max_side=32)
    assert (encodings, result["cut_off"]) == ([1, 1], 4)
    p_yes = {(line["image"], line["question"]): line["p_yes"] for line in lines(job)}
    assert p_yes["red.png", "Is the image red?"] > p_yes["blue.png", "Is the image red?"]


@pytest.mark.models
def test_a_misspelt_setting_and_a_missing_chat_template_are_refused(job, small_model, tmp_path):
    with pytest.raises(InputError, match="Did you mean do_image_splitting"):
        pope_spark.ask(**job, processor_param={"do_image_spliting": False})
    bare = shutil.copytree(small_model, tmp_path / "bare", ignore=shutil.ignore_patterns("chat_*", "*.safetensors"))
    with pytest.raises(InputError, match="has no chat template"):
        pope_spark.ask(**job | {"model": str(bare)})


@pytest.mark.models
def test_a_seed_fixes_each_sampled_caption(shared, small_model, tmp_path):
    import torch

    def captions(name, **given):
        job = {"image_root": shared / "pictures/val2017", "model": str(small_model), "output": tmp_path / name}
        pope_spark.ask(**job, describe=True, max_tokens=12, **{"num_images": 2, "seed": 1} | given)
        return {line["image"]: line["answer"] for line in lines(job)}

    sampling = {"temperature": 1.0, "top_p": 0.95}
    first = captions("first", request_param=sampling)
    state = torch.get_rng_state()
    captions("resumed", request_param=sampling, num_images=1)
    assert captions("resumed", request_param=sampling) == first
    assert torch.equal(torch.get_rng_state(), state)
    other = captions("other", request_param=sampling | {"seed": 2})
    assert other.keys() == first.keys()
    assert len({str(each) for each in (first, other, captions("greedy", request_param={"temperature": 0}))}) == 3
    with pytest.raises(InputError, match="was asked with `seed` 1, not 2"):
        captions("first", request_param=sampling | {"seed": 2})


@pytest.mark.models
@pytest.mark.parametrize(
    ("params", "message"),
    [({"temperatur": 1}, "Did you mean temperature"), ({"temperature": -1}, "refuses this `request_param`")],
)
def test_bad_generation_settings_are_refused(job, small_model, params, message):
    with pytest.raises(InputError, match=message):
        pope_spark.ask(**job | {"model": str(small_model)}, request_param=params)


@pytest.mark.models
def test_answers_belong_to_the_files_of_a_models_folder(job, small_model, tmp_path):
    folder = shutil.copytree(small_model, tmp_path / "checkpoint")
    job |= {"model": str(folder), "questions": [{"image": "red.png", "text": "Is the image red?"}], "max_tokens": 3}
    pope_spark.ask(**job)
    (folder / "results.json").write_text("{}")
    assert pope_spark.ask(**job)["already_answered"] == 1
    with (folder / "model.safetensors").open("r+b") as weights:
        weights.seek(-4, 2)
        weights.write(b"\1\2\3\4")
    with pytest.raises(InputError, match="holds the answers of 'sha256:"):
        pope_spark.ask(**job)


@pytest.mark.models
def test_nothing_follows_the_result(job):
    arguments = [*ask_arguments(job), "--processor-param", "do_image_splitting=false", "--max-tokens", "4"]
    process = subprocess.run(
        [sys.executable, "-m", "pope_spark", *arguments], capture_output=True, text=True, check=True
    )
    assert "nanobind" not in process.stdout + process.stderr


@pytest.mark.parametrize(
    ("address", "visible", "index"),
    [("1", ["0", "1"], 1), ("1", ["1", "2"], 0), ("5", ["0", "1"], 1), ("GPU-b", ["GPU-a", "GPU-b"], 1)],
)
def test_a_spark_address_becomes_a_cuda_index(address, visible, index):
    assert cuda_index(address, visible) == index


def test_a_gpu_that_the_task_cannot_see_is_an_error():
    with pytest.raises(PopeSparkError, match="sees only GPU-a, GPU-b"):
        cuda_index("GPU-c", ["GPU-a", "GPU-b"])
