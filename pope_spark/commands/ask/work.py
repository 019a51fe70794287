"""Work out what a job is to ask: its questions or captions, the file of each image, and what is left out."""

import heapq
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from pope_spark.commands.ask.options import AskOptions
from pope_spark.commands.shared.question_choice import load_questions
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.images.orientation import doubtful_questions, named
from pope_spark.images.paths import find_image_files, open_image_paths
from pope_spark.models.request_types import ImageRequest
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, EncodedColumn, Ints
from pope_spark.questions.question_set import QuestionSet
from pope_spark.questions.reader import read_questions
from pope_spark.rules.draws import Purpose, draw


@dataclass(frozen=True)
class Work:
    """All that a job is to ask, whatever its output holds already."""

    questions: QuestionSet
    #: The file of each image, by its code in `questions`.
    paths: pa.Array
    #: One row for each distinct image and question, sorted by image. Strategies share many questions.
    rows: Ints
    #: The same for the questions that are not to be asked, which `rows` lacks, and the images that are the cause.
    left_out: Ints
    turned_images: list[str]

    def requests(self, rows: Ints) -> Iterator[ImageRequest]:
        """Yield one request for each image of `rows`, which must be grouped by image."""
        for code, group in groupby(rows, self.questions.image.codes.__getitem__):
            texts = [self._text(row) for row in group]
            yield ImageRequest(self.questions.image.values[code].as_py(), self.paths[code].as_py(), texts)

    def images_and_texts(self, rows: Ints) -> list[tuple[str, str]]:
        return [(str(self.questions.image[row]), self._text(row)) for row in rows]

    def _text(self, row: int) -> str:
        return str(self.questions.question[row]).replace("\\n", "\n")


def find_work(options: AskOptions, caption_prompt: str | None, stack: ExitStack) -> Work:
    """Read the questions, and locate every image, so that a missing one is reported before anything is asked."""
    if caption_prompt:
        questions = _images_to_describe(options, caption_prompt)
    else:
        questions = load_questions(options, needs_labels=False, for_evaluation=True)
    paths = _image_files(questions, options, stack)
    keys, rows = np.unique(questions.image_and_question, return_index=True)
    if caption_prompt:
        return Work(questions, paths, rows, rows[:0], [])
    is_doubtful, turned_images = doubtful_questions(questions, paths)
    is_left_out = np.isin(keys, questions.image_and_question[is_doubtful])
    if turned_images:
        log.warning(
            "Left out %s position questions, in whole groups, because an EXIF orientation makes the boxes of %s "
            "doubtful.",
            f"{is_left_out.sum():,}",
            named(turned_images),
        )
    return Work(questions, paths, rows[~is_left_out], rows[is_left_out], turned_images)


def _images_to_describe(options: AskOptions, prompt: str) -> QuestionSet:
    """Return questions that all ask for a caption, about the images of the user's questions or else of the root."""
    if options.has_questions:
        questions = load_questions(options, needs_labels=False, for_evaluation=True)
        if options.num_images:
            chosen = pa.array(_sample(questions.image.values.to_pylist(), options), pa.large_string())
            questions = questions.take(questions.image.positions_in(chosen) != NONE)
    else:
        images = open_image_paths(options.image_root, options.image_pattern, False, "").all_ids()
        if not images:
            raise InputError("--image-root holds no image files. Check its path, and --image-pattern.")
        images = _sample(images, options) if options.num_images else images
        questions = read_questions(pa.table({"image": images, "text": [prompt] * len(images)}), needs_labels=False)
    return replace(questions, question=EncodedColumn.constant(prompt, len(questions)))


def _sample(images: list[str], options: AskOptions) -> list[str]:
    """Draw `--num-images` of the images as `build` does, so that a larger sample holds each smaller one."""
    assert options.num_images
    if options.num_images > len(images):
        raise InputError(f"--num-images is {options.num_images:,}, but there are only {len(images):,}. Lower it.")
    seed = options.seed or 0
    return heapq.nsmallest(options.num_images, images, lambda image: (draw(seed, image, Purpose.CHOOSE_IMAGE), image))


def _image_files(questions: QuestionSet, options: AskOptions, stack: ExitStack) -> pa.Array:
    scratch_parent = None
    if options.names_an_engine and not options.batch:
        # Extract embedded images beside the output, where a cluster's executors are most likely to see them.
        scratch_parent = Location.parse(options.output).parent.path
    scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix=".images-", dir=scratch_parent))
    rows = np.unique(questions.image.codes, return_index=True)[1]
    ids = questions.image.take(rows).to_arrow()
    # A pattern that the user gave applies to the ids, and overrides the paths in an export.
    has_default_pattern = options.image_pattern == AskOptions.image_pattern
    exported_paths = questions.image_path.take(rows).to_arrow() if has_default_pattern else None
    return find_image_files(ids, exported_paths, options.image_root, options.image_pattern, scratch)
