"""The suite `notebook`: `show` and `explain` on a large run, against loading its `probes` into pandas.

A kernel has its libraries loaded, so the calls are timed inside one process. Each opens the run anew.
"""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

import pope_spark
from benchmarks.runner import Runner, print_row

_REPEATS = 3


def notebook_views(runner: Runner) -> None:
    for shape in ("narrow", "unordered"):
        title = f"{shape}, {runner.scaled(1_000_000):,}"
        build = runner.ours(title, "sail", runner.data(shape, 1_000_000), "build", compare_with_commit=False)
        _compare(title, build.output)


def _compare(title: str, tables: Path) -> None:
    pictures = tables.with_name(f"{tables.name}-pictures")
    images = pope_spark.open_run(tables).show().images
    _write_pictures(pictures, images)
    calls: dict[str, Callable[[], object]] = {
        'pandas("probes")': lambda: pope_spark.open_run(tables).pandas("probes"),
        "show": lambda: pope_spark.open_run(tables).show(pictures)._repr_html_(),
        "explain": lambda: pope_spark.open_run(tables).explain(images[0]),
        'pandas("probes", image=...)': lambda: pope_spark.open_run(tables).pandas("probes", image=images[0]),
    }
    rounds = [[_seconds(call) for call in calls.values()] for _ in range(_REPEATS)]
    fastest = np.min(rounds, axis=0)
    for name, (seconds, core_seconds) in zip(calls, fastest, strict=True):
        time_ratio, cpu_ratio = (seconds, core_seconds) / fastest[0]
        print_row(title, name, None, f"{seconds:.2f} s; {time_ratio:.3f}x the load's time, {cpu_ratio:.3f}x its CPU")


def _write_pictures(folder: Path, images: list[str]) -> None:
    """Write noise of the size of COCO's photographs, which takes longer to decode than they do."""
    folder.mkdir()
    for image in images:
        Image.fromarray(np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype=np.uint8)).save(folder / image)


def _seconds(call: Callable[[], object]) -> tuple[float, float]:
    started, cpu_started = time.perf_counter(), time.process_time()
    result = call()
    elapsed = time.perf_counter() - started, time.process_time() - cpu_started
    del result  # freeing it is no part of the call
    return elapsed
