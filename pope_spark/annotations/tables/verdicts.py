"""Decide from all of a table's rows what its `verdict`, `label` and `score` mean, and give each name its state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.tables.lists import shape_of
from pope_spark.annotations.tables.verdict_columns import USUAL_NAMES, VERDICT_TYPES, named_columns
from pope_spark.annotations.unused_options import UnusedOptionError
from pope_spark.arrays.ragged import Array, list_lengths
from pope_spark.errors import InputError
from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.rules.english import counted

#: A name's state. The first three are also the labels of a fact. An `IGNORED` name counts as never annotated.
PRESENT, ABSENT, UNKNOWN, IGNORED = range(4)
#: How many images a survey follows. It takes those with the lowest hashes, so the order of the rows has no effect.
_FOLLOWED_IMAGES = 2_000
#: A column describes whole images if this many of them have several names that all say no, and none has both answers.
_IMAGES_OF_ONLY_NO = 5


class Kind(IntEnum):
    """What a value says. For a score, `FRACTION` is any number but 1."""

    MISSING, UNSURE, YES, NO, ONE, ZERO, MINUS_ONE, FRACTION, OTHER = range(9)


_WORDS = {
    **dict.fromkeys(("nan", "none", "null", "na", "n/a", "#n/a", "<na>"), Kind.MISSING),
    **dict.fromkeys(("unknown", "unsure", "uncertain", "ambiguous", "maybe", "?"), Kind.UNSURE),
    **dict.fromkeys(("yes", "y", "true", "t", "present", "positive"), Kind.YES),
    **dict.fromkeys(("no", "n", "false", "f", "absent", "negative"), Kind.NO),
}
_STATES = np.array(
    [{Kind.YES: PRESENT, Kind.ONE: PRESENT, Kind.NO: ABSENT, Kind.ZERO: ABSENT}.get(each, UNKNOWN) for each in Kind]
)


@dataclass
class Survey:
    """What some rows hold in one column. Surveys of any division of the rows add up to the same."""

    counts: Counter[Kind] = field(default_factory=Counter)
    #: For each kind that may be refused: the least (image, value).
    examples: dict[Kind, tuple[str, str]] = field(default_factory=dict)
    #: The rows with a value for each name, those of them with several names, and the rows with more or fewer values.
    rows: Counter[str] = field(default_factory=Counter)
    #: For `label`: the names that have a 1 and those that have a 0, and the followed images' counts of yes and no.
    names_with_one: set[str] = field(default_factory=set)
    names_with_zero: set[str] = field(default_factory=set)
    images: dict[int, tuple[int, int]] = field(default_factory=dict)

    def add(self, other: Survey) -> None:
        self.counts += other.counts
        self.rows += other.rows
        self.names_with_one |= other.names_with_one
        self.names_with_zero |= other.names_with_zero
        for kind, example in other.examples.items():
            self.examples[kind] = min(example, self.examples.get(kind, example))
        for image, (yes, no) in other.images.items():
            before = self.images.get(image, (0, 0))
            self.images[image] = (before[0] + yes, before[1] + no)
        self.images = dict(sorted(self.images.items())[:_FOLLOWED_IMAGES])

    def count(self, *kinds: Kind) -> int:
        return sum(self.counts[kind] for kind in kinds)

    @property
    def is_about_objects(self) -> bool:
        """Whether there are values, and they go with the names. A few rows that do not fit are then bad rows."""
        misfits = self.rows["misfit"]
        return self.counts.total() > self.counts[Kind.MISSING] and (
            misfits <= self.rows["several"] or 20 * misfits < self.rows["fit"]
        )


def survey(batches: Iterable[pa.RecordBatch]) -> dict[str, Survey]:
    """Survey each role's column in decoded rows. Rows that `--where` left out do not count."""
    surveys = {role: Survey() for role in VERDICT_TYPES}
    for batch in batches:
        if "left_out" in batch.schema.names:
            batch = batch.filter(pc.invert(batch["left_out"].fill_null(False)))
        for role in surveys.keys() & set(batch.schema.names):
            surveys[role].add(_surveyed(batch, role))
    return surveys


