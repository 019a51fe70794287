"""Put the selected probes in order on the driver, and take the first `--num-images`.

Under the per-image strategies, images are ordered by a seeded hash, and an image's probes by slot, with "yes" before
"no". The first N images are therefore a uniform sample, and the same sample under each of those strategies. Pairs and
matched groups are ordered by a seeded hash of the group.
"""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.execution.counters import COUNTER_SCHEMA, Counters, TaskCounters
from pope_spark.exports.disk_sort import KEY, external_sort
from pope_spark.exports.image_files import ImageFiles
from pope_spark.exports.probe_filter import order_keys
from pope_spark.exports.selection import Selection, group_hashes, whole_groups, without_repeated_questions
from pope_spark.kernels.hashes import salted
from pope_spark.registry import MATCHING, STRATEGIES
from pope_spark.rules.english import counted
from pope_spark.storage.run import Run, probe_batches
from pope_spark.storage.tables import PROBES

_IMAGE_ORDER = [("image", "ascending"), ("slot", "ascending"), ("label", "descending"), ("object", "ascending")]
_PAIR_ORDER = [("object", "ascending"), ("pair", "ascending"), ("label", "descending")]
_LARGER_GROUP_ORDER = [*_PAIR_ORDER[:2], ("image", "ascending"), ("label", "descending")]
#: Columns to read dictionary-encoded. Under a per-image strategy, all text but the image id has few distinct values.
_REPETITIVE_COLUMNS = [item.name for item in PROBES.schema if item.type == pa.string() and item.name != "image"]

#: A strategy's name, and a batch of its probes.
ProbeBatch = tuple[str, pa.Table]


class OrderedProbes:
    """The probes that `selection` picks from `run`. Spill files go into `scratch`."""

    def __init__(self, run: Run, selection: Selection, files: ImageFiles, scratch: Path) -> None:
        self._run, self._selection, self._scratch = run, selection, scratch
        images = (batch for name in selection.strategies for batch in run.batches(PROBES.name, ["image"], name))
        found = selection.exclusions.find_on_driver(images) if selection.exclusions else None
        self.filter = selection.probe_filter(found, files)
        self._counters = TaskCounters()

    def batches(self) -> Generator[ProbeBatch, None, None]:
        """Yield the probes in their final order. A batch may be empty."""
        selection = self._selection
        if selection.for_training:
            # An image has one per-image strategy, so they share one order, and one count of images.
            for batch in self._by_image(selection.per_image):
                yield from ((name, batch.filter(pc.equal(batch["strategy"], name))) for name in selection.per_image)
        for strategy in selection.strategies:
            if strategy in MATCHING:
                yield from ((strategy, batch) for batch in self._by_group(strategy))
            elif not selection.for_training:
                yield from ((strategy, batch) for batch in self._by_image([strategy]))
        selection.counters += Counters.of(self._counters.batches(COUNTER_SCHEMA))

    def _read(
        self, strategies: Sequence[str], coded: Collection[str] = (), is_first_time: bool = True
    ) -> Iterator[pa.Table]:
        counters, columns = self._counters if is_first_time else TaskCounters(), self._selection.stored_schema.names
        for strategy in strategies:
            for batch in probe_batches(self._run, strategy, coded):
                yield pa.table(self.filter.apply(batch.select(columns), counters))

    def _with_image_keys(self, probes: Iterable[pa.Table]) -> Iterator[pa.Table]:
        return (part.append_column(KEY, pa.array(order_keys(part["image"], self._selection.seed))) for part in probes)

    def _by_image(self, strategies: Sequence[str]) -> Iterator[pa.Table]:
        probes = self._with_image_keys(self._read(strategies, _REPETITIVE_COLUMNS))
        batches, limit = external_sort(probes, _IMAGE_ORDER, self._scratch), self._selection.num_images
        return batches if limit is None else _first_images(batches, limit)

    def _by_group(self, strategy: str) -> Iterator[pa.Table]:
        size, salt = STRATEGIES[strategy].group_size, f"order {self._selection.seed}"
        probes = self._not_asked_per_image(strategy) if self._selection.may_repeat(strategy) else self._read([strategy])
        keyed = (part.append_column(KEY, pa.array(salted(group_hashes(part), salt))) for part in probes)
        ordered = external_sort(keyed, _PAIR_ORDER if size == 2 else _LARGER_GROUP_ORDER, self._scratch)
        batches, limit = (
            (self._narrowed(batch, whole_groups, "incomplete_group") for batch in ordered),
            self._selection.num_images,
        )
        return batches if limit is None else _first_groups(batches, size, limit)

    def _not_asked_per_image(self, strategy: str) -> Iterator[pa.Table]:
        probes = self._with_image_keys(
            chain(self._read(self._selection.per_image, is_first_time=False), self._read([strategy]))
        )
        for batch in external_sort(probes, [], self._scratch):
            new = self._narrowed(batch.drop_columns(KEY), without_repeated_questions, "repeated_question")
            yield new.filter(pc.equal(new["strategy"], strategy))

    def _narrowed(self, probes: pa.Table, step: Callable[[pa.RecordBatch], pa.RecordBatch], cause: str) -> pa.Table:
        """Apply a step of the selection to a partition of the sort, and count the probes that it drops."""
        (batch,) = probes.combine_chunks().to_batches()
        kept = step(batch)
        self._counters.add(cause, len(batch) - len(kept))
        return pa.table(kept)


def _first_images(batches: Iterable[pa.Table], limit: int) -> Iterator[pa.Table]:
    seen = 0
    for batch in batches:
        images = batch["image"]
        starts = np.flatnonzero(np.append(True, pc.not_equal(images[1:], images[:-1]).to_numpy()))
        remaining = limit - seen
        yield batch.slice(0, starts[remaining]) if remaining < len(starts) else batch
        seen += len(starts)
        if seen >= limit:
            return
    if seen:
        raise InputError(f"--num-images asks for {counted(limit, 'image')}, but only {seen:,} can be exported.")


def _first_groups(batches: Iterable[pa.Table], size: int, limit: int) -> Iterator[pa.Table]:
    """Yield whole groups of `size` probes for as long as they need no more than `limit` images in all."""
    seen: set[str] = set()
    for batch in batches:
        images = batch["image"].to_pylist()
        for start in range(0, len(images), size):
            seen.update(images[start : start + size])
            if len(seen) > limit:
                yield batch.slice(0, start)
                return
        yield batch
