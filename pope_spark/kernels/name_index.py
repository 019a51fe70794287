"""The name index, which maps staged label codes to object ids. Its arrays are small enough to send to every task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pope_spark.arrays.ragged import Array, Ragged
from pope_spark.errors import PopeSparkError
from pope_spark.kernels.label_codes import ABSENT, FIT, STATE_BITS, UNKNOWN, split_entry
from pope_spark.kernels.value_columns import PartIndex
from pope_spark.rules.corrections import refuted_entries
from pope_spark.rules.labels import corrections_by_image
from pope_spark.rules.names import name_key
from pope_spark.rules.settings import Settings
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.rules.vocabulary import side_file_spellings

_CORRECTED_STATES = {"yes": FIT, "no": ABSENT, "unknown": UNKNOWN}


@dataclass(frozen=True)
class NameIndex:
    """Everything that a task needs to turn label codes into each image's labels.

    Object ids lie in `range(size)`. Those from `kept` on are *trimmed*: they are never asked about or counted, but they
    still bar their relatives from being negatives.

    With `subsets`, a name is another object in each subset. `objects`, `corrections` and `refuted` then hold the
    numbers of names, and `in_subsets` turns those into object ids.
    """

    #: Every label code that occurs in the staged rows.
    codes: pa.Array
    #: For each code: the id of its object, of its class in the dataset (before synonyms), and of its spelling.
    objects: Array
    classes: Array
    spellings: Array
    size: int
    kept: int
    #: For each object: its ancestors and descendants in the hierarchy, and the links of `Taxonomy` by these names.
    ancestors: Ragged
    descendants: Ragged
    leftovers: Ragged
    forms: Ragged
    doubts: Ragged
    #: The keys of the corrected images, and for each a row of `object * 4 + state`, in the order of the name keys.
    corrected_images: pa.Array
    corrections: Ragged
    #: For each corrected image, the (object, anchor, value) entries that its corrections refute. No anchor is -1.
    refuted: list[set[tuple[int, int, int]]]
    match_images: str
    max_objects: int
    #: Whether the order in which an image lists its objects matters, as under `--positives first`.
    keeps_order: bool
    subsets: PartIndex | None = None
    #: The object id of each subset and name.
    subset_ids: Array | None = None

    @property
    def is_plain(self) -> bool:
        """Whether every label just says "present", with no relatives or corrections to resolve."""
        only_fit = bool((self.codes.to_numpy() & STATE_BITS == FIT).all())
        has_relatives = any(len(each.values) for each in (self.ancestors, self.leftovers, self.doubts))
        has_corrections = len(self.corrected_images) > 0
        return only_fit and not has_relatives and not has_corrections

    @property
    def most_relatives(self) -> int:
        return int(max(each.lengths.max(initial=0) for each in (self.ancestors, self.descendants, self.doubts)))

    @property
    def subset_count(self) -> int:
        return self.subsets.count if self.subsets else 1

    def subset_numbers(self, staged: pa.RecordBatch) -> Array:
        return self.subsets.numbers(staged) if self.subsets else np.zeros(len(staged), np.int64)

    def in_subsets(self, subsets: Array, rows: Array, names: Array) -> Array:
        """Return the object ids of the `names` that these `rows` hold, given each row's `subset_numbers`."""
        return names if self.subset_ids is None else self.subset_ids[subsets[rows], names]

    def renumbered(self, kept: Sequence[int], subsets: PartIndex | None = None) -> NameIndex:
        """Return an index in which the objects `kept` have the ids 0, 1, 2 and so on, and the rest are trimmed.

        Each is `subset * size + name`. A -1 reserves an id for an object that these annotations do not mention.
        """
        old = np.array(kept, np.int64)
        new = np.full((subsets.count if subsets else 1) * self.size, -1, np.int64)
        new[old[old >= 0]] = np.flatnonzero(old >= 0)
        others = np.flatnonzero(new < 0)
        new[others] = len(old) + np.arange(len(others))
        old = np.concatenate([old, others])
        names = np.where(old >= 0, old % max(self.size, 1), self.size)

        def moved(relatives: Ragged) -> Ragged:
            taken = Ragged(np.append(relatives.offsets, relatives.offsets[-1]), relatives.values).take(names)
            return Ragged(taken.offsets, new[(old - names)[taken.rows] + taken.values], len(old))

        index = replace(
            self,
            size=len(old),
            kept=len(kept),
            ancestors=moved(self.ancestors),
            descendants=moved(self.descendants),
            leftovers=moved(self.leftovers),
            forms=moved(self.forms),
            doubts=moved(self.doubts),
        )
        if subsets:
            return replace(index, subsets=subsets, subset_ids=new.astype(np.int32).reshape(subsets.count, self.size))
        corrections = self.corrections.values
        new_ids = dict(enumerate(new.tolist())) | {-1: -1}
        return replace(
            index,
            objects=new[self.objects].astype(np.int32),
            corrections=Ragged(self.corrections.offsets, new[corrections >> 2] * 4 + (corrections & STATE_BITS)),
            refuted=[
                {(new_ids[name], new_ids[anchor], value) for name, anchor, value in each} for each in self.refuted
            ],
        )


