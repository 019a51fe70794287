"""`--self-test` checks the plain Python rules on a small case with known results. It starts no engine."""

from pope_spark import sampling
from pope_spark.errors import PopeSparkError
from pope_spark.registry import CLASSIC

_RECORDS: list[dict[str, object]] = [
    {"image": "park", "objects": ["person", "dog", "frisbee", "Dog "]},
    {"image": "street", "objects": ["person", "car", "dog"]},
    {"image": "lot", "objects": ["car"]},
    {"image": "desk", "objects": ["person", "laptop"]},
    {"image": "lot", "objects": ["person", None, " "]},
    {"image": "sofa", "objects": ["cat"]},
]
_FREQUENCIES = [("person", 4), ("car", 2), ("dog", 2), ("cat", 1), ("frisbee", 1), ("laptop", 1)]
_RANKINGS = {
    "car": [("person", 2), ("dog", 1)],
    "dog": [("person", 2), ("car", 1), ("frisbee", 1)],
    "frisbee": [("dog", 1), ("person", 1)],
    "laptop": [("person", 1)],
    "person": [("car", 2), ("dog", 2), ("frisbee", 1), ("laptop", 1)],
}


def run_self_test() -> list[str]:
    """Run the checks and return their names. If any fails, raise `PopeSparkError` with all the failures."""
    frequencies, rankings = sampling.object_frequencies(_RECORDS), sampling.cooccurrence_rankings(_RECORDS)
    street = ["person", "car", "dog"]

    def pick(strategy: str, anchor: str) -> tuple[str, bool]:
        return sampling.select_negative(frequencies, rankings, street, [], strategy, anchor=anchor)

    def all_negatives(strategy: str, seed: int) -> list[str]:
        asked: list[str] = []
        for slot, anchor in enumerate(street):
            negative = sampling.select_negative(
                frequencies, rankings, street, asked, strategy, anchor=anchor, seed=seed, image="street", slot=slot
            )
            asked.append(negative.object)
        return sorted(asked)

    checks: dict[str, tuple[object, object]] = {
        "frequencies": (list(frequencies.items()), _FREQUENCIES),
        "rankings": ({anchor: list(ranking.items()) for anchor, ranking in rankings.items()}, _RANKINGS),
        "popular": (pick("popular", "dog"), ("cat", False)),
        "adversarial": (pick("adversarial", "dog"), ("frisbee", False)),
        "fallback": (pick("adversarial", "car"), ("cat", True)),
        "no present or repeated negative": (
            {tuple(all_negatives(strategy, seed)) for strategy in CLASSIC for seed in range(20)},
            {("cat", "frisbee", "laptop")},
        ),
    }
    failed = [f"{name}: got {got}, expected {wanted}" for name, (got, wanted) in checks.items() if got != wanted]
    if failed:
        raise PopeSparkError("The self-test failed.\n" + "\n".join(failed))
    return list(checks)
