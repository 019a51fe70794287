"""The `ask` command: send questions to a model, and store its answers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np

from pope_spark.commands.ask.options import ANSWER_TOKENS, CAPTION_PROMPT, CAPTION_TOKENS, AskOptions
from pope_spark.commands.ask.resume import read_progress
from pope_spark.commands.ask.work import Work, find_work
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.text import counted
from pope_spark.engines import start_engine
from pope_spark.errors import InputError
from pope_spark.external_errors import require_modules
from pope_spark.files.location import Location
from pope_spark.models.answer_file import AnswerFile, open_answer_file
from pope_spark.models.batch_requests import write_requests
from pope_spark.models.chat_server import ChatServer
from pope_spark.models.local_model import MODEL_FILES, SERVER_ADVICE, LocalModel
from pope_spark.models.reply_store import AnswerTest, ReplyStore
from pope_spark.models.request_types import TOKEN_LIMITS, GenerationConfig, ImageRequest, Reply
from pope_spark.models.revision import revision_of
from pope_spark.progress import log
from pope_spark.questions.question_set import QuestionSet
from pope_spark.results import AskResult
from pope_spark.scoring.parsers.claim_statements import claim_of
from pope_spark.scoring.parsers.default import parse_answer
from pope_spark.scoring.parsers.reasoning import remove_reasoning
from pope_spark.scoring.parsers.verdict import UNPARSED


@command(AskOptions)
def ask(options: AskOptions) -> AskResult:
    config, output = _generation_config(options), Location.parse(options.output)
    with ExitStack() as stack:
        if options.batch:
            require_modules("PIL")
            work = find_work(options, config.prompt, stack)
            files = write_requests(output, config, work.requests(work.rows), work.images_and_texts(work.left_out))
            return _result(work, config, output) | {"files": files}
        require_modules("PIL", *(("torch", "transformers") if options.is_local else ("openai",)))
        if not output.is_local or output.is_dir():
            raise InputError(f"--output must be a local file, such as answers.jsonl, and {output} is not.")
        output.parent.make_dir()
        work = find_work(options, config.prompt, stack)
        answer_file = stack.enter_context(open_answer_file(Path(output.path), config))
        return _fill_file(answer_file, work, config, options, stack)


def _fill_file(
    answer_file: AnswerFile, work: Work, config: GenerationConfig, options: AskOptions, stack: ExitStack
) -> AskResult:
    has_answer = _has_caption if options.describe else _verdict_test(work.questions)
    progress = read_progress(work, answer_file, has_answer)
    if options.describe:
        if options.num_images and progress.other_images:
            raise InputError(
                f"{answer_file.path} describes images that this sample lacks, such as {min(progress.other_images)!r}. "
                "Use the same --seed and at least as many --num-images, or choose another --output."
            )
        answer_file.images_to_describe = len(work.rows) + len(progress.other_images)
    client = _model_client(config, options)
    if isinstance(client, LocalModel):
        answer_file.refuse_other_model(client.revision)
    elif not len(progress.missing):
        _check_served_model(client, work, answer_file)
    answer_file.leave_out(work.images_and_texts(progress.unmarked))

    already_answered = len(work.rows) - len(progress.missing)
    store = ReplyStore(answer_file, has_answer, already_answered, progress.unfinished)
    if len(progress.missing):
        store.store(_rounds(client, work.requests(progress.missing), options, stack), len(progress.missing))
    else:
        store.refuse_short_limit()
    cut_off = progress.cut_off + store.cut_off
    if cut_off and not options.describe:  # CHAIR is reported for captions that end at a limit
        log.warning(
            "%s cut off at the token limit. Raise --max-tokens to ask just those again.",
            counted(cut_off, "answer", "were"),
        )
    return _result(work, config, Location.parse(options.output)) | {
        "already_answered": already_answered,
        "asked": store.answered,
        "cut_off": cut_off,
        "request_changes": store.request_changes,
        "served_models": answer_file.served_models,
    }


def _result(work: Work, config: GenerationConfig, output: Location) -> AskResult:
    result: AskResult = {
        "output": str(output),
        "questions": len(work.questions),
        "distinct": len(work.rows) + len(work.left_out),
        "already_answered": 0,
        "asked": 0,
        "left_out": len(work.left_out),
        "turned_images": work.turned_images,
        "cut_off": 0,
        "request_changes": {},
        "served_models": [],
        "files": [],
    }
    if split := work.questions.only_split:
        result["split"] = split
    if config.prompt:
        result["prompt"] = config.prompt
    return result


def _generation_config(options: AskOptions) -> GenerationConfig:
    # The options' check has turned both into dicts.
    params = dict(cast(dict[str, Any], options.request_param or {}))
    processor_param = cast(dict[str, Any] | None, options.processor_param or None)
    max_tokens, seed = options.max_tokens or (CAPTION_TOKENS if options.describe else ANSWER_TOKENS), options.seed
    if options.is_local:
        for name in (*TOKEN_LIMITS, "max_new_tokens"):
            max_tokens = _whole_number(params, name, 1, max_tokens)
        seed = _whole_number(params, "seed", 0, seed or 0)
    samples = params.get("do_sample", params.get("temperature", 0) != 0) and "seed" not in params
    if options.seed is not None and not (samples or options.num_images or "seed" in params):
        log.info("--seed changes nothing, since decoding is greedy. To sample, add --request-param temperature=1.")
    return GenerationConfig(
        options.model,
        options.instruction,
        max_tokens,
        options.max_side,
        params or None,
        processor_param,
        describe=options.describe or None,
        prompt=(options.prompt or CAPTION_PROMPT) if options.describe else None,
        seed=seed if samples else None,
    )


def _whole_number(params: dict[str, Any], name: str, minimum: int, default: int) -> int:
    """Take a number out of the request's parameters, for a local model, which is given it in another way."""
    value = params.pop(name, default)
    if type(value) is not int or value < minimum:
        raise InputError(f"--request-param {name} must be a whole number from {minimum}, for a local model.")
    return value


