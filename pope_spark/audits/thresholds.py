"""Evaluate a detector's score thresholds against ground-truth annotations."""

import heapq
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from pope_spark.arrays.ragged import Array
from pope_spark.audits.label_matrices import UNMATCHED, LabelMatrices
from pope_spark.audits.name_matching import columns_by_wording
from pope_spark.errors import InputError
from pope_spark.kernels.hashes import text_hashes
from pope_spark.results import Threshold
from pope_spark.rules.labels import Record
from pope_spark.rules.names import matching_advice, name_key
from pope_spark.rules.oracle import build_probes
from pope_spark.rules.settings import Settings
from pope_spark.rules.taxonomy import Taxonomy

#: Each threshold needs a full build in plain Python, so at most this many images are sampled.
MAX_IMAGES = 2_000
_SETTINGS = Settings(strategies=("adversarial",), min_objects=1, on_exhausted="skip")


class ThresholdEvaluator:
    """Holds each object's highest detection score, for a sample of the images that are also in the annotations."""

    def __init__(
        self, detections: Iterable[pa.RecordBatch], matrices: LabelMatrices, synonyms: Mapping[str, str]
    ) -> None:
        self._matrices, taxonomy = matrices, Taxonomy(synonyms, ())
        kept: list[tuple[int, str, int, Any]] = []
        for batch in detections:
            images = pa.chunked_array([batch["image"]])
            rows, hashes = matrices.rows_of(images), text_hashes(images)
            for index in np.flatnonzero(rows != UNMATCHED).tolist():
                kept.append((int(hashes[index]), images[index].as_py(), rows[index], batch["detections"][index]))
            kept = heapq.nsmallest(MAX_IMAGES, kept, key=lambda entry: entry[:2])
        if not kept:
            raise InputError(
                f"None of the detections' images is in the annotations, whose ids are like {matrices.example_image!r}. "
                f"{matching_advice(matrices.match)}"
            )
        self.rows = {image: row for _, image, row, _ in kept}
        self._scores: dict[str, dict[str, float]] = {image: {} for image in self.rows}
        for _, image, _, found in kept:
            # In ascending order, so that each object's highest score is written last.
            for detection in sorted(found.as_py(), key=lambda detection: detection["score"]):
                self._scores[image][taxonomy.spelling(detection["object"])] = detection["score"]
        names = {name for scores in self._scores.values() for name in scores}
        columns = columns_by_wording(matrices.names)
        self._columns = {name: columns[name_key(name)] for name in sorted(names) if name_key(name) in columns}
        self.unmatched_names = sorted(names - self._columns.keys())
        if not self._columns:
            raise InputError("The annotations have none of the detector's names. Map them with --synonyms.")

    def evaluate(self, unsure_score: float, min_score: float) -> Threshold:
        """Build probes with these thresholds, and return the fractions of labels that are wrong and that are kept.

        An object is present at `min_score` or above, absent below `unsure_score`, and never asked about in between.
        """
        records: list[Record] = [
            {
                "image": image,
                "objects": [name for name, score in scores.items() if score >= min_score],
                "unfit": [name for name, score in scores.items() if unsure_score <= score < min_score],
            }
            for image, scores in self._scores.items()
        ]
        probes = [probe for probe in build_probes(records, _SETTINGS).probes if probe.object in self._columns]
        cells = np.array([(self.rows[probe.image], self._columns[probe.object]) for probe in probes], np.int64)
        is_yes = np.array([probe.label == "yes" for probe in probes], bool)
        is_wrong = self._matrices.contradicts(cells[:, 0], cells[:, 1], is_yes) if probes else is_yes

        scores = np.array(
            [[by_name.get(name, 0) for name in self._columns] for by_name in self._scores.values()]
        ).ravel()
        rows, columns = np.meshgrid(list(self.rows.values()), list(self._columns.values()), indexing="ij")
        # An object is known to be present if a "no" would be wrong, and known to be absent if a "yes" would be.
        is_present = self._matrices.contradicts(rows.ravel(), columns.ravel(), np.zeros(len(scores), bool))
        is_absent = self._matrices.contradicts(rows.ravel(), columns.ravel(), np.ones(len(scores), bool))
        return {
            "min_score": min_score,
            "unsure_score": unsure_score,
            "pairs": int(is_yes.sum()),
            "wrong_yes": _fraction_true(is_wrong[is_yes]),
            "wrong_no": _fraction_true(is_wrong[~is_yes]),
            "kept_yes": _fraction_true(scores[is_present] >= min_score),
            "kept_no": _fraction_true(scores[is_absent] < unsure_score),
        }


def _fraction_true(flags: Array) -> float | None:
    return float(flags.mean()) if len(flags) else None
