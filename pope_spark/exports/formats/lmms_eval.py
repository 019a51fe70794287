"""Write data and a task folder for lmms-eval's `--include_path`: one task per strategy, and a group of them all."""

import json

import pyarrow as pa

from pope_spark.exports.formats.json_lines import write_json_lines
from pope_spark.exports.formats.scripts import standalone_script
from pope_spark.exports.formats.writer import Writer
from pope_spark.exports.prompts import INSTRUCTION
from pope_spark.registry import ABOUT_EXISTENCE

_TASK = """\
task: "{task}"
dataset_path: json
dataset_kwargs:
  data_files:
    test: !function utils.{strategy}_data
test_split: test
output_type: generate_until
doc_to_visual: !function utils.doc_to_visual
doc_to_text: !function utils.doc_to_text
doc_to_target: answer
process_results: !function utils.process_results
generation_kwargs:
  max_new_tokens: 128
  temperature: 0
  top_p: 1.0
  num_beams: 1
  do_sample: false
lmms_eval_specific_kwargs:
  default:
    pre_prompt: ""
    post_prompt: {instruction}
metadata:
  - version: 1.0
metric_list:
"""
_METRIC = """\
  - metric: pope_{name}
    aggregation: !function utils.{name}
    higher_is_better: true
"""
_METRIC_NAMES = ("f1_score", "accuracy", "precision", "recall")


class LmmsEvalWriter(Writer):
    absolute_paths = opens_image_files = for_harness = True

    def write(self, strategy: str, questions: pa.Table) -> None:
        # A task appends one suffix to all its questions. Without one, those that lack the instruction get it here.
        texts = questions["question"] if self._suffix(strategy) else self.prompts.with_instruction(questions)
        fields = {
            "question_id": questions["question_id"],
            "image": questions["image_path"],
            "question": texts,
            "answer": questions["label"],
            "category": questions["strategy"],
        }
        file = self.question_file(f"data/{strategy}.jsonl", strategy)
        write_json_lines(file, fields | self.context.user_columns(questions))

    def finish(self, strategies: list[str]) -> None:
        group = f"{self.dataset}_pope"
        tasks = {strategy: f"{group}_{strategy}" for strategy in strategies}
        metrics = "".join(_METRIC.format(name=name) for name in _METRIC_NAMES)
        for strategy, task in tasks.items():
            text = _TASK.format(task=task, strategy=strategy, instruction=json.dumps(self._suffix(strategy)))
            self.file(f"tasks/{task}.yaml").write((text + metrics).encode())
        self.file(f"tasks/{group}.yaml").write(f'group: "{group}"\ntask: {json.dumps([*tasks.values()])}\n'.encode())
        utils = standalone_script("lmms_eval_utils.py")
        utils += "".join(f'{name}_data = _data_file("{name}")\n' for name in strategies if f"{name}_data" not in utils)
        self.file("tasks/utils.py").write(utils.encode())
        self.question_files.update(data=None, tasks=None)

    def _suffix(self, strategy: str) -> str:
        """Return the instruction to answer in one word, or "" if any of the strategy's templates includes it."""
        templates = [self.prompts.templates[strategy]]
        if strategy in ABOUT_EXISTENCE:
            templates = self.run.metadata.curation.get("templates") or templates
        return "" if any(INSTRUCTION in template for template in templates) else f"\n{INSTRUCTION}"
