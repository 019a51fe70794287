"""Why each negative of an image was chosen, as far as the run's tables say.

They do not hold an image's objects. So they tell which names were passed over, and not why each of them was.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from pope_spark.errors import InputError
from pope_spark.kernels.pairs import qualified
from pope_spark.notebook.probes import probes_of_images
from pope_spark.registry import ABOUT_CLAIMS, CLASSIC, MATCHING, STRATEGIES
from pope_spark.storage.run import Run, image_ids, rows_where
from pope_spark.storage.tables import COOCCURRENCE, FREQUENCIES, PROBES

if TYPE_CHECKING:
    import pandas as pd

_RANDOM, _POPULAR, _ADVERSARIAL = CLASSIC
_PROBE_COLUMNS = ("strategy", "slot", "anchor", "object", "claim", "label", "fallback", "pair", "context", "subset")
#: The columns of the result, with their types in pandas.
_COLUMNS = {
    "strategy": object,
    "slot": "Int64",
    "anchor": object,
    "object": object,
    "claim": object,
    "rank": "Int64",
    "count": "Int64",
    "fraction": "float64",
    "passed_over": object,
    "matched_image": object,
    "reason": object,
}

Probe = dict[str, Any]


class _Place(NamedTuple):
    rank: int
    images: int


#: Objects in the order of their ranks.
Ranking = dict[str, _Place]


@dataclass(frozen=True)
class _Statistics:
    frequencies: Ranking
    by_anchor: dict[str, Ranking]
    #: The anchors whose ranking `--max-rank` has cut.
    cut: set[str]

    def fraction(self, anchor: str, name: str) -> float | None:
        """Return the fraction of the anchor's images that hold the object, if the statistics tell."""
        place = self.by_anchor[anchor].get(name)
        if anchor not in self.frequencies or name not in self.frequencies or (place is None and anchor in self.cut):
            return None
        return place.images / self.frequencies[anchor].images if place else 0.0


def explain_negatives(run: Run, image: str) -> pd.DataFrame:
    import pandas as pd

    if len(images := image_ids(image)) != 1:
        raise InputError(f"`explain` takes one image id, not {len(images):,}.")
    order = list(STRATEGIES)
    negatives = [probe for probe in probes_of_images(run, images, _PROBE_COLUMNS, {}) if probe["label"] == "no"]
    negatives.sort(key=lambda row: (order.index(row["strategy"]), row["slot"] or 0, row["object"], row["pair"] or 0))
    statistics = _statistics(run, negatives)
    matches = _matched_images(run, [probe for probe in negatives if probe["strategy"] in MATCHING])
    rows = [
        probe | (_matched(probe, statistics, matches) if probe["strategy"] in MATCHING else _picked(probe, statistics))
        for probe in negatives
    ]
    unused = {"claim": ABOUT_CLAIMS, "matched_image": MATCHING}
    names = [name for name in _COLUMNS if name not in unused or set(unused[name]) & set(run.metadata.probes)]
    return pd.DataFrame({name: pd.Series([row.get(name) for row in rows], dtype=_COLUMNS[name]) for name in names})


def _picked(probe: Probe, statistics: _Statistics) -> dict[str, Any]:
    """Explain the negative of a slot."""
    name, anchor, frequencies = probe["object"], probe["anchor"], statistics.frequencies
    partners = statistics.by_anchor[anchor]
    if probe["strategy"] == _RANDOM:
        ranking, passed_over, reason = frequencies, [], "drawn at random"
    elif probe["strategy"] == _POPULAR:
        ranking, passed_over, reason = frequencies, _before(name, frequencies), "most frequent"
    elif probe["fallback"]:
        passed_over = list(dict.fromkeys([*partners, *_before(name, frequencies)]))
        ranking, reason = frequencies, "most frequent, as no partner of the anchor was left"
    else:
        ranking, passed_over, reason = partners, _before(name, partners), "most often with the anchor"
    if probe["strategy"] == _ADVERSARIAL and anchor in statistics.cut and name not in partners:
        reason += "; max_rank cut the stored ranking"
    fraction = statistics.fraction(anchor, name)
    return {**_place_of(name, ranking), "fraction": fraction, "passed_over": passed_over, "reason": reason}


def _matched(probe: Probe, statistics: _Statistics, matches: dict[tuple[Any, ...], str]) -> dict[str, Any]:
    """Explain a negative that is asked because it is a "yes" in another image."""
    reason = f'a "yes" in the {"loosely " * bool(probe["fallback"])}matched image'
    if probe["context"]:
        reason += f"; both hold {probe['context']}"
    # The object of a claim is in the image, so its rank says nothing about the "no".
    place = {} if probe["strategy"] in ABOUT_CLAIMS else _place_of(probe["object"], statistics.frequencies)
    return {**place, "passed_over": [], "matched_image": matches.get(_question_in_group(probe)), "reason": reason}


def _before(name: str, ranking: Ranking) -> list[str]:
    names = list(ranking)
    return names[: names.index(name)] if name in ranking else names


def _place_of(name: str, ranking: Ranking) -> dict[str, int]:
    return {"rank": ranking[name].rank, "count": ranking[name].images} if name in ranking else {}


def _statistics(run: Run, negatives: Sequence[Probe]) -> _Statistics:
    """Read the frequencies, and the rankings of the slots' anchors, in the image's subset."""
    subset = negatives[0]["subset"] if negatives else None
    where = {} if subset is None else {"subset": [subset]}
    anchors = sorted({probe["anchor"] for probe in negatives if probe["strategy"] not in MATCHING})
    columns = ["object", "rank", "image_count"]
    frequencies = rows_where(run, FREQUENCIES.name, columns, where).sort_by("rank")
    pairs = rows_where(run, COOCCURRENCE.name, ["anchor", *columns], {"anchor": anchors, **where}).sort_by("rank")
    by_anchor: dict[str, Ranking] = defaultdict(dict)
    for anchor, name, rank, images in _tuples(pairs):
        by_anchor[anchor][name] = _Place(rank, images)

    facts, stored = run.metadata.statistics, pa.array(anchors, pa.string())
    stored = stored if subset is None else qualified(pa.scalar(subset), stored)
    cut = {
        anchor
        for anchor, name in zip(anchors, stored.to_pylist(), strict=True)
        if len(by_anchor[anchor]) == facts["max_rank"] and name not in facts["whole"]
    }
    return _Statistics({name: _Place(rank, images) for name, rank, images in _tuples(frequencies)}, by_anchor, cut)


def _tuples(rows: pa.Table) -> Any:
    return zip(*rows.to_pydict().values(), strict=True)


def _matched_images(run: Run, negatives: Sequence[Probe]) -> dict[tuple[Any, ...], str]:
    """Return the image in which each of these questions is a "yes"."""
    if not negatives:
        return {}
    where = {column: {probe[column] for probe in negatives} for column in ("strategy", "object", "pair")}
    rows = rows_where(run, PROBES.name, ["image", "claim", *where], {**where, "label": ["yes"]})
    return {_question_in_group(probe): probe["image"] for probe in rows.to_pylist()}


def _question_in_group(probe: Probe) -> tuple[Any, ...]:
    return probe["strategy"], probe["object"], probe["pair"], probe["claim"]
