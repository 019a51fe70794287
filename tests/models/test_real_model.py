"""SmolVLM on real pictures, by the README's lines: in the process, and behind `transformers serve`."""

import json
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.cluster.processes import Launcher, free_port
from tests.test_docs import ROOT, commands_in

pytestmark = [pytest.mark.models, pytest.mark.timeout(3600)]
MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture(scope="module")
def quick_model(tmp_path_factory):
    """A copy that sees each picture as one tile, and not as seventeen."""
    from huggingface_hub import snapshot_download

    folder = tmp_path_factory.mktemp("model") / "smolvlm"
    shutil.copytree(snapshot_download(MODEL, ignore_patterns=["onnx/*"]), folder)
    file = folder / "preprocessor_config.json"
    file.write_text(
        json.dumps(json.loads(file.read_text()) | {"do_image_splitting": False, "size": {"longest_edge": 512}})
    )
    return folder


@pytest.fixture
def server_url(quick_model, tmp_path):
    with closing(Launcher(tmp_path)) as launcher:
        port, program = free_port(), Path(sys.executable).with_name("transformers")
        server = launcher.start(
            program,
            "serve",
            quick_model,
            "--host",
            "127.0.0.1",
            "--port",
            port,
            "--device",
            "cpu",
            "--dtype",
            "float32",
        )
        server.wait_for(lambda: "running on" in server.out + server.err, "the server was up")
        yield f"http://127.0.0.1:{port}/v1"


@pytest.mark.parametrize("served", [False, True])
def test_the_readmes_way_to_a_score(shared, quick_model, cli, tmp_path, monkeypatch, request, served):
    monkeypatch.chdir(tmp_path)
    Path("my-annotations.json").symlink_to(shared / "pictures/instances_val2017_128.json")
    Path("my-pictures").symlink_to(shared / "pictures/val2017")
    for words in (words for words in commands_in(ROOT / "README.md") if any("my-" in word for word in words)):
        server = (
            ["--base-url", request.getfixturevalue("server_url"), "--concurrency", 1]
            if served and words[0] == "ask"
            else []
        )
        outcome = cli(*(quick_model if word == MODEL else word for word in words), *server, "--json")
        assert outcome.status == 0, outcome.err
    pooled = outcome.json["pooled"]
    assert (pooled["n"], pooled["missing"]) == (36, 0)
    assert pooled["accuracy"] > 0.5
    assert served or pooled["auroc"] > 0.5
