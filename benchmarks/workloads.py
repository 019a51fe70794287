"""Synthetic annotations: Parquet files of (image, objects).

Names follow a Zipf law, and most of an image's objects come from its scene, so that co-occurrence rankings differ from
the global ranking, as they do in real data.
"""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pope_spark.arrays.ragged import Array, Ragged, list_lengths
from pope_spark.kernels.boxes import instances_column

IMAGES_PER_FILE = 125_000
SCENE_FRACTION = 0.7


@dataclass(frozen=True)
class Distribution:
    names: int
    scenes: int
    mean_draws: float


NARROW = Distribution(names=80, scenes=12, mean_draws=7)
WIDE = Distribution(names=20_000, scenes=400, mean_draws=24)
SPARSE = Distribution(names=20_000, scenes=400, mean_draws=5)


def workload(folder: Path, shape: str, images: int, first: int = 0) -> Path:
    """Return the folder of a workload, after writing it if it is missing. Images are numbered from `first`."""
    target = folder / f"{shape}-{first}-{images}"
    if not target.exists():
        partial = target.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        for number, table in enumerate(SHAPES[shape](images, first)):
            pq.write_table(table, partial / f"part-{number:05d}.parquet", row_group_size=max(table.num_rows, 1))
        partial.rename(target)
    return target


