"""The `ask` command: send questions to a model, and store its answers."""

import tempfile
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from pope_spark.commands.ask.options import ANSWER_TOKENS, CAPTION_PROMPT, CAPTION_TOKENS, AskOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.question_choice import load_questions
from pope_spark.engines import start_engine
from pope_spark.errors import InputError
from pope_spark.external_errors import require_modules
from pope_spark.files.location import Location
from pope_spark.images.orientation import warn_of_turned_questions
from pope_spark.images.paths import find_image_files
from pope_spark.models.answer_file import AnswerFile, open_answer_file
from pope_spark.models.batch_requests import write_requests
from pope_spark.models.chat_server import ChatServer
from pope_spark.models.local_model import LocalModel
from pope_spark.models.reply_store import ReplyStore
from pope_spark.models.request_types import GenerationConfig, ImageRequest, ModelClient, Reply
from pope_spark.progress import log
from pope_spark.questions.coded import EncodedColumn, Ints
from pope_spark.questions.prompts import normalise_question
from pope_spark.questions.question_set import QuestionSet
from pope_spark.results import AskResult


class _Progress(NamedTuple):
    """What an answer file already holds, as keys of `QuestionSet.image_and_question`."""

    #: The questions that need not be asked again.
    answered: Ints
    #: How many of those have an answer that was cut off.
    cut_off: int
    #: The question of the last line, or -1.
    last: int


@command(AskOptions)
def ask(options: AskOptions) -> AskResult:
    questions = load_questions(options, needs_labels=False)
    config = _generation_config(options)
    if config.prompt:
        questions = replace(questions, question=EncodedColumn.constant(config.prompt, len(questions)))
    output = Location.parse(options.output)
    # Strategies share many questions. Take one row for each distinct (image, question), sorted by image.
    rows = np.unique(questions.image_and_question, return_index=True)[1]
    result: AskResult = {
        "output": str(output),
        "questions": len(questions),
        "distinct": len(rows),
        "already_answered": 0,
        "asked": 0,
        "cut_off": 0,
        "request_changes": {},
        "served_models": [],
        "files": [],
    }
    if config.prompt:
        result["prompt"] = config.prompt
    if options.batch:
        require_modules("PIL")
        with ExitStack() as stack:
            return result | {"files": write_requests(output, config, _image_requests(questions, rows, options, stack))}
    if not output.is_local or output.is_dir():
        raise InputError(f"--output must be a local file, such as answers.jsonl, and {output} is not.")

    with open_answer_file(Path(output.path), config) as answer_file, ExitStack() as stack:
        progress = _read_progress(questions, answer_file)
        missing = rows[~np.isin(questions.image_and_question[rows], progress.answered)]
        store = ReplyStore(answer_file)
        try:
            if len(missing):
                requests = _image_requests(questions, _in_resume_order(questions, missing, progress), options, stack)
                store.store(_replies(config, requests, options, stack), len(missing))
        finally:
            if cut_off := progress.cut_off + store.cut_off:
                log.warning(
                    "%s answers were cut off at the token limit. Raise --max-tokens to ask just those again.",
                    f"{cut_off:,}",
                )
        return result | {
            "already_answered": len(rows) - len(missing),
            "asked": store.answered,
            "cut_off": cut_off,
            "request_changes": store.request_changes,
            "served_models": answer_file.served_models,
        }


def _generation_config(options: AskOptions) -> GenerationConfig:
    # The options' check has turned both into dicts.
    request_param = cast(dict[str, Any] | None, options.request_param or None)
    processor_param = cast(dict[str, Any] | None, options.processor_param or None)
    return GenerationConfig(
        options.model,
        options.instruction,
        options.max_tokens or (CAPTION_TOKENS if options.describe else ANSWER_TOKENS),
        options.max_side,
        request_param,
        processor_param,
        describe=options.describe or None,
        prompt=(options.prompt or CAPTION_PROMPT) if options.describe else None,
    )


