"""Write VLMEvalKit's TSV file, and the config and launcher that make the harness score it as POPE."""

import csv as text_csv
import io
import json

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from pope_spark.exports.formats.scripts import standalone_script
from pope_spark.exports.formats.writer import Writer
from pope_spark.files.json_writer import Column

#: VLMEvalKit picks another benchmark's scorer if a dataset's name contains one of these.
_OTHER_SCORERS = ("MME", "Hallusion", "AMBER")


class VlmEvalKitWriter(Writer):
    absolute_paths = opens_image_files = for_harness = True

    @property
    def _name(self) -> str:
        misleading = any(word in self.dataset for word in _OTHER_SCORERS)
        return f"{self.dataset.lower() if misleading else self.dataset}_POPE"

    def write(self, strategy: str, questions: pa.Table) -> None:
        prompts = self.prompts.with_instruction(questions)
        rows = pa.table(
            {
                "index": questions["question_id"],
                "image_path": questions["image_path"],
                "question": _no_formula(prompts),
                "answer": pc.ascii_capitalize(questions["label"]),
                "category": questions["strategy"],
                **{name: _no_formula(column) for name, column in self.context.user_columns(questions).items()},
            }
        )
        file = self.question_file(f"{self._name}.tsv")
        if not file.tell():
            header = io.StringIO()
            text_csv.writer(header, delimiter="\t", lineterminator="\n").writerow(rows.column_names)
            file.write(header.getvalue().encode())
        csv.write_csv(rows, file, csv.WriteOptions(include_header=False, delimiter="\t"))

    def finish(self, strategies: list[str]) -> None:
        data = {self._name: {"class": "ImageYORNDataset", "dataset": self._name}}
        self.file("config.json").write(json.dumps({"model": {"MODEL": {}}, "data": data}, indent=2).encode() + b"\n")
        self.file("run_as_pope.py").write(standalone_script("vlmevalkit_launcher.py").encode())


def _no_formula(column: Column) -> Column:
    """The harness copies its table into a workbook, where a leading space keeps a text from being a formula."""
    if not pa.types.is_string(column.type):
        return column
    return pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r" \1")
