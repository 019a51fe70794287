"""Made-up images to curate from, and ways to look at the result."""

import random
from collections import Counter, defaultdict

import pope_spark
from pope_spark.rules import curation as rule
from pope_spark.rules.curation_request import Curation
from tests.support import boxed, probes_of

NAMES = ["person", "dog", "apple", "skis", "broccoli", "car", "kite", "fork", "cup", "bench", "oven", "vase"]
STRATEGIES = ("random", "popular", "adversarial", "balanced", "count", "position")
SPLITS = {"train": 0.6, "test": 0.4}
TEMPLATES = ["Does the picture show a {object}?", "Is there a {object} here?"]


def scenes(count=120):
    chance = random.Random(1)
    return [
        boxed(
            f"{number}.jpg",
            **{
                name: chance.sample(range(5), chance.choice([1, 1, 2]))
                for name in ["person", *chance.sample(NAMES[1:], chance.randint(2, 4))]
            },
        )
        for number in range(count)
    ]


def rows_in(folder):
    return pope_spark.open_run(folder).arrow("probes").to_pylist()


def groups_in(folder):
    groups = defaultdict(list)
    for row in rows_in(folder):
        key = (row["image"], row["slot"]) if row["pair"] is None else (row["object"], row["pair"])
        groups[row["strategy"], *key].append(row)
    return groups


def skews_in(folder):
    """Return each (strategy, split, subset, name) that is not a "yes" as often as a "no"."""
    surplus = Counter()
    for row in rows_in(folder):
        surplus[row["strategy"], row["split"], row["subset"], row["object"]] += 1 if row["label"] == "yes" else -1
    return {key: amount for key, amount in surplus.items() if amount}


def by_the_rule(source, earlier=None, passes_where=lambda _: True, **options):
    record = pope_spark.open_run(source).metadata
    curation = Curation(tuple(options.get("mix") or record.probes), **options)
    kept = probes_of(earlier) if earlier else ()
    chosen = rule.curate(probes_of(source), curation, record.settings, kept, passes_where)
    return sorted(chosen, key=str)