def _surveyed(batch: pa.RecordBatch, role: str) -> Survey:
    names, counts = shape_of(batch["objects"]), list_lengths(batch[role])
    has_both, fits = (counts > 0) & (names.lengths > 0), counts == names.lengths
    rows = {"fit": has_both & fits, "several": fits & (counts > 1), "misfit": has_both & ~fits}
    values = _for_each_name(batch, role)
    kinds = _kinds(values)
    totals = np.bincount(kinds, minlength=len(Kind))
    found = Survey(
        +Counter({kind: int(totals[kind]) for kind in Kind}),
        rows=Counter({name: int(mask.sum()) for name, mask in rows.items()}),
    )
    for kind in found.counts.keys() & {Kind.MINUS_ONE, Kind.FRACTION, Kind.OTHER}:
        places = np.flatnonzero(kinds == kind)
        images = batch["image"].take(names.rows[places]).fill_null("")
        least = pc.min(images)
        value = pc.min(values.take(places).filter(pc.equal(images, least)))
        found.examples[kind] = (least.as_py(), str(value.as_py()))
    if role == "label":
        flat = batch["objects"].flatten()
        found.names_with_one = set(flat.filter(kinds == Kind.ONE).unique().drop_null().to_pylist())
        found.names_with_zero = set(flat.filter(kinds == Kind.ZERO).unique().drop_null().to_pylist())
        hashes, owners = np.unique(image_hashes(batch["image"])[names.rows], return_inverse=True)
        yes, no = (np.bincount(owners[_STATES[kinds] == state], minlength=len(hashes)) for state in (PRESENT, ABSENT))
        followed = np.column_stack([hashes, yes, no])[:_FOLLOWED_IMAGES].tolist()
        found.images = {image: (yes, no) for image, yes, no in followed}
    return found


def _for_each_name(batch: pa.RecordBatch, role: str) -> pa.Array:
    """Return a value for each name. A row's only value serves all its names; any other misfit gives nulls."""
    names, values = shape_of(batch["objects"]), shape_of(batch[role])
    if np.array_equal(names.lengths, values.lengths):
        return batch[role].flatten()
    fits, is_single = (values.lengths == names.lengths)[names.rows], (values.lengths == 1)[names.rows]
    places = values.offsets[names.rows] + np.where(fits, names.positions, 0)
    return batch[role].flatten().take(pa.array(places, mask=~(fits | is_single)))


def _kinds(values: pa.Array) -> Array:
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        conditions = [np.isnan(numbers), np.isinf(numbers), numbers == 1]
        return np.select(conditions, [Kind.MISSING, Kind.OTHER, Kind.ONE], Kind.FRACTION)
    encoded = values.fill_null("null").dictionary_encode()
    return np.asarray(np.array(list(map(_kind, encoded.dictionary.to_pylist())), np.int8)[encoded.indices.to_numpy()])


def _kind(text: str) -> Kind:
    if (word := text.lower()) in _WORDS:
        return _WORDS[word]
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return Kind.OTHER
    return (
        Kind.FRACTION
        if 0 < number < 1
        else {1.0: Kind.ONE, 0.0: Kind.ZERO, -1.0: Kind.MINUS_ONE}.get(number, Kind.OTHER)
    )


@dataclass(frozen=True)
class Verdicts:
    """Which columns count. It is pickled and sent to executors."""

    #: The table's column for each role that counts.
    titles: Mapping[str, str]
    min_score: float | None = None
    unsure_score: float | None = None
    notes: tuple[str, ...] = ()

    def states(self, batch: pa.RecordBatch) -> Array:
        """Return the state of each name in `objects`. Below `min_score`, a "no" is as doubtful as a "yes"."""
        states = np.full(int(list_lengths(batch["objects"]).sum()), PRESENT)
        for role in self.titles.keys() - {"score"}:
            states = _STATES[_kinds(_for_each_name(batch, role))]
        if "score" in self.titles and self.min_score is not None:
            scores = _for_each_name(batch, "score").to_numpy(zero_copy_only=False)
            states[scores < self.min_score] = UNKNOWN
            if self.unsure_score is not None:
                states[scores < self.unsure_score] = IGNORED
        return states

    def problems(self, batch: pa.RecordBatch) -> pa.Array:
        """Return the records' `problem` for the rows whose values cannot be matched with their names."""
        problems, names = pa.nulls(len(batch), pa.string()), list_lengths(batch["objects"])
        for role, title in self.titles.items():
            counts = list_lengths(batch[role])
            is_bad = (counts > 1) & (names > 0) & (counts != names)
            if is_bad.any():
                problems = pc.if_else(is_bad, f"does not have one value of {title!r} for each of its objects", problems)
        return problems


