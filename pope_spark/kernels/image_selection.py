"""Decides which images of a batch get probes, as `rules/image_selection.py` does."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, batch_of
from pope_spark.arrays.ragged import Array, is_among
from pope_spark.kernels.hashes import U64, draws
from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.labels import Images, read_images
from pope_spark.kernels.name_index import NameIndex
from pope_spark.kernels.splits import Splitter
from pope_spark.rules.draws import Purpose
from pope_spark.rules.names import image_key
from pope_spark.rules.settings import Settings

#: `random_key` is the image's random sort key. `--num-images` chooses the images with the lowest.
RANDOM_KEYS = pa.schema({"image": pa.string(), "subset": pa.int32(), "random_key": pa.int64()})


@dataclass(frozen=True)
class Selection:
    """The settings that decide which images get probes. Its methods return one value for each image of a batch."""

    seed: int
    pairs_per_image: int
    min_objects: int
    verified: bool
    #: The keys of the images that `--exclude-images` names.
    excluded: pa.Array
    match_images: str
    #: For each object id, whether it can be a negative. It is None until the vocabulary is known.
    in_statistics: Array | None = None
    #: Under `--num-images`, the random key and the id of the last image that is chosen in each subset.
    last_chosen: tuple[Array, pa.Array] | None = None
    #: In a replacement under `--num-images`, the sorted hashes of the images that earlier runs chose.
    chosen_earlier: Array | None = None
    splitter: Splitter | None = None
    #: The split and the subset to which `candidates` keeps, if any.
    split: str | None = None
    subset: int | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Selection":
        keys = sorted({image_key(image, settings.match_images) for image in settings.exclude_images})
        return cls(
            seed=settings.seed,
            pairs_per_image=settings.pairs_per_image,
            min_objects=settings.min_objects,
            verified=settings.verified,
            excluded=pa.array(keys, pa.string()),
            match_images=settings.match_images,
        )

    def is_excluded(self, images: Images) -> Array:
        if not len(self.excluded):
            return np.zeros(len(images), bool)
        return _mask(pc.is_in(image_keys(images.ids, self.match_images), self.excluded))

    def is_allowed(self, images: Images) -> Array:
        """Return which images are neither bad nor excluded."""
        return ~images.is_bad & ~self.is_excluded(images)

    def slot_counts(self, images: Images) -> Array:
        """Return each image's number of slots."""
        return np.asarray(np.minimum(images.askable.lengths, self.pairs_per_image))

    def lacks_objects(self, images: Images) -> Array:
        return images.askable.lengths < self.min_objects

    def lacks_absences(self, images: Images) -> Array:
        """Return which images have fewer verified absences than slots, if negatives must be verified."""
        absent = images.absent
        usable = absent if self.in_statistics is None else absent.where(self.in_statistics[absent.values])
        return self.verified & (usable.lengths < self.slot_counts(images))

    def random_keys(self, images: Images) -> Array:
        """Return each image's draw as a signed number that sorts the same way, since Spark has no unsigned type."""
        return (draws(self.seed, images.hashes, Purpose.CHOOSE_IMAGE) ^ U64(2**63)).view(np.int64)

    def is_chosen(self, images: Images) -> Array:
        """Return which images qualify for the classic strategies and are within `--num-images`."""
        chosen = self.is_allowed(images) & ~self.lacks_objects(images) & ~self.lacks_absences(images)
        if self.chosen_earlier is not None:
            return np.asarray(chosen & is_among(images.hashes.view(np.int64), self.chosen_earlier))
        if self.last_chosen is None:
            return chosen
        last_key, last_image = (each.take(images.subsets) for each in self.last_chosen)
        random_keys = self.random_keys(images)
        wins_tie = (random_keys == last_key) & _mask(pc.less_equal(images.ids, last_image))
        return np.asarray(chosen & ((random_keys < last_key) | wins_tie))


def counted_images(batches: Batches, name_index: NameIndex, scope: Selection | None) -> Iterator[Images]:
    """Read staged rows, and yield the images that the statistics count: all good ones, or `scope`'s choice."""
    for images in read_images(batches, name_index):
        yield images.where(scope.is_chosen(images) if scope else ~images.is_bad)


def draw_random_keys(batches: Batches, name_index: NameIndex, selection: Selection) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield a `RANDOM_KEYS` row for each image that qualifies."""
    for images in counted_images(batches, name_index, selection):
        yield batch_of(
            RANDOM_KEYS, {"image": images.ids, "subset": images.subsets, "random_key": selection.random_keys(images)}
        )


def _mask(flags: pa.Array) -> Array:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def candidates(batches: Batches, name_index: NameIndex, selection: Selection) -> Iterator[Images]:
    """Read staged rows, and yield the images that the matching strategies may use.

    These are `rules.probes.SamplingContext.candidates`: all allowed images, or the chosen ones under `--num-images`.
    """
    if (splitter := selection.splitter) and selection.split:
        number = splitter.names.index(selection.split)
        batches = (each.filter(splitter.numbers(each) == number) for each in batches)
    if selection.subset is not None:
        batches = (each.filter(name_index.subset_numbers(each) == selection.subset) for each in batches)
    for images in read_images(batches, name_index):
        yield images.where(selection.is_chosen(images) if selection.last_chosen else selection.is_allowed(images))
