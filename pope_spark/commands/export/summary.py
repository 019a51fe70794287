"""The summary of `export`."""

import re
from collections import Counter

from pope_spark.commands.shared.text import counted, printable, table
from pope_spark.results.export import LEFT_OUT_CAUSES, ExportResult


def summarize(result: ExportResult) -> str:
    lines = [table(("strategy", "questions"), result["strategies"].items()), ""]
    if splits := result.get("splits"):
        lines += [table(("split", "questions"), splits.items()), ""]
    if excluded := result["excluded_images"]:
        lines.append(f"Excluded {excluded['matched']:,} of the {counted(excluded['listed'], 'listed image')}.")
    if models := result.get("labelled_by"):
        lines.append(f"The questions are model-labelled, by {', '.join(models)}.")
    if result["split"]:
        lines.append(f"Exported only the split {printable(result['split'])}. --split all takes every split.")
    if images := result["benchmark_images_left_out"]:
        lines.append(f"Left out {images:,} of the POPE benchmark's images. --keep-benchmark-images keeps them.")
    if result["left_out"]:
        causes = [(LEFT_OUT_CAUSES[cause], count) for cause, count in result["left_out"].items()]
        lines += [table(("left out", "questions"), causes), ""]
    lines.append(f"Wrote {result['questions']:,} questions of run {result['run']} to {printable(result['output'])}:")
    names = _with_shards_counted(result["files"]) if "shards" in result else result["files"]
    return "\n".join([*lines, *(f"  {name}" for name in names)])


def _with_shards_counted(files: list[str]) -> list[str]:
    patterns = Counter(re.sub(r"/part-\d+", "/part-*", name) for name in files)
    return [f"{name} ({count:,})" if "*" in name else name for name, count in patterns.items()]
