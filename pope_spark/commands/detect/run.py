"""`detect`: boxes and scores for images that have no labels."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.commands.detect.options import DetectOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.text import counted
from pope_spark.engines.choice import should_spark_open
from pope_spark.errors import InputError
from pope_spark.execution.dataset import from_spark
from pope_spark.external_errors import require_modules
from pope_spark.files.location import Location, is_path
from pope_spark.files.rows.memory_rows import is_spark_frame
from pope_spark.files.rows.sources import names_of
from pope_spark.images.sources import ImageSource, images_to_detect
from pope_spark.models.detector import DETECTOR_FILES, INPUT_SCHEMA, OUTPUT_SCHEMA, Detector
from pope_spark.models.request_types import sha256_of
from pope_spark.models.revision import revision_of
from pope_spark.models.rounds import next_share, tasks_for_round
from pope_spark.progress import log, stage
from pope_spark.results import DetectResult
from pope_spark.storage.backend import BackendTable, ConflictError
from pope_spark.storage.job import Job, start_job
from pope_spark.storage.tables import DETECTIONS

#: The table's properties: what made it. Other images may be added only by the same.
_MODEL, _REVISION, _OBJECTS = (f"pope_spark.{name}" for name in ("model", "revision", "objects"))
#: A round, which ends in a commit, holds about this many bytes of images at most.
_ROUND_BYTES = 1 << 30
_IDENTITY = pa.schema(map(DETECTIONS.schema.field, ("image", "image_sha256")))


@command(DetectOptions)
def detect(options: DetectOptions) -> DetectResult:
    from pope_spark.annotations.side_files.readers import read_names

    require_modules("PIL", "torch", "transformers")
    objects = () if options.objects is None else tuple(read_names(options.objects, flag="--objects"))
    if options.objects is not None and not objects:
        raise InputError("--objects names nothing to look for. Put one name on each line.")
    if is_spark_frame(options.images):
        options = replace(options, spark=cast(Any, options.images).sparkSession)
    reads = [Location.parse(options.images)] if is_path(options.images) else []
    for_spark = any(should_spark_open(place, options) for place in reads)
    with start_job(Location.parse(options.output), options, reads, "spark" if for_spark else "no") as job:
        table = job.backend.only_table(DETECTIONS)
        if not table.is_free():
            raise InputError(f"{table} holds something that `detect` did not write. Choose a new or empty --output.")
        detector = _detector(options, objects, table)
        result: DetectResult = {
            "output": str(table),
            "model": detector.model,
            "revision": detector.revision,
            "pictures": 0,
            "already_detected": 0,
            "detected": 0,
            "bad_rows": [],
        }
        with stage("Detecting"), job.engine.sending_large_rows():
            by_row = options.ids_from == "row"
            images = images_to_detect(options.images, options.image_column, by_row, job.engine.spark, for_spark)
            missing = _not_yet_detected(images, table, result)
            for found in _in_rounds(job, detector, missing, options.workers or options.parallelism):
                _store_round(job, table, detector, found, result)
                if len(bad := result["bad_rows"]) > options.max_bad_rows:
                    raise InputError(
                        f"{bad[0]['problem']}\n{counted(len(bad), 'image', 'are')} bad so far, and --max-bad-rows is "
                        f"{options.max_bad_rows}. Fix them, or raise it; the same command goes on from here."
                    )
    if not result["pictures"]:
        raise InputError(f"{names_of(options.images, '--images')} holds no images. Check the path.")
    for each in result["bad_rows"][:10]:
        log.warning("Left out: %s", each["problem"])
    return result


def _detector(options: DetectOptions, objects: tuple[str, ...], table: BackendTable) -> Detector:
    stored = table.properties() or {}
    # The Hub's model may have moved on since.
    is_pinned = stored.get(_MODEL) == options.model and not os.path.isdir(options.model)
    revision = stored[_REVISION] if is_pinned else revision_of(options.model, DETECTOR_FILES)
    if stored and stored[_REVISION] != revision:
        raise InputError(
            f"{table} holds the detections of {stored[_MODEL]}@{stored[_REVISION]}, and --model is "
            f"{options.model}@{revision}. Give the same, or choose another --output."
        )
    if stored and set(json.loads(stored[_OBJECTS])) != set(objects):
        raise InputError(f"{table} was made with other --objects. Give the same, or choose another --output.")
    model = os.path.abspath(options.model) if os.path.isdir(options.model) else options.model
    return Detector(model, revision, objects, options.batch_size, options.max_pixels)


def _not_yet_detected(
    images: Iterator[ImageSource], table: BackendTable, result: DetectResult
) -> Iterator[ImageSource]:
    """Count the images, and pass on those that the table lacks. Detections belong to an image's bytes, not its id."""
    batches = table.batches(table.latest(), _IDENTITY, {}) if table.is_ours() else ()
    stored = {row["image"]: row["image_sha256"] for batch in batches for row in batch.to_pylist()}
    for image, content in images:
        result["pictures"] += 1
        if image not in stored:
            yield image, content
        elif content and stored[image] not in (None, sha256_of(content)):
            raise InputError(
                f"The image {image!r} has changed since its detections were written to {table}.\n"
                "Choose another --output, or delete the rows of the changed images from that table."
            )
        else:
            result["already_detected"] += 1


def _in_rounds(job: Job, detector: Detector, images: Iterator[ImageSource], workers: int | None) -> Iterator[pa.Table]:
    # Sail's tasks share one process, in which one model already uses every core.
    workers = workers or (1 if job.engine.name == "sail" else None)
    batches_per_task = 1
    while (first := next(images, None)) is not None:
        started = time.monotonic()
        tasks = workers or tasks_for_round(job.engine)
        batches = _batches(chain([first], islice(images, tasks * batches_per_task * detector.batch_size - 1)))
        # A batch is one image, and a round needs no more tasks than it has images.
        one_per_task = list(islice(batches, tasks))
        rows = job.execution.from_batches(chain(one_per_task, batches), INPUT_SCHEMA)
        try:
            yield (
                from_spark(rows.to_spark().repartition(len(one_per_task)))
                .map_batches(detector, OUTPUT_SCHEMA)
                .to_arrow()
            )
        except Exception as error:
            if refusal := re.search(r"InputError: (--model .* as a detector.*\n.*)", str(error)):
                raise InputError(refusal[1]) from error
            raise
        batches_per_task = next_share(batches_per_task, time.monotonic() - started)


def _batches(images: Iterator[ImageSource]) -> Iterator[pa.RecordBatch]:
    held = 0
    for image, content in images:
        yield pa.record_batch([[image], [content]], schema=INPUT_SCHEMA)
        if (held := held + len(content or b"")) >= _ROUND_BYTES:
            return


def _store_round(job: Job, table: BackendTable, detector: Detector, found: pa.Table, result: DetectResult) -> None:
    """Commit one round's detections. A bad image is not stored, so it is tried again next time."""
    found = found.sort_by("image")
    good = found.filter(pc.is_null(found["problem"])).drop_columns("problem").cast(DETECTIONS.schema)
    if len(good):
        made_by = {_MODEL: detector.model, _REVISION: detector.revision, _OBJECTS: json.dumps(detector.objects)}
        table.ensure(job.run_id, made_by)
        if (table.properties() or {}).get(_REVISION) != detector.revision:
            raise ConflictError(table)
        table.commit([good], "append", job.run_id)
    result["detected"] += len(good)
    result["bad_rows"] += found.filter(pc.is_valid(found["problem"])).select(["image", "problem"]).to_pylist()
    log.info("Detected in %s so far", counted(result["detected"], "image"))
