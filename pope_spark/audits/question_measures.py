"""Measure any questions against annotations: how common each object is, how well it fits its scene, and how large."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from pope_spark.annotations.inputs import instances_in, reading_options, record_batches
from pope_spark.audits.label_matrices import UNMATCHED, Ints, LabelMatrices, read_label_matrices
from pope_spark.audits.name_matching import columns_by_wording
from pope_spark.errors import InputError
from pope_spark.options.groups.reading import FileOptions
from pope_spark.questions.question_set import QuestionSet
from pope_spark.rules.difficulty import context_score
from pope_spark.rules.instances import GRID, box_of
from pope_spark.rules.names import image_key, matching_advice, name_key
from pope_spark.scoring.bootstrap import Floats


def measure_questions(
    questions: QuestionSet, names: Collection[str], annotations: Sequence[Any], options: FileOptions, match: str
) -> dict[str, Floats]:
    """Return those of `frequency`, `context_score` and `area` that `names` lists, for each question.

    A value is NaN if the annotations lack the question's object or, where it needs them, its image or its box.
    """
    matrices = read_label_matrices(record_batches(annotations, reading_options(options)), match, {})
    columns = columns_by_wording(matrices.names)
    asked = [columns.get(name_key(name), UNMATCHED) for name in questions.object.values.to_pylist()]
    objects = questions.object.lookup(np.array(asked, np.int64)).astype(np.int64)
    if (objects == UNMATCHED).all():
        raise InputError(
            f"None of the questions' objects is in the annotations, which have names like {matrices.names[0]!r}.\n"
            "Check --template and --categories."
        )
    frequencies = np.bincount(matrices.present.indices, minlength=len(matrices.names))
    measures = {}
    if "frequency" in names:
        measures["frequency"] = np.where(objects == UNMATCHED, np.nan, frequencies[objects])
    if "context_score" in names or "area" in names:
        images = _rows_of_images(matrices, questions)
        if "context_score" in names:
            measures["context_score"] = _context_scores(matrices.present, frequencies, images, objects)
        if "area" in names:
            instances = instances_in(annotations, options)
            measures["area"] = _largest_areas(instances, questions, objects, columns, match)
    return measures


def _rows_of_images(matrices: LabelMatrices, questions: QuestionSet) -> Ints:
    rows = matrices.rows_of(pa.chunked_array([questions.image.values.cast(pa.string())]))
    if (rows == UNMATCHED).all():
        raise InputError(
            "None of the questions' images is in the annotations.\nThe questions have ids like "
            f"{questions.image[0]!r}, and the annotations like {matrices.example_image!r}. "
            f"{matching_advice(matrices.match)}"
        )
    return rows[questions.image.codes]


def _context_scores(present: sparse.csr_array, frequencies: Ints, images: Ints, objects: Ints) -> Floats:
    scores = np.full(len(images), np.nan)
    by_image = present.astype(np.int32)
    by_object, counts = sparse.csr_array(by_image.T), frequencies.tolist()
    known = np.flatnonzero((images != UNMATCHED) & (objects != UNMATCHED))
    known = known[np.argsort(objects[known], kind="stable")]
    distinct, starts = np.unique(objects[known], return_index=True)
    for asked, rows in zip(distinct.tolist(), np.split(known, starts[1:]), strict=False):
        together = (by_object[[asked]] @ by_image).toarray()[0].tolist()
        for row, image in zip(rows.tolist(), images[rows].tolist(), strict=True):
            scene = present.indices[present.indptr[image] : present.indptr[image + 1]].tolist()
            others = [(counts[other], together[other]) for other in scene if other != asked]
            scores[row] = context_score(present.shape[0], counts[asked], others)
    return scores


def _largest_areas(
    instances: Iterable[tuple[str, dict[str, Any]]],
    questions: QuestionSet,
    objects: Ints,
    columns: dict[str, int],
    match: str,
) -> Floats:
    """Return the fraction of its image that the largest box of each question's object covers."""
    images = questions.image.map(lambda image: image_key(image, match))
    code_of = {key: code for code, key in enumerate(images.values.to_pylist())}
    largest: dict[tuple[int, int | None], float] = {}
    for image, instance in instances:
        code = code_of.get(image_key(image, match))
        if code is not None and (box := box_of(instance)):
            key = (code, columns.get(name_key(instance["object"])))
            largest[key] = max(largest.get(key, 0.0), box.area / GRID**2)
    return np.array([largest.get(key, np.nan) for key in zip(images.codes.tolist(), objects.tolist(), strict=True)])
