"""Secrets in the options of `ask` are sent, and never shown or stored."""

import base64
import logging

import pytest

import pope_spark
from pope_spark import InputError, PopeSparkError, external_errors
from tests.models.chat_stub import ask_arguments, lines
from tests.support import write_jsonl

SECRET = "made-up-Secret-1"


@pytest.fixture(autouse=True)
def _forget_secrets(monkeypatch):
    monkeypatch.setattr(external_errors, "_given_secrets", set())


def test_a_password_and_a_query_in_the_url_are_sent(server, options, caplog):
    caplog.set_level(logging.INFO)
    url = server.url.replace("//", f"//me:{SECRET}%40@") + "?api-version=2"
    pope_spark.ask(**options | {"base_url": url})
    assert server.keys == {"Basic " + base64.b64encode(f"me:{SECRET}@".encode()).decode()}
    assert server.paths == {"/v1/chat/completions?api-version=2"}
    assert SECRET not in caplog.text + options["output"].read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ["--base-url", f"http://me:{SECRET}@{{}}"],
        ["--base-url", f"http://{SECRET}@{{}}"],
        ["--base-url", f"http://{{}}?key={SECRET}"],
        ["--base-url", f"me:{SECRET}@{{}}"],
        ["--base-url", "http://{}", "--request-param", f'api_key="{SECRET}"'],
        ["--base-url", "http://{}", "--request-param", f"api_key={SECRET}"],
    ],
)
def test_no_error_shows_a_secret(server, options, cli, tmp_path, arguments):
    server.reply = lambda _: (401, {"error": f"{SECRET} is wrong."})
    del options["base_url"]
    typed = [each.format(server.url.removeprefix("http://")) for each in arguments]
    outcome = cli(*ask_arguments(options), *typed, "--debug", "--json", "--result-file", tmp_path / "result.json")
    assert outcome.status == 2
    assert SECRET not in outcome.out + outcome.err + (tmp_path / "result.json").read_text()


def test_a_key_in_a_request_param_is_sent_and_may_change(server, options):
    params = {"api_key": SECRET, "extra": {"headers": {"X-Auth-Token": [SECRET]}, "eos_token": "</s>"}, "top_k": 3}
    pope_spark.ask(**options, request_param=params)
    assert server.bodies[0].items() >= params.items()
    stored = {"api_key": "***", "extra": {"headers": {"X-Auth-Token": ["***"]}, "eos_token": "</s>"}, "top_k": 3}
    assert [line["asked_with"]["request_param"] for line in lines(options)] == [stored] * 18
    assert pope_spark.ask(**options, request_param=params | {"api_key": "the-next-key"})["already_answered"] == 18


def test_an_earlier_file_with_a_plain_key_resumes_and_is_not_quoted(options):
    asked_with = {"model": "m", "instruction": None, "max_tokens": 32, "request_param": {"api_key": SECRET}}
    line = {"image": "0.png", "question": "Is there a dog in the image?", "answer": "Yes", "asked_with": asked_with}
    write_jsonl(options["output"], [line])
    with pytest.raises(InputError, match="was asked with") as refusal:
        pope_spark.ask(**options)
    assert SECRET not in str(refusal.value)
    assert pope_spark.ask(**options, request_param={"api_key": SECRET})["asked"] == 17


def test_only_a_urls_password_is_masked():
    text = "https://me:p/w@host/v1 http://host:80/@cf/model abfss://data@account/a"
    assert external_errors.without_secrets(text) == text.replace("p/w", "***")


@pytest.mark.parametrize(
    ("given", "extra"), [({}, "server"), ({"batch": True}, "server"), ({"base_url": None}, "models")]
)
def test_a_missing_extra_gives_its_install_command(options, monkeypatch, given, extra):
    monkeypatch.setattr(external_errors, "find_spec", lambda module: module != "PIL")
    with pytest.raises(PopeSparkError, match=rf'needs pillow\. .*pip install "pope-spark\[{extra}\]"'):
        pope_spark.ask(**options | given)
