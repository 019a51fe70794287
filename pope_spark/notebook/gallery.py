"""A grid of images with their questions and labels."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from pope_spark.errors import InputError
from pope_spark.notebook.probes import probes_of_images
from pope_spark.progress import log
from pope_spark.registry import NEEDING_UPRIGHT_IMAGES, STRATEGIES
from pope_spark.reports.page_images import PageImage, describe_problems, read_page_images
from pope_spark.rules.names import name_key
from pope_spark.storage.run import Run, image_ids, rows_of_a_sample, rows_where
from pope_spark.storage.tables import FREQUENCIES, PROBES

#: With these classes, Jupyter does not take what stands between two dollar signs for a formula.
NO_MATH = "tex2jax_ignore mathjax_ignore"
#: The pictures are saved with the notebook.
MOST_IMAGES = 200
_LONGEST_SIDE = 480
_TURNED = "This file has an EXIF orientation, so its positions may hold only for the stored pixels."

# Text inherits its colour and the rest is translucent, which suits a light and a dark theme. The styles are inline,
# since several front ends drop a <style>.
_GRID = "display: grid; grid-template-columns: repeat(auto-fill, minmax(230px, 1fr)); gap: 12px"
_CARD = "border: 1px solid rgba(128, 128, 128, 0.4); border-radius: 6px; padding: 8px; overflow-wrap: anywhere"
_PICTURE = "display: block; width: 100%; height: 170px; object-fit: contain; margin: 0 0 6px"
_QUESTION = "display: flex; gap: 6px; align-items: baseline; margin-top: 4px; font-size: 13px; line-height: 1.25"
_LABEL = "flex: none; width: 28px; border-radius: 3px; text-align: center; color: white; background: "
_LABEL_COLOURS = {"yes": "#1f6fb2", "no": "#b5500f"}
_FAINT = "opacity: 0.75; font-size: 11px"


@dataclass
class Card:
    image: str
    #: The strategies that ask each (question, label).
    questions: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: The picture, as a `data:` URL.
    url: str | None = None


@dataclass(frozen=True)
class Gallery:
    """What `run.show` returns. It displays itself as HTML in a notebook, and elsewhere as text."""

    cards: list[Card]

    @property
    def images(self) -> list[str]:
        """The ids of the images that are shown."""
        return [card.image for card in self.cards]

    def __repr__(self) -> str:
        lines = []
        for card in self.cards:
            lines.append(" ".join([card.image, *(f"({note})" for note in card.notes)]))
            lines += [f"  {label:<4}{text}  [{', '.join(names)}]" for (text, label), names in card.questions.items()]
        return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)

    def _repr_html_(self) -> str:
        return f'<div class="{NO_MATH}" style="{_GRID}">{"".join(map(_card_html, self.cards))}</div>'


def gallery_of(
    run: Run,
    root: Any,
    pattern: str,
    count: int,
    seed: int,
    image: str | Iterable[str] | None,
    name: str | None,
    strategy: str | None,
) -> Gallery:
    """Read what `NotebookRun.show` shows. `name` is the object that the questions must be about."""
    if not (isinstance(count, Integral) and 1 <= count <= MOST_IMAGES):
        raise InputError(f"`n` must be a whole number from 1 to {MOST_IMAGES}, not {count!r}.")
    if not isinstance(seed, Integral):
        raise InputError(f"`seed` must be a whole number, not {seed!r}.")
    where = {} if strategy is None else {"strategy": [strategy]}
    if name is not None:
        where["object"] = _spellings(run, str(name))
    groups = [column for column in ("split", "subset") if column in run.metadata.optional_columns]
    columns = ["strategy", "question", "label", *groups]
    if image is None:
        probes = rows_of_a_sample(run, PROBES.name, ["image", *columns], where, int(count), int(seed)).to_pylist()
        if not (images := sorted({probe["image"] for probe in probes})):
            kind, about = f"{strategy} " if strategy else "", "" if name is None else f" about {name!r}"
            raise InputError(f"Run {run.id} has no {kind}probes{about}.")
    else:
        if not 1 <= len(images := image_ids(image)) <= MOST_IMAGES:
            raise InputError(f"`image` must name from 1 to {MOST_IMAGES} images, not {len(images):,}.")
        probes = probes_of_images(run, images, columns, where)

    cards = {image: Card(image) for image in images}
    order = list(STRATEGIES)
    for probe in sorted(probes, key=lambda row: (row["label"] != "yes", order.index(row["strategy"]), row["question"])):
        card = cards[probe["image"]]
        card.questions.setdefault((probe["question"], probe["label"]), []).append(probe["strategy"])
        card.notes = [f"{column} {probe[column]}" for column in groups]
    if root is not None:
        _add_pictures(list(cards.values()), root, pattern)
    return Gallery(list(cards.values()))


def _spellings(run: Run, name: str) -> list[str]:
    """Return the name as given, in lower case, and as `frequencies` spells it."""
    stored = rows_where(run, FREQUENCIES.name, ["object"], {})["object"].to_pylist()
    return sorted({name, name_key(name), *(each for each in stored if name_key(each) == name_key(name))})


def _add_pictures(cards: Sequence[Card], root: Any, pattern: str) -> None:
    try:
        pictures, problems = read_page_images([card.image for card in cards], root, pattern, "exact", _LONGEST_SIDE)
    except InputError as error:  # its message begins with the command line's flag
        raise InputError(re.sub(r"^--image-(root|pattern)", r"`image_\1`", str(error))) from error
    if problems:
        log.warning("%s Check `image_root` and `image_pattern`.", describe_problems(problems, len(cards)))
    for card in cards:
        if card.image in problems:
            card.notes.append(f"no picture: {problems[card.image].splitlines()[0]}")
        else:
            card.url = pictures[card.image].url
            card.notes += [_TURNED] * _has_doubtful_positions(card, pictures[card.image])


def _has_doubtful_positions(card: Card, picture: PageImage) -> bool:
    strategies = {name for names in card.questions.values() for name in names}
    return picture.header.is_turned and not strategies.isdisjoint(NEEDING_UPRIGHT_IMAGES)


def _card_html(card: Card) -> str:
    name = html.escape(card.image)
    parts = [f'<img src="{card.url}" alt="{name}" style="{_PICTURE}">'] if card.url else []
    parts.append(f"<b>{name}</b>")
    parts += [f'<div style="{_FAINT}">{html.escape(note)}</div>' for note in card.notes]
    for (question, label), strategies in card.questions.items():
        badge = f'<span style="{_LABEL}{_LABEL_COLOURS.get(label, "gray")}">{html.escape(label)}</span>'
        asked_by = f'<span style="{_FAINT}">{html.escape(", ".join(strategies))}</span>'
        parts.append(f'<div style="{_QUESTION}">{badge}<span>{html.escape(question)} {asked_by}</span></div>')
    return f'<div style="{_CARD}">{"".join(parts)}</div>'
