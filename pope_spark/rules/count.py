"""The `count` strategy: an image with n instances of an object is matched with an image that has n + 1."""

from collections.abc import Iterator

from pope_spark.registry import COUNT
from pope_spark.rules import matched_groups
from pope_spark.rules.claims import countable
from pope_spark.rules.names import name_key
from pope_spark.rules.probes import Probe, SamplingContext


def sample(context: SamplingContext) -> Iterator[Probe]:
    """Yield the probes. Each countable object of an image is an entry, whose value is its number of boxes."""
    settings = context.settings
    entries = (
        matched_groups.make_entry(settings.seed, image, name, len(boxes))
        for image in context.candidates
        for name, boxes in image.boxes.items()
        if len(boxes) <= settings.max_count and countable([name], settings.phrases)[0]
        if (name_key(name), "", len(boxes)) not in image.refuted
    )
    return matched_groups.probes(COUNT, entries, context)
