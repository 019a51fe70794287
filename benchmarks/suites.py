"""The comparisons that docs/performance.md reports."""

from collections.abc import Callable
from pathlib import Path

import pope_spark
from benchmarks.catalogs import registered_tables
from benchmarks.curation import curation
from benchmarks.notebook import notebook_views
from benchmarks.runner import JobRun, Runner, print_row
from benchmarks.standalone import standalone

Suite = Callable[[Runner], None]
MILLION = 1_000_000
#: The peers take the first objects as positives, so the negatives can be compared only if we do too.
BUILD_LIKE_PEERS = ("build", "--positives", "first")
#: Each skewed or fragmented workload is compared with a uniform one, with about as many pairs and probes, or fewer.
BASELINE_OF_SHAPE = dict.fromkeys(("one-everywhere", "many-names", "split-rows", "one-file", "tiny-files"), "narrow")
BASELINE_OF_SHAPE["giants"] = "sparse"


def default_build(engine: str, shape: str, images: int) -> Suite:
    def suite(runner: Runner) -> None:
        title, source = _input(runner, shape, images)
        runner.floor(title, engine, source, runner.ours(title, engine, source, "build"))

    return suite


def peer(engine: str, shape: str, images: int, name: str, module: str) -> Suite:
    def suite(runner: Runner) -> None:
        title, source = _input(runner, shape, images)
        runner.peer(
            title,
            name,
            module,
            source,
            runner.ours(title, engine, source, *BUILD_LIKE_PEERS, compare_with_commit=False),
        )

    return suite


def through_delta_spark(runner: Runner) -> None:
    title, source = _input(runner, "narrow", MILLION)
    runner.ours(f"--writer delta-spark, {title}", "spark", source, "build", "--writer", "delta-spark")


