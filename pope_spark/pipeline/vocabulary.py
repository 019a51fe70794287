"""Counting the names in the staged images, and choosing from them the vocabulary to ask about."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from pope_spark.arrays.batches import coded
from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, Counters
from pope_spark.kernels.facts import MAX_PREDICATES, FactIndex
from pope_spark.kernels.hashes import as_hex, hash_texts
from pope_spark.kernels.image_selection import Selection
from pope_spark.kernels.label_codes import split_entry
from pope_spark.kernels.name_index import NameIndex, build_name_index
from pope_spark.kernels.value_columns import PartIndex
from pope_spark.kernels.vocabulary import count_names, count_objects
from pope_spark.options.groups.reading import Limits
from pope_spark.pipeline.parts import MAX_CELLS, Parts
from pope_spark.pipeline.staging import ImageError, Staged, bad_rows_remedy
from pope_spark.registry import FACTS
from pope_spark.rules.draws import text_hash
from pope_spark.rules.names import name_key
from pope_spark.rules.settings import Settings
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.rules.vocabulary import shown_spellings, taxonomy_of


@dataclass(frozen=True)
class NameCounts:
    """All objects of the input, before any is trimmed. The lists and arrays are indexed by the ids of `name_index`."""

    name_index: NameIndex
    counters: Counters
    #: The normalised name by which spellings are matched.
    keys: list[str]
    #: The spelling that tables and questions use.
    display_names: list[str]
    frequencies: Array
    #: Whether some counted image holds it, or is verified not to.
    is_mentioned: Array
    excluded_keys: set[str]
    #: A shown name, to the other spellings and the synonyms that were merged into it.
    merges: dict[str, list[str]]
    bad_rows: int
    #: A hash of all labels that depends on neither their order nor their format.
    fingerprint: str
    taxonomy: Taxonomy
    #: The text of each spelling id.
    spellings: list[str]
    #: It is None if the input has no table of facts.
    fact_index: FactIndex | None

    def ids_by_key(self) -> dict[str, int]:
        return {key: number for number, key in enumerate(self.keys)}

    def counts_by_key(self) -> dict[str, int]:
        """Return the number of images with each name that is present in any."""
        return {self.keys[number]: int(self.frequencies[number]) for number in self.frequencies.nonzero()[0]}


@dataclass(frozen=True)
class Subset:
    """The names of one subset, as a build of its images alone would count them. The arrays go by `NameCounts.keys`."""

    #: It is empty in a run without subsets, which has this one alone.
    name: str
    images: int
    frequencies: Array
    is_mentioned: Array
    display_names: Sequence[str]
    is_combination: bool = False


@dataclass(frozen=True)
class Vocabulary:
    """The objects that can be asked about. An object's id is its index in `names`.

    Each subset has objects of its own. They are in the order of the subsets, and within one in code point order.
    """

    name_index: NameIndex
    names: list[str]
    frequencies: Array
    #: Whether the statistics have it. If not, it can be a positive but no negative.
    in_statistics: Array
    #: Whether this input has lost it, so that it is unknown in every image.
    is_withheld: Array
    #: The sum over the counted images of their number of objects, squared.
    squared_object_counts: int
    subsets: Sequence[Subset]
    #: Each object's index in `subsets`.
    subset_numbers: Array
    #: For each subset, the names that the input or the statistics have, and that are not asked about.
    trimmed: list[list[str]]
    #: For each subset, the number of counted images. With stored statistics it is theirs only under `--difficulty`.
    images: Array

    @property
    def may_be_negative(self) -> Array:
        return np.asarray(self.in_statistics & ~self.is_withheld)

    @property
    def by_frequency(self) -> Array:
        """The objects of the statistics, by subset and then by rank."""
        counted = np.flatnonzero(self.in_statistics)
        return counted[np.lexsort((-self.frequencies[counted], self.subset_numbers[counted]))]

    @property
    def names_trimmed(self) -> int:
        return len({name for names in self.trimmed for name in names})

    def name_array(self) -> pa.Array:
        return pa.array(self.names, pa.string())

    def subset_array(self) -> pa.Array | None:
        """Return each object's subset as a dictionary array, or None in a run without subsets."""
        if not self.name_index.subsets:
            return None
        return coded(self.subset_numbers, pa.array([subset.name for subset in self.subsets]))

    def distinct_names(self) -> tuple[pa.Array, Array]:
        """Return each name once, and each object's index among those."""
        encoded = self.name_array().dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

    def by_name(self, amounts: Array) -> Array:
        """Add up the objects' amounts for each of the `distinct_names`."""
        names, numbers = self.distinct_names()
        totals = np.zeros(len(names), np.int64)
        np.add.at(totals, numbers, amounts)
        return totals

    def first_numbers(self, counts: Array, earlier: Array) -> Array:
        """Return the number of each object's first pair, if it has `counts` new ones after `earlier` ones.

        A name's pairs are numbered on from subset to subset, so that the name and the number identify a pair.
        """
        numbers = self.distinct_names()[1]
        taken, firsts = self.by_name(earlier), np.zeros(len(counts), np.int64)
        for own in self._ranges():
            firsts[own] = taken[numbers[own]]
            taken[numbers[own]] += counts[own]
        return firsts

    def worded(self, word: Callable[[list[str]], list[str]]) -> list[str]:
        """Return each object's text, given a function that words all the names of one subset.

        A name that was dropped may still be in the images: "pan (for cooking)" is not "pan" while another pan exists.
        """
        subsets = ((self.names[own], trimmed) for own, trimmed in zip(self._ranges(), self.trimmed, strict=True))
        return [text for names, trimmed in subsets for text in word([*names, *trimmed])[: len(names)]]

    def _ranges(self) -> list[slice]:
        starts = np.searchsorted(self.subset_numbers, np.arange(len(self.subsets) + 1)).tolist()
        return [slice(start, stop) for start, stop in pairwise(starts)]


