"""The flows behind `--balance`. A name is a node, and a pair is an edge from its "yes" to its "no".

A set in which each name is a "yes" as often as a "no" is then a *circulation*, and so a sum of cycles. Many flows are
equally good, and a library's choice among them can change with its version. So this is our own code, on integers.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from math import inf

#: A tail and a head, which differ. No edge is listed twice.
Edge = tuple[int, int]
#: The numbers of some edges that join up, and how many copies of them a flow holds.
Walk = tuple[tuple[int, ...], int]

#: In a larger graph no flow is ever taken back. That needs a fraction of the rounds, and finds a slightly smaller set.
MAX_EXACT_EDGES = 20_000
#: An edge costs this much. Each step costs 1 more, which breaks ties so that no cheapest path runs in a circle.
_EDGE_COST = 1 << 24
#: A node that joins the end of each path to its start.
_OUTSIDE = -1


def largest_circulation(edges: Sequence[Edge], capacities: Sequence[int]) -> list[int]:
    """Return the flow on each edge: what remains when the cheapest flow that carries the imbalance is taken away.

    >>> largest_circulation([(1, 2), (2, 1), (2, 3), (3, 1)], [3, 2, 5, 2])
    [3, 1, 2, 2]
    """
    dropped = cheapest_flow(edges, capacities, _net_outflow(edges, capacities))
    return [capacity - amount for capacity, amount in zip(capacities, dropped, strict=True)]


def cheapest_flow(edges: Sequence[Edge], capacities: Sequence[int], supplies: Mapping[int, int]) -> list[int]:
    """Return a flow that uses the fewest edges to carry what it can from the positive supplies to the negative ones.

    This is the method of successive shortest paths. Each round uses all the paths that are shortest at its start.
    """
    # Arc 2i is edge i, and arc 2i + 1 takes its flow back.
    heads = [node for tail, head in edges for node in (head, tail)]
    room = [amount for capacity in capacities for amount in (capacity, 0)]
    arcs: list[list[int]] = [[] for _ in range(max([*heads, *supplies], default=0) + 1)]
    for arc in range(0, len(heads), 1 if len(edges) <= MAX_EXACT_EDGES else 2):
        arcs[heads[arc ^ 1]].append(arc)
    left = [supplies.get(node, 0) for node in range(len(arcs))]
    while True:
        distances, last_arcs = _shortest_paths(arcs, heads, room, left)
        sinks = [node for node, amount in enumerate(left) if amount < 0 and distances[node] < inf]
        if not sinks:
            return room[1::2]
        for sink in sorted(sinks, key=distances.__getitem__):
            _supply(sink, last_arcs, heads, room, left)


def walks_of(edges: Sequence[Edge], flow: Sequence[int]) -> Iterator[Walk]:
    """Split a flow into cycles, and into paths where it is no circulation. It prefers short ones.

    >>> sorted(walks_of([(1, 2), (2, 1), (2, 3), (3, 1)], [3, 1, 2, 2]))
    [((0, 1), 1), ((0, 2, 3), 2)]
    """
    real_edges, edges, left = len(edges), list(edges), list(flow)
    for node, amount in _net_outflow(edges, flow).items():
        edges.append((_OUTSIDE, node) if amount > 0 else (node, _OUTSIDE))
        left.append(abs(amount))
    successors: dict[int, dict[int, int]] = defaultdict(dict)
    for number, (tail, head) in enumerate(edges):
        if left[number]:
            successors[tail][head] = number

    def without(nodes: Sequence[int]) -> Walk:
        cycle = [successors[tail][head] for tail, head in zip(nodes, [*nodes[1:], nodes[0]], strict=True)]
        copies = min(left[number] for number in cycle)
        for number in cycle:
            left[number] -= copies
            if not left[number]:
                del successors[edges[number][0]][edges[number][1]]
        return tuple(number for number in cycle if number < real_edges), copies

    for tail, head in edges:
        if head in successors[tail] and tail in successors[head]:
            yield without([tail, head])
    for start in sorted(successors):
        path = [start]
        while onward := successors[path[-1]]:
            closing = next((place for place in reversed(range(len(path))) if path[place] in onward), None)
            if closing is None:
                path.append(next(iter(onward)))
            else:
                yield without(path[closing:])
                del path[closing + 1 :]


def _net_outflow(edges: Sequence[Edge], flow: Sequence[int]) -> Counter[int]:
    net: Counter[int] = Counter()
    for (tail, head), amount in zip(edges, flow, strict=True):
        net[tail] += amount
        net[head] -= amount
    return net


def _shortest_paths(
    arcs: list[list[int]], heads: list[int], room: list[int], left: list[int]
) -> tuple[list[float], list[list[int]]]:
    """Return each node's distance from the nodes with supply left, and the arcs by which shortest paths reach it."""
    distances = [0 if amount > 0 else inf for amount in left]
    last_arcs: list[list[int]] = [[] for _ in left]
    is_waiting = [amount > 0 for amount in left]
    waiting = deque(node for node, amount in enumerate(left) if amount > 0)
    while waiting:
        node = waiting.popleft()
        is_waiting[node] = False
        by_direction = distances[node] + _EDGE_COST + 1, distances[node] - _EDGE_COST + 1
        for arc in arcs[node]:
            if room[arc] and (distance := by_direction[arc & 1]) <= distances[head := heads[arc]]:
                if distance == distances[head]:
                    last_arcs[head].append(arc)
                    continue
                distances[head], last_arcs[head] = distance, [arc]
                if not is_waiting[head]:
                    is_waiting[head] = True
                    waiting.append(head)
    return distances, last_arcs


def _supply(sink: int, last_arcs: list[list[int]], heads: list[int], room: list[int], left: list[int]) -> None:
    """Search back from the sink along shortest paths, and send it what they can carry. Dead ends are removed."""
    path: list[int] = []
    node = sink
    while left[sink] < 0:
        if left[node] > 0:
            amount = min(left[node], -left[sink], *(room[arc] for arc in path))
            left[node] -= amount
            left[sink] += amount
            for arc in path:
                room[arc] -= amount
                room[arc ^ 1] += amount
            path, node = [], sink
        elif not last_arcs[node]:
            if not path:
                return
            node = heads[path.pop()]
            last_arcs[node].pop()
        elif room[arc := last_arcs[node][-1]]:
            path.append(arc)
            node = heads[arc ^ 1]
        else:
            last_arcs[node].pop()
