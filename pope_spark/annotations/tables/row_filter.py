"""Apply `--where`: find the columns that it uses, infer their types in untyped formats, and explain its errors."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.tables.portable_sql import NotPortable, conjuncts, portable_condition, widened
from pope_spark.engines.sail import is_sail_session
from pope_spark.errors import InputError
from pope_spark.files.rows.cells import refuse_first, texts, typed_array
from pope_spark.files.rows.table import Block

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

_MISSING = pa.array(["", "nan", "na", "n/a", "#n/a", "null", "none"])
# Leading zeros and very long digit strings mark ids, which stay text.
_TEXT_TYPES = {
    pa.bool_(): r"^(true|false)$",
    pa.int64(): r"^-?(0|[1-9][0-9]{0,17})$",
    pa.float64(): r"^-?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]{1,3})?$",
}
#: The column by which `apply_where` marks rows.
LEFT_OUT = "_left_out"
_TYPE_MISMATCH = "{flag} reads the column {column!r} as {type}, like the first rows, but here it holds {value}."


def referenced_columns(where: str | None, columns: Iterable[str]) -> list[str]:
    """Return the columns that the condition may use. The result can include extra ones, which is harmless."""
    code = re.sub(r"""(`[^`]*`)|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", r"\1", where or "")
    return [
        column
        for column in columns
        if column and re.search(rf"(?<!\w){re.escape(column.replace('`', '``'))}(?!\w)", code, re.IGNORECASE)
    ]


def apply_where(
    frame: DataFrame, where: str | None, place: str, columns: Iterable[str], filtering: Collection[str] | None = None
) -> DataFrame:
    """Return the matching rows. The condition is analysed at once, without a job, so that bad SQL fails here.

    With `filtering`, only the top-level AND terms that use nothing but those columns drop rows. If there are other
    terms, the result has a column `LEFT_OUT`, which is true in the rows that do not match.
    """
    if where is None:
        return frame
    from pyspark.errors import PySparkException
    from pyspark.sql import functions as F

    frame, condition = _prepared(frame, where, place)
    try:
        result_type = frame.select(F.expr(condition)).schema[0].dataType.simpleString()
        if result_type != "boolean":
            raise InputError(
                f"{place}: --where {where!r} is not a condition; it gives {result_type}, not true or false."
            )
        _refuse_overflow(frame, condition, where, place)
        matching = frame.where(condition) if filtering is None else _marked(frame, condition, filtering)
        matching.schema  # noqa: B018 (Spark Connect analyses a plan only when asked for something)
    except PySparkException as error:
        raise _bad_condition(where, place, error, f"Its columns are: {', '.join(columns)}.") from error
    return matching


def _marked(frame: DataFrame, condition: str, filtering: Collection[str]) -> DataFrame:
    from pyspark.sql import functions as F

    terms = conjuncts(condition)
    columns = [set(referenced_columns(term, frame.columns)) for term in terms]
    filters = [term for term, used in zip(terms, columns, strict=True) if used and used.issubset(filtering)]
    if len(filters) == len(terms):
        return frame.where(condition)
    for term in filters:
        frame = frame.where(term)
    return frame.withColumn(LEFT_OUT, ~F.coalesce(F.expr(condition), F.lit(False)))


def _refuse_overflow(frame: DataFrame, condition: str, where: str, place: str) -> None:
    """Where whole numbers overflow, Spark fails and Sail wraps around. So compare with the same sum in decimals."""
    from pyspark.errors import PySparkException
    from pyspark.sql import functions as F

    if not is_sail_session(frame.sparkSession):
        return
    for exact in widened(condition):
        try:
            differing = frame.where(~F.expr(condition).eqNullSafe(F.expr(exact))).select(F.lit(1)).take(1)
        except PySparkException:  # the operands are dates, or the result must be a whole number
            continue
        if differing:
            raise InputError(
                f"{place}: --where {where!r} overflows a whole number in some row.\n"
                "Cast an operand to a wider type, as in bigint(width) * height, or double(id) * 1000."
            )


def check_evaluation(frame: DataFrame, where: str | None, place: str) -> None:
    """Raise InputError if evaluating the condition fails on some row. Call this after a job has failed."""
    if where is None:
        return
    from pyspark.errors import PySparkException

    frame, condition = _prepared(frame, where, place)
    try:
        frame.where(condition).count()
    except PySparkException as error:
        if re.search(r"cast|overflow|divi(de|sion).by.zero|invalid|pars(e|ing)", _first_line(error), re.IGNORECASE):
            raise _bad_condition(where, place, error, "Use try_cast for values that may not convert.") from error