def name_counts_of(staged: Staged, settings: Settings, limits: Limits, stored_names: Iterable[str] = ()) -> NameCounts:
    """Resolve the staged names to objects, and count those in one pass.

    `stored_names` are the objects of another run's statistics, if this run uses those.
    """
    reported = staged.counters.rows(counter_names.NAMES)
    codes, entries = reported["key"].to_numpy(), reported["text"].to_pylist()
    taxonomy = taxonomy_of(settings, [*stored_names, *(split_entry(entry)[1] for entry in entries)])
    name_index, names = build_name_index(codes, entries, settings, taxonomy, limits.max_objects)
    arguments = {
        "selection": Selection.of(settings),
        "name_key_hashes": hash_texts(names.keys),
        "spellings": len(names.spellings),
    }
    counts = staged.rows.map_batches(count_names, COUNTER_SCHEMA, name_index=name_index, **arguments).sum_counters()

    bad_rows = staged.counters.count(counter_names.BAD_ROWS) + counts.count(counter_names.CROWDED_IMAGES)
    if bad_rows > limits.max_bad_rows:
        complaint = f"has over {limits.max_objects:,} objects (--max-objects).\n{bad_rows_remedy(bad_rows, limits)}"
        raise ImageError(staged.rows, counts.example(counter_names.CROWDED_IMAGES), complaint)

    uses = dict(zip(names.spellings, counts.by_id(counter_names.SPELLINGS, len(names.spellings)).tolist(), strict=True))
    display_names = shown_spellings(uses)
    merges = defaultdict(list)
    for spelling, name in {**{spelling: spelling for spelling in uses if uses[spelling]}, **names.aliases}.items():
        if spelling != display_names[key := name_key(name)]:
            merges[display_names[key]].append(spelling)

    frequencies = counts.by_id(counter_names.PRESENT, name_index.size)
    is_mentioned = frequencies + counts.by_id(counter_names.ABSENT, name_index.size) > 0
    shown_names = [display_names[key] for key in names.keys]
    spelling_digest = text_hash("\n".join(shown_names[number] for number in np.flatnonzero(is_mentioned)))
    return NameCounts(
        name_index,
        counts,
        names.keys,
        shown_names,
        frequencies,
        is_mentioned,
        set(map(taxonomy.key, settings.exclude_objects)),
        {name: sorted(merges[name]) for name in sorted(merges)},
        bad_rows,
        as_hex(counts.digest(counter_names.LABEL_DIGEST) + spelling_digest),
        taxonomy,
        names.spellings,
        _fact_index(staged, name_index, names.keys, settings, taxonomy),
    )


def _fact_index(
    staged: Staged, name_index: NameIndex, keys: list[str], settings: Settings, taxonomy: Taxonomy
) -> FactIndex | None:
    if FACTS not in staged.rows.schema.names:
        return None
    reported = staged.counters.rows(counter_names.values_of(FACTS))
    spellings = dict(zip(reported["key"].to_pylist(), reported["text"].to_pylist(), strict=True))
    if len(spellings) > MAX_PREDICATES:
        raise InputError(f"The facts have over {MAX_PREDICATES:,} predicates. Choose some of them with --where.")
    return FactIndex.of(name_index, keys, spellings, settings, taxonomy)


