"""The settings of a build: everything besides the annotations that decides what it writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pope_spark.registry import BOXES, CLASSIC, FACTS, PARTS, PER_IMAGE, SPLIT_KEYS, SPLITS, STRATEGIES, Strategy
from pope_spark.rules.claims import COUNT_TEMPLATE, POSITION_TEMPLATE
from pope_spark.rules.facts import FACT_TEMPLATE
from pope_spark.rules.wording import DEFAULT_TEMPLATE
from pope_spark.rules.wordnet import WordNet


@dataclass(frozen=True)
class Settings:
    """Each field is the option of the same name, resolved: one that names a file holds the file's content."""

    #: Folders were built with this default, so it never changes.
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
    #: The rows of `--corrections` that name a claim: (image, object, anchor, claim, label).
    claim_corrections: tuple[tuple[str, str, str, str, str], ...] = ()
    exclude_objects: tuple[str, ...] = ()
    min_frequency: int = 0
    max_count: int = 5
    count_template: str = COUNT_TEMPLATE
    position_template: str = POSITION_TEMPLATE
    fact_template: str = FACT_TEMPLATE
    claim_words: Mapping[str, str] = field(default_factory=dict)
    #: Each split's fraction of the images. It is empty for a build without splits.
    splits: Mapping[str, float] = field(default_factory=dict)
    #: Whether `splits` are the input's own, and not drawn.
    input_splits: bool = False
    split_by: str | None = None
    #: Whether ids that are equal before `.rf.` share a split. It is set only if the input has such ids.
    joins_copies: bool = False
    difficulty: bool = False
    #: A column, or "input". Without it, `has_subsets` follows from the inputs' lists of classes.
    stats_by: str | None = None
    has_subsets: bool = False
    #: A folder that `--hierarchy` names.
    wordnet: WordNet | None = None
    keep_columns: tuple[str, ...] = ()

    @property
    def chosen(self) -> list[Strategy]:
        return [STRATEGIES[name] for name in self.strategies]

    @property
    def needed_columns(self) -> frozenset[str]:
        """The staged columns without which a chosen strategy has nothing to ask."""
        return frozenset(column for strategy in self.chosen for column in strategy.columns)

    @property
    def staged_columns(self) -> frozenset[str]:
        """The staged columns that decide rows. `--difficulty` uses the boxes that there are, and needs none."""
        wanted = {BOXES: self.difficulty, PARTS: self.has_subsets, SPLITS: self.input_splits, SPLIT_KEYS: self.split_by}
        return self.needed_columns.union(filter(wanted.get, wanted))

    @property
    def asks_existence(self) -> bool:
        return any(strategy.asks_existence for strategy in self.chosen)

    @property
    def needs_objects(self) -> bool:
        """Whether a chosen strategy draws on the images' objects, and not on their facts alone."""
        return any(FACTS not in strategy.columns for strategy in self.chosen)

    def template_of(self, strategy: str) -> str:
        """Return the wording of a strategy's questions."""
        return str(getattr(self, STRATEGIES[strategy].template))

    @property
    def classic(self) -> tuple[str, ...]:
        """The chosen classic strategies, in their standard order."""
        return tuple(strategy for strategy in CLASSIC if strategy in self.strategies)

    @property
    def per_image(self) -> tuple[str, ...]:
        return tuple(strategy for strategy in PER_IMAGE if strategy in self.strategies)

    @property
    def samplers(self) -> list[Strategy]:
        """A chosen strategy for each module that has to sample."""
        return list({strategy.module: strategy for strategy in self.chosen}.values())

    @property
    def verified(self) -> bool:
        """Whether a negative must be verified absent, and not merely unannotated."""
        return self.negatives == "verified"
