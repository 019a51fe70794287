"""The base class of the export formats."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.exports.prompts import Prompts
from pope_spark.exports.question_counts import TRAIN
from pope_spark.files.json_writer import Column
from pope_spark.files.location import Location

if TYPE_CHECKING:
    from pope_spark.storage.run import Run
    from pope_spark.storage.run_record import RunRecord


@dataclass(frozen=True)
class RowContext:
    """What a format needs besides the questions to make its rows. It can be sent to tasks."""

    prompts: Prompts
    #: The run's `optional_columns`.
    optional_names: Sequence[str]
    #: Those of them that describe an image: `subset`, and those of `--keep-columns`.
    user_names: Sequence[str]
    image_root: Location | None

    @classmethod
    def of(cls, record: RunRecord, image_root: Location | None) -> RowContext:
        user_names = [*(["subset"] if record.subsets else []), *record.kept_columns.names]
        return cls(Prompts.of(record.settings), record.optional_columns, user_names, image_root)

    def user_columns(self, questions: pa.Table) -> dict[str, Column]:
        return {name: questions[name] for name in self.user_names}


@dataclass
class Writer(ABC):
    """Writes one format's files into `folder`.

    The export calls `write` for each batch, one at a time and in order, and then `finish` once. Files that `file` opens
    are closed with `open_files`. `scratch` is a temporary folder that is not published.
    """

    #: Whether question ids start again at 1 for each strategy.
    restarts_ids_per_strategy: ClassVar[bool] = False
    #: Whether image paths must include the image root, because the harness opens them as they are.
    absolute_paths: ClassVar[bool] = False
    #: Whether the harness can open only local image files, and has no flag of its own for their folder.
    opens_image_files: ClassVar[bool] = False
    #: Whether this is training data, which asks each (image, object) once.
    for_training: ClassVar[bool] = False
    #: Whether the exported files contain the images' bytes.
    embeds_images: ClassVar[bool] = False
    needs_image_root: ClassVar[bool] = False
    #: Whether a harness would score all its questions as one benchmark, so that by default it gets the test split.
    for_harness: ClassVar[bool] = False
    #: The extension of what `write_shard` writes. It is empty if the shards are the manifest's own tables.
    shard_suffix: ClassVar[str] = ""

    run: Run
    dataset: str
    folder: Path
    scratch: Path
    open_files: ExitStack
    #: The paths that a user may pass to `score --questions`, each with its strategy if it has only one.
    question_files: dict[str, str | None] = field(default_factory=dict)
    #: The split of each of those paths that has only one.
    file_splits: dict[str, str] = field(default_factory=dict)
    #: The folder of the image files, or None without `--image-root`. It is set just before `finish`.
    image_root: Location | None = None
    _files: dict[str, BinaryIO] = field(default_factory=dict)

    @abstractmethod
    def write(self, strategy: str, questions: pa.Table) -> None:
        """Append a non-empty batch of one strategy's questions.

        The columns are `question_id`, `row`, `image_path` and those of the probes, plus `split` for training data. In
        training data, the batches of different strategies alternate.
        """

    def finish(self, strategies: list[str]) -> None:  # noqa: B027 - most formats have nothing to add
        """Write whatever remains after the last batch. `strategies` are those that had questions."""

    def configs(self) -> list[dict[str, Any]]:
        """After `finish`, return the `configs` of the data card, or nothing if the format has no card."""
        return []

    @classmethod
    def write_shard(cls, file: BinaryIO, questions: Iterable[pa.Table], context: RowContext) -> None:
        """In a task, write the questions of one shard. Only a format with a `shard_suffix` has this."""
        raise NotImplementedError

    @classmethod
    def index_files(cls, dataset: str, paths: Mapping[str, str]) -> dict[str, bytes]:
        """Return the files that tell a trainer of each split's file or folder of shards, which `paths` has."""
        return {}

    @property
    def context(self) -> RowContext:
        return RowContext.of(self.run.metadata, self.image_root)

    @cached_property
    def prompts(self) -> Prompts:
        return Prompts.of(self.run.metadata.settings)

    def optional_columns(self, questions: pa.Table) -> dict[str, Column]:
        """Return those of `split`, `context_score`, `area`, `template` and the user's columns that the run has."""
        return {name: questions[name] for name in self.run.metadata.optional_columns}

    def file(self, name: str) -> BinaryIO:
        """Return the output file at this relative path. It is opened on first use."""
        if name not in self._files:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            self._files[name] = self.open_files.enter_context((self.folder / name).open("wb"))
        return self._files[name]

    def question_file(self, name: str, strategy: str | None = None) -> BinaryIO:
        """Like `file`, but also list it in the manifest as a question file, with its strategy if it has only one."""
        self.question_files[name] = strategy
        return self.file(name)


def by_split(questions: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    for split in pc.unique(questions["split"]).to_pylist():
        yield split, questions.filter(pc.equal(questions["split"], split))


def dataset_config(name: str, paths: Mapping[str, str | list[str]]) -> dict[str, Any]:
    """Return a configuration for `datasets`, given the glob patterns of each split."""
    splits = sorted(paths, key=lambda split: (split != TRAIN, split))
    return {"config_name": name, "data_files": [{"split": split, "path": paths[split]} for split in splits]}
