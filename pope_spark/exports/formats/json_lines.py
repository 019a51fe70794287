"""Questions as JSON lines, with columns of any scalar type under any name, as the user's own may be."""

import json
import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any, BinaryIO

import pyarrow as pa

from pope_spark.files.json_writer import Column, joined, json_parts, write_texts


def write_json_lines(file: BinaryIO, fields: Mapping[str, Column]) -> None:
    """Write one JSON object for each row, with the fields in the order given."""
    first, *others = more_fields(fields)
    write_texts(file, joined("{" + str(first).removeprefix(", "), *others, "}\n"))


def more_fields(fields: Mapping[str, Column]) -> list[Column | str]:
    """Return the parts that `joined` turns into `, "name": value` for each field."""
    return [part for name, column in fields.items() for part in (f", {json.dumps(name)}: ", *_values(column))]


def _values(column: Column) -> list[Column | str]:
    if pa.types.is_string(column.type) or pa.types.is_integer(column.type):
        return json_parts(column)
    return [pa.array(map(_as_json, column.to_pylist()), pa.string())]


def _as_json(value: Any) -> str:
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, float) and not math.isfinite(value):
        return "null"  # JSON has no NaN
    if isinstance(value, date | time):
        value = value.isoformat()
    return json.dumps(value.hex() if isinstance(value, bytes) else value)
