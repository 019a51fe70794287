"""Write LLaVA-style conversations for supervised fine-tuning, with one question and its answer on each line."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.exports.formats.writer import Writer, by_split, dataset_config
from pope_spark.exports.prompts import Prompts
from pope_spark.exports.question_counts import TRAIN
from pope_spark.files.json_writer import Column, joined, json_parts, write_json_lines, write_texts


class SftWriter(Writer):
    for_training = True

    def write(self, strategy: str, questions: pa.Table) -> None:
        for split, part in by_split(questions):
            write_texts(self.question_file(f"{split}.jsonl"), conversation_lines(part, self.prompts))
            self.file_splits[f"{split}.jsonl"] = split
            write_held_out_questions(self, split, part)

    def configs(self) -> list[dict[str, Any]]:
        return [dataset_config("default", {split: name for name, split in self.file_splits.items()})]


def conversation_lines(questions: pa.Table, prompts: Prompts) -> Column:
    """Return one line of JSON for each question."""
    return joined(
        '{"id": "',
        *json_parts(questions["question_id"]),
        '", "image": ',
        *json_parts(questions["image_path"]),
        ', "conversations": [{"from": "human", "value": ',
        *json_parts(prompts.with_image_token(questions)),
        '}, {"from": "gpt", "value": "',
        pc.ascii_capitalize(questions["label"]),
        '"}]}\n',
    )


def write_held_out_questions(writer: Writer, split: str, questions: pa.Table) -> None:
    """Also write any split but `train` as a LLaVA question file. It includes labels, so `score` can read it alone."""
    if split == TRAIN:
        return
    extra_columns = ["label", "object", "anchor", "pair"]
    if questions["claim"].null_count < len(questions):
        extra_columns.append("claim")
    write_json_lines(
        writer.file(f"{split}_questions.jsonl"),
        question_id=questions["question_id"],
        image=questions["image_path"],
        text=writer.prompts.with_instruction(questions),
        category=questions["strategy"],
        **{name: questions[name] for name in extra_columns},
        **writer.optional_columns(questions),
    )
