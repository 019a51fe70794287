"""Read small copies of the images that a report's examples are about."""

from collections.abc import Sequence
from itertools import islice, zip_longest
from typing import Any

from pope_spark.progress import log
from pope_spark.reports.mistakes import example_images
from pope_spark.reports.page_images import describe_problems, read_page_images
from pope_spark.reports.parts import Section

_LONGEST_SIDE = 320


def read_thumbnails(sections: Sequence[Section], root: Any, pattern: str, limit: int) -> dict[str, str | None]:
    """Return a `data:` URL for each of at most `limit` images, taking the sections in turn. A missing one has None."""
    panels = [panel for section in sections for topic in section.topics for panel in topic.panels]
    lists = [example_images(panel.mistakes) for panel in panels if panel.mistakes]
    wanted = dict.fromkeys(image for turn in zip_longest(*lists) for image in turn if image is not None)
    ids = list(islice(wanted, limit))
    if not ids:
        return {}
    images, problems = read_page_images(ids, root, pattern, "exact", _LONGEST_SIDE)
    if problems:
        log.warning(
            "%s Their examples have no thumbnail. Check --image-root and --image-pattern.",
            describe_problems(problems, len(ids)),
        )
    return {image: images[image].url if image in images else None for image in ids}
