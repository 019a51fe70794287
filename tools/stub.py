"""Rewrite `pope_spark/__init__.pyi`, from which editors complete the keywords: `make generate`."""

import inspect
from pathlib import Path

import pope_spark
from pope_spark.commands import COMMANDS

STUB = Path(pope_spark.__file__).with_suffix(".pyi")
_HEAD = """# Written by `make generate` from the declarations of the options. Do not edit.
# fmt: off
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import SparkSession

from pope_spark import results as results
from pope_spark import sampling as sampling
from pope_spark.commands.open_scores import open_scores as open_scores
from pope_spark.errors import GateError as GateError
from pope_spark.errors import InputError as InputError
from pope_spark.errors import PopeSparkError as PopeSparkError
from pope_spark.notebook.run import open_run as open_run
from pope_spark.options.kinds import PathLike, RowsLike, TablesLike
from pope_spark.version import __version__ as __version__
"""


def _function(name: str) -> str:
    signature = inspect.signature(getattr(pope_spark, name))
    lines = [f"def {name}("]
    for each in signature.parameters.values():
        if each.kind is each.KEYWORD_ONLY and "    *," not in lines:
            lines.append("    *,")
        lines.append(f"    {each.name}: {each.annotation}{'' if each.default is each.empty else ' = ...'},")
    result = getattr(signature.return_annotation, "__name__", signature.return_annotation)
    return "\n".join([*lines, f") -> results.{result}: ...", ""])


def stub() -> str:
    return "\n".join([_HEAD, *map(_function, COMMANDS)])


if __name__ == "__main__":
    STUB.write_text(stub())
