"""The in-memory table of questions that answers are scored against."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.questions.attributes import concat_attributes
from pope_spark.questions.coded import NONE, EncodedColumn, Ints, Mask, unify_id_types
from pope_spark.questions.prompts import normalise_question
from pope_spark.questions.strategy_names import UNNAMED

_STORED_COLUMNS = ("strategy", "image", "question", "object", "anchor", "claim")
_TEXT_COLUMNS = (*_STORED_COLUMNS, "source", "image_path", "split", "left_out")
#: Values of `QuestionSet.left_out`.
NOT_YES_OR_NO, REMOVED_IMAGE = "not-yes-or-no", "removed-image"


@dataclass(frozen=True)
class QuestionSet:
    """A columnar table with one row for each question, in the order of the input files.

    In a set that `concat` or `take` returned, equal texts have equal codes, and codes follow the texts' order.
    """

    #: The file, export or run that the question came from.
    source: EncodedColumn
    strategy: EncodedColumn
    #: Integers, or text if any id is not an integer. Null where the file has no ids.
    question_id: pa.ChunkedArray
    #: The position among its strategy's questions, which lmms-eval logs as `doc_id`.
    row: Ints
    image: EncodedColumn
    #: The image's path as an export wrote it. Null unless pope-spark made the question.
    image_path: EncodedColumn
    question: EncodedColumn
    is_yes: Mask
    object: EncodedColumn
    anchor: EncodedColumn
    #: The count, position or predicate that the question asks about. Null if it asks only whether an object is present.
    claim: EncodedColumn
    #: The question's split, such as `train`, in a run or an export that has splits.
    split: EncodedColumn
    #: Why the question is not to be asked or scored, or null. It is kept so that its answer can be recognised.
    left_out: EncodedColumn
    #: The number of the balanced pair or matched group within its object. `NONE` for the classic strategies.
    pair: Ints
    #: The detectors, if any labels are a model's.
    labelled_by: tuple[str, ...] = ()
    #: The further columns that the reader was asked for, by name.
    attributes: Mapping[str, EncodedColumn] = field(default_factory=dict)

    @classmethod
    def concat(cls, parts: Sequence[QuestionSet]) -> QuestionSet:
        """Concatenate one or more sets, and re-encode their text columns."""
        texts = {
            name: EncodedColumn.concat([getattr(part, name) for part in parts]).distinct() for name in _TEXT_COLUMNS
        }
        ids = unify_id_types([part.question_id for part in parts])
        return cls(
            question_id=pa.chunked_array([chunk for part in ids for chunk in part.chunks], ids[0].type),
            row=np.concatenate([part.row for part in parts]),
            is_yes=np.concatenate([part.is_yes for part in parts]),
            pair=np.concatenate([part.pair for part in parts]),
            labelled_by=tuple(sorted({model for part in parts for model in part.labelled_by})),
            attributes=concat_attributes([(part.attributes, len(part)) for part in parts]),
            **texts,
        )

    def take(self, rows: Mask) -> QuestionSet:
        """Return the questions that a mask selects, without unused dictionary values."""
        texts = {name: EncodedColumn.of(getattr(self, name).take(rows).to_arrow()).distinct() for name in _TEXT_COLUMNS}
        return QuestionSet(
            question_id=self.question_id.filter(rows),
            row=self.row[rows],
            is_yes=self.is_yes[rows],
            pair=self.pair[rows],
            labelled_by=self.labelled_by,
            attributes={name: column.take(rows) for name, column in self.attributes.items()},
            **texts,
        )

    def leaving_out(self, rows: Mask, reason: str) -> QuestionSet:
        """Return the set with these questions marked in `left_out`, unless they already have a reason."""
        if not rows.any():
            return self
        reasons = pc.coalesce(self.left_out.to_arrow(), pc.if_else(rows, reason, None).cast(pa.large_string()))
        return replace(self, left_out=EncodedColumn.of(reasons).distinct())

    def whole_groups(self, is_marked: Mask) -> Mask:
        """Extend a mask to all the questions of each balanced pair or matched group that it touches."""
        in_group = self.pair != NONE
        objects = self.strategy.codes.astype(np.int64) * len(self.object.values) + self.object.codes
        groups = objects << 32 | self.pair
        return np.asarray(is_marked | (in_group & np.isin(groups, groups[is_marked & in_group])))

    def __len__(self) -> int:
        return len(self.is_yes)

    @cached_property
    def strategies(self) -> list[str]:
        """Return the strategy names, indexed by their codes."""
        return list(self.strategy.values.to_pylist())

    @cached_property
    def splits(self) -> list[str]:
        """Return the names of the splits, indexed by their codes."""
        return list(self.split.values.to_pylist())

    @property
    def only_split(self) -> str | None:
        """Return the name of the split, if the questions have exactly one."""
        return self.splits[0] if len(self.splits) == 1 else None

    @cached_property
    def normalised_question(self) -> EncodedColumn:
        """Return the normalised question texts. See `normalise_question`."""
        return self.question.map(normalise_question)

    @cached_property
    def image_and_question(self) -> Ints:
        """Return an integer key that is equal for rows with the same image and the same normalised question."""
        return self.image.codes.astype(np.int64) * len(self.normalised_question.values) + self.normalised_question.codes

    @cached_property
    def canonical_order(self) -> Ints:
        """Return row indices sorted by strategy, image, question and label, whatever the files' order and ids."""
        return np.lexsort((self.image_and_question * 2 + self.is_yes, self.strategy.codes))

    def fingerprint(self) -> str:
        """Return a hash that is equal for sets with the same questions, labels and strategies."""
        digest = hashlib.sha256()
        for column in (self.strategy, self.image, self.normalised_question):
            lengths = np.asarray(pc.binary_length(column.values), "<i8")
            digest.update(len(lengths).to_bytes(8, "little") + lengths.tobytes())
            digest.update("".join(column.values.to_pylist()).encode())
            digest.update(column.codes[self.canonical_order].astype("<i4").tobytes())
        digest.update(self.is_yes[self.canonical_order].tobytes())
        return digest.hexdigest()[:32]

    def to_arrow(self) -> pa.Table:
        """Return the questions as a table. `object`, `anchor`, `claim` and `pair` are null where unknown."""
        texts = {name: getattr(self, name).to_arrow().cast(pa.string()) for name in _STORED_COLUMNS}
        columns = {"question_id": self.question_id.cast(pa.string()), "label": pc.if_else(self.is_yes, "yes", "no")}
        return pa.table({**texts, **columns, "pair": pa.array(self.pair, pa.int64(), mask=self.pair == NONE)})

    def describe(self, row: int | np.integer) -> str:
        """Describe the question in `row` for an error message."""
        number = self.question_id[int(row)].as_py()
        words = [None if self.strategy[row] == UNNAMED else self.strategy[row], "question", number]
        name = " ".join(str(word) for word in words if word is not None)
        return f"{name}, {self.question[row]!r:.120} about {self.image[row]!s:.120}"
