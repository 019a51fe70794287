"""The options that name a score and store it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from pope_spark.options.declaration import Options, option
from pope_spark.options.groups.runs import SCORES_HELP
from pope_spark.options.kinds import Kind, PathLike, path, text

NAME = text("NAME", "a name on one line", lambda name: name.strip() and name.isprintable())


def _tags(value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        pairs: list[Any] = list(value.items())
    else:
        pairs = [str.split(each, "=", 1) for each in ([value] if isinstance(value, str) else value)]
    tags: dict[str, str] = {}
    for key, given in pairs:
        key, given = NAME.convert(key).strip(), NAME.convert(str(given) if isinstance(given, Real) else given).strip()
        if "=" in key or "," in key or tags.setdefault(key, given) != given:
            raise ValueError
    return tags


def _shown_names(value: Any) -> tuple[str, ...]:
    """Split at the commas outside brackets, since a set may be called "coco (corrected, parser pope)"."""
    parts = [value] if isinstance(value, str) else value
    names = [name.strip() for part in parts for name in re.split(r",(?![^()]*\))", part) if name.strip()]
    if not names:
        raise ValueError
    return tuple(map(NAME.convert, names))


SHOWN_NAMES = Kind("one or more names", _shown_names, "A,B", repeatable=True)


class ScoreChoice(Options):
    """The options with which `compare` and `table` choose among stored scores."""

    scores: PathLike = option(path(), SCORES_HELP)
    datasets: str | Sequence[str] | None = option(
        SHOWN_NAMES, "only these sets, in this order; `OLD=NEW` renames one", default=None
    )
    over: str | None = option(
        text("TAG"), "average the scores that differ only in this tag, such as `seed`", default=None
    )
    by: str | None = option(
        NAME, "show the slices that `score --by` stored under this name, such as `context_score`", default=None
    )


class StoreOptions(Options):
    model: str | None = option(
        NAME, "store the score under this name; if not given, the model that `ask` recorded", default=None
    )
    scores: PathLike | None = option(path(), SCORES_HELP, default=None)
    dataset: str | None = option(
        NAME, "the name of the question set; if not given, that of its file or folder", default=None
    )
    tag: str | Sequence[str] | Mapping[str, Any] | None = option(
        Kind("KEY=VALUE, such as seed=1, with one value for each key", _tags, "KEY=VALUE", repeatable=True),
        "a tag that tells scores of one model apart, such as `seed=1` or `step=1200`",
        default=None,
    )

    @property
    def tags(self) -> dict[str, str]:
        return _tags(self.tag or {})

    def problems(self) -> Iterator[str]:
        if self.model is not None and self.scores is None:
            yield "To store a score, give both --model and --scores."
