"""Hold annotations as sparse matrices: the objects that each image contains, and those that it is known to lack."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.kernels.hashes import text_hashes
from pope_spark.kernels.image_ids import image_keys
from pope_spark.rules.labels import default_negatives
from pope_spark.rules.similar_ids import are_one_coco_image
from pope_spark.rules.taxonomy import Taxonomy

Ints = npt.NDArray[np.int64]
UNMATCHED = -1


@dataclass(frozen=True)
class LabelMatrices:
    """Boolean matrices with a row for each image and a column for each of `names`."""

    names: list[str]
    present: sparse.csr_array
    absent: sparse.csr_array
    #: The objects that may or may not be there, such as those with a low score.
    unknown: sparse.csr_array
    #: Whether only `absent` objects are known not to be there. If not, so are all that an image does not mention.
    is_verified: bool
    match: str
    #: Each row's hashed id under `match`, ascending.
    keys: Array
    #: Whether `match` gives a row's key to several of the annotations' images.
    ambiguous: npt.NDArray[np.bool_]
    example_image: str
    #: Under a loose `match`, the id by which each row was first looked up.
    _id_of_row: dict[int, str] = field(default_factory=dict)

    def rows_of(self, images: pa.ChunkedArray) -> Ints:
        """Return each image's row, or UNMATCHED. Raise InputError if two images would count as one."""
        keys = _hashed_keys(images.combine_chunks(), self.match)
        rows = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        found = self.keys[rows] == keys
        ambiguous_rows = np.flatnonzero(found & self.ambiguous[rows])
        if len(ambiguous_rows):
            raise InputError(
                f"Under --match-images {self.match}, the image {images[int(ambiguous_rows[0])].as_py()!r} matches "
                "several images of the annotations.\nUse a stricter match, or give only the annotations of its split."
            )
        if self.match != "exact":
            self._refuse_shared_rows(images.filter(found).to_pylist(), rows[found].tolist())
        return np.where(found, rows, UNMATCHED)

    def is_unknown(self, images: Ints, objects: Ints) -> Array:
        """Return whether the annotations are unsure of each object. `images` and `objects` are rows and columns."""
        if not (self.unknown.nnz and len(images)):
            return np.zeros(len(images), bool)
        return np.asarray(self.unknown[images, objects] & ~self.present[images, objects], bool)

    def contradicts(self, images: Ints, objects: Ints, is_yes: Array) -> Array:
        """Return whether the annotations contradict each label. `images` and `objects` are rows and columns."""
        present = self.present[images, objects]
        absent = ~present & self.absent[images, objects] if self.is_verified else ~present
        return np.asarray(np.where(is_yes, absent & ~self.is_unknown(images, objects), present), bool)

    def _refuse_shared_rows(self, images: list[str], rows: list[int]) -> None:
        for image, row in zip(images, rows, strict=True):
            other = self._id_of_row.setdefault(row, image)
            if other != image and not are_one_coco_image(other, image):
                raise InputError(
                    f"Under --match-images {self.match}, the images {other!r} and {image!r} match the same image of "
                    "the annotations.\nUse a stricter match, or give only one of the two."
                )


def read_label_matrices(batches: Iterable[pa.RecordBatch], match: str, synonyms: Mapping[str, str]) -> LabelMatrices:
    """Build the matrices from the annotation readers' record batches, merging the records of each image.

    `match` is the value of `--match-images`. Image ids are kept only as hashes, so each label costs a few bytes.
    """
    vocabulary = _Vocabulary(Taxonomy(synonyms, ()))
    keys: list[Array] = []
    exact_keys: list[Array] = []
    present: list[npt.NDArray[np.int32]] = []
    absent: list[npt.NDArray[np.int32]] = []
    unknown: list[npt.NDArray[np.int32]] = []
    records, example = 0, ""
    for batch in batches:
        images = image_keys(batch["image"].fill_null(""))
        if pc.any(pc.equal(images, "")).as_py():
            raise InputError("A row of --annotations has no image id. Fix it, or check --image-column.")
        if not example and len(images):
            example = images[0].as_py()
        exact_keys.append(text_hashes(images))
        keys.append(exact_keys[-1] if match == "exact" else _hashed_keys(images, match))
        for column, entries in (("objects", present), ("unfit", present), ("absent", absent), ("unknown", unknown)):
            if column in batch.schema.names:
                entries.append(vocabulary.entries(batch[column], records))
        records += batch.num_rows
    if not vocabulary.spellings:
        raise InputError("--annotations names no object. Check the path, and --objects-column.")

    distinct, first_records, row_of_record = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
    exact = np.concatenate(exact_keys)
    ambiguous = np.zeros(len(distinct), bool)
    ambiguous[row_of_record[exact != exact[first_records][row_of_record]]] = True
    # Columns are sorted by name, so that nothing depends on the order of the records.
    ordered = sorted(vocabulary.numbers)
    column_of_number = np.argsort([vocabulary.numbers[key] for key in ordered]).astype(np.int32)

    def matrix(entries: list[npt.NDArray[np.int32]]) -> sparse.csr_array:
        record, number = np.concatenate([np.empty((2, 0), np.int32), *entries], axis=1)
        entries.clear()
        cells = (row_of_record.astype(np.int32)[record], column_of_number[number])
        return sparse.csr_array((np.ones(len(record), bool), cells), shape=(len(distinct), len(ordered)))

    names = [vocabulary.spellings[key] for key in ordered]
    absences = matrix(absent)
    is_verified = default_negatives(int(np.count_nonzero(np.diff(absences.indptr))), len(distinct)) == "verified"
    return LabelMatrices(
        names, matrix(present), absences, matrix(unknown), is_verified, match, distinct, ambiguous, example
    )


class _Vocabulary:
    """Assigns a number to each object, in order of first appearance."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self._taxonomy = taxonomy
        self.numbers: dict[str, int] = {}
        self.spellings: dict[str, str] = {}
        self._number_of_text: dict[str, int] = {}

    def entries(self, lists: pa.Array, first_record: int) -> npt.NDArray[np.int32]:
        """Return an array of two rows: the record's number and the object's number, for each name in `lists`."""
        names = lists.flatten().fill_null("").dictionary_encode()
        numbers = np.array([self._number(text) for text in names.dictionary.to_pylist()], np.int32)
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        records = np.repeat(np.arange(first_record, first_record + len(lists), dtype=np.int32), lengths)
        entries = np.stack([records, numbers[names.indices.to_numpy()]])
        return entries.compress(entries[1] != UNMATCHED, axis=1)

    def _number(self, text: str) -> int:
        if text not in self._number_of_text:
            key, spelling = self._taxonomy.key(text), self._taxonomy.spelling(text)
            if key:
                self.spellings[key] = min(spelling, self.spellings.get(key, spelling))
            self._number_of_text[text] = self.numbers.setdefault(key, len(self.numbers)) if key else UNMATCHED
        return self._number_of_text[text]


def _hashed_keys(images: pa.Array, match: str) -> Array:
    encoded = images.dictionary_encode()
    hashes: Array = text_hashes(image_keys(encoded.dictionary, match))[encoded.indices.to_numpy()]
    return hashes