def append_on_spark(runner: Runner) -> None:
    title, source = _input(runner, "narrow", 5 * MILLION)
    build = runner.ours(title, "spark", source, "build")
    new_images = runner.data("narrow", MILLION // 20, first=5 * MILLION)
    append = runner.ours("append 1% more", "spark", new_images, "build", "--append", continues=build)
    print_row("append 1% more", "against the build", None, _ratios(append, build))


def difficulty(runner: Runner) -> None:
    for shape in ("narrow", "wide"):
        title, source = _input(runner, shape, MILLION)
        plain = runner.ours(title, "sail", source, "build", compare_with_commit=False)
        title = f"--difficulty, {title}"
        scored = runner.ours(title, "sail", source, "build", "--difficulty", compare_with_commit=False)
        print_row(title, "against a plain build", None, _ratios(scored, plain))


def balanced_coverage(runner: Runner) -> None:
    title, source = _input(runner, "wide", MILLION)
    balanced = runner.ours(f"balanced, {title}", "sail", source, "build", "--strategies", "balanced")
    print_row(f"balanced, {title}", "", None, _coverage(balanced))


def wide_statistics(runner: Runner) -> None:
    title, source = _input(runner, "wide", MILLION)
    counted = runner.ours(f"stats, {title}", "sail", source, "stats")
    runner.peer(f"stats, {title}", "DuckDB", "duckdb_statistics", source, counted)


def matched_groups(runner: Runner) -> None:
    title, source = _input(runner, "boxed", MILLION)
    job_runs = {
        name: runner.ours(f"{name}, {title}", "sail", source, "build", "--strategies", name, compare_with_commit=False)
        for name in ("balanced", "count", "position", "count,position")
    }
    for name in list(job_runs)[1:]:
        print_row(f"{name}, {title}", "against balanced", None, _ratios(job_runs[name], job_runs["balanced"]))


def subsets(runner: Runner) -> None:
    title, source = _input(runner, "sourced", MILLION)
    plain = runner.ours(title, "sail", source, "build", compare_with_commit=False)
    title = f"20 subsets, {title}"
    divided = runner.ours(title, "sail", source, "build", "--stats-by", "site", compare_with_commit=False)
    print_row(title, "against a plain build", None, _ratios(divided, plain))


def facts(runner: Runner) -> None:
    job_runs, flags = [], ("--strategies", "fact", "--pairs-per-object", "all")
    for count in (MILLION, 10 * MILLION):
        title, source = _input(runner, "facts", count)
        job_runs.append(runner.ours(title, "sail", source, "build", *flags, compare_with_commit=False))
    print_row(title, "against a tenth of the facts", None, _ratios(job_runs[1], job_runs[0]))


def verify_and_export(runner: Runner) -> None:
    title, source = _input(runner, "narrow", MILLION)
    tables = "--json", "--tables", runner.ours(title, "sail", source, "build", compare_with_commit=False).output
    runner.command(
        f"verify, {title}", "pope-spark on sail", "verify", *tables, "--annotations", source, "--engine", "sail"
    )
    runner.command(f"export, {title}", "pope-spark", "export", *tables, "--to", "pope", "--output", has_output=True)


def huge(engine: str) -> Suite:
    def suite(runner: Runner) -> None:
        title, source = _input(runner, "narrow", 100 * MILLION)
        runner.ours(title, engine, source, "build", compare_with_commit=False)

    return suite


def workers(runner: Runner) -> None:
    title, source = _input(runner, "narrow", 10 * MILLION)
    job_runs = []
    for count in (1, 2):
        with standalone(count) as master:
            job_runs.append(
                runner.ours(
                    f"{title}, {count} worker(s)",
                    "spark",
                    source,
                    "build",
                    "--master",
                    master,
                    compare_with_commit=False,
                )
            )
    print_row(
        title,
        "two workers against one",
        None,
        f"{job_runs[0].measured.seconds / job_runs[1].measured.seconds:.2f}x faster",
    )


def growth(engine: str) -> Suite:
    def suite(runner: Runner) -> None:
        title, source = _input(runner, "narrow", MILLION)
        large_title, large_source = _input(runner, "narrow", 10 * MILLION)
        small = runner.ours(title, engine, source, "build", compare_with_commit=False)
        large = runner.ours(large_title, engine, large_source, "build", compare_with_commit=False)
        print_row(large_title, "against a tenth of the images", None, _ratios(large, small))
        if engine == "sail":
            for job_run, path in ((small, source), (large, large_source)):
                verify_title = f"verify, {job_run.result['counts']['images']:,}"
                flags = "--tables", job_run.output, "--annotations", path, "--engine", engine
                runner.command(verify_title, "pope-spark on sail", "verify", *flags, compare_with_commit=False)
        new_images = runner.data("narrow", MILLION // 10, first=10 * MILLION)
        append = runner.ours("append 1% more", engine, new_images, "build", "--append", continues=large)
        print_row("append 1% more", "against the build", None, _ratios(append, large))

    return suite


def shapes(runner: Runner) -> None:
    uniform = {}
    for shape in dict.fromkeys(BASELINE_OF_SHAPE.values()):
        title, source = _input(runner, shape, MILLION)
        uniform[shape] = runner.ours(title, "sail", source, "build")
    for shape, baseline in BASELINE_OF_SHAPE.items():
        title, source = _input(runner, shape, MILLION)
        ours = runner.ours(title, "sail", source, "build")
        runner.check_exact(source, ours)
        print_row(title, f"against {baseline}", None, f"{_ratios(ours, uniform[baseline])}; exact")


def own_input(runner: Runner, source: Path) -> None:
    on_sail = runner.ours(source.name, "sail", source, *BUILD_LIKE_PEERS)
    runner.floor(source.name, "sail", source, on_sail)
    runner.peer(source.name, "plain Python", "plain_python", source, on_sail)
    counted = runner.ours(f"stats, {source.name}", "sail", source, "stats")
    runner.peer(f"stats, {source.name}", "DuckDB", "duckdb_statistics", source, counted)
    on_spark = runner.ours(source.name, "spark", source, *BUILD_LIKE_PEERS)
    runner.floor(source.name, "spark", source, on_spark)
    runner.peer(source.name, "plain PySpark", "plain_pyspark", source, on_spark)


def _input(runner: Runner, shape: str, images: int) -> tuple[str, Path]:
    return f"{shape}, {runner.scaled(images):,}", runner.data(shape, images)


def _ratios(job_run: JobRun, baseline: JobRun) -> str:
    measured, base = job_run.measured, baseline.measured
    return f"{measured.seconds / base.seconds:.2f}x the time, {measured.peak_bytes / base.peak_bytes:.2f}x the memory"


def _coverage(balanced: JobRun) -> str:
    run = pope_spark.open_run(balanced.output)
    common = {each["object"] for each in run.arrow("frequencies").to_pylist() if each["image_count"] >= 200}
    covered = common & set(run.arrow("probes", ["object"])["object"].unique().to_pylist())
    return f"covers {len(covered):,} of the {len(common):,} names in 200 images or more"


SUITES: dict[str, Suite] = {
    "sail-narrow": default_build("sail", "narrow", MILLION),
    "sail-wide": default_build("sail", "wide", MILLION),
    "sail-small": default_build("sail", "narrow", 500),
    "spark-narrow": default_build("spark", "narrow", 5 * MILLION),
    "spark-wide": default_build("spark", "wide", MILLION),
    "spark-small": default_build("spark", "narrow", 500),
    "delta-spark": through_delta_spark,
    "register": registered_tables,
    "append-spark": append_on_spark,
    "difficulty": difficulty,
    "plain-python": peer("sail", "narrow", MILLION, "plain Python", "plain_python"),
    "plain-pyspark": peer("spark", "narrow", 5 * MILLION, "plain PySpark", "plain_pyspark"),
    "plain-pyspark-small": peer("spark", "narrow", MILLION // 4, "plain PySpark", "plain_pyspark"),
    "duckdb": wide_statistics,
    "balanced": balanced_coverage,
    "couples": matched_groups,
    "subsets": subsets,
    "facts": facts,
    "after-a-build": verify_and_export,
    "curate": curation,
    "notebook": notebook_views,
    "growth-sail": growth("sail"),
    "growth-spark": growth("spark"),
    "shapes": shapes,
    "workers": workers,
    "huge-sail": huge("sail"),
    "huge-spark": huge("spark"),
}
