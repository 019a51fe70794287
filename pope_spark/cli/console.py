"""Show progress and warnings on standard error: a spinner on a terminal, and plain log lines otherwise."""

import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from pope_spark.commands.shared.text import printable


class _PlainLogHandler(logging.StreamHandler):  # type: ignore[type-arg]
    def __init__(self) -> None:
        super().__init__(sys.stderr)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _SpinnerHandler(logging.Handler):
    def __init__(self) -> None:
        from rich.console import Console

        super().__init__()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._status = self._console.status("")

    def emit(self, record: logging.LogRecord) -> None:
        from rich.text import Text

        message = printable(record.getMessage())
        if hasattr(record, "stage_begins"):
            self._status.update(Text(message))
            self._status.start()
            return
        if hasattr(record, "stage_ends"):
            self._status.stop()
        if record.levelno >= logging.WARNING:
            self._console.print(f"Warning: {message}", style="yellow")
        else:
            self._console.print(message, style="dim")

    def close(self) -> None:
        self._status.stop()
        super().close()


@contextmanager
def showing_progress(debug: bool) -> Iterator[None]:
    logger = logging.getLogger("pope_spark")
    handler = _SpinnerHandler() if sys.stderr.isatty() and not debug else _PlainLogHandler()
    level, propagates = logger.level, logger.propagate
    logger.setLevel(logging.DEBUG if debug else logging.INFO)
    logger.propagate = False
    logger.addHandler(handler)
    # PySpark and Py4J log whole stack traces of errors that we go on to explain.
    silenced = [] if debug else [logging.getLogger(name) for name in ("", "py4j.clientserver", "py4j.java_gateway")]
    for other in silenced:
        other.disabled = True
    try:
        with closing(handler):
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagates
        for other in silenced:
            other.disabled = False