@dataclass(frozen=True)
class Names:
    """The texts behind the ids of a new `NameIndex`, before any renumbering. They stay on the driver."""

    #: The name key of each object id.
    keys: list[str]
    #: The text of each spelling id.
    spellings: list[str]
    #: Each spelling that `--synonyms` replaced, and its replacement.
    aliases: dict[str, str]


def build_name_index(
    codes: Array, entries: Sequence[str], settings: Settings, taxonomy: Taxonomy, max_objects: int
) -> tuple[NameIndex, Names]:
    """Build the index on the driver. Object ids follow the order of the name keys, and none is trimmed.

    `codes` and `entries` are the distinct label codes and their texts, which staging reports under the counter `NAMES`.
    """
    if len(set(codes.tolist())) < len(codes):
        raise PopeSparkError(
            "Two names have the same 61-bit hash, so their labels would be mixed up. Rename one of them."
        )
    given = [split_entry(entry) for entry in entries]
    spelled = [taxonomy.spelling(spelling) for _, spelling in given]
    spellings = sorted({*spelled, *side_file_spellings(settings, taxonomy)})
    key_of = {spelling: name_key(spelling) for spelling in spellings}
    keys = sorted(set(key_of.values()))
    numbers = _numbered(keys)
    # A class is known by the dataset's id where there is one, and otherwise by its name key.
    classes = [(class_id, "" if class_id else key_of.get(name) or name_key(name)) for class_id, name in given]

    def relatives(of: Mapping[str, set[str]]) -> Ragged:
        if not of:
            return Ragged.from_lengths(np.zeros(len(keys), int), np.zeros(0, np.int64), len(keys))
        lists = [[numbers[relative] for relative in of.get(key, ())] for key in keys]
        return Ragged.from_arrow(pa.array(lists, pa.list_(pa.int64())), len(keys))

    corrections = corrections_by_image(settings, taxonomy)
    refuted = refuted_entries(settings.claim_corrections, settings.match_images, taxonomy.key)
    corrections |= {image: {} for image in refuted if image not in corrections}
    ids = numbers | {"": -1} if refuted else {}
    refuted_ids = [
        {
            (ids[name], ids[anchor], value)
            for name, anchor, value in refuted.get(image, ())
            if {name, anchor} <= ids.keys()
        }
        for image in corrections
    ]
    corrected = [
        [numbers[key] * 4 + _CORRECTED_STATES[label] for key, label in labels.items()]
        for labels in corrections.values()
    ]
    class_numbers, spelling_numbers = _numbered(list(dict.fromkeys(classes))), _numbered(spellings)
    name_index = NameIndex(
        codes=pa.array(codes, pa.int64()),
        objects=np.array([numbers[key_of[spelling]] for spelling in spelled], np.int32),
        classes=np.array([class_numbers[each] for each in classes], np.int32),
        spellings=np.array([spelling_numbers[spelling] for spelling in spelled], np.int32),
        size=len(keys),
        kept=len(keys),
        ancestors=relatives(taxonomy.ancestors),
        descendants=relatives(taxonomy.descendants),
        leftovers=relatives(taxonomy.leftovers),
        forms=relatives(taxonomy.forms),
        doubts=relatives(taxonomy.doubts),
        corrected_images=pa.array(list(corrections), pa.string()),
        corrections=Ragged.from_arrow(pa.array(corrected, pa.list_(pa.int64()))),
        refuted=refuted_ids,
        match_images=settings.match_images,
        max_objects=max_objects,
        keeps_order=settings.positives == "first",
    )
    aliases = {alias: name for (_, alias), name in zip(given, spelled, strict=True) if alias != name}
    return name_index, Names(keys, spellings, aliases)


def _numbered(items: Sequence[object]) -> dict[object, int]:
    return {item: number for number, item in enumerate(items)}