def decide(
    surveys: Mapping[str, Survey], titles: Mapping[str, str], options: ReadOptions, place: str, are_facts: bool = False
) -> Verdicts:
    """Return which columns count, or raise InputError. `titles` names those that the table is known to have."""
    named = named_columns(options)
    counting, notes = {}, []

    def title(role: str) -> str:
        return titles.get(role) or named.get(role) or " or ".join(USUAL_NAMES[role])

    for role, option in (("verdict", "label_column"), ("score", "score_column")):
        if named.get(role, "none") != "none" and role not in titles and not surveys[role].is_about_objects:
            flag = "--" + option.replace("_", "-")
            raise UnusedOptionError(f"{place}: there is no column {named[role]!r} for {flag}.", option)

    is_certain = are_facts or named.get("verdict", "none") != "none" or surveys["verdict"].is_about_objects
    role = "verdict" if is_certain else "label"
    found = surveys[role]
    if is_certain or (found.is_about_objects and _is_verdict(found, title(role), place)):
        counting[role] = title(role)
        _refuse_other_values(found, title(role), place, are_facts)
        no, unknown = found.count(Kind.NO, Kind.ZERO), found.count(Kind.MISSING, Kind.UNSURE)
        notes.append(f"`{title(role)}` says no {counted(no, 'time')}" + f", and unknown {unknown:,}" * bool(unknown))

    scores = surveys["score"]
    if scores.is_about_objects or (named.get("score", "none") != "none" and scores.counts):
        _check_scores(scores, title("score"), options, place)
        if options.min_score is not None:
            counting["score"] = title("score")
            notes.append(f"yes from a `{title('score')}` of {options.min_score}")
    elif (options.min_score, options.unsure_score) != (None, None) and ("score" not in titles or scores.rows["misfit"]):
        flag = "--unsure-score" if options.min_score is None else "--min-score"
        message = f"{flag} has no effect on {place}, whose objects have no scores. Name them with --score-column."
        raise UnusedOptionError(message, "min_score", "unsure_score")
    return Verdicts(counting, options.min_score, options.unsure_score, tuple(notes))


def _is_verdict(found: Survey, title: str, place: str) -> bool:
    """Return whether a column `label` says yes or no of each object, and does not name or number a class."""
    words, flags = found.count(Kind.YES, Kind.NO), found.count(Kind.ONE, Kind.ZERO, Kind.MINUS_ONE, Kind.FRACTION)
    # A class has one number, whereas a verdict says 1 of a name in one image and 0 in another.
    varies = bool(words or found.names_with_one & found.names_with_zero or found.counts[Kind.FRACTION])
    if found.counts[Kind.OTHER]:  # it is still a verdict if those are a few stray values
        return varies and words + flags > found.counts[Kind.OTHER]
    only_no = sum(not yes and no > 1 for yes, no in found.images.values())
    if found.counts[Kind.ZERO] and not varies and not found.counts[Kind.MINUS_ONE]:
        doubt = "no name has both 0 and 1, so they may be class numbers"
    elif only_no >= _IMAGES_OF_ONLY_NO and not any(yes and no for yes, no in found.images.values()):
        doubt = "an image's rows all agree, so it may describe the whole image"
    else:
        return True
    raise InputError(
        f"{place}: does the column {title!r} say whether each object is there? It looks so, but {doubt}.\n"
        f"Give --label-column {title} if it does, or --label-column none if not."
    )


def _refuse_other_values(found: Survey, title: str, place: str, are_facts: bool) -> None:
    for kind, (image, value) in sorted(found.examples.items()):
        cause = (
            "which means no in some data sets, and unsure in others"
            if kind == Kind.MINUS_ONE
            else "which is no verdict"
        )
        remedy = "Write yes, no or unknown, or name another column with --label-column."
        if kind == Kind.FRACTION and not are_facts:
            remedy = f"If it holds scores, give --label-column none --score-column {title} and --min-score."
        elif not are_facts:
            remedy = (
                "Write yes, no or unknown. If it does not say whether an object is there, give --label-column none."
            )
        raise InputError(f"{place}: the column {title!r} holds {value!r:.80} for image {image!r}, {cause}.\n{remedy}")


def _check_scores(found: Survey, title: str, options: ReadOptions, place: str) -> None:
    way_on = "If it does not say how sure an object is, give --score-column none."
    if Kind.OTHER in found.examples:
        image = found.examples[Kind.OTHER][0]
        raise InputError(f"{place}: {title!r} is not a number for image {image!r}.\nMake it one. {way_on}")
    if Kind.FRACTION in found.examples and options.min_score is None:
        image, value = found.examples[Kind.FRACTION]
        raise InputError(
            f"{place}: the objects have a {title!r}, such as {value} in image {image!r}, so some may not be there.\n"
            f"Say which to believe with --min-score, such as 0.5. {way_on}"
        )
