"""The options that say how to read annotations and other text files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pope_spark.options.declaration import Options, option
from pope_spark.options.kinds import (
    ENCODING,
    SWITCH,
    Kind,
    PathLike,
    RowsLike,
    choice,
    integer,
    number,
    path,
    rows,
    text,
)
from pope_spark.registry import INPUT_FORMATS

BOX_FORMATS = tuple(order + unit for unit in ("", "-shares") for order in ("xywh", "xyxy", "cxcywh"))


class InputOptions(Options):
    input: RowsLike | None = option(
        rows("PATH", repeatable=True),
        "the annotations: a file, a folder or a Delta table; repeatable",
        default=None,
        kw_only=False,
    )
    output: PathLike = option(
        path(), "the folder, or `catalog:SCHEMA`, to write to", default=None, kw_only=False, required=True
    )


class TextEncoding(Options):
    """For every command that reads the user's text files. `commands/shared/public.py` applies it."""

    encoding: str | None = option(
        ENCODING,
        "the encoding of all input text files, such as `cp1252`, `gbk` or `utf-16`; UTF-8 if not given",
        default=None,
    )


class RecordLimit(Options, title="Limits"):
    max_record_bytes: int = option(
        integer(1), "the maximum size of one record, such as a JSON line or a CSV row, in bytes", default=16 << 20
    )


def _column_list(value: Any) -> str:
    """Return the names as one text, which a run can store as it is."""
    names = [name.strip() for name in (value if isinstance(value, str) else ",".join(value)).split(",")]
    if len(names) < 2 or not all(names) or len({name.lower() for name in names}) < len(names):
        raise ValueError
    return ",".join(names)


class ColumnNames(Options, title="Tables without a header"):
    columns: str | Sequence[str] | None = option(
        Kind("two or more different names, such as image,objects", _column_list, "A,B"),
        "the names of all columns, in order, for each CSV, TSV or xlsx input that has no header",
        default=None,
    )

    @property
    def given_columns(self) -> tuple[str, ...]:
        return tuple(str(self.columns).split(",")) if self.columns else ()


class Limits(Options, title="Limits"):
    max_bad_rows: int = option(
        integer(0),
        "skip up to this many rows that have no id or exceed a limit; a row's whole image is skipped",
        default=0,
    )
    max_objects: int = option(integer(1), "the maximum number of objects in one image", default=2_000)
    max_names: int = option(
        integer(1),
        "the maximum vocabulary size after filtering; the input may have 25 times as many names",
        default=200_000,
    )
    max_name_length: int = option(integer(1), "the maximum length of an object name, in characters", default=256)


class FileOptions(ColumnNames, RecordLimit, title="Reading annotations"):
    """The reading options that need no engine."""

    input_format: str | None = option(
        choice(*INPUT_FORMATS), "the format of the annotations; detected from the content if not given", default=None
    )
    image_column: str = option(text("NAME"), "the column that holds the image ids", default="image")
    objects_column: str = option(
        text("NAME"),
        "the column that holds the object names, or lists of them; or a path such as `labels.category`",
        default="objects",
    )
    absent_column: str | None = option(
        text("NAME"), "the column of objects that are verified to be absent; `absent` if not given", default=None
    )
    label_column: str | None = option(
        text("NAME"),
        "the column that says yes, no or unknown of each object, or `none`; `present` or `label` if not given",
        default=None,
    )
    score_column: str | None = option(
        text("NAME"),
        "the column that says how sure each object is, or `none`; `confidence` or `score` if not given",
        default=None,
    )
    separator: str | None = option(
        text("TEXT", "`space`, `none` or one character", lambda given: given in ("space", "none") or len(given) == 1),
        "the separator between names in one cell: a character, `space` or `none`",
        default=None,
    )
    ids_from: str | None = option(
        choice("content", "file-name", "row"),
        "where image ids come from: the `content` or the `file-name` of a VOC or LabelMe file, or the `row` number "
        "in a Hugging Face dataset",
        default=None,
    )
    box_format: str | None = option(
        choice(*BOX_FORMATS),
        "the order and unit of a box's four numbers in a table: pixels, or with `-shares`, fractions of the image's"
        " size",
        default=None,
    )
    categories: RowsLike | None = option(
        rows(), "the class list for Open Images, detection results, YOLO labels or numbered classes", default=None
    )
    min_score: float | None = option(
        number(),
        "the lowest score at which an object counts as present; if not given, 0.98 for the output of `detect`",
        default=None,
    )
    unsure_score: float | None = option(
        number(),
        "objects with a score from this up to --min-score are never asked about, and lower ones are ignored; if not "
        "given, half of --min-score for detections, 0.01 for the output of `detect`, and otherwise no limit",
        default=None,
    )
    min_area: float = option(
        number("a fraction of the image, from 0 to 1", 1, or_equal=True),
        "never ask about an object whose instances each cover less than this fraction of the image",
        default=0.0,
    )
    keep_difficult: bool = option(
        SWITCH, "also ask about the objects that Pascal VOC marks as difficult", default=False
    )


class ReadOptions(FileOptions, title="Reading annotations"):
    input_table: str | None = option(
        text("NAME"), "read the annotations from this catalog table instead of a path", default=None
    )
    where: str | None = option(
        text("SQL", "a SQL condition", str.strip),
        "use only the rows of a table that match this condition",
        default=None,
    )

    @property
    def wanted(self) -> frozenset[str]:
        """The columns that the readers are to add to their records, where the input has them."""
        return frozenset()

    @property
    def named(self) -> Mapping[str, str]:
        """The input's columns that the user named for the records' `part` and `split_key`."""
        return {}

    @property
    def kept(self) -> tuple[str, ...]:
        """The input's columns that go into the records' `kept`."""
        return ()


class Reading(ReadOptions):
    """The reading options of a step that needs more of the annotations than their names."""

    extra_columns: frozenset[str] = option(Kind("some names", frozenset, ""), "see `wanted`", default=frozenset())
    named_columns: tuple[tuple[str, str], ...] = option(Kind("some pairs", tuple, ""), "see `named`", default=())
    kept_columns: tuple[str, ...] = option(Kind("some names", tuple, ""), "see `kept`", default=())

    @property
    def wanted(self) -> frozenset[str]:
        return self.extra_columns

    @property
    def named(self) -> Mapping[str, str]:
        return dict(self.named_columns)

    @property
    def kept(self) -> tuple[str, ...]:
        return self.kept_columns
