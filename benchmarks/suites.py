"""The comparisons that docs/performance.md reports."""

from collections.abc import Callable
from pathlib import Path

import pope_spark
from benchmarks.contest import Contest, Entry, row

MILLION = 1_000_000
#: The peers take the first objects as positives, so the negatives can be compared only if we do too.
BUILD_LIKE_PEERS = ("build", "--positives", "first")
#: Each odd shape, and the uniform input that it is held against, which never has more pairs or probes to speak of.
SHAPES = dict.fromkeys(("one-everywhere", "many-names", "split-rows", "one-file", "tiny-files"), "narrow")
SHAPES["giants"] = "sparse"


def sail(contest: Contest) -> None:
    work, source = _input(contest, "narrow", MILLION)
    ours = contest.ours(work, "sail", source, *BUILD_LIKE_PEERS)
    contest.floor(work, "sail", ours)
    contest.peer(work, "plain Python", "plain_python", source, ours)

    work, source = _input(contest, "wide", MILLION)
    ours = contest.ours(work, "sail", source, "build")
    contest.floor(work, "sail", ours)
    balanced = contest.ours(f"balanced, {work}", "sail", source, "build", "--strategies", "balanced")
    row(f"balanced, {work}", "against the default build", None, f"{_against(balanced, ours)}; {_coverage(balanced)}")
    counted = contest.ours(f"stats, {work}", "sail", source, "stats")
    contest.peer(f"stats, {work}", "DuckDB", "duckdb_statistics", source, counted)

    work, source = _input(contest, "narrow", 500)
    contest.floor(work, "sail", contest.ours(work, "sail", source, "build"), copy=False)


def spark_narrow(contest: Contest) -> None:
    work, source = _input(contest, "narrow", 5 * MILLION)
    ours = contest.ours(work, "spark", source, *BUILD_LIKE_PEERS)
    contest.floor(work, "spark", ours)
    contest.peer(work, "plain PySpark", "plain_pyspark", source, ours)


def spark_wide(contest: Contest) -> None:
    work, source = _input(contest, "wide", MILLION)
    contest.peer(work, "plain PySpark", "plain_pyspark", source, contest.ours(work, "spark", source, *BUILD_LIKE_PEERS))


def growth(engine: str) -> Callable[[Contest], None]:
    def suite(contest: Contest) -> None:
        (work, source), (large_work, large_source) = (
            _input(contest, "narrow", size) for size in (MILLION, 10 * MILLION)
        )
        small = contest.ours(work, engine, source, "build")
        large = contest.ours(large_work, engine, large_source, "build")
        row(large_work, "against a tenth of the images", None, _against(large, small))
        more = contest.data("narrow", MILLION // 10, first=10 * MILLION)
        append = contest.ours("append 1% more", engine, more, "build", "--append", output=large.output)
        row("append 1% more", "against the build", None, _against(append, large))

    return suite


def shapes(contest: Contest) -> None:
    uniform = {}
    for shape in dict.fromkeys(SHAPES.values()):
        work, source = _input(contest, shape, MILLION)
        uniform[shape] = contest.ours(work, "sail", source, "build")
    for shape, plain in SHAPES.items():
        work, source = _input(contest, shape, MILLION)
        ours = contest.ours(work, "sail", source, "build")
        contest.check_exact(source, ours)
        row(work, f"against {plain}", None, f"{_against(ours, uniform[plain])}; exact")


def own_input(contest: Contest, source: Path) -> None:
    on_sail = contest.ours(source.name, "sail", source, *BUILD_LIKE_PEERS)
    contest.floor(source.name, "sail", on_sail)
    contest.peer(source.name, "plain Python", "plain_python", source, on_sail)
    counted = contest.ours(f"stats, {source.name}", "sail", source, "stats")
    contest.peer(f"stats, {source.name}", "DuckDB", "duckdb_statistics", source, counted)
    on_spark = contest.ours(source.name, "spark", source, *BUILD_LIKE_PEERS)
    contest.floor(source.name, "spark", on_spark)
    contest.peer(source.name, "plain PySpark", "plain_pyspark", source, on_spark)


def _input(contest: Contest, shape: str, images: int) -> tuple[str, Path]:
    return f"{shape}, {contest.scaled(images):,}", contest.data(shape, images)


def _against(entry: Entry, baseline: Entry) -> str:
    measured, base = entry.measured, baseline.measured
    return f"{measured.seconds / base.seconds:.2f}x the time, {measured.peak_bytes / base.peak_bytes:.2f}x the memory"


def _coverage(balanced: Entry) -> str:
    run = pope_spark.open_run(balanced.output)
    common = {each["object"] for each in run.arrow("frequencies").to_pylist() if each["image_count"] >= 200}
    covered = common & set(run.arrow("probes", ["object"])["object"].unique().to_pylist())
    return f"covers {len(covered):,} of the {len(common):,} names in 200 images or more"


SUITES: dict[str, Callable[[Contest], None]] = {
    "sail": sail,
    "spark-narrow": spark_narrow,
    "spark-wide": spark_wide,
    "growth-sail": growth("sail"),
    "growth-spark": growth("spark"),
    "shapes": shapes,
}
