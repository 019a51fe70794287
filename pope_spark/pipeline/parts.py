"""The parts of the staged images: their subsets, their own splits, and what each part's annotations cover."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np

from pope_spark.arrays.ragged import Array
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, Counters
from pope_spark.kernels.name_index import NameIndex
from pope_spark.kernels.value_columns import PartIndex, count_combinations
from pope_spark.kernels.vocabulary import count_in_parts
from pope_spark.pipeline.staging import Staged
from pope_spark.rules.subsets import MAX_SUBSETS

#: The most cells of a matrix of parts by names, which every task holds.
MAX_CELLS = 5_000_000


@dataclass(frozen=True)
class Parts:
    """A division of the images by their values in one staged column."""

    index: PartIndex
    #: These are sorted. The arrays are in the same order.
    names: list[str]
    images: Array
    #: Whether the part's images have several values.
    is_combination: Array

    def counted(self, staged: Staged, name_index: NameIndex, columns: Array, spellings: int = 0) -> Counters:
        """Run `count_in_parts`."""
        arguments = {"name_index": name_index, "parts": self.index, "columns": columns, "spellings": spellings}
        return staged.rows.map_batches(count_in_parts, COUNTER_SCHEMA, **arguments).sum_counters()


def value_sets(staged: Staged, column: str) -> dict[int, tuple[list[str], int]] | None:
    """Return each of a column's `COMBINATIONS` with its values and its number of images, or None for too many."""
    if column not in staged.rows.schema.names:
        return {0: ([], staged.counters.count(counter_names.STAGED_ROWS))}
    reported = staged.counters.rows(counter_names.values_of(column))
    texts = dict(zip(reported["key"].to_pylist(), reported["text"].to_pylist(), strict=True))
    if len(texts) > MAX_SUBSETS:
        return None
    counters = staged.rows.select(column).map_batches(count_combinations, COUNTER_SCHEMA, column=column).sum_counters()
    rows = counters.rows(counter_names.COMBINATIONS).to_pylist()
    if len(rows) > MAX_SUBSETS:
        return None
    return {row["key"]: ([texts[int(each)] for each in row["text"].split()], row["amount"]) for row in rows}


def parts_of(
    column: str,
    sets: dict[int, tuple[list[str], int]],
    name_of: Callable[[Iterable[str]], str],
    also: Collection[str] = (),
) -> Parts:
    """Divide the images by the name that their `value_sets` get. `also` names parts that may have no image."""
    named = {key: name_of(values) for key, (values, _) in sets.items()}
    names = sorted({*named.values(), *also})
    places = {name: number for number, name in enumerate(names)}
    images, is_combination = np.zeros(len(names), np.int64), np.zeros(len(names), bool)
    for key, (values, count) in sets.items():
        images[places[named[key]]] += count
        is_combination[places[named[key]]] |= len(values) > 1
    index = PartIndex(column, {key: places[name] for key, name in named.items()}, len(names))
    return Parts(index, names, images, is_combination)


def frequencies_by_part(
    staged: Staged, name_index: NameIndex, frequencies: Array, parts: Parts
) -> tuple[Array, Array, Array]:
    """Count the commonest objects in each part. Return their ids, the counts, and each part's labelled images.

    An object that is verified absent in a part is evidently labelled there, so those images count too.
    """
    commonest = np.argsort(-frequencies, kind="stable")[: MAX_CELLS // len(parts.names)]
    columns = np.full(name_index.size, -1)
    columns[commonest] = np.arange(len(commonest))
    counters, shape = parts.counted(staged, name_index, columns), (len(parts.names), len(commonest))
    present, absent = (
        counters.by_id(name, shape[0] * shape[1]) for name in (counter_names.PRESENT, counter_names.ABSENT)
    )
    counts = np.where(present > 0, present, np.minimum(absent, 1)).reshape(shape)
    return commonest, counts, counters.by_id(counter_names.LABELLED_BY_PART, shape[0])
