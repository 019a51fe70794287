"""The driver's side of `curate`: circulations and quotas, against a linear program and the options' own promises."""

import random
from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import linprog

from pope_spark.rules.curation_flows import largest_circulation, walks_of
from pope_spark.rules.curation_quotas import allocate
from pope_spark.rules.curation_request import Cell, Curation, CurationCounts, Stratum

NUMBERS = {f"name {number}": number for number in range(1, 13)}
SPLITS = {"train": 0.8, "test": 0.2}


def graph(chance, density):
    edges = [edge for edge in permutations(NUMBERS.values(), 2) if chance.random() < density]
    return edges, [chance.choice([1, 1, 2, 5, 40]) for _ in edges]


@pytest.mark.parametrize("seed", range(20))
def test_the_circulation_is_the_largest_and_its_cycles_add_up_to_it(seed):
    chance = random.Random(seed)
    edges, capacities = graph(chance, chance.choice([0.15, 0.3, 0.8]))
    incidence = np.array([[(tail == node) - (head == node) for tail, head in edges] for node in NUMBERS.values()])
    best = linprog(-np.ones(len(edges)), A_eq=incidence, b_eq=np.zeros(12), bounds=[(0, n) for n in capacities])
    flow = largest_circulation(edges, capacities)
    assert sum(flow) == round(-best.fun)
    assert not (incidence @ flow).any()
    assert all(0 <= amount <= capacity for amount, capacity in zip(flow, capacities, strict=True))
    total = np.zeros(len(edges), int)
    for cycle, copies in walks_of(edges, flow):
        assert not incidence[:, cycle].sum(axis=1).any()
        total[list(cycle)] += copies
    assert total.tolist() == flow


@pytest.mark.parametrize("seed", range(60))
def test_quotas_keep_every_promise_and_a_suggested_size_works(seed):
    chance = random.Random(seed)
    strategies = ("random", "adversarial", "balanced", "count")
    cells = {}
    for stratum in (Stratum(strategy, split, "") for strategy in strategies for split in SPLITS):
        edges, counts = graph(chance, 0.4)
        if stratum.strategy in strategies[2:]:
            edges, counts = [(name, name) for name in NUMBERS.values()], counts[:12]
        cells[stratum] = [Cell(*edge, n, chance.getrandbits(63) // n) for edge, n in zip(edges, counts, strict=True)]
    options = {
        "mix": chance.choice([None, dict(zip(strategies, (0.4, 0.3, 0.2, 0.1), strict=True))]),
        "balance": chance.random() < 0.5,
        "max_per_object": chance.choice([None, 25, 101]),
    }
    size = chance.choice([120, 400, 20_000, {"train": 300, "test": 5000}])
    numbers = NUMBERS if options["max_per_object"] or options["balance"] else {}
    found = allocate(cells, Curation(strategies, size=size, **options), SPLITS, CurationCounts(), numbers)
    assert found.exhausted or size in (120, 400)
    assert not (found.exhausted and size == 120)

    working = found.sizes.get(None) or dict(found.sizes)
    again = allocate(cells, Curation(strategies, size=working, **options), SPLITS, CurationCounts(), numbers)
    assert (again.exhausted, again.quotas) == (None, found.quotas)
    chosen, by_strategy = CurationCounts(), Counter()
    for stratum, quotas in found.quotas.items():
        for cell, quota in zip(cells[stratum], quotas, strict=True):
            assert 0 <= quota <= cell.groups
            for label, name in (("yes", cell.yes), ("no", cell.no)):
                chosen.add(stratum, f"name {name}", label, quota * stratum.group_size // 2)
        by_strategy[stratum.strategy] += chosen.by_stratum[stratum]
    for split, wanted in found.sizes.items():
        total = sum(count for stratum, count in chosen.by_stratum.items() if split in (None, stratum.split))
        assert wanted * (0.995 if options["balance"] else 1) - 2 <= total <= wanted
    assert max(chosen.by_name.values()) <= (options["max_per_object"] or 20_000)
    assert not options["balance"] or chosen.ceiling(cells) == 0.5
    for strategy, fraction in (options["mix"] or {}).items():
        slack = 4 * len(found.sizes) + 0.005 * by_strategy.total() * options["balance"]
        assert abs(by_strategy[strategy] - fraction * sum(found.sizes.values())) <= slack


def test_an_odd_number_of_pairs_is_reached_by_exchanging_a_cycle():
    stratum = Stratum("random", "", "")
    cells = [Cell(1, 2, 1000, 1), Cell(2, 1, 1000, 2), Cell(3, 4, 1, 3), Cell(4, 5, 1, 4), Cell(5, 3, 1, 5)]
    found = allocate({stratum: cells}, Curation(("random",), size=14, balance=True), {"": 1}, CurationCounts(), NUMBERS)
    assert found.quotas == {stratum: [2, 2, 1, 1, 1]}
