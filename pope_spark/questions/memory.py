"""Warn of a set of questions that will not fit in memory. `score`, `review` and `ask` hold all of theirs."""

import os
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pope_spark.progress import log

#: The peak memory that one more question costs `score` or `ask`, and that one more stored answer costs `review`.
QUESTION_BYTES, STORED_ANSWER_BYTES = 300, 500
#: A container's limit, under version 2 and version 1 of Linux's control groups.
_LIMIT_FILES = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))

Batch = TypeVar("Batch", bound=Sized)


class MemoryCheck:
    """Counts the questions that a command is about to hold, and warns once if they become too many."""

    def __init__(self, bytes_each: int = QUESTION_BYTES) -> None:
        self._bytes_each, self._count, self._limit = bytes_each, 0, memory_limit()

    def add(self, count: int) -> None:
        self._count += count
        needed = self._count * self._bytes_each
        if self._limit is not None and needed > self._limit:
            log.warning(
                "This command holds every question in memory. %s of them need about %.1f GB, and there are %.1f GB. "
                "Use a smaller set, such as one strategy's, or a machine with more memory.",
                f"{self._count:,}",
                needed / 1e9,
                self._limit / 1e9,
            )
            self._limit = None

    def counting(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Add each batch as it is read, for a file that does not tell its number of rows in advance."""
        for batch in batches:
            self.add(len(batch))
            yield batch


def memory_limit() -> int | None:
    """Return the bytes of memory that this machine or container has, or None if the system does not tell."""
    if not hasattr(os, "sysconf"):
        return None
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in _LIMIT_FILES:
        with suppress(OSError, ValueError):  # the file is missing, or says "max"
            limits.append(int(file.read_text()))
    return min(limits)
