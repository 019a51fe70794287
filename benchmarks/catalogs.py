"""The suite `register`: the two ways into a catalog, each with a new Hive metastore."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Measurement, measure
from benchmarks.runner import Runner, print_row

IMAGES = 3_000_000
_REPOSITORY = Path(__file__).resolve().parent.parent
_TIMEOUT_SECONDS = 3600


def registered_tables(runner: Runner) -> None:
    title, source = f"narrow, {runner.scaled(IMAGES):,}", runner.data("narrow", IMAGES)
    managed = _build(source, "--output", "catalog:bench")
    print_row(title, "--output catalog:", managed)
    external = _build(source, "--output", "tables", "--register", "bench")
    if len({json.loads(each.stdout)["probes_fingerprint"] for each in (managed, external)}) != 1:
        raise AssertionError("--register and catalog: wrote different probes")
    print_row(title, "--register", external, f"{managed.seconds / external.seconds:.2f}x faster")


def _build(source: Path, *flags: str) -> Measurement:
    """Build in a new working folder, which is where Spark keeps its metastore and its warehouse."""
    command = [sys.executable, "-m", "pope_spark", "build", "--input", source, "--engine", "spark", "--json", *flags]
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        return measure(command, _TIMEOUT_SECONDS, {"PYTHONPATH": str(_REPOSITORY)}, Path(folder))
