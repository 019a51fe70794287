"""The stages of a job. They go to the log, which the command line shows, and in Jupyter to a bar."""

import html
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

log = logging.getLogger("pope_spark")


class _NotebookBar:
    """Jupyter redraws it in place. It needs no widgets, so it shows in every front end."""

    display: Any = None

    def show(self, title: str, share: float | None = None) -> None:
        value = "" if share is None else f' value="{share:.3f}"'
        content = {"text/html": f"<progress{value}></progress> {html.escape(title)}", "text/plain": title}
        if self.display is None:
            self.display = sys.modules["IPython.display"].display(content, raw=True, display_id=True)
        else:
            self.display.update(content, raw=True)


_bar: ContextVar[_NotebookBar | None] = ContextVar("bar", default=None)


@contextmanager
def stage(title: str) -> Iterator[None]:
    started = time.monotonic()
    log.info("%s ...", title, extra={"stage_begins": title})
    if bar := _bar.get():
        bar.show(title)
    yield
    log.info("%s: done in %.1f s", title, time.monotonic() - started, extra={"stage_ends": title})


@contextmanager
def notebook_progress() -> Iterator[None]:
    in_kernel = "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    bar, started, share = _NotebookBar(), time.monotonic(), 0
    before = _bar.set(bar if in_kernel else None)
    try:
        yield
        share = 1
    finally:
        _bar.reset(before)
        if bar.display:
            bar.show(f"{'Done in' if share else 'Stopped after'} {time.monotonic() - started:.1f} s", share)


@contextmanager
def counting(title: str, total: int) -> Iterator[Callable[[], None]]:
    """A stage of so many steps, which shows how far it is and how fast it goes. Call what it yields for each step."""
    started = shown = time.monotonic()
    done, pause = 0, 0.5 if sys.stderr.isatty() or _bar.get() else 30

    def advance() -> None:
        nonlocal done, shown
        done += 1
        if (now := time.monotonic()) - shown >= pause:
            shown, text = now, f"{title}: {done:,} of {total:,}, {done / (now - started):,.1f} a second"
            filled = 20 * done // total
            log.info("[%s%s] %s", "#" * filled, "-" * (20 - filled), text, extra={"stage_begins": title})
            if bar := _bar.get():
                bar.show(text, done / total)

    with stage(title):
        yield advance
