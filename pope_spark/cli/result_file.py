"""`--result-file`: the JSON result or error, for a scheduler that sees neither standard output nor the exit status."""

import argparse
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from pope_spark.cli import without_arrow
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.options.declaration import Options
from pope_spark.options.groups.engine import EngineOptions

#: The options that decide how Spark is reached, should only Spark be able to write the file.
_ENGINE_OPTIONS = ("engine", "master", "remote", "delta_jars")
#: Every file that we have written has one of these fields.
_RESULT_FIELDS = frozenset(["warnings", "passed", "exit_status"])
_LONGEST_RESULT_BYTES = 64 << 20
_UNFINISHED = {"error": "The job has started and has not finished. If it has ended, it was killed.", "exit_status": 1}


class ResultFile:
    """The file that `--result-file` names. Without that flag, the methods do nothing."""

    def __init__(self, argv: Sequence[str]) -> None:
        """The flags are picked out of `argv` here, so that a command line that cannot be parsed is reported too."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for name in ("result_file", *_ENGINE_OPTIONS):
            parser.add_argument(f"--{name.replace('_', '-')}", nargs="?")
        self._values = vars(parser.parse_known_args(argv)[0])
        self._path: str | None = self._values.pop("result_file")
        self._has_begun = False
        self._other_words = [
            word.partition("=")[2] if word.startswith("--") else word
            for before, word in pairwise(["", *argv])
            if before != "--result-file" and not word.startswith("--result-file=")
        ]

    def begin(self, command: type[Options], values: Mapping[str, Any], config: str | None) -> None:
        """Mark the job as unfinished, given its options and its `--config` file.

        A job that is killed then leaves no earlier success behind, and one that cannot write the file does no work.
        """
        if self._path is None:
            return
        self._values = {name: values.get(name) for name in _ENGINE_OPTIONS}
        try:
            _refuse_shared_path(self._path, command, values, config)
        except InputError:
            self._path = None
            raise
        self._has_begun = True
        self.write(_UNFINISHED)

    def write(self, result: Mapping[str, Any]) -> None:
        """Replace the file's content. After a failure, which raises `InputError`, no further write is tried."""
        if self._path is None or (not self._has_begun and self._may_be_an_input(self._path)):
            return
        from pope_spark.external_errors import cause_of, is_external

        path, self._path = self._path, None
        engine = EngineOptions()
        with suppress(InputError):  # the command reports bad options itself
            engine = EngineOptions(**self._values)
        try:
            _write(path, json.dumps(result, allow_nan=False), engine)
        except Exception as error:
            if not (is_external(error) or isinstance(error, PopeSparkError)):
                raise
            cause = error if isinstance(error, PopeSparkError) else cause_of(error)
            raise InputError(f"--result-file {path} cannot be written: {cause}") from error
        self._path = path

    def _may_be_an_input(self, path: str) -> bool:
        """Judge the path while the options are unknown: by the rest of the command line, and by what the file holds."""
        if any(_is_same_file(word, path) for word in self._other_words):
            return True
        try:
            with open(os.path.expanduser(path), "rb") as file:
                content = file.read(_LONGEST_RESULT_BYTES)
            return bool(content) and not _RESULT_FIELDS & set(json.loads(content))
        except OSError:
            return False
        except (ValueError, TypeError):
            return True


def _is_same_file(first: str, second: str) -> bool:
    return os.path.realpath(os.path.expanduser(first)) == os.path.realpath(os.path.expanduser(second))


def _refuse_shared_path(path: str, command: type[Options], values: Mapping[str, Any], config: str | None) -> None:
    from pope_spark.files.location import Location

    file = Location.parse(path)
    paths = {option.key: values.get(option.name) for option in command.declared() if option.kind.is_path}
    for key, given in (paths | {"config": config}).items():
        for other in map(Location.parse, [given] if isinstance(given, str) else given or ()):
            if _is_same_file(str(file), str(other)):
                raise InputError(f"--result-file and --{key} are both {file}. Choose another --result-file.")


def _write(path: str, text: str, engine: EngineOptions) -> None:
    if not without_arrow.has_arrow():
        without_arrow.write_text(path, f"{text}\n")
        return
    from pope_spark.files.atomic_write import atomic_write
    from pope_spark.files.location import Location
    from pope_spark.files.schemes import CATALOG

    file = Location.parse(path)
    if file.scheme is CATALOG:
        raise InputError("a catalog holds no files.")
    if file.is_local:
        if file.is_dir():
            raise InputError("it is a folder.")
        if file.exists() and not file.info().is_file:
            raise InputError("it is not a regular file. Use --json to print the result.")
        with atomic_write(file) as temporary, temporary.create() as stream:
            stream.write(f"{text}\n".encode())
        return

    from pope_spark.engines.choice import is_spark_chosen
    from pope_spark.engines.hadoop_file import write_line

    if not file.scheme.needs_spark:
        try:
            with file.create() as stream:  # an object appears only when it is complete
                stream.write(f"{text}\n".encode())
            return
        except (OSError, InputError):
            if not is_spark_chosen(engine):  # Spark may hold credentials that this process lacks
                raise
    write_line(file, text, engine)
