"""The options of `examples`."""

from __future__ import annotations

from pope_spark.options.declaration import Options, option
from pope_spark.options.kinds import PathLike, path


class ExamplesOptions(Options):
    """Copy the manual's example files into a folder. A file that is there already stays as it is."""

    main_options = ("output",)

    output: PathLike = option(path(), "the local folder to copy them into", default="examples")
