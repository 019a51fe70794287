"""The output of a build from Python that names none."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from pope_spark.commands.build.options import BuildOptions
from pope_spark.errors import InputError


@contextmanager
def with_an_output(options: BuildOptions) -> Iterator[BuildOptions]:
    """Yield the options, with a folder that lasts as long as this process if they have no `output`."""
    if options.output is not None:
        yield options
        return
    folder = tempfile.mkdtemp(prefix="pope-spark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    # Scores are named after the folder of their tables, so that name is always the same.
    output = os.path.join(folder, "tables")
    try:
        # Only this writer checks that the tasks see the folder. Under the other, each would write to its own disk.
        yield options.with_values(output=output, writer="files")
    except InputError as error:
        if not str(error).startswith(f"{output} cannot be written"):
            raise
        raise InputError(
            f"This build needs --output, in a place that the whole cluster can reach. Without it the tables go to a "
            f"temporary folder on this machine, and {str(error).splitlines()[0]}"
        ) from error
