"""Tests of `ask` against servers that refuse settings, disguise errors, cut answers off or stall."""

import json
import socket
import threading

import pytest
from PIL import Image

import pope_spark
from pope_spark import InputError, PopeSparkError
from tests.models.chat_stub import (
    ask_arguments,
    completion,
    correct_reply,
    image_in,
    lines,
    many_questions,
    question_in,
)
from tests.support import write_jsonl

NO_LOGPROBS = {"logprobs": None, "top_logprobs": None}


def settings_in(body):
    return {name: value for name, value in body.items() if name not in ("model", "messages")}


@pytest.fixture
def case(cases, server, options):
    """Return a function that makes the server follow a case's rules, and returns the keywords that ask it."""

    def follow(name):
        rules = json.loads((cases / name / "rules.json").read_text())

        def reply(body):
            for rule in rules:
                if rule.get("if_text", "") in question_in(body) and (body.get("logprobs") or "if_logprobs" not in rule):
                    return rule.get("status", 200), rule["body"]

        server.reply = reply
        return options | {"questions": cases / name / "questions.jsonl", "image_root": cases / name / "pictures"}

    return follow


@pytest.mark.parametrize("name", ["logprobs-refused", "not-an-empty-reply"])
def test_the_cases_get_four_answers_without_p_yes(case, name):
    options = case(name)
    pope_spark.ask(**options, retries=1)
    assert sorted((line["answer"], "p_yes" in line) for line in lines(options)) == [
        *[("No", False)] * 2,
        *[("Yes", False)] * 2,
    ]


def test_the_case_of_an_error_as_the_answer(case, server, cli):
    options = case("error-as-answer")
    outcome = cli(*ask_arguments(options), "--retries", 1)
    assert (outcome.status, len(lines(options))) == (1, 2)
    assert "the engine failed while decoding" in outcome.err
    server.reply = lambda _: (200, completion("No"))
    assert pope_spark.ask(**options)["asked"] == 2


def test_a_finished_answer_in_the_reasoning_field_is_kept_and_an_unfinished_one_is_not(server, options):
    server.reply = lambda body: (
        200,
        completion("", 0.9, "length" if "cow" in question_in(body) else "stop", reasoning="Yes"),
    )
    with pytest.raises(PopeSparkError, match=r"6 of 18 .* needs more `max_tokens`"):
        pope_spark.ask(**options)
    assert [(line["answer"], "p_yes" in line) for line in lines(options)] == [("Yes", False)] * 12


@pytest.mark.parametrize(
    ("is_refused", "refusal", "changes"),
    [
        (lambda body: "logprobs" in body, (403, {"error": {"message": "You may not"}}), NO_LOGPROBS),
        (lambda body: "logprobs" in body, (400, [{"error": {"message": "Logprobs is not enabled"}}]), NO_LOGPROBS),
        (lambda body: "logprobs" in body, (500, b"Internal Server Error"), NO_LOGPROBS),
        (lambda body: "logprobs" in body, (503, b"No replica has log probs"), NO_LOGPROBS),
        (lambda body: "logprobs" in body, (200, completion("Failed", finish_reason="error")), NO_LOGPROBS),
        (lambda body: body.get("top_logprobs", 0) > 5, (400, {}), {"top_logprobs": 5}),
        (lambda body: "temperature" in body, (404, {"error": "No endpoint"}), {"temperature": None}),
        (lambda body: "max_tokens" in body or "max_completion_tokens" in body, (422, {}), {"max_tokens": None}),
        (
            lambda body: body.keys() & {"max_tokens", "temperature", "logprobs"},
            (400, {}),
            {"max_tokens": None, "max_completion_tokens": 32, "temperature": None, **NO_LOGPROBS},
        ),
    ],
)
def test_only_the_refused_settings_are_given_up(server, options, caplog, is_refused, refusal, changes):
    server.reply = lambda body: refusal if is_refused(body) else correct_reply(body)
    result = pope_spark.ask(**options, retries=1)
    assert (result["asked"], result["request_changes"]) == (18, changes)
    assert [line["request_changes"] for line in lines(options)] == [changes] * 18
    assert caplog.text.count("The server refused the usual request") == 1
    expected = {"max_tokens": 32, "temperature": 0, "logprobs": True, "top_logprobs": 20} | changes
    assert settings_in(server.bodies[-1]) == {name: value for name, value in expected.items() if value is not None}


@pytest.mark.parametrize("failing_requests", [{1}, {1, 2}, {1, 3}, {1, 4}])
def test_a_passing_error_that_quotes_the_request_costs_no_setting(server, options, failing_requests):
    def reply(body):
        is_failing = len(server.bodies) in failing_requests
        return (400, {"error": f"Bad request: {settings_in(body)}"}) if is_failing else correct_reply(body)

    server.reply = reply
    result = pope_spark.ask(**options, concurrency=1)
    assert (result["asked"], result["request_changes"], server.bodies[-1]["temperature"]) == (18, {}, 0)


