"""Choose the cards of the review page, and write it."""

import hashlib
import json
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from pope_spark.files.location import Location
from pope_spark.progress import log
from pope_spark.reports.page import write_page
from pope_spark.results import Suspect
from pope_spark.rules.corrections import Correction, QuestionKey, question_key
from pope_spark.rules.wording import questions

#: One question on the page: the fields of a `Suspect`, with `sampled`, `boxes` and, for a conflict, `disputed`.
Card: TypeAlias = dict[str, Any]

_LARGE_PAGE_BYTES = 200_000_000


class EarlierRounds:
    """The rows of `review --corrections`, by question. `match` is the value of `--match-images`."""

    def __init__(self, rows: Iterable[Correction], match: str) -> None:
        by_label: dict[QuestionKey, dict[str, Correction]] = defaultdict(dict)
        for row in rows:
            by_label[row.key(match)].setdefault(row.label, row)
        distinct = {key: list(found.values()) for key, found in by_label.items()}
        self.settled = {key: found[0] for key, found in distinct.items() if len(found) == 1}
        self.conflicts = {key: found for key, found in distinct.items() if len(found) > 1}
        self._match = match

    def key(self, question: Mapping[str, Any]) -> QuestionKey:
        """Return the key of a suspect or a card."""
        anchor, claim = question.get("anchor"), question.get("claim")
        return question_key(question["image"], question["object"], anchor, claim, self._match)


def make_cards(
    suspects: Sequence[Suspect], sample: Sequence[Suspect], earlier: EarlierRounds, seed: int, template: str
) -> list[Card]:
    """Return one card for each correction that can be made, however many wordings its question has.

    Suspects keep their order, and the sample is inserted at random positions.
    """
    cards: dict[QuestionKey, Card] = {}
    for question in suspects:
        cards.setdefault(earlier.key(question), {**question, "sampled": False, "boxes": []})
    for key, rows in earlier.conflicts.items():
        if key not in cards:
            cards[key] = _unscored_card(rows[0], template)
        cards[key]["disputed"] = [row.label for row in rows]
    mixed, rng = list(cards.values()), random.Random(seed)
    for question in sample:
        key = earlier.key(question)
        if key in earlier.settled:
            continue
        if key not in cards:
            cards[key] = {**question, "boxes": []}
            mixed.insert(rng.randint(0, len(mixed)), cards[key])
        cards[key]["sampled"] = True
    return mixed


def write_review_page(
    target: Location, cards: Sequence[Card], urls: Mapping[str, str], earlier: EarlierRounds, sample: Sequence[Suspect]
) -> None:
    """Write the page. `urls` has a `data:` URL for the image of each card."""
    on_page = set(map(earlier.key, cards))
    # A conflict whose image is missing has no card, and its rows are saved as they are.
    unasked = [row for key, rows in earlier.conflicts.items() if key not in on_page for row in rows]
    numbers = {image: number for number, image in enumerate(urls)}
    review: dict[str, Any] = {
        "cards": [card | {"image_number": numbers[card["image"]]} for card in cards],
        "earlier": [_as_saved(row) for row in [*earlier.settled.values(), *unasked]],
        # Earlier rounds settled mostly suspects, so a sample without their questions would understate the error rate.
        "sampled_earlier": [
            {"label": question["label"], "answer": row.label}
            for question in sample
            if (row := earlier.settled.get(earlier.key(question)))
        ],
    }
    review["id"] = _page_id(cards, urls.values())
    size = sum(map(len, urls.values()))
    if size > _LARGE_PAGE_BYTES:
        log.warning("The page has %d MB, and may be slow to open. Lower --max-side or --top.", size // 10**6)
    write_page(target, "review.html", review=review, images=urls.values())


def _unscored_card(row: Correction, template: str) -> Card:
    """Return a card for a question that no stored score has, so that neither its text nor its label is known."""
    if not row.claim:
        text = questions([row.object], template)[0]
    elif row.anchor:
        text = f"Is the {row.object} {row.claim} the {row.anchor}?"
    else:
        text = f"Is the number of “{row.object}” {row.claim}?"
    return _as_saved(row) | {"question": text, "label": None, "votes": {}, "sampled": False, "boxes": []}


def _as_saved(row: Correction) -> dict[str, Any]:
    return {name: value for name, value in row._asdict().items() if value}


def _page_id(cards: Sequence[Card], urls: Iterable[str]) -> str:
    """Return the name under which the browser stores progress. It changes with the questions and with the pixels."""
    asked = [[card["image"], card["question"], card["label"], card.get("disputed")] for card in cards]
    digest = hashlib.sha256(json.dumps(asked).encode())
    for url in urls:
        digest.update(url.encode())
    return digest.hexdigest()[:16]
