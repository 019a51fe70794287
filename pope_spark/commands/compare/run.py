"""The `compare` command: compare two models' stored scores, and optionally fail if F1 dropped or CHAIR rose."""

from pope_spark.captions.comparison import compare_captions
from pope_spark.captions.stored import require_any_scores
from pope_spark.commands.compare.options import CompareOptions
from pope_spark.commands.shared.public import command
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.results import CompareResult
from pope_spark.scoring.comparison import compare_scores
from pope_spark.scoring.gate import Side, pair_scores

_SAME_QUESTIONS = "Score both with the same --questions."
_SAME_IMAGES = "Score captions of the same images, with the same annotations, words and --parser."


@command(CompareOptions)
def compare(options: CompareOptions) -> CompareResult:
    of_questions, of_captions = require_any_scores(Location.parse(options.scores))
    base, new = (Side.named(name.strip(), [*of_questions, *of_captions]) for name in (options.base, options.new))
    if not any(base.own(scores) and new.own(scores) for scores in (of_questions, of_captions)):
        raise InputError(
            f"Of {base.name} and {new.name}, one was scored only on questions, and the other only on captions.\n"
            "Run `score` for both, or `chair` for both."
        )
    question_pairs, uncompared_questions = pair_scores(of_questions, base, new, _SAME_QUESTIONS)
    caption_pairs, uncompared_captions = pair_scores(of_captions, base, new, _SAME_IMAGES)
    sets = [compare_scores(*pair, options.max_flips, options.max_drop) for pair in question_pairs]
    chair_sets = [compare_captions(*pair, options.max_drop) for pair in caption_pairs]
    passed = all(each["passed"] for each in sets) and all(each["passed"] for each in chair_sets)
    result: CompareResult = {
        "max_drop": options.max_drop,
        "passed": None if options.max_drop is None else passed,
        "sets": sets,
        "uncompared_sets": uncompared_questions + uncompared_captions,
    }
    if chair_sets:
        result["chair_sets"] = chair_sets
    return result
