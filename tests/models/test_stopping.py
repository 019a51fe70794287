"""`ask` stops a job that cannot succeed, and sizes its rounds so that stopping loses little."""

import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest

import pope_spark
from pope_spark import InputError, PopeSparkError
from pope_spark.models import distributed
from pope_spark.models.request_types import ImageRequest, Reply
from tests.models.chat_stub import IMAGES, ask_arguments, completion, correct_reply, lines, many_questions, question_in


@pytest.mark.parametrize("thought", [{"text": "<think>Yes, I must look for"}, {"text": "", "reasoning": "I must look"}])
def test_a_reasoning_model_that_is_cut_off_stops_the_job(server, options, cli, thought):
    cut_off = (200, completion(**thought, finish_reason="length"))
    server.reply = lambda body: cut_off if body["max_tokens"] < 100 else correct_reply(body)
    outcome = cli(*ask_arguments(options), "--concurrency", 1)
    assert (outcome.status, len(server.bodies)) == (2, 10)
    assert "Raise --max-tokens" in outcome.err
    assert cli(*ask_arguments(options), "--concurrency", 1).status == 2
    assert len(server.bodies) == (10 if thought["text"] else 20)
    assert pope_spark.ask(**options, max_tokens=100)["asked"] == 18
    assert pope_spark.score(questions=options["questions"], answers=options["output"])["pooled"]["accuracy"] == 1


def test_a_small_job_without_verdicts_fails_each_time(server, options):
    server.reply = lambda _: (200, completion("<think>Well", finish_reason="length"))
    for _ in range(2):
        with pytest.raises(InputError, match="2 of 2 replies reached the token limit"):
            pope_spark.ask(**options | {"questions": many_questions(["0.png"], 2)})


def test_a_wordy_model_that_gives_its_verdict_in_time_goes_on(server, options):
    server.reply = lambda body: (
        200,
        completion(f"The picture shows a {question_in(body).split()[3]} on a sofa. It has", finish_reason="length"),
    )
    assert pope_spark.ask(**options)["cut_off"] == 18


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_ends_the_job_and_says_when_to_resume(server, options, cli, as_date):
    until = datetime.now(UTC) + timedelta(hours=1)
    server.reply_headers = {"Retry-After": format_datetime(until, usegmt=True) if as_date else 3600}

    def reply(body):
        if "cat" in question_in(body):
            return 429, {"error": "Over the max tokens for today"}
        time.sleep(0.3)
        return correct_reply(body)

    server.reply = reply
    outcome = cli(*ask_arguments(options), "--concurrency", 3)
    assert (outcome.status, len(lines(options))) == (1, len(server.bodies) - 1)
    assert len(server.bodies) <= 3
    stated = datetime.fromisoformat(outcome.err.split("Run the same command after ")[1][:19] + "Z")
    assert abs(stated - until) < timedelta(minutes=1)


def test_a_wrong_key_costs_few_requests_on_an_engine(sail, server, options):
    server.reply = lambda _: (401, {})
    options["questions"] = many_questions(IMAGES, 6)
    with pytest.raises(InputError, match="answered 401"):
        pope_spark.ask(**options, spark=sail.spark, engine="sail", parallelism=100)
    assert len(server.bodies) == 12


def test_a_rounds_answers_are_stored_before_the_job_stops(sail, server, options):
    server.reply_headers = {"Retry-After": 3600}
    server.reply = lambda body: (429, {}) if len(server.bodies) == 4 else correct_reply(body)
    with pytest.raises(PopeSparkError, match="a wait of 60 minutes"):
        pope_spark.ask(**options, spark=sail.spark, engine="sail", parallelism=3, concurrency=1)
    assert len(lines(options)) == len(server.bodies) - 1 > 3


def test_rounds_follow_the_cores_that_are_there_and_keep_a_steady_pace(monkeypatch):
    """Eight cores of 10,000 allowed take a second for each image, and from the 5,000th on ten."""
    clock, rounds = SimpleNamespace(now=0, images=0), []

    def ask_round(engine, client, requests, tasks):
        seconds = len(requests) / 8 * (10 if clock.images > 5000 else 1)
        clock.now, clock.images = clock.now + seconds, clock.images + len(requests)
        rounds.append((tasks, seconds))
        return [Reply(request.image, "?", "Yes") for request in requests]

    monkeypatch.setattr(distributed, "_ask_round", ask_round)
    monkeypatch.setattr(distributed, "time", SimpleNamespace(monotonic=lambda: clock.now))
    engine = SimpleNamespace(parallelism=10_000, slots_now=lambda: 8)
    requests = (ImageRequest(str(number), "", ["?"]) for number in range(6000))
    assert sum(map(len, distributed.ask_on_executors(engine, None, requests))) == 6000
    tasks, seconds = zip(*rounds[:-1], strict=True)
    assert (tasks[0], set(tasks[1:])) == (1, {16})
    assert [each for each in seconds[4:] if not 20 <= each <= 60] == [320]  # the round in which the server slows down
