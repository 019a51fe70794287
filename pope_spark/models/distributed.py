"""Ask questions on an engine's executors. The work is sent in rounds, so a killed job loses at most one round."""

import json
import time
from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema

from pope_spark.arrays.batches import Batches
from pope_spark.engines import Engine
from pope_spark.errors import InputError
from pope_spark.models.request_types import ImageRequest, ModelClient, Reply
from pope_spark.models.rounds import next_share, tasks_for_round

#: Each reply is sent to the driver as a JSON array of its fields.
_REPLY_SCHEMA = pa.schema({"reply": pa.string()})


def ask_on_executors(engine: Engine, client: ModelClient, requests: Iterable[ImageRequest]) -> Iterator[list[Reply]]:
    """Run `client` in the engine's tasks, and yield each round's replies on the driver.

    A round holds a single image until one has brought an answer, so that a wrong key costs few requests.
    """
    requests = iter(requests)
    tasks = images_per_task = 1
    while round_requests := list(islice(requests, tasks * images_per_task)):
        started = time.monotonic()
        replies = _ask_round(engine, client, round_requests, min(tasks, len(round_requests)))
        yield replies
        if any(reply.answer is not None for reply in replies):
            tasks, images_per_task = tasks_for_round(engine), next_share(images_per_task, time.monotonic() - started)
        else:
            tasks = images_per_task = 1


def _ask_round(engine: Engine, client: ModelClient, requests: list[ImageRequest], tasks: int) -> list[Reply]:
    def ask(batches: Batches) -> Iterator[pa.RecordBatch]:
        task_requests = (
            request for batch in batches for task in batch["id"].to_pylist() for request in requests[task::tasks]
        )
        replies = [json.dumps(reply) for reply in _ask_in_task(client, task_requests)]
        yield pa.record_batch([replies], schema=_REPLY_SCHEMA)

    replies = engine.spark.range(0, tasks, 1, tasks).mapInArrow(ask, from_arrow_schema(_REPLY_SCHEMA))
    return [Reply(*json.loads(row.reply)) for row in replies.collect()]


def _ask_in_task(client: ModelClient, requests: Iterable[ImageRequest]) -> Iterator[Reply]:
    """Yield the client's replies. An InputError is returned in a reply, so the engine neither retries nor wraps it."""
    try:
        yield from client(requests)
    except InputError as error:
        yield Reply("", "", None, failure=str(error), failure_kind="setup")
