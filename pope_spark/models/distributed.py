"""Ask questions on an engine's executors. The work is sent in rounds, so a killed job loses at most one round."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema

from pope_spark.arrays.batches import Batches
from pope_spark.engines import Engine
from pope_spark.errors import InputError
from pope_spark.models.request_types import ImageRequest, ModelClient, Reply

#: Each reply is sent to the driver as a JSON array of its fields.
_REPLY_SCHEMA = pa.schema({"reply": pa.string()})
#: Rounds start with one image per task, so that a broken setup fails early, and double in size up to this limit.
_MAX_IMAGES_PER_TASK = 32


def ask_on_executors(engine: Engine, client: ModelClient, requests: Iterable[ImageRequest]) -> Iterator[Reply]:
    """Run `client` in the engine's tasks, and yield the replies on the driver after each round."""
    requests = iter(requests)
    images_per_task = 1
    while round_requests := list(islice(requests, images_per_task * engine.parallelism)):
        yield from _ask_round(engine, client, round_requests)
        images_per_task = min(2 * images_per_task, _MAX_IMAGES_PER_TASK)


def _ask_round(engine: Engine, client: ModelClient, requests: list[ImageRequest]) -> Iterator[Reply]:
    tasks = min(engine.parallelism, len(requests))

    def ask(batches: Batches) -> Iterator[pa.RecordBatch]:
        task_requests = (
            request for batch in batches for task in batch["id"].to_pylist() for request in requests[task::tasks]
        )
        replies = [json.dumps(reply) for reply in _ask_in_task(client, task_requests)]
        yield pa.record_batch([replies], schema=_REPLY_SCHEMA)

    replies = engine.spark.range(0, tasks, 1, tasks).mapInArrow(ask, from_arrow_schema(_REPLY_SCHEMA))
    return (Reply(*json.loads(row.reply)) for row in replies.collect())


def _ask_in_task(client: ModelClient, requests: Iterable[ImageRequest]) -> Iterator[Reply]:
    """Yield the client's replies. An InputError is returned in a reply, so the engine neither retries nor wraps it."""
    try:
        yield from client(requests)
    except InputError as error:
        yield Reply("", "", None, failure=str(error), failure_kind="setup")