def _uniform(distribution: Distribution, images: int, first: int) -> Iterator[pa.Table]:
    setup = np.random.default_rng(0)
    names = pa.array([f"object {number:05d}" for number in setup.permutation(distribution.names)])
    scene_size = max(16, 3 * distribution.names // distribution.scenes)
    scenes = np.array([setup.permutation(distribution.names)[:scene_size] for _ in range(distribution.scenes)])
    for start in range(first, first + images, IMAGES_PER_FILE):
        rng = np.random.default_rng([1, start])
        count = min(IMAGES_PER_FILE, first + images - start)
        draws = 1 + rng.negative_binomial(4, 4 / (3 + distribution.mean_draws), count)
        owners = np.repeat(np.arange(count), draws)
        in_scene = scenes[_zipf(rng, distribution.scenes, count)[owners], _zipf(rng, scene_size, len(owners))]
        anywhere = _zipf(rng, distribution.names, len(owners))
        drawn = Ragged.from_lengths(draws, np.where(rng.random(len(owners)) < SCENE_FRACTION, in_scene, anywhere))
        is_first = np.zeros(len(owners), bool)
        is_first[np.unique(owners * distribution.names + drawn.values, return_index=True)[1]] = True
        objects = drawn.where(is_first)
        ids = [f"img_{number:010d}.jpg" for number in range(start, start + count)]
        yield pa.table({"image": ids, "objects": objects.with_values(names.take(objects.values))})


def _zipf(rng: np.random.Generator, size: int, count: int) -> Array:
    weights = np.cumsum(1 / np.arange(1, size + 1))
    return np.searchsorted(weights, rng.random(count) * weights[-1])


def _renamed(images: int, first: int, name_of: Callable[[int], str | None]) -> Iterator[pa.Table]:
    """Yield the narrow workload, with an image's last object replaced wherever `name_of` gives a name."""
    number = 0
    for table in _uniform(NARROW, images, first):
        lists = table["objects"].to_pylist()
        for objects in lists:
            objects[-1] = name_of(number) or objects[-1]
            number += 1
        yield table.set_column(1, "objects", pa.array(lists))


def _giants(images: int, first: int) -> Iterator[pa.Table]:
    """Yield the sparse workload, and five images with the 2,000 commonest names, whose negatives rank very low."""
    yield from _uniform(SPARSE, images, first)
    common = [f"object {number:05d}" for number in np.random.default_rng(0).permutation(SPARSE.names)[:2_000]]
    yield pa.table({"image": [f"giant_{number}.jpg" for number in range(5)], "objects": [common] * 5})


def _split(images: int, first: int) -> Iterator[pa.Table]:
    """Yield the narrow workload with each image's objects spread over three rows, in three files."""
    for table in _uniform(NARROW, images, first):
        names = table["objects"].combine_chunks()
        indices = Ragged.from_lengths(names.value_lengths().to_numpy(), np.arange(len(names.values)))
        for part in range(3):
            subset = indices.where(indices.positions % 3 == part)
            yield table.set_column(1, "objects", subset.with_values(names.values.take(subset.values)))


def _boxed(images: int, first: int) -> Iterator[pa.Table]:
    """Yield the narrow workload with a box for each instance. As in COCO, seven in ten objects have one instance."""
    rng = np.random.default_rng([2, first])
    for table in _uniform(NARROW, images, first):
        lists = table["objects"].combine_chunks()
        counts = rng.geometric(0.7, len(lists.values))
        corners, sizes = rng.random((counts.sum(), 2)) * 0.7, 0.03 + rng.random((counts.sum(), 2)) * 0.27
        lengths = Ragged.from_lengths(list_lengths(lists), counts).sums(counts)
        names = lists.values.take(np.repeat(np.arange(len(counts)), counts))
        sides = np.hstack([corners, corners + sizes])
        yield table.append_column("instances", instances_column(lengths, names, sides, np.zeros(len(sides), bool)))


def _sourced(images: int, first: int) -> Iterator[pa.Table]:
    """Yield the narrow workload, with each image from one of 20 sites."""
    rng, sites = np.random.default_rng([3, first]), pa.array([f"site {number}" for number in range(20)])
    for table in _uniform(NARROW, images, first):
        yield table.append_column("site", sites.take(rng.integers(len(sites), size=table.num_rows)))


def _unordered(images: int, first: int) -> Iterator[pa.Table]:
    """Yield the narrow workload with random ids, so that no file's range of ids rules an image out."""
    rng = np.random.default_rng([5, first])
    for table in _uniform(NARROW, images, first):
        yield table.set_column(0, "image", pa.array([f"{n:016x}.jpg" for n in rng.integers(2**63, size=len(table))]))


def _facts(facts: int, first: int) -> Iterator[pa.Table]:
    """Yield so many facts, in images of eight. All are about a person, one of 80 anchors, and 16 predicates."""
    anchors, predicates = (pa.array([f"{kind} {n}" for n in range(80)]) for kind in ("object", "doing"))
    for start in range(first, first + facts // 8, IMAGES_PER_FILE):
        rng, count = np.random.default_rng([4, start]), min(IMAGES_PER_FILE, first + facts // 8 - start)
        owners = np.repeat(np.arange(count), 8)
        columns = {
            "image": pa.array([f"img_{number:010d}.jpg" for number in range(start, start + count)]).take(owners),
            "object": pa.repeat("person", len(owners)),
            "predicate": predicates.take(np.argsort(rng.random((count, 16)))[:, :8].ravel()),
            "anchor": anchors.take(_zipf(rng, len(anchors), count)[owners]),
            "label": pa.array(["no", "yes"]).take((rng.random(len(owners)) < 0.25).astype(int)),
        }
        yield pa.table(columns)


def _tiny_files(images: int, first: int) -> Iterator[pa.Table]:
    for table in _uniform(NARROW, images, first):
        yield from (table.slice(start, 200) for start in range(0, table.num_rows, 200))


SHAPES: dict[str, Callable[[int, int], Iterator[pa.Table]]] = {
    "narrow": lambda images, first: _uniform(NARROW, images, first),
    "wide": lambda images, first: _uniform(WIDE, images, first),
    "sparse": lambda images, first: _uniform(SPARSE, images, first),
    "one-everywhere": lambda images, first: _renamed(images, first, lambda _: "everywhere"),
    "many-names": lambda images, first: _renamed(images, first, lambda n: f"rare {n}" if n % 20 < 3 else None),
    "giants": _giants,
    "boxed": _boxed,
    "sourced": _sourced,
    "unordered": _unordered,
    "facts": _facts,
    "split-rows": _split,
    "one-file": lambda images, first: iter([pa.concat_tables(_uniform(NARROW, images, first))]),
    "tiny-files": _tiny_files,
}
