"""Look for the images that an option lists, and check that its lists match the images that they mean.

An id that is spelled in another way than in the data has no effect, and one that is matched too loosely has too much.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from pope_spark.arrays.batches import Batches
from pope_spark.errors import InputError
from pope_spark.execution.counters import COUNTER_SCHEMA, Counters
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.kernels import image_lists as kernels
from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.revisions import ImageSet
from pope_spark.progress import log
from pope_spark.rules.english import counted
from pope_spark.rules.names import IMAGE_MATCHES, matching_advice
from pope_spark.rules.similar_ids import (
    LOOSEST_MATCH,
    SimilarImages,
    are_one_coco_image,
    folder_of,
    neighbours,
    tightest_match,
)


@dataclass
class FoundImages:
    #: The ids that the lists match, as the data spells them.
    ids: set[str]
    #: Any id of the data, for messages.
    example: str
    #: Other ids of the data, which a looser `--match-images` would match.
    similar: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class ImageLists:
    """The lists of image ids that one option was given."""

    flag: str
    #: The name and the ids of each list.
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
        found = rows.map_batches(kernels.find_images, COUNTER_SCHEMA, images=self.images, similar=self._similar())
        return _found(found.sum_counters())

    def find_on_driver(self, batches: Batches) -> FoundImages:
        return _found(Counters.of(kernels.find_images(batches, self.images, self._similar())))

    def check(self, found: FoundImages, place: str, remedy: str | None = None, may_match_nothing: bool = False) -> None:
        """Raise `InputError` if an id is misspelt, if one matches two different images, or if no id matches at all.

        `place` names the data that was searched. `remedy` replaces the usual advice when nothing matches.
        `may_match_nothing` is for data that need not hold any of the images, such as the batch of an append.
        """
        log.info("%s lists %s, and matches %d of %s", self.flag, counted(len(self.ids), "image"), len(found.ids), place)
        self._refuse_ambiguous_ids(found, place)
        present = ImageSet.of(found.ids, self.match)
        listed = pa.array(self.ids, pa.string())
        matching = set(listed.filter(present.has(listed)).to_pylist())
        complaint = f"is an image of {place} under --match-images {self.match}."
        if self.ids and not found.ids and not may_match_nothing:
            name = self.lists[0][0] if len(self.lists) == 1 else self.flag
            example = f"The ids there are like {found.example!r}. " if found.example else ""
            raise InputError(
                f"{name}: none of its ids, such as {self.ids[0]!r}, {complaint}\n"
                f"{example}{remedy or matching_advice(self.match)}"
            )
        self._refuse_misspelt_ids(found, matching, place, may_match_nothing)
        for name, ids in self.lists:
            if ids and matching.isdisjoint(ids) and not may_match_nothing:
                log.warning("%s: none of the ids of %s, such as %r, %s", self.flag, name, ids[0], complaint)

    def _similar(self) -> ImageSet:
        controls = [number for _, ids in self.lists for number in neighbours(_keys(ids, LOOSEST_MATCH).values())]
        return ImageSet.of([*self.ids, *controls], LOOSEST_MATCH)

    def _refuse_ambiguous_ids(self, found: FoundImages, place: str) -> None:
        """Refuse an id that matches different images, unless the lists also name each of them in full."""
        if self.match == "exact":
            return
        listed = set(self.ids)
        for key, images in _by_key(found.ids, self.match).items():
            if len(images) > 1 and not listed.issuperset(images) and not are_one_coco_image(*images):
                given = next(image for image, other in _keys(self.ids, self.match).items() if other == key)
                name = next(name for name, ids in self.lists if given in ids)
                raise InputError(
                    f"{name}: under --match-images {self.match}, {given!r} matches both {images[0]!r} and "
                    f"{images[1]!r} of {place}, which may be different images.\n"
                    "Write the ids as they are there, and use --match-images exact. If both are meant, list both."
                )

    def _refuse_misspelt_ids(self, found: FoundImages, matching: set[str], place: str, is_partial: bool) -> None:
        if not found.similar:
            return
        similar = SimilarImages(
            unmatched=_by_key(found.similar, LOOSEST_MATCH),
            matched_keys=set(_keys(found.ids, LOOSEST_MATCH).values()),
            matched_folders=set(map(folder_of, found.ids)),
            is_partial=is_partial,
        )
        for name, ids in self.lists:
            if missed := similar.misspelt(_keys(ids, LOOSEST_MATCH), matching):
                needed = max((tightest_match(*pair) for pair in missed.items()), key=IMAGE_MATCHES.index)
                example = min(missed)
                raise InputError(
                    f"{name}: {len(missed):,} of its ids would match an image of {place} under "
                    f"--match-images {needed}, but not under {self.match}: {example!r} is {missed[example]!r} there.\n"
                    f"Use --match-images {needed}, or write the ids as they are there. "
                    f"If these are other images, take their ids out of {self.flag}."
                )


def _keys(ids: Collection[str], match: str) -> dict[str, str]:
    return dict(zip(ids, image_keys(pa.array(list(ids), pa.string()), match).to_pylist(), strict=True))


def _by_key(ids: Collection[str], match: str) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for image, key in _keys(sorted(ids), match).items():
        grouped[key].append(image)
    return dict(grouped)


def _found(counters: Counters) -> FoundImages:
    ids, examples = (counters.rows(name)["text"].to_pylist() for name in (kernels.FOUND_IMAGES, kernels.EXAMPLE_IMAGE))
    # Thinning once more makes the result independent of how the tasks divided the rows.
    similar = kernels.first_and_last_of_each_key(counters.rows(kernels.SIMILAR_IMAGES)["text"].combine_chunks())
    return FoundImages(set(ids), min(filter(None, examples), default=""), set(similar.to_pylist()))
