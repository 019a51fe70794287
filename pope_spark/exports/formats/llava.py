"""Write LLaVA's question file, and the folder of labels that its `eval_pope.py` reads."""

import pyarrow as pa

from pope_spark.exports.formats.json_lines import write_json_lines
from pope_spark.exports.formats.pope import pope_fields
from pope_spark.exports.formats.writer import Writer
from pope_spark.exports.prompts import Prompts
from pope_spark.files.json_writer import Column


def llava_fields(questions: pa.Table, prompts: Prompts) -> dict[str, Column]:
    return {
        "question_id": questions["question_id"],
        "image": questions["image_path"],
        "text": prompts.with_instruction(questions),
        "category": questions["strategy"],
    }


class LlavaWriter(Writer):
    for_harness = True

    def write(self, strategy: str, questions: pa.Table) -> None:
        file = self.question_file(f"{self.dataset}_pope_questions.jsonl")
        write_json_lines(file, llava_fields(questions, self.prompts) | self.optional_columns(questions))
        # LLaVA requires "coco" in these names for any dataset, and fails on any other file in the folder.
        write_json_lines(self.question_file(f"labels/coco_pope_{strategy}.json", strategy), pope_fields(questions))
        self.question_files["labels"] = None
