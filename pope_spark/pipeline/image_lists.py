"""Look for the images that an option lists, and check that its lists match some.

A list that matches nothing usually spells its ids in another way than the data, and so has no effect.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from pope_spark.arrays.batches import Batches
from pope_spark.errors import InputError
from pope_spark.execution.counters import COUNTER_SCHEMA, Counters
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.kernels.image_lists import EXAMPLE_IMAGE, FOUND_IMAGES, find_images
from pope_spark.kernels.revisions import ImageSet
from pope_spark.progress import log
from pope_spark.rules.names import matching_advice


@dataclass
class FoundImages:
    #: The ids that the lists match, as the data spells them.
    ids: set[str]
    #: Any id of the data, for messages.
    example: str


@dataclass(frozen=True)
class ImageLists:
    """The lists of image ids that one option was given."""

    flag: str
    #: The name and the ids of each list. None is empty.
    lists: Sequence[tuple[str, Sequence[str]]]
    #: The value of `--match-images`.
    match: str

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """The distinct ids of all the lists, sorted."""
        return tuple(sorted({image for _, ids in self.lists for image in ids}))

    @cached_property
    def images(self) -> ImageSet:
        return ImageSet.of(self.ids, self.match)

    def find(self, datasets: Iterable[ArrowDataset]) -> FoundImages:
        """Look for the listed images with the engine. It reads only the column `image`."""
        rows = union(dataset.select("image") for dataset in datasets)
        return _found(rows.map_batches(find_images, COUNTER_SCHEMA, images=self.images).sum_counters())

    def find_on_driver(self, batches: Batches) -> FoundImages:
        return _found(Counters.of(find_images(batches, self.images)))

    def check(self, found: FoundImages, place: str, remedy: str | None = None) -> None:
        """Raise `InputError` if no id matched, and warn of each list that matched nothing beside one that did.

        `place` names the data that was searched. `remedy` ends the error, in place of the usual advice.
        """
        log.info("%s lists %d images, and matches %d of %s", self.flag, len(self.ids), len(found.ids), place)
        complaint = f"is an image of {place} under --match-images {self.match}."
        if not found.ids:
            name = self.lists[0][0] if len(self.lists) == 1 else self.flag
            example = f"The ids there are like {found.example!r}. " if found.example else ""
            raise InputError(
                f"{name}: none of its {len(self.ids):,} ids, such as {self.ids[0]!r}, {complaint}\n"
                f"{example}{remedy or matching_advice(self.match)}"
            )
        present = ImageSet.of(found.ids, self.match)
        for name, ids in self.lists:
            if not present.has(pa.array(ids, pa.string())).any():
                log.warning(
                    "%s: none of the %d ids of %s, such as %r, %s", self.flag, len(ids), name, ids[0], complaint
                )


def _found(counters: Counters) -> FoundImages:
    ids, examples = (counters.rows(name)["text"].to_pylist() for name in (FOUND_IMAGES, EXAMPLE_IMAGE))
    return FoundImages(set(ids), min(filter(None, examples), default=""))
