"""The `compare` command: compare two models' stored scores, and optionally fail if F1 dropped or CHAIR rose."""

from collections.abc import Sequence

from pope_spark.captions.comparison import compare_captions
from pope_spark.captions.stored import require_any_scores
from pope_spark.commands.compare.options import CompareOptions
from pope_spark.commands.shared.public import command
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.results import ChairComparison, CompareResult, UncomparedSet
from pope_spark.scoring.catalogue import Score, set_names
from pope_spark.scoring.comparison import change_of
from pope_spark.scoring.gate import Side, compare_models, uncompared_set


@command(CompareOptions)
def compare(options: CompareOptions) -> CompareResult:
    of_questions, of_captions = require_any_scores(Location.parse(options.scores))
    everything: list[Score] = [*of_questions, *of_captions]
    base, new = Side.named(options.base.strip(), everything), Side.named(options.new.strip(), everything)

    def both_have(scores: Sequence[Score]) -> bool:
        return all(any(side.name in (score.model, score.id) for score in scores) for side in (base, new))

    if not both_have(of_questions) and not both_have(of_captions):
        raise InputError(
            f"Of {base.name} and {new.name}, one was scored only on questions, and the other only on captions.\n"
            "Run `score` for both, or `chair` for both."
        )
    if not both_have(of_captions):
        result = compare_models(of_questions, base.name, new.name, options.max_flips, options.max_drop)
        result["uncompared_sets"] += _one_sided_sets(of_captions, base, new)
        return result

    chair_sets, uncompared = compare_captions(of_captions, base.name, new.name, options.max_drop)
    if both_have(of_questions):
        result = compare_models(of_questions, base.name, new.name, options.max_flips, options.max_drop)
    else:
        result = _without_questions(chair_sets[-1], options.max_drop)
        uncompared += _one_sided_sets(of_questions, base, new)
    result["chair_sets"] = chair_sets
    result["uncompared_sets"] += uncompared
    result["passed"] = result["passed"] and all(each["passed"] for each in chair_sets)
    return result


def _one_sided_sets(scores: Sequence[Score], base: Side[Score], new: Side[Score]) -> list[UncomparedSet]:
    """Report the sets of a kind of score that only one of the models has."""
    if base.is_one_score or new.is_one_score:
        return []
    return [
        uncompared_set(key, name, f"{(new if key in base.scores else base).name} has no score on it")
        for key, name in set_names(scores).items()
        if key in base.scores or key in new.scores
    ]


def _without_questions(last: ChairComparison, max_drop: float | None) -> CompareResult:
    """Return a result that has every field, since programs that read it rely on them."""
    undefined = change_of(None, None, None)
    return {
        "dataset": last["dataset"],
        "corrected": False,
        "labelled_by": last["labelled_by"],
        "base": last["base"],
        "new": last["new"],
        "parser": last["parser"],
        "questions_fingerprint": last["fingerprint"],
        "strategies": {},
        "pooled": {
            "n": 0,
            "f1": undefined,
            "yes_ratio": undefined,
            "false_yes_rate": undefined,
            "pair_accuracy": undefined,
            "fixed": 0,
            "broken": 0,
        },
        "mean_f1": undefined,
        "flipped": [],
        "failed_strategies": [],
        "max_drop": max_drop,
        "passed": last["passed"],
        "sets": [],
        "uncompared_sets": [],
    }
