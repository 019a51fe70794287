"""Keeps an output out of a Delta table's folder, where the table's vacuum would delete it."""

import os
from collections.abc import Callable
from contextlib import suppress

from pope_spark.errors import InputError
from pope_spark.files.folders import is_delta_table
from pope_spark.files.location import Location


def check_outside_tables(output: Location, is_table: Callable[[Location], bool] = is_delta_table) -> None:
    """Raise `InputError` if a folder above `output` is a Delta table. `output` itself may be one."""
    folder = Location.parse(os.path.realpath(output.path)) if output.is_local else output
    while folder != folder.parent:
        folder = folder.parent
        with suppress(OSError):  # a job may have rights to its own folder alone
            if is_table(folder):
                raise InputError(
                    f"{output} lies inside the Delta table {folder}, whose vacuum would delete it. "
                    "Choose another --output."
                )
