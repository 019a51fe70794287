"""The options that decide the vocabulary and the probes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pope_spark.options.declaration import Options, flag, option
from pope_spark.options.groups.images import ImageMatch
from pope_spark.options.kinds import (
    SWITCH,
    Kind,
    RowsLike,
    choice,
    integer,
    named_fractions,
    side_file,
    subset_of,
    text,
)
from pope_spark.options.name_lists import name_list
from pope_spark.registry import OUR_COLUMNS, STRATEGIES
from pope_spark.rules.claims import COUNT_TEMPLATE, MAX_COUNT, POSITION_TEMPLATE, check_placeholders
from pope_spark.rules.facts import check_fact_template
from pope_spark.rules.settings import Settings
from pope_spark.rules.splits import NO_SPLITS, is_split_name
from pope_spark.rules.wording import WORDINGS, check_template


def _splits(value: Any) -> dict[str, float] | str:
    if value == NO_SPLITS:
        return NO_SPLITS
    splits = named_fractions(value)
    if 0 in splits.values():
        raise ValueError
    return splits


_SPLITS = Kind(
    "different names with fractions above 0 that add up to 1, such as train=0.8,val=0.1,test=0.1, or `none`",
    _splits,
    "A=X,B=Y",
)


class Template(Options):
    template: str = option(
        text(), "the question's text, with `{object}` or `{}` where the object's name goes", default=Settings.template
    )

    def problems(self) -> Iterator[str]:
        check_template(self.template)
        return iter(())


class LabelField(Options):
    label_field: str | None = option(
        text("NAME"), "the field of questions or corrections that holds the label", default=None
    )


class SubsetOptions(Options, title="Vocabulary and statistics"):
    stats_by: str | None = option(
        text("COLUMN"),
        "build each value of this column, or each `input`, as if it were alone; `none` pools all the images",
        default=None,
    )


class KeptColumns(Options):
    keep_columns: str | Sequence[str] | None = option(
        name_list(), "carry these columns, which describe an image, into the output", default=None
    )

    def problems(self) -> Iterator[str]:
        names = [name.lower() for name in self.keep_columns or ()]
        for name in self.keep_columns or ():
            if name.lower() in OUR_COLUMNS:
                yield f"--keep-columns: pope-spark uses the name {name!r} itself. Rename that column in the input."
            elif not re.fullmatch(r"[^\W\d_]\w*", name) or names.count(name.lower()) > 1:
                yield f"--keep-columns: {name!r} must be a letter, then letters, digits and _, and be unique."


class VocabularyOptions(ImageMatch, LabelField, title="Vocabulary and statistics"):
    synonyms: RowsLike | None = option(
        side_file(), "a table of alias and name; each alias is merged into its name", default=None
    )
    corrections: RowsLike | None = option(
        side_file(), "a table of image, object and label, which overrides the annotations", default=None
    )
    hierarchy: RowsLike | None = option(
        side_file(),
        "a table of child and parent, or a WordNet folder; the relatives of a present object are never negatives",
        default=None,
    )
    exclude_objects: RowsLike | None = option(
        side_file(), "a list of object names to drop from the vocabulary", default=None
    )
    min_frequency: int = option(
        integer(0), "drop objects that appear in fewer than this many images", default=Settings.min_frequency
    )
    max_rank: int | None = option(
        integer(1),
        "store only each anchor's top N objects in `cooccurrence`; this changes no probe of the run",
        default=None,
    )


class ProbeOptions(Template, title="Probes"):
    strategies: str | Sequence[str] = option(
        subset_of(STRATEGIES),
        f"the sampling strategies, separated by commas: any of {', '.join(STRATEGIES)}",
        default=Settings.strategies,
    )
    pairs_per_image: int = option(
        integer(1),
        "the number of yes/no pairs for each image under `random`, `popular` and `adversarial`",
        default=Settings.pairs_per_image,
    )
    min_objects: int | None = option(
        integer(1), "skip images with fewer objects than this; the same as --pairs-per-image if not given", default=None
    )
    pairs_per_object: int | str = option(
        integer(1, "all"),
        "the maximum number of `balanced` pairs, and of `count` or `position` matched groups, for each object; or "
        "`all`",
        default=Settings.pairs_per_object,
    )
    num_images: int | None = option(
        integer(1), "probe a seeded sample of this many images; it is an error if fewer qualify", default=None
    )
    exclude_images: RowsLike | None = option(
        side_file(),
        "a list of image ids, or a question file; these images count in the statistics but get no probes",
        default=None,
    )
    seed: int = option(
        integer(0), "the random seed; the same input and seed give the same probes", default=Settings.seed
    )
    positives: str = option(
        choice("seeded", "first"),
        "how present objects are chosen: `first` takes them in listed order, as the original POPE does, and needs "
        "one input row for each image",
        default=Settings.positives,
    )
    negatives: str | None = option(
        choice("unannotated", "verified"),
        "where negatives come from: `verified` absences only, or any `unannotated` object; if not given, `verified` "
        "where the format or most images list absences",
        default=None,
    )
    stats_scope: str = option(
        choice("all", "chosen"),
        "the images that the statistics count: `all`, or only those `chosen` for probes, as the original POPE does",
        default=Settings.stats_scope,
    )
    on_exhausted: str = option(
        choice("fail", "skip"),
        "what happens to an image with too few possible negatives: `fail` stops the job, and `skip` records the "
        "image and continues",
        default=Settings.on_exhausted,
    )
    wording: str = option(
        choice(*WORDINGS),
        "how names are phrased: `plain` chooses only between a and an, like the published POPE files",
        default=Settings.wording,
    )
    phrases: RowsLike | None = option(
        side_file(), "a table of name and the phrase to use for it, such as `scissors,any scissors`", default=None
    )
    max_count: int = option(
        integer(2), "the highest number that a `count` question asks about", default=Settings.max_count
    )
    count_template: str = option(text(), "the text of a `count` question", default=Settings.count_template)
    position_template: str = option(text(), "the text of a `position` question", default=Settings.position_template)
    fact_template: str = option(text(), "the text of a `fact` question", default=Settings.fact_template)
    claim_words: RowsLike | None = option(
        side_file(),
        "a table that translates the English words in `count`, `position` and `fact` questions, such as `dogs,Hunde`",
        default=None,
    )

    splits: str | Mapping[str, float] | None = option(
        _SPLITS,
        "divide the images into splits, such as `train=0.8,val=0.1,test=0.1`; if not given, the input's "
        "own splits are kept, and `none` ignores those",
        default=None,
    )
    split_by: str | None = option(
        text("COLUMN"), "under --splits, keep all the images with one value of this column in one split", default=None
    )
    difficulty: bool = option(
        SWITCH, "add the columns `context_score` and `area` to the existence probes", default=Settings.difficulty
    )

    def problems(self) -> Iterator[str]:
        fractions = self.splits if isinstance(self.splits, Mapping) else {}
        if self.split_by and not fractions:
            yield "--split-by needs --splits with fractions, such as train=0.9,test=0.1."
        for name in fractions:
            if not is_split_name(name):
                yield (
                    f"--splits cannot name a split {name!r}. Use up to 40 of a-z, 0-9 and _, and start with a letter. "
                    "The name `all` and the ending `_questions` are reserved."
                )
        check_placeholders(self.count_template, COUNT_TEMPLATE, "--count-template")
        check_placeholders(self.position_template, POSITION_TEMPLATE, "--position-template")
        check_fact_template(self.fact_template)
        if self.max_count > MAX_COUNT:
            yield f"--max-count is {self.max_count}, and the most is {MAX_COUNT}."
        for name in self.changed(ProbeOptions):
            using = [strategy.name for strategy in STRATEGIES.values() if name in strategy.options]
            if using and set(using).isdisjoint(self.strategies):
                yield f"{flag(name)} has no effect without --strategies {' or '.join(using)}."
