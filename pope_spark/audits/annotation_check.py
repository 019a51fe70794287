"""The part of the audit that needs annotations: wrong labels, and the context-only baseline."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import indices_in
from pope_spark.audits.context_baseline import context_only_accuracy
from pope_spark.audits.label_matrices import UNMATCHED, Ints, LabelMatrices
from pope_spark.audits.name_matching import columns_by_wording
from pope_spark.audits.name_shortcut import NO_SUBSET
from pope_spark.errors import InputError
from pope_spark.kernels.hashes import salted
from pope_spark.results import AnnotationMatches, StrategyAudit
from pope_spark.rules.labels import corrections_by_image
from pope_spark.rules.names import image_key, matching_advice, name_key
from pope_spark.rules.settings import Settings
from pope_spark.rules.taxonomy import Taxonomy

#: If a strategy has more questions, the baseline is fitted on a sample of images with about this many.
SAMPLE_QUESTIONS = 100_000
_MAX_EXAMPLES = 10
_EXAMPLE_FIELDS = ("image", "object", "label")


class AnnotationCheck:
    """Checks strategies against the annotations, and records the images and names that it could not match."""

    def __init__(self, matrices: LabelMatrices, seed: int, settings: Settings) -> None:
        """Prepare the check. `settings` belong to the questions' run, whose corrections override the annotations."""
        self._corrections = corrections_by_image(settings, Taxonomy(settings.synonyms, ()))
        self._match = settings.match_images
        self._matrices = matrices
        self._columns = columns_by_wording(matrices.names)
        self._column_of_name: dict[str, int] = {}
        self._random_keys = salted(matrices.keys, f"sample {seed}") / 2.0**64
        self._matched = np.zeros(len(matrices.keys), bool)
        self._unmatched_images: set[str] = set()

    def check(self, tables: Iterable[pa.Table], audit: StrategyAudit) -> StrategyAudit:
        """Return `audit` with the wrong labels and the context-only accuracy added.

        `tables` hold one strategy's (image, object, label, subset) rows. Every label is checked, even if the baseline
        is sampled.
        """
        questions, subsets = audit["questions"], list(audit.get("subsets", [NO_SUBSET]))
        checked, wrong = 0, Counter[str]()
        examples: list[tuple[str, ...]] = []
        samples = [np.empty((4, 0), np.int64)]
        subset_of_image = np.full(len(self._matrices.keys), UNMATCHED)
        for table in tables:
            table, images, objects = self._matched_rows(table)
            if not table.num_rows:
                continue
            is_yes = pc.equal(table["label"], "yes").to_numpy()
            contradicted = table.filter(self._matrices.contradicts(images, objects, is_yes)).to_pylist()
            contradicted = list(filter(self._is_uncorrected, contradicted))
            checked += table.num_rows
            wrong.update(row["subset"] or NO_SUBSET for row in contradicted)
            examples = heapq.nsmallest(_MAX_EXAMPLES, [*examples, *map(itemgetter(*_EXAMPLE_FIELDS), contradicted)])
            subset_of_image[images] = indices_in(table["subset"].fill_null(NO_SUBSET).combine_chunks(), subsets)
            is_sampled = self._random_keys[images] < SAMPLE_QUESTIONS / questions
            samples.append(np.stack([images, objects, is_yes, subset_of_image[images]])[:, is_sampled])
        sample = np.concatenate(samples, axis=1)
        sample = sample[:, np.lexsort(sample)]
        result: StrategyAudit = {
            **audit,
            "context_only_accuracy": None,
            "context_only_questions": sample.shape[1],
            "wrong_labels": wrong.total(),
            "wrong_label_examples": [dict(zip(_EXAMPLE_FIELDS, row, strict=True)) for row in examples],
            "unchecked": questions - checked,
        }
        if "subsets" in audit:
            return self._by_subset(result, sample, subset_of_image, wrong)
        images, objects, labels, _ = sample
        result["context_only_accuracy"] = context_only_accuracy(self._matrices.present, images, objects, labels == 1)
        return result

    def _by_subset(
        self, audit: StrategyAudit, sample: Ints, subset_of_image: Ints, wrong: Counter[str]
    ) -> StrategyAudit:
        """Fit the baseline in each subset, on the co-occurrences of its own images, and take the weighted mean."""
        correct, fitted = 0.0, 0
        for number, (name, subset) in enumerate(audit["subsets"].items()):
            rows = np.flatnonzero(subset_of_image == number)
            images, objects, labels, _ = sample[:, sample[3] == number]
            present = self._matrices.present[rows]
            accuracy = context_only_accuracy(present, np.searchsorted(rows, images), objects, labels == 1)
            subset["context_only_accuracy"], subset["wrong_labels"] = accuracy, wrong[name]
            if accuracy is not None:
                correct, fitted = correct + accuracy * len(images), fitted + len(images)
        return audit | {"context_only_accuracy": correct / fitted if fitted else None, "context_only_questions": fitted}

    def matches(self) -> AnnotationMatches:
        """Report which images and names were found in the annotations. Raise InputError if none were."""
        if not self._matched.any():
            raise InputError(
                f"None of the questions' images is in the annotations.\n"
                f"The questions have ids like {min(self._unmatched_images)!r}, and the annotations like "
                f"{self._matrices.example_image!r}. {matching_advice(self._matrices.match)}"
            )
        unmatched_names = sorted(name for name, column in self._column_of_name.items() if column == UNMATCHED)
        if len(unmatched_names) == len(self._column_of_name):
            raise InputError(
                f"None of the questions' names is in the annotations.\n"
                f"The questions have names like {unmatched_names[0]!r}, and the annotations like "
                f"{self._matrices.names[0]!r}. Check --template and --categories."
            )
        return {
            "matched_images": int(self._matched.sum()),
            "unmatched_images": len(self._unmatched_images),
            "unmatched_names": unmatched_names,
        }

    def _matched_rows(self, table: pa.Table) -> tuple[pa.Table, Ints, Ints]:
        """Return the questions that the annotations can judge, and their rows and columns in the matrices."""
        images = self._matrices.rows_of(table["image"])
        self._matched[images[images != UNMATCHED]] = True
        self._unmatched_images.update(pc.unique(table["image"].filter(images == UNMATCHED)).to_pylist())
        names = table["object"].combine_chunks().dictionary_encode()
        objects = np.array([self._column(name) for name in names.dictionary.to_pylist()], np.int64)
        objects = objects[names.indices.to_numpy()]
        known = (images != UNMATCHED) & (objects != UNMATCHED)
        known[known] = ~self._matrices.is_unknown(images[known], objects[known])
        return table.filter(known), images[known], objects[known]

    def _is_uncorrected(self, row: dict[str, str]) -> bool:
        labels = self._corrections.get(image_key(row["image"], self._match), {})
        return labels.get(name_key(row["object"])) != row["label"]

    def _column(self, name: str) -> int:
        if name not in self._column_of_name:
            self._column_of_name[name] = self._columns.get(name_key(name), UNMATCHED)
        return self._column_of_name[name]
