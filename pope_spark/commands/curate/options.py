"""The options of `curate`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pope_spark.options.declaration import option
from pope_spark.options.groups.engine import Registration
from pope_spark.options.groups.images import ImageMatch
from pope_spark.options.groups.reading import TextEncoding
from pope_spark.options.groups.runs import TABLES_HELP, RunChoice
from pope_spark.options.kinds import (
    RUN_FOLDER,
    SWITCH,
    Kind,
    PathLike,
    RowsLike,
    TablesLike,
    integer,
    named_fractions,
    number,
    path,
    rows,
    side_file,
    text,
)
from pope_spark.registry import STRATEGIES


def _mix(value: Any) -> dict[str, float]:
    fractions = named_fractions(value)
    given = {name.lower(): fraction for name, fraction in fractions.items()}
    if len(given) < len(fractions) or not given.keys() <= STRATEGIES.keys():
        raise ValueError
    return {name: given[name] for name in STRATEGIES if given.get(name)}


def _size(value: Any) -> int | dict[str, int]:
    def whole(size: Any) -> int:
        return int(integer(2).convert(int(size) if isinstance(size, str) else size))

    if not isinstance(value, Mapping) and "=" not in str(value):
        return whole(value)
    pairs = list(value.items()) if isinstance(value, Mapping) else [part.split("=") for part in value.split(",")]
    sizes = {str(split).strip(): whole(size) for split, size in pairs}
    if not sizes or len(sizes) < len(pairs):
        raise ValueError
    return dict(sorted(sizes.items()))


def _subsets(value: Any) -> dict[str, float]:
    return {name: fraction for name, fraction in sorted(named_fractions(value).items()) if fraction}


_SIZE = Kind("a whole number from 2, or one for each split, such as train=200000,test=3000", _size, "N")
_SUBSETS = Kind("fractions that add up to 1, such as coco=0.3,voc=0.7", _subsets, "A=X,B=Y")
_MIX = Kind(
    f"fractions that add up to 1, such as random=0.6,balanced=0.4, for some of {', '.join(STRATEGIES)}", _mix, "A=X,B=Y"
)


class CurateOptions(RunChoice, ImageMatch, Registration, TextEncoding):
    """Choose a data set of a given size, mix and difficulty from a run's probes, and write it as a new run."""

    main_options = ("tables", "output", "size", "mix", "balance", "max_per_object", "where", "extend", "templates")

    tables: TablesLike = option(RUN_FOLDER, TABLES_HELP)
    output: PathLike = option(path(), "the folder or `catalog:SCHEMA` for the curated run")
    size: int | str | Mapping[str, int] | None = option(
        _SIZE,
        "the number of questions, or that of each split, as in train=200000,test=3000; if not given, as many as the "
        "other options allow",
        default=None,
    )
    mix: str | Mapping[str, float] | None = option(
        _MIX,
        "each strategy's fraction of the questions; if not given, they get equal parts as far as they last",
        default=None,
    )
    subsets: str | Mapping[str, float] | None = option(
        _SUBSETS, "each subset's fraction of the questions, for a build with --stats-by", default=None
    )
    balance: bool = option(
        SWITCH, 'make each name a "yes" as often as a "no", in each strategy and split', default=False
    )
    where: str | None = option(
        text("SQL", "a condition in Spark SQL", str.strip),
        "use only the groups whose questions all meet this condition on the columns of `probes`",
        default=None,
    )
    extend: TablesLike | None = option(
        RUN_FOLDER, "an earlier curated run, whose questions are kept and only added to", default=None
    )
    max_per_object: int | None = option(integer(1), "the most questions about one object", default=None)
    hardest: float | None = option(
        number("a fraction up to 1, such as 0.3", 1, or_equal=True),
        'of each classic strategy, use only the pairs whose "no" is in this top fraction by `context_score`',
        default=None,
    )
    templates: PathLike | Sequence[str] | None = option(
        rows(), "phrasings with `{object}`, one a line; each pair of existence questions gets one", default=None
    )
    exclude_images: RowsLike | None = option(
        side_file(), "a list of image ids, or a question file; these images are left out", default=None
    )
    keep_benchmark_images: bool = option(
        SWITCH, "keep the 500 COCO images of the published POPE benchmark, which are otherwise left out", default=False
    )
    forget_removals: bool = option(
        SWITCH,
        "allow again the images that `remove` took out, and those that the release of --extend excluded",
        default=False,
    )
    seed: int = option(integer(0), "the random seed for the choice of questions and of templates", default=0)

    def problems(self) -> Iterator[str]:
        if self.hardest == 0:
            yield "--hardest 0 would keep no pair. Give a fraction above 0, such as 0.3."
