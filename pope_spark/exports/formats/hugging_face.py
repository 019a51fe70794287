"""Write a folder for `datasets.load_dataset`, with a configuration for each strategy."""

from typing import Any

import pyarrow as pa

from pope_spark.exports.formats.dataset_writer import DatasetWriter, Part
from pope_spark.exports.formats.writer import RowContext, by_split, dataset_config

_COLUMNS = ("question", "label", "strategy", "object", "anchor", "pair", "claim")


class HuggingFaceWriter(DatasetWriter):
    needs_image_root = True

    def write(self, strategy: str, questions: pa.Table) -> None:
        if "split" in questions.column_names:
            for split, part in by_split(questions):
                self.spill(Part(strategy, split), part)
        else:
            self.spill(Part(strategy), questions)

    @classmethod
    def rows(cls, questions: pa.Table, images: pa.Array, context: RowContext) -> pa.Table:
        first = {"question_id": questions["question_id"], "image": images, "image_source": questions["image"]}
        return pa.table(first | {name: questions[name] for name in (*_COLUMNS, *context.optional_names)})

    def configs(self) -> list[dict[str, Any]]:
        patterns: dict[str, dict[str, list[str]]] = {}
        for part in self.parts:
            for name in ("default", str(part.strategy)):
                patterns.setdefault(name, {}).setdefault(part.split or "test", []).append(part.pattern)
        return [dataset_config(name, paths) for name, paths in patterns.items()]
