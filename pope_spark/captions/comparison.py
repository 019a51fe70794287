"""Compare two stored CHAIR scores."""

from fractions import Fraction

from pope_spark.captions.metrics import resampled_metrics
from pope_spark.captions.stored import StoredChairScore, warn_of_few_images
from pope_spark.results import ChairComparison, ChairResult
from pope_spark.scoring.comparison import change_of


def compare_captions(
    base: StoredChairScore, new: StoredChairScore, dataset: str, max_rise: float | None
) -> ChairComparison:
    """Return each metric's change, with paired intervals. The scores must share their `comparison_key`."""
    warn_of_few_images(dataset, new.result["images"])
    first, second = resampled_metrics(base.judgements()), resampled_metrics(new.judgements())
    before, after = base.result, new.result
    failed = [] if max_rise is None else _failed_metrics(before, after, max_rise)
    return {
        "dataset": dataset,
        "labelled_by": sorted({*base.labelled_by, *new.labelled_by}),
        "base": {"model": base.model, "score_id": base.id, "tags": base.tags},
        "new": {"model": new.model, "score_id": new.id, "tags": new.tags},
        "parser": new.parser,
        "fingerprint": after["fingerprint"],
        "chair_s": change_of(before["chair_s"], after["chair_s"], second["chair_s"] - first["chair_s"]),
        "chair_i": change_of(before["chair_i"], after["chair_i"], second["chair_i"] - first["chair_i"]),
        "recall": change_of(before["recall"], after["recall"], second["recall"] - first["recall"]),
        "mean_length": change_of(before["mean_length"], after["mean_length"], None),
        "failed_metrics": failed,
        "passed": None if max_rise is None else not failed,
    }


def _failed_metrics(before: ChairResult, after: ChairResult, max_rise: float) -> list[str]:
    """Return the metrics that rose by more than `max_rise`, or are undefined because the captions mention nothing.

    The arithmetic is exact, so that a rise of exactly `max_rise` passes.
    """
    old, new = _exact_metrics(before), _exact_metrics(after)
    return [
        name
        for name in ("chair_s", "chair_i")
        if name not in old or name not in new or new[name] - old[name] > Fraction(str(max_rise))
    ]


def _exact_metrics(result: ChairResult) -> dict[str, Fraction]:
    metrics = {"chair_s": Fraction(result["hallucinating_captions"], result["captions"])}
    if result["mentions"]:
        metrics["chair_i"] = Fraction(result["hallucinated_mentions"], result["mentions"])
    return metrics
