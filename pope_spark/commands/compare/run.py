"""The `compare` command: compare two models' stored scores, and optionally fail if F1 dropped or CHAIR rose."""

from pope_spark.captions.comparison import compare_captions
from pope_spark.captions.stored import require_any_scores
from pope_spark.commands.compare.options import CompareOptions
from pope_spark.commands.shared.public import command
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.results import CompareResult
from pope_spark.scoring.catalogue import chosen_names, chosen_sets, set_names
from pope_spark.scoring.comparison import compare_scores
from pope_spark.scoring.gate import Pairing, Side
from pope_spark.scoring.repeats import check_over
from pope_spark.scoring.rescoring import no_slice_error
from pope_spark.scoring.store import Score

_SAME_QUESTIONS = "Score both with the same --questions."
_SAME_IMAGES = "Score captions of the same images, with the same annotations, words and --parser."


@command(CompareOptions)
def compare(options: CompareOptions) -> CompareResult:
    of_questions, of_captions = require_any_scores(Location.parse(options.scores))
    scores: list[Score] = [*of_questions, *of_captions]
    base, new = (Side.named(name.strip(), scores) for name in (options.base, options.new))
    if not any(base.own(kind) and new.own(kind) for kind in (of_questions, of_captions)):
        raise InputError(
            f"Of {base.name} and {new.name}, one was scored only on questions, and the other only on captions.\n"
            "Run `score` for both, or `chair` for both."
        )
    own = [*base.own(scores), *new.own(scores)]
    check_over(own, options.over)
    chosen_names(
        options.strategies or (), dict.fromkeys(name for each in own for name in each.strategies), "--strategies"
    )
    names, is_gate = chosen_sets(set_names(scores), options.datasets), options.max_drop is not None
    pairing = Pairing(base, new, names, options.over, options.strategies, is_gate)
    question_pairs, uncompared = pairing.pair(of_questions, _SAME_QUESTIONS)
    caption_pairs, uncompared_captions = pairing.pair(of_captions, _SAME_IMAGES)
    uncompared += uncompared_captions
    lacks_a_set = any(each["required"] for each in uncompared)
    if not (question_pairs or caption_pairs or (is_gate and lacks_a_set)):
        raise InputError(f"{base.name} and {new.name} have none of the chosen sets or strategies in common.")

    max_drop, allow_unlike = options.max_drop, options.allow_unlike
    sets = [compare_scores(pair, options.by, options.max_flips, max_drop, allow_unlike) for pair in question_pairs]
    if options.by is not None and not any("slices" in each for each in sets):
        raise no_slice_error(options.by, own)
    chair_sets = [compare_captions(pair, max_drop, allow_unlike) for pair in caption_pairs]
    passed = not lacks_a_set and all(each["passed"] for each in sets) and all(each["passed"] for each in chair_sets)
    result: CompareResult = {
        "max_drop": options.max_drop,
        "passed": None if options.max_drop is None else passed,
        "sets": sets,
        "uncompared_sets": uncompared,
    }
    if chair_sets:
        result["chair_sets"] = chair_sets
    return result
