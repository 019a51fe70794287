"""Add to questions what their template lacks: the instruction to answer in one word, or LLaVA's image token."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.files.json_writer import Column, joined
from pope_spark.registry import STRATEGIES
from pope_spark.rules.settings import Settings

#: The instruction that both LLaVA and lmms-eval's own POPE task append to a question.
INSTRUCTION = "Answer the question using a single word or phrase."
_IMAGE_TOKEN = "<image>"


@dataclass(frozen=True)
class Prompts:
    #: The build's template for each strategy. A probe's own `template` takes its place.
    templates: Mapping[str, str]

    @classmethod
    def of(cls, settings: Settings) -> "Prompts":
        return cls({name: settings.template_of(name) for name in STRATEGIES})

    def with_instruction(self, questions: pa.Table) -> Column:
        return joined(questions["question"], pc.if_else(self._has(INSTRUCTION, questions), "", f"\n{INSTRUCTION}"))

    def with_image_token(self, questions: pa.Table) -> Column:
        """Return the questions with both the token and the instruction."""
        tokens = pc.if_else(self._has(_IMAGE_TOKEN, questions), "", f"{_IMAGE_TOKEN}\n")
        return joined(tokens, self.with_instruction(questions))

    def without_image_token(self, questions: pa.Table) -> Column:
        """Return the questions with the instruction, for a chat template that adds the token itself."""
        return pc.replace_substring_regex(self.with_instruction(questions), rf"{_IMAGE_TOKEN}\s*", "")

    def _has(self, text: str, questions: pa.Table) -> Column:
        strategies = pa.array([name for name, template in self.templates.items() if text in template], pa.string())
        by_strategy = pc.is_in(questions["strategy"], strategies)
        if "template" not in questions.column_names:
            return by_strategy
        return pc.coalesce(pc.match_substring(questions["template"], text), by_strategy)