def _prepared(frame: DataFrame, where: str, place: str) -> tuple[DataFrame, str]:
    """Return the frame and the condition in the forms that select the same rows on every engine."""
    from pyspark.sql import functions as F

    types = dict(frame.dtypes)
    types = {name: types[name] for name in referenced_columns(where, types)}
    converted = {}
    for name, kind in types.items():
        if kind in ("float", "double"):
            # pandas writes a missing number as NaN, which Spark treats as greater than any number.
            converted[name] = F.when(~F.isnan(column(name)), column(name))
        elif kind in ("tinyint", "smallint"):
            # If `width * height` overflowed, Spark would fail, and Sail would wrap around.
            converted[name] = column(name).cast("int")
    try:
        condition = portable_condition(where, types, is_sail_session(frame.sparkSession))
    except NotPortable as error:
        raise InputError(
            f"{place}: --where {where!r} could select other rows on Sail than on Spark, because of {error}.\n"
            "Write the condition without it, or use --engine spark."
        ) from None
    return frame.withColumns(converted) if converted else frame, condition


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


def _bad_condition(where: str, place: str, error: Exception, hint: str) -> InputError:
    return InputError(
        f"{place}: --where {where!r} cannot be evaluated.\n{_first_line(error)}\n"
        f"Write a Spark SQL condition, with text in single quotes. {hint}"
    )


def inferred_column(block: Block, name: str, data_type: pa.DataType, decimal_comma: bool | None, flag: str) -> pa.Array:
    """Convert a field to the type that was inferred for `flag`. `decimal_comma` is None unless the cells are text."""
    cells = block.cells[name]
    mismatch = _TYPE_MISMATCH.format(flag=flag, column=block.column(name), type=data_type, value="{value}")
    if decimal_comma is not None:
        return _typed_cells(texts(block, name), data_type, decimal_comma, mismatch.replace("{value}", "{}"))
    if not isinstance(cells, list) and cells.type == data_type:
        return cells
    values = block.values(name)
    if data_type == pa.string():
        values = [value if isinstance(value, str | None) else json.dumps(value, default=str) for value in values]
    return typed_array(values, data_type, mismatch)


def text_type(cells: pa.Array, decimal_comma: bool = False) -> pa.DataType:
    """Infer the type of text cells. Engines differ in how they compare text with a number, so cells are cast first."""
    values = _normalised(cells, decimal_comma).drop_null()
    for data_type, pattern in _TEXT_TYPES.items():
        if pc.all(pc.match_substring_regex(values, pattern)).as_py():
            return data_type
    return pa.string()


def _typed_cells(cells: pa.Array, data_type: pa.DataType, decimal_comma: bool, mismatch: str) -> pa.Array:
    if data_type == pa.string():
        cells = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.equal(cells, ""), None, cells)
    values = _normalised(cells, decimal_comma)
    if data_type == pa.int64():
        values = pc.replace_substring_regex(values, r"\.0*$", "")
    mismatched = pc.invert(pc.match_substring_regex(values, _TEXT_TYPES[data_type]))
    refuse_first(mismatched, cells, mismatch)
    return values.cast(data_type)


def json_type(values: list[Any]) -> pa.DataType:
    """Infer the type of JSON values. Values of mixed types are read as text."""
    try:
        data_type = pa.array(values).type
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.string()
    return _storable(data_type)


def _storable(data_type: pa.DataType) -> pa.DataType:
    """Replace null types and empty structs, which Parquet cannot store."""
    if pa.types.is_list(data_type):
        return pa.list_(_storable(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct([(item.name, _storable(item.type)) for item in data_type] or [("_", pa.string())])
    return pa.string() if pa.types.is_null(data_type) else data_type


def _normalised(cells: pa.Array, decimal_comma: bool) -> pa.Array:
    values = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    if decimal_comma:
        values = pc.replace_substring(values, ",", ".")
    return pc.if_else(pc.is_in(values, _MISSING), None, values)


def column(name: str) -> Column:
    """Return the column with exactly this name, even if it contains dots."""
    from pyspark.sql import functions as F

    return F.col("`{}`".format(name.replace("`", "``")))
