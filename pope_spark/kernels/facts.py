"""The staged column `facts`, and the rule of `rules/facts.py` on arrays.

A fact is staged as three integers: the label codes of its object and of its anchor, and a code of its predicate whose
lowest bit says whether it is true.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, batch_of, regrouped
from pope_spark.arrays.ragged import Array, Ragged, list_lengths
from pope_spark.execution import counter_names
from pope_spark.execution.counters import TaskCounters
from pope_spark.kernels.hashes import U64, combined, hash_texts
from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.label_codes import UNKNOWN, EncodedColumn, LabelEncoder
from pope_spark.kernels.name_index import NameIndex
from pope_spark.registry import FACTS
from pope_spark.rules.facts import corrected_facts, shown_predicates
from pope_spark.rules.labels import corrections_by_image
from pope_spark.rules.names import clean_name, image_key, name_key
from pope_spark.rules.settings import Settings
from pope_spark.rules.taxonomy import Taxonomy

MAX_PREDICATES = 100_000
FACT_RECORDS = pa.list_(pa.struct(dict.fromkeys(("object", "predicate", "anchor", "label"), pa.string())))
WRONG_FACTS = pa.schema(dict.fromkeys(("strategy", "image", "object", "anchor", "claim", "label"), pa.string()))


def stage_facts(lists: pa.Array, images: pa.Array, encoder: LabelEncoder, counters: TaskCounters) -> EncodedColumn:
    """Encode the facts that are true or false, and report their predicates as `values_of` the column."""
    rows, facts = np.repeat(np.arange(len(lists)), list_lengths(lists)), lists.flatten()
    is_known = pc.is_in(facts.field("label"), pa.array(["yes", "no"]))
    is_known = pc.and_(is_known, pc.and_(facts.field("object").is_valid(), facts.field("predicate").is_valid()))
    rows, facts = rows[is_known.to_numpy(zero_copy_only=False)], facts.filter(is_known)
    is_true = pc.equal(facts.field("label"), "yes").to_numpy(zero_copy_only=False)

    predicates = facts.field("predicate").dictionary_encode()
    spellings = list(map(clean_name, predicates.dictionary.to_pylist()))
    known = (hash_texts(spellings) >> U64(2) << U64(1)).view(np.int64)
    counters.add_texts(
        counter_names.values_of(FACTS), dict(zip(known.tolist(), spellings, strict=True)), MAX_PREDICATES + 1
    )
    columns = [encoder.encode(facts.field(name), UNKNOWN) for name in ("object", "anchor")]
    columns.append(known[predicates.indices.to_numpy()] + is_true)

    digests = image_hashes(images).view(U64)[rows]
    for column in columns:
        digests = combined(digests, column.view(U64))
    values = Ragged.from_rows(np.repeat(rows, 3), np.stack(columns, axis=1).ravel(), len(lists))
    return EncodedColumn(values, digests, int(np.count_nonzero(~is_true)))


def staged_facts(column: pa.Array) -> tuple[Array, Array]:
    """Return the row of each fact, and a matrix with its three codes."""
    codes = Ragged.from_arrow(column)
    return codes.rows[::3], codes.values.reshape(-1, 3)


def names_in_facts(column: pa.Array, name_index: NameIndex, *, only_true: bool) -> Ragged:
    """Return, for each staged row, the indices in `name_index.codes` of the names that its facts mention."""
    rows, codes = staged_facts(column)
    if only_true:
        is_true = codes[:, 2] & 1 == 1
        rows, codes = rows[is_true], codes[is_true]
    places = pc.index_in(pa.array(codes[:, :2].ravel()), name_index.codes).fill_null(-1).to_numpy()
    return Ragged.from_rows(np.repeat(rows, 2), places, len(column)).where(places >= 0)


class Facts(NamedTuple):
    """The facts of a batch as parallel arrays, sorted by the first four. An anchor of -1 is none."""

    rows: Array
    objects: Array
    anchors: Array
    predicates: Array
    is_true: Array


@dataclass(frozen=True)
class FactIndex:
    """Everything that a task needs to resolve staged facts. Names are numbered as in `NameCounts`."""

    codes: pa.Array
    names: Array
    #: The code of each spelling of a predicate, and the predicate's number in `predicate_texts`.
    predicate_codes: pa.Array
    predicates: Array
    predicate_texts: list[str]
    excluded_names: Array
    match_images: str
    #: For each corrected image: the names that may not be in it, and the labels of (object, anchor, predicate).
    corrected_images: pa.Array
    corrections: list[tuple[set[int], dict[tuple[int, int, int], str]]]

    @classmethod
    def of(
        cls,
        name_index: NameIndex,
        keys: Sequence[str],
        spellings: Mapping[int, str],
        settings: Settings,
        taxonomy: Taxonomy,
    ) -> "FactIndex":
        """`keys` are those of the names in `name_index`, and `spellings` has the text of each predicate's code."""
        shown = shown_predicates(spellings.values())
        names, predicates = ({key: number for number, key in enumerate(each)} for each in (keys, shown))
        names[""] = -1
        labels = corrections_by_image(settings, taxonomy)
        claims = corrected_facts(
            settings.claim_corrections, partial(image_key, match=settings.match_images), taxonomy.key
        )
        images = sorted({*labels, *claims})
        corrections = [
            (
                {names[key] for key, label in labels.get(image, {}).items() if label != "yes"},
                {
                    (names[name], names[anchor], predicates[predicate]): label
                    for (name, anchor, predicate), label in claims.get(image, {}).items()
                    if name in names and anchor in names and predicate in predicates
                },
            )
            for image in images
        ]
        return cls(
            name_index.codes,
            name_index.objects,
            pa.array(list(spellings), pa.int64()),
            np.array([predicates[name_key(each)] for each in spellings.values()], np.int64),
            list(shown.values()),
            np.array([names[key] for key in map(taxonomy.key, settings.exclude_objects) if key in names], np.int64),
            settings.match_images,
            pa.array(images, pa.string()),
            corrections,
        )

    def resolved(self, staged: pa.RecordBatch) -> tuple[Facts, int]:
        """Return the facts of staged rows, and how many more are both true and false."""
        rows, codes = staged_facts(staged[FACTS])
        names = np.append(self.names, -1)
        objects, anchors = (
            names[pc.index_in(pa.array(each), self.codes).fill_null(-1).to_numpy()] for each in codes.T[:2]
        )
        predicates = self.predicates[pc.index_in(pa.array(codes[:, 2] & ~1), self.predicate_codes).to_numpy()]
        facts = np.stack([rows, objects, anchors, predicates, codes[:, 2] & 1])
        is_kept = (objects >= 0) & ~np.isin(facts[1:3], self.excluded_names).any(axis=0)
        if self.corrections:
            self._correct(staged["image"], facts, is_kept)
        facts = facts[:, is_kept]
        facts = facts[:, np.lexsort(facts[::-1])]
        bounds = run_bounds(facts[:4])
        is_agreed = facts[4, bounds[:-1]] == facts[4, bounds[1:] - 1]
        *columns, is_true = facts[:, bounds[:-1][is_agreed]]
        return Facts(columns[0], columns[1], columns[2], columns[3], is_true == 1), int(np.count_nonzero(~is_agreed))

    def _correct(self, images: pa.Array, facts: Array, is_kept: Array) -> None:
        places = pc.index_in(image_keys(images, self.match_images), self.corrected_images).fill_null(-1).to_numpy()
        for index in np.flatnonzero(places[facts[0]] >= 0).tolist():
            row, name, anchor, predicate, is_true = facts[:, index].tolist()
            doubted, labels = self.corrections[places[row]]
            label = labels.get((name, anchor, predicate), "yes" if is_true else "no")
            facts[4, index] = label == "yes"
            is_kept[index] &= label != "unknown" and doubted.isdisjoint((name, anchor))