def _model_client(config: GenerationConfig, options: AskOptions) -> LocalModel | ChatServer:
    if options.base_url is None:
        return LocalModel(config, revision_of(config.model, MODEL_FILES, SERVER_ADVICE))
    return ChatServer(config, options.base_url, options.concurrency, options.retries, options.timeout)


def _rounds(
    client: LocalModel | ChatServer, requests: Iterable[ImageRequest], options: AskOptions, stack: ExitStack
) -> Iterator[Sequence[Reply]]:
    """Yield the replies as they arrive, which on an engine is a round at a time."""
    if not options.names_an_engine:
        return ([reply] for reply in client(requests))
    engine = stack.enter_context(start_engine(options, delta="no"))
    from pope_spark.models.distributed import ask_on_executors

    return ask_on_executors(engine, client, requests)


def _check_served_model(server: ChatServer, work: Work, answer_file: AnswerFile) -> None:
    """Ask one question of a finished job again, to learn whether the server still has the model that answered."""
    if not answer_file.served_models:
        return
    for reply in replace(server, retries=0)(work.requests(work.rows[:1])):
        answer_file.refuse_other_model(reply.served_model)
        if reply.failure and not reply.served_model:
            log.warning(
                "The stored answers are those of %r. Whether the server still has that model is unknown: %s",
                answer_file.served_models[-1],
                reply.failure,
            )


def _has_caption(_: str, text: str) -> bool:
    return bool(remove_reasoning(text.casefold())[0].strip())


def _verdict_test(questions: QuestionSet) -> AnswerTest:
    """Return the test of whether `score` finds a yes or a no in an answer to one of these questions."""

    @cache
    def rows_by_text() -> dict[str, int]:
        rows = np.unique(questions.question.codes, return_index=True)[1]
        return dict(zip(questions.question.take(rows).to_arrow().to_pylist(), rows.tolist(), strict=True))

    def has_verdict(question: str, text: str) -> bool:
        row = rows_by_text().get(question)
        columns = (questions.object, questions.claim, questions.anchor)
        name, claim, anchor = (None if row is None else column[row] for column in columns)
        return parse_answer(text, name, claim_of(question, name, claim, anchor)) != UNPARSED

    return has_verdict