def subsets_of(staged: Staged, name_counts: NameCounts, parts: Parts | None) -> list[Subset]:
    """Count the names within each of the `parts`. Without any, all the images are one subset."""
    if parts is None:
        images = name_counts.counters.count(counter_names.IMAGES)
        return [Subset("", images, name_counts.frequencies, name_counts.is_mentioned, name_counts.display_names)]
    count, size, spellings = len(parts.names), name_counts.name_index.size, name_counts.spellings
    if count * len(spellings) > MAX_CELLS:
        raise InputError(
            f"The input has {count:,} subsets and {len(spellings):,} names, and their product may be {MAX_CELLS:,}. "
            "Build the subsets in several runs, with --where."
        )
    has_variants = len(spellings) > size
    counters = parts.counted(staged, name_counts.name_index, np.arange(size), len(spellings) * has_variants)
    present, absent = (
        counters.by_id(name, count * size).reshape(count, size)
        for name in (counter_names.PRESENT, counter_names.ABSENT)
    )
    uses = counters.by_id(counter_names.SPELLINGS, count * len(spellings)).reshape(count, len(spellings))
    images, subsets = counters.by_id(counter_names.IMAGES_BY_PART, count).tolist(), []
    for number, name in enumerate(parts.names):
        own = shown_spellings({spellings[each]: int(uses[number, each]) for each in uses[number].nonzero()[0]})
        shown = list(map(own.get, name_counts.keys, name_counts.display_names)) if own else name_counts.display_names
        is_mentioned, is_combination = present[number] + absent[number] > 0, bool(parts.is_combination[number])
        subsets.append(Subset(name, images[number], present[number], is_mentioned, shown, is_combination))
    return subsets


def trimmed(
    name_counts: NameCounts,
    subsets: Sequence[Subset],
    index: PartIndex | None,
    settings: Settings,
    limits: Limits,
    stored: Mapping[str, Mapping[str, int]] | None = None,
) -> Vocabulary:
    """Apply `--min-frequency` and `--exclude-objects` in each subset, and number the objects that remain.

    `index` finds an image's subset, if there are any. With `stored` frequencies for each subset, those decide. An
    object that only this input has can then be a positive, but no negative.
    """
    numbers, size = name_counts.ids_by_key(), name_counts.name_index.size
    objects, dropped = [], []
    for number, subset in enumerate(subsets):
        own = {
            name_counts.keys[n]: (subset.display_names[n], int(subset.frequencies[n]))
            for n in np.flatnonzero(subset.is_mentioned).tolist()
        }
        counted = own if stored is None else {name_key(n): (n, c) for n, c in stored.get(subset.name, {}).items()}
        candidates = {key: (name, count) for key, (name, count) in own.items() if count} | counted
        # Under `--stats-scope chosen`, stored counts cover only some images. Their run already trimmed, by all images.
        passed_before = counted if stored is not None and settings.stats_scope == "chosen" else ()
        kept = sorted(
            (name, key, count)
            for key, (name, count) in candidates.items()
            if key not in name_counts.excluded_keys and (count >= settings.min_frequency or key in passed_before)
        )
        if len(kept) > limits.max_names:
            raise InputError(
                f"The input has {len(kept):,} names, and --max-names is {limits.max_names:,}. "
                "Raise it, or drop rare names with --min-frequency."
            )
        for name, key, count in kept:
            objects.append(
                (name, number * size + numbers[key] if key in numbers else -1, count, key in counted, number)
            )
        kept_keys = {key for _, key, _ in kept}
        dropped.append(sorted(name for key, (name, _) in (own | counted).items() if key not in kept_keys))
    names, ids, frequencies, is_counted, subset_numbers = zip(*objects, strict=True) if objects else ((),) * 5
    return Vocabulary(
        name_counts.name_index.renumbered(ids, index),
        list(names),
        np.array(frequencies, np.int64),
        np.array(is_counted, bool),
        np.zeros(len(names), bool),
        name_counts.counters.count(counter_names.PAIR_MENTIONS),
        subsets,
        np.array(subset_numbers, np.int64),
        dropped,
        np.array([subset.images for subset in subsets], np.int64),
    )


def recounted(staged: Staged, vocabulary: Vocabulary, scope: Selection) -> Vocabulary:
    """Return the same vocabulary with frequencies from the chosen images alone, for `--stats-scope chosen`."""
    counts = staged.rows.map_batches(
        count_objects, COUNTER_SCHEMA, name_index=vocabulary.name_index, scope=scope
    ).sum_counters()
    frequencies, absences = (
        counts.by_id(name, len(vocabulary.names)) for name in (counter_names.PRESENT, counter_names.ABSENT)
    )
    return replace(
        vocabulary,
        frequencies=frequencies,
        in_statistics=frequencies + absences > 0,
        squared_object_counts=counts.count(counter_names.PAIR_MENTIONS),
        images=counts.by_id(counter_names.IMAGES_BY_PART, len(vocabulary.subsets)),
    )
