"""The options of `export`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pope_spark.options.declaration import option
from pope_spark.options.groups.images import ImageFileOptions, ImageMatch
from pope_spark.options.groups.reading import TextEncoding
from pope_spark.options.groups.runs import TABLES_HELP, RunChoice
from pope_spark.options.kinds import (
    RUN_FOLDER,
    SWITCH,
    PathLike,
    RowsLike,
    TablesLike,
    choice,
    integer,
    path,
    side_file,
    subset_of,
    text,
)
from pope_spark.registry import EXPORT_FORMATS, STRATEGIES


class ExportOptions(RunChoice, ImageFileOptions, ImageMatch, TextEncoding):
    """Write question files for a harness, or training data."""

    main_options = ("tables", "to", "output", "image_root")

    tables: TablesLike = option(RUN_FOLDER, TABLES_HELP, kw_only=False)
    to: str = option(choice(*EXPORT_FORMATS), "the export format", kw_only=False)
    output: PathLike = option(path(), "a new or empty folder, or an earlier export to replace", kw_only=False)
    dataset: str = option(
        text("NAME", "a name of letters, digits, _ and -", re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}").fullmatch),
        "the prefix of file and task names",
        default="coco",
    )
    strategies: str | Sequence[str] | None = option(subset_of(STRATEGIES), "export only these strategies", default=None)
    num_images: int | None = option(integer(1), "export a seeded sample of this many images", default=None)
    seed: int = option(integer(), "the random seed for the order of questions, and for --num-images", default=0)
    exclude_images: RowsLike | None = option(
        side_file(), "a list of image ids, or a question file; these images are left out", default=None
    )
    keep_benchmark_images: bool = option(
        SWITCH, "keep the COCO images of the POPE benchmark in training data", default=False
    )
    split: str | None = option(
        text("NAME"),
        "export only this split, or `all`; by default a harness gets the test split, and any other format all",
        default=None,
    )
    skip_missing: bool = option(SWITCH, "leave out the pairs and groups whose image file is missing", default=False)
    shard_rows: int | None = option(
        integer(1),
        "write `parquet` or training data on an engine, as shuffled shards of at most this many rows",
        default=None,
    )
    overwrite: bool = option(
        SWITCH, "replace an earlier export even if it was edited, or has another format", default=False
    )

    def problems(self) -> Iterator[str]:
        if self.skip_missing and self.image_root is None:
            yield "--skip-missing needs --image-root, where the files are looked for."
        if self.shard_rows is None:
            return
        if self.to not in ("parquet", "sft", "trl-sft", "dpo"):
            yield "--shard-rows needs --to parquet, --to sft, --to trl-sft or --to dpo."
        if self.num_images is not None:
            yield "--shard-rows cannot take --num-images. For a smaller set, run `pope-spark curate --size N` first."
