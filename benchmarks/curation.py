"""The suite `curate`: large, capped and balanced sets, each beside the build that it is chosen from."""

import shutil

from benchmarks.runner import JobRun, Runner, print_row

IMAGES, WIDE_IMAGES, QUESTIONS = 3_000_000, 300_000, 10_000_000
SPLITS = "train=0.8,val=0.1,test=0.1"


def curation(runner: Runner) -> None:
    size = runner.scaled(QUESTIONS) // 20 * 2
    narrow = [["--size", 10 * size], ["--max-per-object", 1000], ["--size", size], ["--size", size, "--balance"]]
    _build_and_curate(runner, "narrow", IMAGES, narrow)
    _build_and_curate(runner, "wide", WIDE_IMAGES, [["--balance"]])


def _build_and_curate(runner: Runner, shape: str, images: int, requests: list[list[object]]) -> None:
    title = f"{shape}, {runner.scaled(images):,} images"
    source = runner.data(shape, images)
    build = runner.ours(title, "sail", source, "build", "--splits", SPLITS, compare_with_commit=False)
    for options in requests:
        name = " ".join(map(str, ["curate", *options]))
        arguments = ["curate", "--tables", build.output, *options, "--engine", "sail", "--json", "--output"]
        curated = runner.command(title, name, *arguments, has_output=True, compare_with_commit=False)
        if "--balance" in options and set(curated.result["name_only_ceiling"].values()) != {0.5}:
            raise AssertionError(f"{name} chose a set that is not balanced")
        print_row(title, name, None, f"{curated.result['questions']:,} questions; {_ratios(curated, build)}")
        shutil.rmtree(curated.output)
    shutil.rmtree(build.output)


def _ratios(curated: JobRun, build: JobRun) -> str:
    ours, theirs = curated.measured, build.measured
    return (
        f"{ours.seconds / theirs.seconds:.2f}x the build's time, {ours.core_seconds / theirs.core_seconds:.2f}x its CPU"
    )
