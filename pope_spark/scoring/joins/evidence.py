"""Encode the prompts and images that answers carry in the questions' codes, so that a match can be checked."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.kernels.image_ids import image_keys
from pope_spark.questions.coded import NONE, EncodedColumn, Ints, Mask, positions
from pope_spark.questions.prompts import find_question_in_prompt, sentence_count
from pope_spark.questions.question_files import NO_IMAGE
from pope_spark.questions.question_set import QuestionSet
from pope_spark.scoring.answers import Answers
from pope_spark.scoring.shared_stems import refuse_shared_stems

#: The answer names a prompt or an image that no question has. NONE means that it names none.
NO_MATCH = -2


class Evidence:
    """The questions, the answers, and the prompt and image that each answer refers to.

    `normalised_question` and `image` hold each answer's code in that column of `questions`, or NONE or NO_MATCH.
    """

    def __init__(self, questions: QuestionSet, answers: Answers, match_images: str) -> None:
        self.questions = questions
        self.answers = answers
        self.match_images = match_images
        self.normalised_question = self._encode_prompts()
        self.image = self._encode_images()

    def contradicts(self, rows: Ints | slice, found: Ints) -> Mask:
        """Return whether each answer in `rows` has a different prompt or image from its question in `found`."""
        differs = np.zeros(len(found), bool)
        prompts = self.normalised_question[rows], self.questions.normalised_question
        for stated, asked in (prompts, (self.image[rows], self.questions.image)):
            if np.any(stated != NONE):
                differs |= (stated != NONE) & (stated != asked.codes[found])
        return np.asarray(differs & (found != NONE))

    @cached_property
    def image_and_question(self) -> Ints:
        """Return each answer's key as in `QuestionSet.image_and_question`, or NONE if a part is unknown."""
        keys = self.image.astype(np.int64) * len(self.questions.normalised_question.values) + self.normalised_question
        return np.where((self.image >= 0) & (self.normalised_question >= 0), keys, NONE)

    def _encode_prompts(self) -> Ints:
        question_codes = {text: code for code, text in enumerate(self.questions.normalised_question.values.to_pylist())}
        most_sentences = max(map(sentence_count, question_codes))
        found = [
            find_question_in_prompt(prompt, question_codes, most_sentences)
            for prompt in self.answers.prompt.values.to_pylist()
        ]
        return self.answers.prompt.lookup(np.array([NO_MATCH if code is None else code for code in found], np.int32))

    def _with_text_only(self, images: EncodedColumn) -> EncodedColumn:
        """Take an empty image to mean a text-only question, in the files that have a field for the image."""
        has_field = np.zeros(len(images), bool)
        for file in self.answers.files:
            has_field[file.rows] = "image" in file.fields
        return EncodedColumn.of(pc.if_else(has_field & ~images.present, NO_IMAGE, images.to_arrow()))

    def _encode_images(self) -> Ints:
        """Return each answer's image code. An answer may give the image's id, or the path that the export wrote."""
        questions, named = self.questions, self.answers.image
        if pc.index(questions.image.values, NO_IMAGE).as_py() >= 0:
            named = self._with_text_only(named)
        if not len(named.values):
            return named.codes
        image_of_path = np.empty(len(questions.image_path.values) + 1, np.int32)
        image_of_path[questions.image_path.codes] = questions.image.codes
        spellings = pa.concat_arrays([questions.image.values, questions.image_path.values])
        image_of_spelling = np.append(np.arange(len(questions.image.values), dtype=np.int32), image_of_path[:-1])
        keys = image_keys(spellings, self.match_images)
        first = positions(keys, keys)
        clashes = np.flatnonzero(image_of_spelling[first] != image_of_spelling)
        if len(clashes) and self.match_images != "exact":
            raise InputError(
                f"--match-images {self.match_images} cannot tell the questions' images {spellings[clashes[0]]} and "
                f"{spellings[first[clashes[0]]]} apart.\nUse --match-images exact."
            )
        found = positions(image_keys(named.values, self.match_images), keys)
        if self.match_images != "exact":
            used_keys = set(keys.to_pylist())
            for file in self.answers.files:  # each by itself, since two machines may keep the images in two places
                images = named.take(file.rows).to_arrow().unique().drop_null().to_pylist()
                refuse_shared_stems(images, self.match_images, used_keys, file.table.name)
        return named.lookup(np.append(image_of_spelling, np.int32(NO_MATCH))[found])
