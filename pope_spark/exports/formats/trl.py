"""Write data sets for TRL's trainers, with a prompt, its image and the answers as lists of messages."""

from abc import abstractmethod
from collections.abc import Iterable
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa

from pope_spark.exports.formats.dataset_writer import DatasetWriter, Part, parquet_writer
from pope_spark.exports.formats.sft import write_held_out_questions
from pope_spark.exports.formats.writer import RowContext, by_split, dataset_config

_MESSAGES = pa.list_(
    pa.struct({"role": pa.string(), "content": pa.list_(pa.struct(dict.fromkeys(("type", "text"), pa.string())))})
)


class TrlWriter(DatasetWriter):
    for_training = True
    shard_suffix = ".parquet"

    @staticmethod
    @abstractmethod
    def answers(labels: list[str]) -> dict[str, list[str]]:
        """Return the columns of the assistant's answers."""

    def write(self, strategy: str, questions: pa.Table) -> None:
        for split, part in by_split(questions):
            write_held_out_questions(self, split, part)
            self.spill(Part(split=split), part)

    @classmethod
    def rows(cls, questions: pa.Table, images: pa.Array, context: RowContext) -> pa.Table:
        answers = cls.answers(questions["label"].to_pylist())
        return pa.table(
            {
                "question_id": questions["question_id"],
                "images": pa.ListArray.from_arrays(range(len(images) + 1), images),
                "prompt": _messages(
                    "user", context.prompts.without_image_token(questions).to_pylist(), {"type": "image"}
                ),
                **{name: _messages("assistant", texts) for name, texts in answers.items()},
                **context.user_columns(questions),
            }
        )

    @classmethod
    def write_shard(cls, file: BinaryIO, questions: Iterable[pa.Table], context: RowContext) -> None:
        groups = (group for part in questions for group in cls.row_groups(part, context))
        first = next(groups)
        with parquet_writer(file, first.schema) as writer:
            for group in chain([first], groups):
                writer.write_table(group)

    def configs(self) -> list[dict[str, Any]]:
        return [dataset_config("default", {str(part.split): part.pattern for part in self.parts})]


class DpoWriter(TrlWriter):
    """For `DPOTrainer`: the right answer is `chosen`, and the wrong one is `rejected`."""

    @staticmethod
    def answers(labels: list[str]) -> dict[str, list[str]]:
        return {
            "chosen": [label.title() for label in labels],
            "rejected": ["No" if label == "yes" else "Yes" for label in labels],
        }


class TrlSftWriter(TrlWriter):
    """For `SFTTrainer`. With a `completion` apart from the `prompt`, it learns only the answer."""

    needs_image_root = True

    @staticmethod
    def answers(labels: list[str]) -> dict[str, list[str]]:
        return {"completion": [label.title() for label in labels]}


def _messages(role: str, texts: list[str], *leading_content: dict[str, str]) -> pa.Array:
    return pa.array(
        [[{"role": role, "content": [*leading_content, {"type": "text", "text": text}]}] for text in texts], _MESSAGES
    )
