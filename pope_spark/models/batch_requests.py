"""Write request files for batch APIs and for `vllm run-batch`."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from pope_spark.errors import InputError
from pope_spark.files.atomic_write import atomic_write
from pope_spark.files.location import Location
from pope_spark.images.decoding import image_data_url
from pope_spark.models.answer_file import left_out_record
from pope_spark.models.request_body import request_body
from pope_spark.models.request_types import GenerationConfig, ImageRequest
from pope_spark.questions.completions import CAPTION_PREFIX, request_id

#: The limits for one file.
MAX_REQUESTS, MAX_BYTES = 50_000, 200_000_000
#: Tells `score` which questions have no request. Its extension keeps it out of a loop over `*.jsonl`.
LEFT_OUT_FILE = "left-out.json"


def write_requests(
    folder: Location, config: GenerationConfig, requests: Iterable[ImageRequest], left_out: Sequence[tuple[str, str]]
) -> list[str]:
    """Write one request for each question into numbered files, and return their names.

    `left_out` holds the image and the text of each question that is not to be asked. The files replace those of a
    previous call. A folder that holds any other visible file raises `InputError`.
    """
    previous = [file for file in folder.children() if not file.name.startswith(".")] if folder.is_dir() else []
    is_file = folder.exists() and not folder.is_dir()
    has_other_files = any(
        not re.fullmatch(rf"requests-\d+\.jsonl|{re.escape(LEFT_OUT_FILE)}", file.name) for file in previous
    )
    if is_file or has_other_files:
        raise InputError(
            f"With --batch, --output must be a new folder or one that holds only request files, and {folder} is not."
        )
    names = []
    for number, lines in groupby(_assign_to_files(_request_lines(config, requests)), itemgetter(0)):
        names.append(f"requests-{number:05d}.jsonl")
        with atomic_write(folder / names[-1]) as temporary, temporary.create() as file:
            for _, line in lines:
                file.write(line)
    for file in previous:
        if file.name not in names:
            file.remove()
    if left_out:
        with atomic_write(folder / LEFT_OUT_FILE) as temporary, temporary.create() as file:
            file.write(json.dumps([left_out_record(*each) for each in left_out], indent=1).encode() + b"\n")
    return names


def _request_lines(config: GenerationConfig, requests: Iterable[ImageRequest]) -> Iterator[bytes]:
    for request in requests:
        image_url = image_data_url(request.path, config.max_side)
        for question in request.questions:
            custom_id = CAPTION_PREFIX + request.image if config.describe else request_id(request.image, question)
            envelope = {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions"}
            line = json.dumps({**envelope, "body": request_body(config, image_url, question)}).encode() + b"\n"
            if len(line) > MAX_BYTES:
                raise InputError(f"{request.path} is too large for a request file. A smaller --max-side shrinks it.")
            yield line


def _assign_to_files(lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each line with the number of its file, starting a new file at either limit."""
    number, count, size = 1, 0, 0
    for line in lines:
        if count == MAX_REQUESTS or size + len(line) > MAX_BYTES:
            number, count, size = number + 1, 0, 0
        count, size = count + 1, size + len(line)
        yield number, line
