"""The base class of the exports for `datasets.load_dataset`: Parquet files with embedded images."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pope_spark.exports.formats.writer import RowContext, Writer
from pope_spark.images.embedding import IMAGE_TYPE, embed_images

ROW_GROUP_ROWS, _TARGET_FILE_BYTES = 100, 500 << 20


class Part(NamedTuple):
    """The questions of one folder under `data/`: those of a strategy, of a split, or of both."""

    strategy: str | None = None
    split: str | None = None

    @property
    def folder(self) -> str:
        return "/".join(filter(None, ("data", *self)))

    @property
    def pattern(self) -> str:
        return f"{self.folder}/*.parquet"


@dataclass
class DatasetWriter(Writer):
    """Spills the questions to disk in `write`, and joins them with their images in `finish`.

    Images that come from a dataset are extracted only after the last batch.
    """

    embeds_images = True
    _spill_files: dict[Part, list[Path]] = field(default_factory=dict)

    @classmethod
    @abstractmethod
    def rows(cls, questions: pa.Table, images: pa.Array, context: RowContext) -> pa.Table:
        """Return one row group in the format's own columns. `images` has one image for each question."""

    @property
    def parts(self) -> list[Part]:
        return list(self._spill_files)

    def spill(self, part: Part, questions: pa.Table) -> None:
        """Store a batch of questions in the scratch folder until `finish`."""
        files = self._spill_files.setdefault(part, [])
        files.append(self.scratch / f"{part.strategy}-{part.split}-{len(files)}.parquet")
        pq.write_table(questions, files[-1])

    def finish(self, strategies: list[str]) -> None:
        for part, files in self._spill_files.items():
            row_groups = chain.from_iterable(self.row_groups(pq.read_table(file), self.context) for file in files)
            self._write_part(self.folder / part.folder, row_groups)
            self.question_files[part.folder] = part.strategy
            if part.strategy:
                self.question_files[Part(part.strategy).folder] = part.strategy
            if part.split:
                self.file_splits[part.folder] = part.split
        self.question_files["data"] = None

    @classmethod
    def row_groups(cls, questions: pa.Table, context: RowContext) -> Iterator[pa.Table]:
        """Yield the questions in the format's own columns, with their images, in parts of `ROW_GROUP_ROWS`."""
        for part in map(pa.table, questions.to_batches(ROW_GROUP_ROWS)):
            rows = cls.rows(part, embed_images(part["image_path"].to_pylist(), context.image_root), context)
            features = {item.name: _feature(item.type) for item in rows.schema}
            yield rows.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})

    def _write_part(self, folder: Path, groups: Iterator[pa.Table]) -> None:
        folder.mkdir(parents=True)
        # Both loops consume the same iterator, so the outer one starts a new file when the inner one stops.
        for number, first in enumerate(groups):
            path = folder / f"part-{number:05d}.parquet"
            with parquet_writer(path, first.schema) as file:
                for group in chain([first], groups):
                    file.write_table(group)
                    if path.stat().st_size >= _TARGET_FILE_BYTES:
                        break


def parquet_writer(file: Path | BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    # With a large dictionary page, a row group stores each image once for all its questions.
    return pq.ParquetWriter(file, schema, dictionary_pagesize_limit=1 << 28)


def _feature(data_type: pa.DataType) -> Any:
    """Describe an Arrow type as a `datasets` feature.

    A list type becomes a plain JSON list, which every version of `datasets` reads.
    """
    if data_type == IMAGE_TYPE:
        return {"_type": "Image"}
    if isinstance(data_type, pa.StructType):
        return {item.name: _feature(item.type) for item in data_type}
    if isinstance(data_type, pa.ListType):
        return [_feature(data_type.value_type)]
    return {"dtype": str(data_type).removesuffix("[day]"), "_type": "Value"}
