"""The `pope-spark` command: runs a public function, prints its result, and sets the exit status."""

import argparse
import atexit
import gc
import io
import json
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from pope_spark.cli.console import showing_progress
from pope_spark.cli.parser import UsageError, keywords, make_parser
from pope_spark.cli.result_file import ResultFile
from pope_spark.cli.signals import ending_on_signals, was_stopped
from pope_spark.commands import COMMANDS
from pope_spark.commands.shared.text import printable
from pope_spark.errors import GateError, PopeSparkError

_IMPORT_REMEDY = (
    'Install pope-spark with its requirements, and on a managed cluster together with "pyarrow<25" and "pandas<3". '
    "--debug shows where this happened."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    parser = make_parser()
    result_file = ResultFile(sys.argv[1:] if argv is None else argv)
    try:
        arguments = parser.parse_args(argv)
    except UsageError as error:
        _store_error(result_file, error.message, 2)
        raise
    if arguments.command is None and not arguments.self_test:
        parser.print_help(sys.stderr)
        _store_error(result_file, "No command was given.", 2)
        return 2
    try:
        return _self_test(result_file) if arguments.self_test else _run(arguments, result_file)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if was_stopped():  # an engine that is cut short fails in many ways, and none of them is the cause
            raise KeyboardInterrupt from error
        return _report(error, arguments, result_file)


def run_program(argv: Sequence[str] | None = None) -> None:
    """Run `main` as a whole process, which also ends promptly on Ctrl-C and SIGTERM."""
    atexit.register(gc.freeze)  # else Python takes the libraries' objects apart, for a tenth of a small job's time
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the console cannot show must not fail a finished job
        sys.stdout.reconfigure(errors="backslashreplace")
    with ending_on_signals():
        if status := main(argv):  # some platforms count even `sys.exit(0)` as a failure
            sys.exit(status)


def _run(arguments: argparse.Namespace, result_file: ResultFile) -> int:
    command, values = COMMANDS[arguments.command], keywords(arguments)
    try:
        with showing_progress("debug" in arguments):
            result_file.begin(command.options, values, getattr(arguments, "config", None))
            with _application():
                result = command.function.with_flags(**values)
    except GateError as error:  # it has a result to print, like the gates that only report
        _print_error(str(error))
        result = error.result
    text = json.dumps(result, allow_nan=False) if "json" in arguments else command.summarize(result)
    result_file.write(result)
    print(text, flush=True)
    return GateError.exit_status if result.get("passed") is False else 0


def _application() -> AbstractContextManager[None]:
    """Return the context that a command runs in, which is empty except in a container of YARN."""
    if "SPARK_YARN_STAGING_DIR" not in os.environ:
        return nullcontext()
    from pope_spark.engines.spark_start import yarn_application

    return yarn_application()


def _self_test(result_file: ResultFile) -> int:
    from pope_spark.self_test import run_self_test

    with _application():
        checks = run_self_test()
    result_file.write({"passed": True})
    print(f"Self-test passed: {', '.join(checks)}.")
    return 0


def _report(error: Exception, arguments: argparse.Namespace, result_file: ResultFile) -> int:
    from pope_spark.external_errors import cause_of, without_secrets

    if isinstance(error, PopeSparkError):
        status, message = error.exit_status, without_secrets(str(error))
        if status == 1 and error.__cause__ is not None:
            message += " --debug shows more."
    elif isinstance(error, ImportError):
        status, message = 1, f"A library cannot be imported: {cause_of(error)}\n{_IMPORT_REMEDY}"
    else:
        status, message = 1, f"{type(error).__name__}: {cause_of(error)}\n--debug shows where this happened."
    if "debug" in arguments:
        print(without_secrets("".join(traceback.format_exception(error))), end="", file=sys.stderr)
    _print_error(message)
    _store_error(result_file, message, status)
    if "json" in arguments:
        print(json.dumps({"error": message, "exit_status": status}))
    return status


def _store_error(result_file: ResultFile, message: str, status: int) -> None:
    from pope_spark.external_errors import without_secrets

    try:
        result_file.write({"error": without_secrets(message), "exit_status": status})
    except PopeSparkError as error:  # the first error decides the exit status
        _print_error(str(error))


def _print_error(message: str) -> None:
    from pope_spark.external_errors import without_secrets

    print("pope-spark: error:", "\n".join(map(printable, without_secrets(message).split("\n"))), file=sys.stderr)