def test_a_question_that_always_fails_costs_no_setting(server, options):
    server.reply = lambda body: (
        (400, {"error": f"Too long: {settings_in(body)}"}) if "dog" in question_in(body) else correct_reply(body)
    )
    with pytest.raises(PopeSparkError, match="6 of 18"):
        pope_spark.ask(**options, concurrency=1)
    assert {body.get("temperature") for body in server.bodies if "dog" not in question_in(body)} == {0}


def test_executors_report_what_they_changed(sail, server, options):
    server.reply = lambda body: (400, {}) if "logprobs" in body else (200, completion("Yes \ud83d", None, "length"))
    result = pope_spark.ask(**options, spark=sail.spark, engine="sail")
    assert (result["asked"], result["cut_off"], result["request_changes"]) == (18, 18, NO_LOGPROBS)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"error": {"message": "Out of credit"}}, "Out of credit"),
        ({"object": "error", "message": "No such adapter"}, "No such adapter"),
        ({"choices": [{"message": {"content": "Yes"}, "error": {"message": "Upstream died"}}]}, "Upstream died"),
        (completion(None, refusal="I cannot help"), "refused: I cannot help"),
        (completion([{"type": "refusal", "refusal": "Not people"}]), "refused: Not people"),
        (completion("No", finish_reason="content_filter"), "refused"),
        pytest.param(b"[" * 100_000, "nested too deep", id="deep"),
    ],
)
def test_a_disguised_failure_is_reported_in_the_servers_words(server, options, body, words):
    server.reply = lambda asked: (200, body) if "cow" in question_in(asked) else correct_reply(asked)
    with pytest.raises(PopeSparkError, match=f"6 of 18 .*{words}"):
        pope_spark.ask(**options)
    assert len(lines(options)) == 12


def test_a_wrong_path_is_bad_usage_and_a_closed_port_is_not(server, options, cli):
    server.reply = lambda _: (404, {"detail": "Not Found"})
    outcome = cli(*ask_arguments(options))
    assert outcome.status == 2
    assert f"{server.url}/chat/completions answered 404: Not Found" in outcome.err
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}/v1"
        outcome = cli(*ask_arguments(options | {"base_url": url}), "--retries", 0)
    assert outcome.status == 1
    assert f"no connection to {url}" in outcome.err


def test_a_401_after_answers_is_an_ordinary_failure(server, options, cli):
    server.reply = lambda body: correct_reply(body) if len(server.bodies) == 1 else (401, {})
    assert cli(*ask_arguments(options), "--concurrency", 1).status == 1


def test_request_params_reach_a_server_and_a_batch(server, options, cli, tmp_path):
    params = ["temperature=null", "logprobs=null", "max_completion_tokens=900", "--request-param", 'stop=["a=b"]']
    expected = {"max_completion_tokens": 900, "stop": ["a=b"]}
    assert cli(*ask_arguments(options), "--request-param", *params).status == 0
    assert [settings_in(body) for body in server.bodies] == [expected] * 18
    assert cli(*ask_arguments(options | {"output": tmp_path / "b"}), "--batch", "--request-param", *params).status == 0
    assert settings_in(lines({"output": tmp_path / "b/requests-00001.jsonl"})[0]["body"]) == expected
    with pytest.raises(InputError, match="was asked with `request_param`"):
        pope_spark.ask(**options, request_param={"temperature": 1})


def test_a_setting_that_the_user_chose_is_never_given_up(server, options):
    server.reply = lambda body: (400, {"error": "No temperature"}) if "temperature" in body else correct_reply(body)
    with pytest.raises(PopeSparkError, match="No temperature"):
        pope_spark.ask(**options, request_param={"temperature": 0.5})
    assert not lines(options)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"request_param": "effort=low"}, "needs its double quotes"),
        ({"request_param": ["seed"]}, "must be KEY=JSON"),
        ({"request_param": {"seed": float("nan")}}, "must be KEY=JSON"),
        ({"request_param": {"stream": True}}, "cannot set 'stream'"),
        ({"request_param": {"seed": 1}, "num_images": 2}, "needs `describe`"),
        ({"processor_param": {"size": 1}}, "is for a local model"),
    ],
)
def test_bad_params_are_refused(options, keywords, message):
    with pytest.raises(InputError, match=message):
        pope_spark.ask(**options | keywords)


def test_max_side_shrinks_only_larger_images(server, options, tmp_path):
    Image.new("RGB", (100, 400)).save(options["image_root"] / "0.png")
    pope_spark.ask(**options, max_side=40)
    pope_spark.ask(**options | {"output": tmp_path / "b"}, max_side=40, batch=True)
    in_batch = [line["body"] for line in lines({"output": tmp_path / "b/requests-00001.jsonl"})]
    for bodies in (server.bodies, in_batch):
        assert {image_in(body).size for body in bodies} == {(10, 40), (8, 4)}
    with pytest.raises(InputError, match="was asked with `max_side` 40, not None"):
        pope_spark.ask(**options)


def cut_off_dogs(body):
    """Reply about dogs with the start of a wrong answer, unless there are 100 tokens to correct it in."""
    if "dog" in question_in(body) and body["max_tokens"] < 100:
        return 200, completion("Yes, at first sight", finish_reason="length")
    return correct_reply(body)


