"""Judge each caption's mentions, and compute CHAIR's metrics over all of them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pope_spark.captions.phrases import Mention, character_spans
from pope_spark.results.chair import ChairMetrics, HallucinatedObject
from pope_spark.rules.labels import Image
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.scoring.bootstrap import Floats, interval, resampled_counts

#: Each metric's numerator and denominator, among the counts of `Judgement.counts`.
RATIOS = {"chair_s": (1, 0), "chair_i": (3, 2), "recall": (5, 4)}
_COUNTS = 6
_OBJECTS_LISTED = 20


class JudgedMention(NamedTuple):
    object: str
    #: Offsets in characters.
    start: int
    end: int
    hallucinated: bool


@dataclass(frozen=True)
class Judgement:
    """One caption, judged against its image's labels."""

    image: str
    caption: str
    mentions: list[JudgedMention]
    #: How many objects the image has, and how many of those the caption mentions.
    true_objects: int
    recalled_objects: int

    @property
    def counts(self) -> tuple[int, ...]:
        wrong = sum(mention.hallucinated for mention in self.mentions)
        return 1, int(wrong > 0), len(self.mentions), wrong, self.true_objects, self.recalled_objects


def judge(
    caption: str,
    mentions: Sequence[Mention],
    labels: Image,
    verified: bool,
    names: Mapping[str, str],
    taxonomy: Taxonomy,
) -> Judgement:
    """Judge a caption. A mention is a hallucination exactly when its object could be a "no" probe of this image.

    A mention of an object that is not in `names` is left out, since the annotations say nothing of it.
    """
    mentions = [mention for mention in mentions if mention.object in names]
    judged, mentioned = [], set()
    for mention, (start, end) in zip(mentions, character_spans(caption, mentions), strict=True):
        key = str(mention.object)
        is_absent = key not in labels.barred and (key in labels.absent or not verified)
        judged.append(JudgedMention(names[key], start, end, is_absent))
        mentioned.add(key)
    recalled = (mentioned | taxonomy.above(mentioned)).intersection(labels.askable)
    return Judgement(labels.id, caption, judged, len(labels.askable), len(recalled))


def summarize(judgements: Sequence[Judgement]) -> ChairMetrics:
    totals = [int(total) for total in np.sum([each.counts for each in judgements], axis=0)]
    values = {name: totals[part] / totals[whole] if totals[whole] else None for name, (part, whole) in RATIOS.items()}
    resamples = resampled_metrics(judgements)
    return {
        "chair_s": totals[1] / totals[0],
        "chair_s_interval": interval(resamples["chair_s"]),
        "chair_i": values["chair_i"],
        "chair_i_interval": interval(resamples["chair_i"]),
        "recall": values["recall"],
        "recall_interval": interval(resamples["recall"]),
        "mean_length": sum(len(each.caption.split()) for each in judgements) / len(judgements),
        "images": len({each.image for each in judgements}),
        "captions": totals[0],
        "hallucinating_captions": totals[1],
        "mentions": totals[2],
        "hallucinated_mentions": totals[3],
        "hallucinated_objects": _most_hallucinated(judgements),
    }


def resampled_metrics(judgements: Sequence[Judgement]) -> dict[str, Floats]:
    """Return each metric in each resample of the images. Captions of the same images get the same resamples."""
    numbers = {image: number for number, image in enumerate(sorted({each.image for each in judgements}))}
    counts = np.array([each.counts for each in judgements]).ravel()
    image = np.repeat(np.repeat([numbers[each.image] for each in judgements], _COUNTS), counts)
    cell = np.repeat(np.tile(np.arange(_COUNTS), len(judgements)), counts)
    sums = resampled_counts(image, cell, _COUNTS)
    with np.errstate(invalid="ignore"):
        return {name: sums[:, part] / sums[:, whole] for name, (part, whole) in RATIOS.items()}


def _most_hallucinated(judgements: Iterable[Judgement]) -> list[HallucinatedObject]:
    mentions: Counter[str] = Counter()
    captions: Counter[str] = Counter()
    for judgement in judgements:
        wrong = [mention.object for mention in judgement.mentions if mention.hallucinated]
        mentions.update(wrong)
        captions.update(set(wrong))
    most_first = sorted(captions, key=lambda name: (-captions[name], -mentions[name], name))
    return [
        {"object": name, "captions": captions[name], "mentions": mentions[name]}
        for name in most_first[:_OBJECTS_LISTED]
    ]
