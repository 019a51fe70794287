"""Run a Hugging Face object detector on images, inside a task."""

from __future__ import annotations

import inspect
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa

from pope_spark.arrays.batches import Batches
from pope_spark.errors import InputError
from pope_spark.external_errors import cause_of
from pope_spark.images.decoding import decode_image
from pope_spark.models.device import task_device
from pope_spark.models.memory import disable_onednn_cache, free_objects_at_exit
from pope_spark.models.request_types import sha256_of
from pope_spark.models.revision import hub_revision
from pope_spark.rules.instances import SIDES
from pope_spark.storage.tables import DETECTIONS, LEAST_SCORE

INPUT_SCHEMA = pa.schema({"image": pa.string(), "content": pa.binary()})
OUTPUT_SCHEMA = DETECTIONS.schema.append(pa.field("problem", pa.string()))
#: The most boxes to keep for one object in one image. The `count` strategy never asks about so many.
_MAX_BOXES = 50
#: The files of a local folder that make up its revision.
DETECTOR_FILES = ("*.json", "*.safetensors", "*.bin", "*.txt")
#: The open-vocabulary detectors whose labels are positions in our list of names. Grounding DINO's labels, for example,
#: are positions of tokens in its prompt.
_OPEN_VOCABULARY_TYPES = ("owlv2", "owlvit")
_load_lock = threading.Lock()


@dataclass(frozen=True)
class Detector:
    """A function over Arrow batches that is sent to executors. Each process loads the model on first use."""

    model: str
    revision: str
    #: The names that an open-vocabulary detector looks for. Empty for a detector with fixed classes.
    objects: tuple[str, ...]
    batch_size: int
    max_pixels: int

    def __call__(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Map `INPUT_SCHEMA` rows to `OUTPUT_SCHEMA` rows. An image that cannot be decoded gets a `problem`.

        Only images of the same size are batched together, because padding would change the scores.
        """
        rows: list[dict[str, Any]] = []
        buckets: dict[tuple[int, int], list[tuple[str, Any]]] = defaultdict(list)
        digests = {}
        for record in (row for batch in batches for row in batch.to_pylist()):
            digests[record["image"]] = sha256_of(record["content"] or b"")
            try:
                pixels = decode_image(record["image"], record["content"] or b"", self.max_pixels)
            except InputError as error:
                rows.append({"image": record["image"], "problem": str(error)})
                continue
            buckets[pixels.size].append((record["image"], pixels))
            # Run a bucket when it is full, or when there are too many buckets to keep in memory.
            fullest = max(buckets, key=lambda size: len(buckets[size]))
            if len(buckets[fullest]) >= self.batch_size or len(buckets) > self.batch_size:
                rows += self._detect(buckets.pop(fullest))
        rows += (row for same_size in buckets.values() for row in self._detect(same_size))
        yield pa.RecordBatch.from_pylist([row | {"image_sha256": digests[row["image"]]} for row in rows], OUTPUT_SCHEMA)

    def _detect(self, same_size: list[tuple[str, Any]]) -> Iterator[dict[str, Any]]:
        import torch

        with _load_lock:
            processor, model = _load_model(self.model, self.revision, bool(self.objects))
            model.to(task_device())
        images = [pixels for _, pixels in same_size]
        width, height = images[0].size
        texts = {"text": [list(self.objects)] * len(same_size), "truncation": True} if self.objects else {}
        with torch.inference_mode():
            outputs = model(**processor(images=images, return_tensors="pt", **texts).to(model.device))
        results = _post_process(processor, model, outputs, [(height, width)] * len(same_size))
        names = dict(enumerate(self.objects)) or model.config.id2label
        for (image, _), result in zip(same_size, results, strict=True):
            self._refuse_unreadable(result, names)
            coordinates = (result["boxes"].cpu() / torch.tensor([width, height] * 2)).clamp(0, 1).tolist()
            object_names = [names[label] for label in result["labels"].tolist()]
            detections = zip(result["scores"].tolist(), object_names, coordinates, strict=True)
            metadata = {"width": width, "height": height, "model": self.model, "revision": self.revision}
            yield {"image": image, "detections": list(_top_detections(detections)), **metadata}

    def _refuse_unreadable(self, result: dict[str, Any], names: dict[int, str]) -> None:
        """Raise an error unless every detection is a box with a named class. Text detectors, for one, give polygons."""
        boxes, labels = result["boxes"], result["labels"].tolist()
        if len(boxes) and (tuple(boxes.shape[1:]) != (4,) or not names.keys() >= set(labels)):
            raise InputError(
                f"--model {self.model!r} cannot be used as a detector: its results are not boxes with named classes.\n"
                "Choose a model such as DETR, RT-DETR or YOLOS, with every class in its id2label."
            )


def _post_process(processor: Any, model: Any, outputs: Any, sizes: list[tuple[int, int]]) -> Any:
    post_process = getattr(processor, "image_processor", processor).post_process_object_detection
    arguments = {"threshold": LEAST_SCORE, "target_sizes": sizes}
    # RT-DETR's processor takes the logits for sigmoid scores, unless it is told how the model was trained.
    if "use_focal_loss" in inspect.signature(post_process).parameters:
        arguments["use_focal_loss"] = getattr(model.config, "use_focal_loss", True)
    return post_process(outputs, **arguments)


def _top_detections(detections: Iterable[tuple[float, str, list[float]]]) -> Iterator[dict[str, Any]]:
    """Yield the detections by descending score, with at most `_MAX_BOXES` for each object."""
    boxes: Counter[str] = Counter()
    for score, name, coordinates in sorted(detections, reverse=True):
        boxes[name] += 1
        if name != "N/A" and boxes[name] <= _MAX_BOXES:  # DETR's name for the gaps in COCO's numbering
            numbers = (round(number, 4) for number in (score, *coordinates))
            yield {"object": name, **dict(zip(("score", *SIDES), numbers, strict=True))}


@lru_cache(maxsize=1)
def _load_model(name: str, revision: str, is_open_vocabulary: bool) -> tuple[Any, Any]:
    import torch
    import transformers

    disable_onednn_cache()
    free_objects_at_exit()
    if is_open_vocabulary:
        processor_class, model_class = transformers.AutoProcessor, transformers.AutoModelForZeroShotObjectDetection
        hint = "--objects needs an open-vocabulary detector of the OWL family."
    else:
        processor_class, model_class = transformers.AutoImageProcessor, transformers.AutoModelForObjectDetection
        hint = "An open-vocabulary detector of the OWL family needs --objects."
    arguments = {"revision": hub_revision(revision), "trust_remote_code": False}
    try:
        model_type = transformers.AutoConfig.from_pretrained(name, **arguments).model_type
        if is_open_vocabulary and model_type not in _OPEN_VOCABULARY_TYPES:
            raise ValueError(f"a {model_type} model does not label each box with one of the given names")
        model = model_class.from_pretrained(name, dtype=torch.float32, **arguments)
        processor = processor_class.from_pretrained(name, **arguments)
    except (OSError, ValueError) as error:
        raise InputError(f"--model {name!r} cannot be loaded as a detector: {cause_of(error)}\n{hint}") from error
    return processor, model.eval()
