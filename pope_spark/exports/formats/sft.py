"""Write LLaVA-style conversations for supervised fine-tuning, with one question and its answer on each line."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.exports.formats.json_lines import more_fields, write_json_lines
from pope_spark.exports.formats.llava import llava_fields
from pope_spark.exports.formats.writer import RowContext, Writer, by_split, dataset_config
from pope_spark.exports.question_counts import TRAIN
from pope_spark.files.json_writer import Column, joined, json_parts, write_texts


class SftWriter(Writer):
    for_training = True
    shard_suffix = ".jsonl"

    def write(self, strategy: str, questions: pa.Table) -> None:
        for split, part in by_split(questions):
            write_texts(self.question_file(f"{split}.jsonl"), conversation_lines(part, self.context))
            self.file_splits[f"{split}.jsonl"] = split
            write_held_out_questions(self, split, part)

    @classmethod
    def write_shard(cls, file: BinaryIO, questions: Iterable[pa.Table], context: RowContext) -> None:
        for part in questions:
            write_texts(file, conversation_lines(part, context))

    @classmethod
    def index_files(cls, dataset: str, paths: Mapping[str, str]) -> dict[str, bytes]:
        """Return LLaMA-Factory's list of data sets."""
        layout = {"formatting": "sharegpt", "columns": {"messages": "conversations", "images": "image"}}
        entries = {f"{dataset}_pope_{split}": {"file_name": path, **layout} for split, path in sorted(paths.items())}
        return {"dataset_info.json": json.dumps(entries, indent=2).encode() + b"\n"}

    def finish(self, strategies: list[str]) -> None:
        paths = {split: name for name, split in self.file_splits.items()}
        for name, content in self.index_files(self.dataset, paths).items():
            self.file(name).write(content)

    def configs(self) -> list[dict[str, Any]]:
        return [dataset_config("default", {split: name for name, split in self.file_splits.items()})]


def conversation_lines(questions: pa.Table, context: RowContext) -> Column:
    """Return one line of JSON for each question."""
    return joined(
        '{"id": "',
        *json_parts(questions["question_id"]),
        '", "image": ',
        *json_parts(questions["image_path"]),
        ', "conversations": [{"from": "human", "value": ',
        *json_parts(context.prompts.with_image_token(questions)),
        '}, {"from": "gpt", "value": "',
        pc.ascii_capitalize(questions["label"]),
        '"}]',
        *more_fields(context.user_columns(questions)),
        "}\n",
    )


def write_held_out_questions(writer: Writer, split: str, questions: pa.Table) -> None:
    """Also write any split but `train` as a LLaVA question file. It includes labels, so `score` can read it alone."""
    if split == TRAIN:
        return
    extra_columns = ["label", "object", "anchor", "pair"]
    if questions["claim"].null_count < len(questions):
        extra_columns.append("claim")
    fields = llava_fields(questions, writer.prompts) | {name: questions[name] for name in extra_columns}
    write_json_lines(writer.file(f"{split}_questions.jsonl"), fields | writer.optional_columns(questions))
