"""Compare two models' stored CHAIR scores."""

from fractions import Fraction
from typing import Any, cast

from pope_spark.captions.metrics import resampled_metrics
from pope_spark.captions.stored import StoredChairScore, warn_of_few_images
from pope_spark.results import ChairComparison, Change
from pope_spark.scoring.comparison import change_of, exact_mean
from pope_spark.scoring.gate import Pair
from pope_spark.scoring.made_with import unlike_settings

#: The numerator and the denominator of each gated metric, among the fields of the result.
_GATED = {"chair_s": ("hallucinating_captions", "captions"), "chair_i": ("hallucinated_mentions", "mentions")}


def compare_captions(pair: Pair[StoredChairScore], max_rise: float | None, allow_unlike: bool) -> ChairComparison:
    """Return each metric's change, with paired intervals. Unlike settings fail a gate unless `allow_unlike`."""
    new, base_count = pair.new.latest, len(pair.base.scores)
    warn_of_few_images(pair.dataset, new.result["images"])
    results = [cast(dict[str, Any], score.result) for score in pair.scores]
    resamples = [resampled_metrics(score.judgements()) for score in pair.scores]

    def change(name: str) -> Change:
        resampled = [each[name] for each in resamples] if name in resamples[0] else None
        return change_of([result[name] for result in results], base_count, resampled)

    def has_risen(part: str, whole: str) -> bool:
        """Captions that mention nothing leave CHAIRi undefined, which fails too."""
        fractions = [(result[part], result[whole]) for result in results]
        before, after = exact_mean(fractions[:base_count]), exact_mean(fractions[base_count:])
        return before is None or after is None or after - before > Fraction(str(max_rise))

    failed = [] if max_rise is None else [name for name, fields in _GATED.items() if has_risen(*fields)]
    unlike = unlike_settings(pair.scores)
    return {
        "dataset": pair.dataset,
        "labelled_by": sorted({model for score in pair.scores for model in score.labelled_by}),
        "base": pair.base.name,
        "new": pair.new.name,
        "parser": new.parser,
        "fingerprint": new.fingerprint,
        "chair_s": change("chair_s"),
        "chair_i": change("chair_i"),
        "recall": change("recall"),
        "mean_length": change("mean_length"),
        "unlike_settings": unlike,
        "failed_metrics": failed,
        "passed": None if max_rise is None else not failed and (allow_unlike or not unlike),
    }
