"""`pope-spark build` and `pope-spark stats`."""

from pope_spark.cli.command import Command, Option
from pope_spark.cli.common_options import ENGINE_OPTIONS, INPUT, LIMIT_OPTIONS, MATCH_IMAGES
from pope_spark.cli.read_options import READ_OPTIONS
from pope_spark.cli.run_summary import render_run
from pope_spark.rules.settings import CHOICES

_OUTPUT = Option("output", "the folder for the Delta tables", "path", "DIR", required=True)
_SAMPLING = (
    Option("strategies", "any of random, popular, adversarial and balanced (default: the first three)", "list"),
    Option("pairs-per-image", "yes/no pairs for each image and classic strategy (default: 3)", "int", "K"),
    Option("min-objects", "skip an image with fewer objects (default: K)", "int", "M"),
    Option("pairs-per-object", "the most balanced pairs for an object, or `all` (default: 100)", metavar="N"),
    Option("num-images", "probe a seeded choice of this many images (default: all)", "int"),
    Option("exclude-images", "a list of ids, or a question file: these images get no probes", "path", "FILE"),
    Option("seed", "the same seed picks the same objects (default: 0)", "int"),
    Option("positives", "`first` takes them in listed order (default: seeded)", choices=CHOICES["positives"]),
    Option(
        "negatives", "`verified` asks only about verified absences (default: by format)", choices=CHOICES["negatives"]
    ),
    Option("stats-scope", "`chosen` counts only the chosen images (default: all)", choices=CHOICES["stats_scope"]),
    Option("on-exhausted", "when an image has too few negatives (default: fail)", choices=CHOICES["on_exhausted"]),
    Option("template", 'the question (default: "Is there a {object} in the image?")'),
    Option("wording", "`plain` chooses only between a and an (default: natural)", choices=CHOICES["wording"]),
    Option("phrases", "rows of name and phrase, such as: scissors,any scissors", "path", "FILE"),
    Option("append", "add probes for new images to the last run, with its statistics", "switch"),
    Option("stats-from", "sample with the statistics in this folder", "path", "DIR"),
    Option("run", "the run of --stats-from to use (default: its last)", metavar="ID"),
)
_COUNTING = (
    Option("synonyms", "rows of alias and name, to merge", "path", "FILE"),
    Option("hierarchy", "rows of child and parent, or Open Images' JSON", "path", "FILE"),
    Option("corrections", "rows of image, object and label, which override the annotations", "path", "FILE"),
    MATCH_IMAGES,
    Option("exclude-objects", "a list of names to drop from the vocabulary", "path", "FILE"),
    Option("min-frequency", "drop names that fewer images hold (default: 0)", "int"),
    Option("max-rank", "store only the top N of each co-occurrence ranking (default: all)", "int"),
)
_REST = (*_COUNTING, *READ_OPTIONS, *LIMIT_OPTIONS, *ENGINE_OPTIONS)

COMMANDS = (
    Command("build", "compute statistics and write probes", (INPUT, _OUTPUT, *_SAMPLING, *_REST), render_run),
    Command("stats", "compute the statistics alone", (INPUT, _OUTPUT, *_REST), render_run),
)
