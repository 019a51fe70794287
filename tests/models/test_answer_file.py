"""What `ask` keeps of its output: an answer belongs to the image's bytes and to the model, and others' files stay."""

import hashlib
import json
import shutil

import pytest
from PIL import Image

import pope_spark
from pope_spark import InputError
from tests.models.chat_stub import correct_reply, lines, many_questions


def serving(name):
    return lambda body: (200, correct_reply(body)[1] | {"model": name})


def test_other_image_files_are_refused_and_moved_ones_are_not(server, options, tmp_path):
    pope_spark.ask(**options)
    hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in options["image_root"].iterdir()}
    assert {line["image"]: line["image_sha256"] for line in lines(options)} == hashes
    options["image_root"] = shutil.move(options["image_root"], tmp_path / "moved")
    assert pope_spark.ask(**options)["already_answered"] == 18

    Image.new("RGB", (8, 4), "grey").save(tmp_path / "moved/3.png")
    before = options["output"].read_text()
    with pytest.raises(InputError, match=r"for 1 of 6 images: '3\.png'"):
        pope_spark.ask(**options)
    assert (options["output"].read_text(), len(server.bodies)) == (before, 18)
    options["output"].write_text("\n".join(line for line in before.splitlines() if '"3.png"' not in line))
    assert pope_spark.ask(**options)["asked"] == 3
    assert len(lines(options)) == 18


@pytest.mark.parametrize("answered_before", [0, 2, 18])
def test_another_served_model_stops_the_job(server, options, answered_before):
    server.reply = serving("m-1")
    if answered_before:
        some = many_questions(["0.png"], 2) if answered_before == 2 else options["questions"]
        pope_spark.ask(**options | {"questions": some})
    server.reply = lambda body: serving("m-1" if len(server.bodies) < 3 else "m-2")(body)
    with pytest.raises(InputError, match=r"holds the answers of 'm-1', but .* is now 'm-2'"):
        pope_spark.ask(**options, concurrency=1)
    assert [line["served_model"] for line in lines(options)] == ["m-1"] * max(answered_before, 2)


def test_a_finished_job_checks_the_model_with_one_request_and_needs_no_server(server, options):
    server.reply = serving("m-1")
    pope_spark.ask(**options)
    before = options["output"].read_text()
    assert (pope_spark.ask(**options)["warnings"], len(server.bodies)) == ([], 19)
    server.reply = lambda _: (503, {})
    (warning,) = pope_spark.ask(**options)["warnings"]
    assert "those of 'm-1'" in warning
    assert (options["output"].read_text(), len(server.bodies)) == (before, 20)


@pytest.mark.parametrize(
    "content",
    [
        b'{"image": "0.png", "text": "Is there a dog in the image?", "label": "yes"}',
        b'{"image": "0.png", "question": "Is it?", "answer": "yes"}',
        b'{"image": "0.png", "question": "Is it?", "answer": "yes"}{"image": "1.png", "question"',
        b'{"image": "0.png", "objects": ["dog"',
        b"\0" * 20 + b"a disk image",
        b"notes",
    ],
)
def test_a_line_that_ask_did_not_write_is_kept(options, content):
    options["output"].write_bytes(content)
    with pytest.raises(InputError, match="line 1 is not an answer that `ask` wrote"):
        pope_spark.ask(**options)
    assert options["output"].read_bytes() == content


def test_a_first_line_that_broke_off_anywhere_is_asked_again(options):
    options["questions"] = [{"image": "0.png", "text": 'A "dög"?'}]
    pope_spark.ask(**options)
    whole = options["output"].read_bytes()
    for length in (1, 12, 24, 35, 37, 38, 42, 56, len(whole) - 2):
        options["output"].write_bytes(whole[:length] + b"\0" * (length % 2))
        assert (pope_spark.ask(**options)["asked"], options["output"].read_bytes()) == (1, whole)


def test_a_seed_gives_each_sampled_question_its_own(server, options, tmp_path):
    def seeds(name, **given):
        server.bodies.clear()
        pope_spark.ask(**options | {"output": tmp_path / name, "questions": many_questions(["0.png"], 3)}, **given)
        return {body.get("seed") for body in server.bodies}

    sampling = {"request_param": {"temperature": 1}}
    first = seeds("a", seed=1, **sampling)
    assert seeds("b", seed=1, **sampling) == first
    assert len(first | seeds("c", seed=2, **sampling)) == 6
    assert json.loads((tmp_path / "a").read_text().splitlines()[0])["asked_with"]["seed"] == 1
    assert seeds("greedy", seed=1) == seeds("unseeded", **sampling) == {None}
    assert seeds("typed", seed=1, request_param={"temperature": 1, "seed": 7}) == {7}