def test_more_tokens_replace_just_the_cut_off_answers(server, options, caplog):
    def score():
        pooled = pope_spark.score(questions=options["questions"], answers=options["output"])["pooled"]
        return pooled["tp"], pooled["fp"], pooled["tn"], pooled["fn"]

    server.reply = cut_off_dogs
    for max_tokens, asked in ((32, 18), (32, 0), (50, 6)):
        caplog.clear()
        result = pope_spark.ask(**options, max_tokens=max_tokens)
        assert (result["asked"], result["cut_off"]) == (asked, 6)
        assert "6 answers were cut off" in caplog.text
    assert score() == (6, 6, 12, 0)
    caplog.clear()
    results = [pope_spark.ask(**options, max_tokens=max_tokens) for max_tokens in (100, 200)]
    assert [(result["asked"], result["cut_off"]) for result in results] == [(6, 0), (0, 0)]
    assert score() == (6, 0, 18, 0)
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "too few images for an interval" in warning


def test_lines_of_earlier_releases_count_as_complete(options):
    asked_with = {"model": "m", "instruction": None, "max_tokens": 32}
    line = {"image": "0.png", "question": "Is there a dog in the image?", "answer": "Well, I", "asked_with": asked_with}
    write_jsonl(options["output"], [line])
    result = pope_spark.ask(**options, max_tokens=64)
    assert (result["already_answered"], result["asked"], result["cut_off"]) == (1, 17, 0)


@pytest.mark.parametrize("content", [b"not an image", None], ids=["unreadable", "rejected"])
def test_one_bad_image_with_many_questions_stops_nothing(server, options, content):
    if content:
        (options["image_root"] / "0.png").write_bytes(content)
    server.reply = lambda body: (413, {}) if image_in(body).getpixel((0, 0))[0] else correct_reply(body)
    for images, message in ((["0.png", "1.png"], "12 of 24"), (["0.png", "1.png", "3.png"], "12 of 24")):
        with pytest.raises(PopeSparkError, match=message):
            pope_spark.ask(**options | {"questions": many_questions(images, 12)}, concurrency=1)
        assert len(lines(options)) == 12 * (len(images) - 1)


def test_a_resume_tries_new_images_before_those_that_failed(server, options):
    options["questions"] = many_questions(["0.png", "1.png", "2.png", "3.png", "4.png"], 4)
    pope_spark.ask(**options | {"questions": many_questions(["3.png"], 4)})
    Image.new("RGB", (5, 5)).save(options["image_root"] / "4.png")
    server.reply = lambda body: correct_reply(body) if image_in(body).width == 5 else (413, {})
    with pytest.raises(PopeSparkError, match="12 of 16"):
        pope_spark.ask(**options, concurrency=1)
    assert [line["image"] for line in lines(options)] == ["3.png"] * 4 + ["4.png"] * 4


def test_the_timeout_bounds_a_reply_that_trickles_in(server, options):
    test_ended = threading.Event()

    def trickle(body):
        for _ in range(600):
            if not test_ended.wait(0.05):
                yield b" "
        yield json.dumps(correct_reply(body)[1]).encode()

    options["questions"] = many_questions(["0.png"], 1)
    server.reply = lambda body: (200, trickle(body))
    with pytest.raises(PopeSparkError, match=r"did not reply within `timeout` 0\.5"):
        pope_spark.ask(**options, timeout=0.5, retries=0)
    server.reply = lambda body: (200, trickle(body)) if len(server.bodies) == 2 else correct_reply(body)
    assert pope_spark.ask(**options, timeout=1, retries=3)["asked"] == 1
    test_ended.set()


def test_score_shows_the_errors_in_batch_results(cli, tmp_path):
    questions = [{"question_id": n, "image": f"{n}.png", "text": "Is there a dog?", "label": "yes"} for n in range(5)]
    refused = {"status_code": 400, "body": {"error": {"message": "Unsupported parameter: max_tokens"}}}
    outcomes = [
        {"response": refused},
        {"response": refused},
        {"response": None, "error": {"code": "batch_expired", "message": "It expired"}},
        {"response": {"body": completion("No memory", finish_reason="error")}},
        {"response": {"body": completion("Yes, and", finish_reason="length")}},
    ]
    results = [{"custom_id": str(n), **outcome} for n, outcome in enumerate(outcomes)]
    score = ("score", "--questions", write_jsonl(tmp_path / "q.jsonl", questions), "--allow-missing", "--answers")
    outcome = cli(*score, write_jsonl(tmp_path / "some.jsonl", results), "--json")
    assert (outcome.json["pooled"]["tp"], outcome.json["pooled"]["missing"]) == (1, 4)
    for words in ("2 of them: status 400: Unsupported parameter", "It expired", "No memory", "1 answer was cut off"):
        assert words in outcome.err
    outcome = cli(*score, write_jsonl(tmp_path / "none.jsonl", results[:2]))
    assert (outcome.status, "Unsupported parameter" in outcome.err) == (2, True)
