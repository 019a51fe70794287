"""The summary of `curate`."""

from pope_spark.commands.shared.text import counted, line, printable, some, table
from pope_spark.results.curate import CurateResult, Extension, LeftOutImages


def summarize(result: CurateResult) -> str:
    if result["unchanged"]:
        headline = f"Nothing written: run {result['run_id']} has the same source and settings."
    else:
        headline = f"Run {result['run_id']} finished on {result['engine']}."
    splits, ceilings = result["splits"], result["name_only_ceiling"]
    rows = [
        [strategy, questions, *(counts[strategy] for counts in splits.values()), ceilings[strategy]]
        for strategy, questions in result["strategies"].items()
    ]
    rows.append(["all", result["questions"], *(sum(counts.values()) for counts in splits.values()), ceilings["all"]])
    objects = (f"{name} {count / result['questions']:.1%}" for name, count in result["commonest_objects"].items())
    subsets = [f"{name} {count / result['questions']:.1%}" for name, count in result["subsets"].items()]
    return "\n".join(
        [
            headline,
            line("Source", f"run {result['source_run']}"),
            *_extension(result["extends"]),
            *_left_out(result["left_out"]),
            "",
            table(["strategy", "questions", *map(printable, splits), "name-only ceiling"], rows),
            "",
            *([line("Subsets", some(subsets))] if subsets else []),
            line("Objects", ", ".join(objects)),
            line("Tables", result["output"]),
        ]
    )


def _extension(earlier: Extension | None) -> list[str]:
    if earlier is None:
        return []
    causes = ", ".join(f"{cause.replace('_', ' ')}: {count:,}" for cause, count in earlier["dropped"].items() if count)
    dropped = f"{sum(earlier['dropped'].values()):,} dropped ({causes})" if causes else "none dropped"
    return [line("Extends", f"run {earlier['run_id']}: {earlier['kept']:,} questions kept, {dropped}")]


def _left_out(images: LeftOutImages) -> list[str]:
    causes = {
        "of the POPE benchmark (--keep-benchmark-images keeps them)": images["benchmark_images"],
        "that `remove` took out (--forget-removals allows them)": images["removed_images"],
        "of --exclude-images": images["excluded_images"],
    }
    return [line("Left out", f"{counted(count, 'image')} {cause}") for cause, count in causes.items() if count]
