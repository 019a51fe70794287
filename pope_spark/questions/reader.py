"""From the paths given to `--questions` and `--labels` to one set of labelled questions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, Coded, Ints, compact_ids, positions
from pope_spark.questions.manifest_reader import Manifest, find_manifest
from pope_spark.questions.question_files import FIELD_NAMES, question_fields, question_tables
from pope_spark.questions.question_set import QuestionSet
from pope_spark.questions.strategy_names import UNNAMED, strategy_in_name, strategy_spelling
from pope_spark.rules.wording import DEFAULT_TEMPLATE, asked_object, check_template
from pope_spark.scoring.records.opening import Paths, given_locations, is_delta_table, open_records, record_files


def load_questions(paths: Paths, labels: Paths | None = None, template: str = DEFAULT_TEMPLATE) -> pa.Table:
    """Every question as a row, repeats included. `object`, `anchor` and `pair` are null where they are unknown."""
    questions = read_questions(paths, labels, template)
    return pa.table(
        {
            "strategy": questions.strategy.to_arrow().cast(pa.string()),
            "question_id": questions.question_id.cast(pa.string()),
            "image": questions.image.to_arrow().cast(pa.string()),
            "question": questions.question.to_arrow().cast(pa.string()),
            "label": pc.if_else(pa.array(questions.is_yes), "yes", "no"),
            "object": questions.object.to_arrow().cast(pa.string()),
            "anchor": questions.anchor.to_arrow().cast(pa.string()),
            "pair": pa.array(questions.pair, pa.int64(), mask=questions.pair == NONE),
        }
    )


def read_questions(paths: Paths, labels: Paths | None = None, template: str = DEFAULT_TEMPLATE) -> QuestionSet:
    """`labels` replaces whatever labels the questions have. `template` finds the object where a file names none."""
    check_template(template)
    questions = _read(given_locations(paths, "--questions"), template, needs_labels=labels is None)
    if labels is not None:
        questions = _relabelled(questions, _read(given_locations(labels, "--labels"), template, needs_labels=True))
    return questions


def _read(locations: list[Location], template: str, needs_labels: bool) -> QuestionSet:
    exports: dict[Location, tuple[Manifest, set[Location]]] = {}
    files: dict[Location, bool] = {}  # whether the user named the file, or only its folder
    for location in locations:
        if is_delta_table(location / "runs"):
            raise InputError(
                f"{location} is a build's folder, whose questions have no numbers yet.\n"
                "Give the folder that `pope-spark export` wrote."
            )
        is_plain_folder = location.is_dir() and not is_delta_table(location) and find_manifest(location) is None
        for path in record_files(location) if is_plain_folder else [location]:
            if manifest := find_manifest(path):
                exports.setdefault(manifest.folder, (manifest, set()))[1].add(path)
            else:
                files[path] = files.get(path, False) or not is_plain_folder
    parts = [manifest.questions(paths) for manifest, paths in exports.values()]
    for location in sorted(files):
        parts += _read_file(location, files[location], template, needs_labels)
    if not sum(map(len, parts)):
        raise InputError(
            f"No questions in {', '.join(map(str, locations))}.\n"
            "Give an export's folder, or files whose records have `image`, `text` and `label`."
        )
    return QuestionSet.concat(parts) if len(parts) > 1 else parts[0]


def _read_file(location: Location, named: bool, template: str, needs_labels: bool) -> Iterator[QuestionSet]:
    records = open_records(location, FIELD_NAMES)
    fields = question_fields(records.first) if records.first else None
    if fields is None:
        if named:
            found = f"Its fields are: {', '.join(records.first):.200}" if records.first else "It is empty."
            raise InputError(f"{location} holds no questions, which need `image` and `text` or `question`.\n{found}")
        log.info("Skipped %s, which holds no questions.", location)
        return
    if needs_labels and "label" not in fields:
        raise InputError(f"{location} has no `label` field.\nGive the folder of its POPE label files with --labels.")
    default_strategy = strategy_in_name(location.name) or UNNAMED
    parts = [_part(table, location, default_strategy) for table in question_tables(records, fields)]
    questions = QuestionSet.concat(parts)
    questions = replace(questions, row=_rows_within_strategy(questions))
    if "object" not in fields:
        questions = replace(questions, object=questions.question.map(lambda text: asked_object(text, template)))
        questions = replace(questions, anchor=questions.anchor if "anchor" in fields else _anchors(questions))
    yield questions


def _anchors(questions: QuestionSet) -> Coded:
    """The original builder follows each yes with the no that it chose for it. Other layouts leave anchors unknown."""
    is_yes, image = questions.is_yes, questions.image.codes
    alternates = is_yes[::2].all() and not is_yes[1::2].any() and np.array_equal(image[::2], image[1::2])
    return questions.object.take(np.arange(len(questions)) // 2 * 2) if alternates else questions.anchor


def _part(table: pa.Table, location: Location, default_strategy: str) -> QuestionSet:
    rows, has = table.num_rows, table.column_names

    def text(name: str) -> Coded:
        return Coded.of(table[name]) if name in has else Coded.constant(None, rows)

    strategy = Coded.of(table["strategy"].fill_null("")) if "strategy" in has else Coded.constant("", rows)
    ids = compact_ids(table["question_id"]) if "question_id" in has else pa.nulls(rows, pa.int64())
    return QuestionSet(
        source=Coded.constant(str(location), rows),
        strategy=strategy.map(lambda name: strategy_spelling(name) or default_strategy),
        question_id=pa.chunked_array([ids]),
        row=np.zeros(rows, np.int32),
        image=text("image"),
        image_path=Coded.constant(None, rows),
        question=text("question"),
        is_yes=np.asarray(table["label"]) if "label" in has else np.zeros(rows, bool),
        object=text("object"),
        anchor=text("anchor"),
        pair=np.asarray(table["pair"].fill_null(NONE)) if "pair" in has else np.full(rows, NONE, np.int32),
    )


def _rows_within_strategy(questions: QuestionSet) -> Ints:
    rows = np.zeros(len(questions), np.int32)
    for code in range(len(questions.strategies)):
        members = np.flatnonzero(questions.strategy.codes == code)
        rows[members] = np.arange(len(members))
    return rows


def _relabelled(questions: QuestionSet, labels: QuestionSet) -> QuestionSet:
    """LLaVA numbers its questions unlike their label files, so they meet by strategy, image and text."""
    parts = (
        Coded.concat([questions.strategy, labels.strategy]).distinct(),
        Coded.concat([questions.image, labels.image]).distinct(),
        Coded.concat([questions.core, labels.core]).distinct(),
    )
    keys = np.ravel_multi_index([part.codes for part in parts], [len(part.values) for part in parts])
    first = positions(pa.array(keys), pa.array(keys[len(questions) :]))
    found, first_of_label = first[: len(questions)], first[len(questions) :]
    contradicted = np.flatnonzero(labels.is_yes != labels.is_yes[first_of_label])
    if len(contradicted):
        row = contradicted[0]
        raise InputError(
            f"{labels.source[row]} and {labels.source[first_of_label[row]]} label one question both yes and no: "
            f"{labels.describe(row)}.\nGive --labels one set of label files."
        )
    unlabelled = np.flatnonzero(found == NONE)
    if len(unlabelled):
        raise InputError(
            f"--labels has no label for {len(unlabelled):,} of the {len(questions):,} questions, such as\n"
            + "".join(f"  {questions.describe(row)}\n" for row in unlabelled[:3])
            + "Give the label files that these questions were made from. Each is named after its strategy."
        )
    unused = len(np.setdiff1d(first_of_label, found))
    if unused:
        log.warning("%s labels belong to none of the questions, and are not used.", f"{unused:,}")
    return replace(questions, is_yes=labels.is_yes[found])
