"""Runs contenders as whole processes, and prints each as a row of a Markdown table."""

import itertools
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import spark_events
from benchmarks.agreement import check_agreement
from benchmarks.measure import Measurement, measure
from benchmarks.workloads import workload

_REPOSITORY = Path(__file__).resolve().parent.parent
#: A busy neighbour distorts a short run the most, so those are repeated, and the fastest counts.
SHORT_SECONDS = 30


@dataclass(frozen=True)
class Entry:
    measured: Measurement
    output: Path

    @property
    def result(self) -> Any:
        return json.loads(self.measured.stdout)


class Contest:
    def __init__(self, folder: Path, scale: float, timeout: float, repeats: int) -> None:
        self._folder, self._scale, self._timeout, self._repeats = folder, scale, timeout, repeats
        self._numbers = itertools.count()
        self.clear()

    def clear(self) -> None:
        shutil.rmtree(self._folder / "outputs", ignore_errors=True)

    def scaled(self, images: int) -> int:
        return max(min(images, 500), int(images * self._scale))

    def data(self, shape: str, images: int, first: int = 0) -> Path:
        return workload(self._folder / "workloads", shape, self.scaled(images), first)

    def ours(self, work: str, engine: str, source: Path, *words: object, output: Path | None = None) -> Entry:
        """`words` start with the command. A job on an existing `output` cannot be repeated."""
        is_new = output is None
        output = output or self._new_output()
        arguments = [*words, "--input", source, "--output", output, "--engine", engine, "--json"]
        events = self._new_output()

        def run() -> Measurement:
            shutil.rmtree(events, ignore_errors=True)
            return self._run("pope_spark", *arguments, **spark_events.logging_to(events))

        entry = Entry(self._fastest(run, output) if is_new else run(), output)
        moved = ""
        if engine == "spark" and not entry.measured.timed_out:
            shuffled, written = (total / entry.result["counts"]["images"] for total in spark_events.bytes_moved(events))
            moved = f"{shuffled:,.0f} bytes shuffled and {written:,.0f} written for each image"
        row(work, f"pope-spark on {engine}", entry.measured, moved)
        return entry

    def peer(self, work: str, name: str, module: str, source: Path, ours: Entry) -> None:
        output = self._new_output()
        measured = self._fastest(lambda: self._run(f"benchmarks.peers.{module}", source, output), output)
        agreement = "stopped" if measured.timed_out else f"{', '.join(check_agreement(ours.output, output))} agree"
        bound = "at least " if measured.timed_out else ""
        row(
            work,
            name,
            measured,
            f"pope-spark is {bound}{measured.seconds / ours.measured.seconds:.1f}x faster; {agreement}",
        )

    def floor(self, work: str, engine: str, ours: Entry, copy: bool = True) -> None:
        output, build = self._new_output(), [ours.output] if copy else []
        measured = self._fastest(lambda: self._run("benchmarks.peers.floor", engine, output, *build), output)
        ratio = f"pope-spark takes {ours.measured.seconds / measured.seconds:.2f}x as long"
        row(work, "floor" if copy else "start, and write one row", measured, ratio)

    def check_exact(self, source: Path, ours: Entry) -> None:
        """The statistics against DuckDB's, and the labels against the annotations."""
        output = self._new_output()
        self._run("benchmarks.peers.duckdb_statistics", source, output)
        check_agreement(ours.output, output)
        self._run("pope_spark", "verify", "--tables", ours.output, "--annotations", source)

    def _fastest(self, run: Callable[[], Measurement], output: Path) -> Measurement:
        runs = [run()]
        while len(runs) < self._repeats and runs[0].seconds < SHORT_SECONDS:
            shutil.rmtree(output, ignore_errors=True)
            runs.append(run())
        return min(runs, key=lambda each: each.seconds)

    def _run(self, module: str, *arguments: object, **environment: str) -> Measurement:
        environment["PYTHONPATH"] = str(_REPOSITORY)
        return measure([sys.executable, "-m", module, *arguments], self._timeout, environment)

    def _new_output(self) -> Path:
        return self._folder / "outputs" / str(next(self._numbers))


def header() -> None:
    print("| Work | Contender | Seconds | Peak GB | Ratio |\n| --- | --- | ---: | ---: | --- |")


def row(work: str, contender: str, measured: Measurement | None, ratio: str = "") -> None:
    figures = (
        f"{'>' * measured.timed_out}{measured.seconds:.1f} | {measured.peak_bytes / 1e9:.2f}" if measured else " | "
    )
    print(f"| {work} | {contender} | {figures} | {ratio} |", flush=True)