def run_bounds(ordered: Array) -> Array:
    """Return where each run of equal columns starts in a sorted matrix, and then its width."""
    if not ordered.shape[1]:
        return np.zeros(1, np.int64)
    return np.flatnonzero(np.concatenate([[True], (ordered[:, 1:] != ordered[:, :-1]).any(axis=0), [True]]))


def find_wrong_facts(batches: Batches, fact_index: FactIndex, names: Mapping[str, int]) -> Iterator[pa.RecordBatch]:
    """Yield, as `WRONG_FACTS`, the probes whose label the facts do not prove.

    An input row has those columns, joined with its image's staged `facts`. `names` maps a name's key to its number.
    """
    predicates = {name_key(text): number for number, text in enumerate(fact_index.predicate_texts)}

    def numbers(column: pa.Array, known: Mapping[str, int]) -> Array:
        encoded = column.fill_null("").dictionary_encode()
        found = [known.get(name_key(text), -2) if text else -1 for text in encoded.dictionary.to_pylist()]
        return np.asarray(np.array(found, np.int64)[encoded.indices.to_numpy()])

    for batch in regrouped(batches):
        facts, _ = fact_index.resolved(batch)
        asked = [numbers(batch["object"], names), numbers(batch["anchor"], names), numbers(batch["claim"], predicates)]
        asked.append(numbers(batch["label"], {"no": 0, "yes": 1}))
        is_same = (np.stack(asked)[:, facts.rows] == np.stack(facts[1:])).all(axis=0)
        is_wrong = np.bincount(facts.rows[is_same], minlength=len(batch)) == 0
        yield batch_of(WRONG_FACTS, {name: batch[name].filter(is_wrong) for name in WRONG_FACTS.names})
