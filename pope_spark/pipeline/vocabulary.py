"""Counting the names in the staged images, and choosing from them the vocabulary to ask about."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, Counters
from pope_spark.kernels.hashes import as_hex, hash_texts
from pope_spark.kernels.image_selection import Selection
from pope_spark.kernels.label_codes import split_entry
from pope_spark.kernels.name_index import NameIndex, build_name_index
from pope_spark.kernels.vocabulary import count_names, count_objects
from pope_spark.options.groups.reading import Limits
from pope_spark.pipeline.staging import ImageError, Staged, bad_rows_remedy
from pope_spark.rules.draws import text_hash
from pope_spark.rules.names import name_key
from pope_spark.rules.panoptic import leftover_links
from pope_spark.rules.settings import Settings
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.rules.vocabulary import shown_spellings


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

    def ids_by_key(self) -> dict[str, int]:
        return {key: number for number, key in enumerate(self.keys)}


@dataclass(frozen=True)
class Vocabulary:
    """The objects that can be asked about. An object's id is its index in `names`, which is in code point order."""

    name_index: NameIndex
    names: list[str]
    frequencies: Array
    #: Whether the statistics have it. If not, it can be a positive but no negative.
    in_statistics: Array
    #: The sum over the counted images of their number of objects, squared.
    squared_object_counts: int
    #: The names that the input or the statistics have, and that are not asked about.
    trimmed: list[str]
    #: The number of counted images. With stored statistics it is theirs only under `--difficulty`, which needs it.
    images: int

    @property
    def by_frequency(self) -> Array:
        counted = np.flatnonzero(self.in_statistics)
        return counted[np.argsort(-self.frequencies[counted], kind="stable")]

    def name_array(self) -> pa.Array:
        return pa.array(self.names, pa.string())


def name_counts_of(staged: Staged, settings: Settings, limits: Limits, stored_names: Iterable[str] = ()) -> NameCounts:
    """Resolve the staged names to objects, and count those in one pass.

    `stored_names` are the objects of another run's statistics, if this run uses those.
    """
    reported = staged.counters.rows(counter_names.NAMES)
    codes, entries = reported["key"].to_numpy(), reported["text"].to_pylist()
    leftovers = leftover_links([*stored_names, *(split_entry(entry)[1] for entry in entries)])
    taxonomy = Taxonomy(settings.synonyms, settings.hierarchy, leftovers)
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
    )


def trimmed(
    name_counts: NameCounts, settings: Settings, limits: Limits, stored: Mapping[str, int] | None = None
) -> Vocabulary:
    """Apply `--min-frequency` and `--exclude-objects`, and number the objects that remain.

    With `stored` frequencies, those decide. An object that only this input has can then be a positive, but no negative.
    """
    numbers = name_counts.ids_by_key()
    own = {
        name_counts.keys[n]: (name_counts.display_names[n], int(name_counts.frequencies[n]))
        for n in np.flatnonzero(name_counts.is_mentioned)
    }
    counted = own if stored is None else {name_key(name): (name, count) for name, count in stored.items()}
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
    kept_keys = {key for _, key, _ in kept}
    return Vocabulary(
        name_counts.name_index.renumbered([numbers.get(key, -1) for _, key, _ in kept]),
        [name for name, _, _ in kept],
        np.array([count for _, _, count in kept], np.int64),
        np.array([key in counted for _, key, _ in kept], bool),
        name_counts.counters.count(counter_names.PAIR_MENTIONS),
        sorted(name for key, (name, _) in (own | counted).items() if key not in kept_keys),
        name_counts.counters.count(counter_names.IMAGES),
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
        images=counts.count(counter_names.IMAGES),
    )
