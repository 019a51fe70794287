"""Put each question into a slice, for each name of `score --by`."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, EncodedColumn, Mask
from pope_spark.questions.question_set import QuestionSet
from pope_spark.registry import MEASURES
from pope_spark.rules.english import counted
from pope_spark.rules.wording import asked_object
from pope_spark.scoring.bootstrap import Floats

THIRDS = ("low", "middle", "high")
#: Every slice is stored with the score, and is read whenever its folder is opened.
MAX_SLICES = 20_000
_QUESTION_PARTS = ("object", "anchor", "claim", "strategy")


@dataclass(frozen=True)
class Slicing:
    """The slice of each question under one name. The codes of `values` follow the order in which to list them."""

    values: EncodedColumn
    #: For each third, the least and the greatest number among its "yes" and among its "no" questions.
    ranges: dict[str, dict[str, list[float]]] = field(default_factory=dict)


def slice_questions(
    questions: QuestionSet, names: Sequence[str], metadata: Mapping[str, EncodedColumn], annotated: Mapping[str, Floats]
) -> dict[str, Slicing]:
    """Return the slicing for each name, or raise InputError for one that no source has.

    `metadata` and `annotated` have what `--metadata` and `--annotations` give for each question. They come before the
    questions' own columns.
    """
    slicings = {}
    for name in names:
        if name in metadata:
            slicings[name] = _by_value(name, metadata[name])
        elif name in annotated and not np.isnan(annotated[name]).all():
            slicings[name] = _by_thirds(name, annotated[name], questions.is_yes)
        else:
            column = _question_column(questions, name)
            if not column.present.any():
                raise InputError(f"--by {name}: {_absence(name, annotated)}")
            numbers = _numbers(column) if name in MEASURES else None
            slicings[name] = _by_value(name, column) if numbers is None else _by_thirds(name, numbers, questions.is_yes)
    return slicings


def _question_column(questions: QuestionSet, name: str) -> EncodedColumn:
    if name in _QUESTION_PARTS:
        part: EncodedColumn = getattr(questions, name)
        return part
    column = questions.attributes.get(name, EncodedColumn.constant(None, len(questions)))
    if name == "template" and not column.present.all():
        inferred = _inferred_templates(questions)
        column = EncodedColumn.of(pc.coalesce(column.to_arrow(), inferred.to_arrow()))
    return column


def _inferred_templates(questions: QuestionSet) -> EncodedColumn:
    """Replace the object's name with a placeholder in each question about an object's presence."""
    _, first_rows, codes = np.unique(questions.question.codes, return_index=True, return_inverse=True)
    templates = [
        None if questions.claim[row] else _template_of(str(questions.question[row]), questions.object[row])
        for row in first_rows
    ]
    return EncodedColumn.of(pa.array(templates, pa.string())).take(codes)


def _template_of(question: str, name: str | None) -> str | None:
    for words in filter(None, (asked_object(question), name)):
        # The article, the verb and "a pair of" vary with the object, and not with the template.
        pattern = rf"\b(an? |any )?(pair of )?{re.escape(words)}(?!\w)"
        template, found = re.subn(pattern, lambda match: "a {object}" if match[1] else "{object}", question, count=1)
        if found:
            return re.sub(r"^Are\b", "Is", template)
    return None


def _absence(name: str, annotated: Collection[str]) -> str:
    if name in annotated:
        return "the annotations give no question a value." + (" Do they have boxes?" if name == "area" else "")
    if name == "frequency":
        return "these questions do not carry it. Give --annotations, or score against the build with --tables."
    if name in MEASURES:
        return "these questions do not carry it. Give --annotations, or use the probes of `build --difficulty`."
    if name == "subset":
        return "these questions have none. `build --stats-by` makes subsets."
    if name == "object":
        return "no question names its object. Check --template."
    return "the questions have no such column, or it is empty. It can also be a column of --metadata, a table by image."


def _numbers(column: EncodedColumn) -> Floats | None:
    """Return the column as numbers, with NaN for null, or None if it holds other text."""
    try:
        values = np.asarray(column.values.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return np.append(values, np.nan)[column.codes]


def _by_value(name: str, column: EncodedColumn) -> Slicing:
    column = EncodedColumn.of(column.to_arrow()).distinct()
    if len(column.values) > MAX_SLICES:
        raise InputError(
            f"--by {name}: it has {len(column.values):,} values, and at most {MAX_SLICES:,} slices are possible.\n"
            "Group them in a column of their own."
        )
    numbers = _numbers(EncodedColumn(np.arange(len(column.values)), column.values))
    if numbers is not None:
        in_order = column.values.take(np.argsort(numbers, kind="stable"))
        column = EncodedColumn(column.positions_in(in_order), in_order)
    return Slicing(column)


def _by_thirds(name: str, numbers: Floats, is_yes: Mask) -> Slicing:
    """Cut the "yes" and the "no" questions into thirds separately. Equal numbers go where their middle rank falls."""
    should_have = is_yes if name == "area" else np.ones(len(numbers), bool)
    if lacking := np.count_nonzero(should_have & np.isnan(numbers)):
        log.warning("--by %s: %s no value, and so no third.", name, counted(lacking, "question", "have"))
    codes = np.full(len(numbers), NONE, np.int32)
    ranges: dict[str, dict[str, list[float]]] = {third: {} for third in THIRDS}
    for label, has_label in (("yes", is_yes), ("no", ~is_yes)):
        rows = np.flatnonzero(has_label & should_have & ~np.isnan(numbers))
        values = numbers[rows]
        ordered = np.sort(values)
        twice_the_rank = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
        codes[rows] = 3 * twice_the_rank // max(2 * len(rows), 1)
        for code in np.unique(codes[rows]):
            members = values[codes[rows] == code]
            ranges[THIRDS[code]][label] = [float(members.min()), float(members.max())]
    return Slicing(EncodedColumn(codes, pa.array(THIRDS, pa.large_string())), ranges)
