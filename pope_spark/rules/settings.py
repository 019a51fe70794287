"""Everything besides the facts that decides what a build writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pope_spark.errors import InputError
from pope_spark.registry import STRATEGIES
from pope_spark.rules.names import IMAGE_MATCHES
from pope_spark.rules.wording import DEFAULT_TEMPLATE, WORDINGS, check_template

#: The strategies that probe each image on its own. The others match images with each other.
CLASSIC = tuple(strategy for strategy, step in STRATEGIES.items() if step == "classic")
BALANCED = "balanced"
CHOICES = {
    "positives": ("seeded", "first"),
    "stats_scope": ("all", "chosen"),
    "wording": WORDINGS,
    "on_exhausted": ("fail", "skip"),
    "negatives": ("unannotated", "verified"),
    "match_images": IMAGE_MATCHES,
}


@dataclass(frozen=True)
class Settings:
    """Each field is the flag of the same name. One that names a file holds the file's content."""

    strategies: tuple[str, ...] = CLASSIC
    pairs_per_image: int = 3
    min_objects: int = 3
    pairs_per_object: int | None = 100
    num_images: int | None = None
    exclude_images: tuple[str, ...] = ()
    match_images: str = "exact"
    seed: int = 0
    positives: str = "seeded"
    negatives: str = "unannotated"
    stats_scope: str = "all"
    max_rank: int | None = None
    on_exhausted: str = "fail"
    template: str = DEFAULT_TEMPLATE
    wording: str = "natural"
    phrases: Mapping[str, str] = field(default_factory=dict)
    synonyms: Mapping[str, str] = field(default_factory=dict)
    #: (child, parent)
    hierarchy: tuple[tuple[str, str], ...] = ()
    #: (image, object, "yes" | "no" | "unknown")
    corrections: tuple[tuple[str, str, str], ...] = ()
    exclude_objects: tuple[str, ...] = ()
    min_frequency: int = 0

    def __post_init__(self) -> None:
        problems = [
            f"{flag(name)} is {getattr(self, name)!r}. Choose from {', '.join(choices)}."
            for name, choices in CHOICES.items()
            if getattr(self, name) not in choices
        ]
        if not self.strategies or not set(self.strategies) <= set(STRATEGIES):
            problems.append(f"--strategies is {','.join(self.strategies)!r}. Choose from {', '.join(STRATEGIES)}.")
        least = {"pairs_per_image": 1, "min_objects": 1, "seed": 0, "min_frequency": 0}
        least |= {name: 1 for name in ("pairs_per_object", "num_images", "max_rank") if getattr(self, name) is not None}
        problems += _out_of_range(self, least)
        if problems:
            raise InputError("\n".join(problems))
        check_template(self.template)

    @property
    def classic(self) -> tuple[str, ...]:
        return tuple(strategy for strategy in CLASSIC if strategy in self.strategies)

    @property
    def steps(self) -> list[str]:
        return list(dict.fromkeys(STRATEGIES[strategy] for strategy in self.strategies))

    @property
    def verified(self) -> bool:
        return self.negatives == "verified"


@dataclass(frozen=True)
class Limits:
    max_bad_rows: int = 0
    max_objects: int = 2_000
    max_names: int = 200_000
    max_name_length: int = 256

    def __post_init__(self) -> None:
        least = {"max_bad_rows": 0, "max_objects": 1, "max_names": 1, "max_name_length": 1}
        if problems := _out_of_range(self, least):
            raise InputError("\n".join(problems))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _out_of_range(holder: object, least: Mapping[str, int]) -> list[str]:
    return [
        f"{flag(name)} is {value!r}. It must be a whole number from {floor}, and below 2^63."
        for name, floor in least.items()
        if type(value := getattr(holder, name)) is not int or not floor <= value < 2**63
    ]