def _replies(
    config: GenerationConfig, requests: Iterator[ImageRequest], options: AskOptions, stack: ExitStack
) -> Iterator[Reply]:
    client = _model_client(config, options)
    if not options.names_an_engine:
        return client(requests)
    engine = stack.enter_context(start_engine(options, delta="no"))
    from pope_spark.models.distributed import ask_on_executors

    return ask_on_executors(engine, client, requests)


def _model_client(config: GenerationConfig, options: AskOptions) -> ModelClient:
    if options.base_url is None:
        require_modules("PIL", "torch", "transformers")
        return LocalModel(config)
    require_modules("PIL", "openai")
    return ChatServer(config, options.base_url, options.concurrency, options.retries, options.timeout)


def _read_progress(questions: QuestionSet, answer_file: AnswerFile) -> _Progress:
    """Read the stored answers, and skip those whose question is not in the set. A later line replaces an earlier."""
    image_codes = {image: code for code, image in enumerate(questions.image.values.to_pylist())}
    question_codes = {text: code for code, text in enumerate(questions.normalised_question.values.to_pylist())}
    normalise = lru_cache(maxsize=1 << 16)(normalise_question)

    complete = array("q")
    cut_off: set[int] = set()
    last = -1
    for answer in answer_file.answered():
        image_code, question_code = image_codes.get(answer.image), question_codes.get(normalise(answer.question))
        if image_code is None or question_code is None:
            continue
        last = image_code * len(question_codes) + question_code
        if not answer.cut_off:
            complete.append(last)
        elif not answer.is_outdated:
            cut_off.add(last)
    complete_keys = np.array(complete, np.int64)
    still_cut_off = np.setdiff1d(np.fromiter(cut_off, np.int64), complete_keys)
    answered = np.intersect1d(np.append(complete_keys, still_cut_off), questions.image_and_question)
    return _Progress(answered, int(np.isin(still_cut_off, answered).sum()), last)


def _in_resume_order(questions: QuestionSet, rows: Ints, progress: _Progress) -> Ints:
    """Reorder `rows`, which are sorted by image, to begin after the image of the last stored answer.

    The questions that failed before then come last, where they cannot stop the job before it has tried the others.
    """
    last_image = progress.last // len(questions.normalised_question.values)
    return np.roll(rows, -int(np.searchsorted(questions.image.codes[rows], last_image, side="right")))


def _image_requests(
    questions: QuestionSet, rows: Ints, options: AskOptions, stack: ExitStack
) -> Iterator[ImageRequest]:
    """Group the questions in `rows`, which must be grouped by image, into one request for each image.

    All the image files are located first, so a missing one raises `InputError` before any question is asked.
    """
    first_rows = rows[np.sort(np.unique(questions.image.codes[rows], return_index=True)[1])]
    paths = _image_files(questions, first_rows, options, stack)
    if not options.describe:
        warn_of_turned_questions(questions, first_rows, paths)
    groups = (list(group) for _, group in groupby(rows, questions.image.codes.__getitem__))
    return (
        ImageRequest(
            str(questions.image[group[0]]),
            path.as_py(),
            [str(questions.question[row]).replace("\\n", "\n") for row in group],
        )
        for group, path in zip(groups, paths, strict=True)
    )


def _image_files(questions: QuestionSet, rows: Ints, options: AskOptions, stack: ExitStack) -> pa.Array:
    scratch_parent = None
    if options.names_an_engine and not options.batch:
        # Extract embedded images beside the output, where a cluster's executors are most likely to see them.
        scratch_parent = Location.parse(options.output).parent.path
    scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix=".images-", dir=scratch_parent))
    ids = questions.image.take(rows).to_arrow()
    # A pattern that the user gave applies to the ids, and overrides the paths in an export.
    has_default_pattern = options.image_pattern == AskOptions.image_pattern
    exported_paths = questions.image_path.take(rows).to_arrow() if has_default_pattern else None
    return find_image_files(ids, exported_paths, options.image_root, options.image_pattern, scratch)
