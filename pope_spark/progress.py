"""Stages of a job, announced through `logging`. The command line turns them into a spinner on a terminal."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("pope_spark")


@contextmanager
def stage(title: str) -> Iterator[None]:
    started = time.monotonic()
    log.info("%s ...", title, extra={"stage_begins": title})
    yield
    log.info("%s: done in %.1f s", title, time.monotonic() - started, extra={"stage_ends": title})
