"""`pope-spark export`."""

from typing import Any

from pope_spark.cli.command import Command, Option
from pope_spark.cli.common_options import MATCH_IMAGES, RUN, TABLES
from pope_spark.cli.text import printable, table

FORMATS = ("pope", "llava", "lmms-eval", "vlmevalkit", "sft", "parquet")


def _render(result: dict[str, Any]) -> str:
    lines = [table(("strategy", "questions"), result["strategies"].items()), ""]
    if excluded := result["excluded_images"]:
        lines.append(f"Excluded {excluded['matched']:,} of the {excluded['listed']:,} listed images.")
    if result["balanced_left_out"]:
        lines.append(f"Left out {result['balanced_left_out']:,} balanced questions, to keep only whole pairs.")
    lines.append(f"Wrote {result['questions']:,} questions of run {result['run']} to {printable(result['output'])}:")
    return "\n".join([*lines, *(f"  {name}" for name in result["files"])])


COMMANDS = (
    Command(
        "export",
        "write question files for a harness, or training data",
        (
            TABLES,
            Option("to", "the format", choices=FORMATS, required=True),
            Option("output", "a new or empty folder, or an earlier export to replace", "path", "DIR", required=True),
            RUN,
            Option("dataset", "the prefix of file and task names (default: coco)", metavar="NAME"),
            Option("strategies", "export only these (default: all that were built)", "list", "A,B"),
            Option("num-images", "export a seeded choice of this many images (default: all)", "int", "N"),
            Option("seed", "seeds the order, --num-images and --holdout (default: 0)", "int", "N"),
            Option("image-root", "the pictures' folder; each picture must be there", "path", "DIR"),
            Option("image-pattern", "a picture's file name, such as '{image}.jpg' (default: the id)", metavar="TEXT"),
            Option("exclude-images", "leave out the images of this list of ids, or question file", "path", "FILE"),
            MATCH_IMAGES,
            Option("holdout", "with --to sft, the share of images for holdout.jsonl, such as 0.1", "float", "SHARE"),
        ),
        _render,
    ),
)
