"""Choose the cards of the review page, and write it."""

import hashlib
import json
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from pope_spark.files.location import Location
from pope_spark.progress import log
from pope_spark.reports.page import render, write_page
from pope_spark.results import Suspect
from pope_spark.rules.claims import COUNT_CLAIMS, POSITION_CLAIMS
from pope_spark.rules.corrections import Correction, QuestionKey, contradicting_rows, question_key
from pope_spark.rules.names import name_key
from pope_spark.rules.wording import questions

#: One question on the page: the fields of a `Suspect`, with `sampled`, `boxes`, the label before any correction as
#: `was` and, for a conflict, the files' labels as `disputed`.
Card: TypeAlias = dict[str, Any]

_LARGE_PAGE_BYTES = 200_000_000


class EarlierRounds:
    """The rows of `review --corrections`, by question.

    `original_labels` has the labels that the rows replaced, where they record them. `match` is the value of
    `--match-images`.
    """

    def __init__(self, rows: Sequence[Correction], original_labels: Mapping[QuestionKey, str], match: str) -> None:
        by_label: dict[QuestionKey, dict[str, Correction]] = defaultdict(dict)
        for row in rows:
            by_label[row.key(match)].setdefault(row.label, row)
        distinct = [row for found in by_label.values() for row in found.values()]
        disputed = {distinct[index].key(match) for pair in contradicting_rows(distinct, match) for index in pair}
        self.settled = {row.key(match): row for row in distinct if row.key(match) not in disputed}
        self.conflicts = {key: list(found.values()) for key, found in by_label.items() if key in disputed}
        self.match = match
        self._original_labels = original_labels

    def key(self, question: Mapping[str, Any]) -> QuestionKey:
        """Return the key of a suspect or a card."""
        anchor, claim = question.get("anchor"), question.get("claim")
        return question_key(question["image"], question["object"], anchor, claim, self.match)

    def original_label(self, question: Suspect) -> str | None:
        """Return the label before any correction, or None if neither the rows nor the scores tell it."""
        return self._original_labels.get(self.key(question), question.get("original_label", question["label"]))

    def as_saved(self, row: Correction) -> dict[str, Any]:
        fields = {name: value for name, value in row._asdict().items() if value}
        return fields | {"was": self._original_labels.get(row.key(self.match))}


def make_cards(
    suspects: Sequence[Suspect], sample: Sequence[Suspect], earlier: EarlierRounds, seed: int, template: str
) -> list[Card]:
    """Return one card for each correction that can be made, however many wordings its question has.

    Suspects keep their order, and the sample is inserted at random positions.
    """

    def card_of(question: Suspect) -> Card:
        return {**question, "was": earlier.original_label(question), "sampled": False, "boxes": []}

    cards: dict[QuestionKey, Card] = {}
    for question in suspects:
        cards.setdefault(earlier.key(question), card_of(question))
    for key, rows in earlier.conflicts.items():
        if key not in cards:
            unscored: Card = {"question": _wording(rows[0], template), "label": None, "votes": {}}
            cards[key] = earlier.as_saved(rows[0]) | unscored | {"sampled": False, "boxes": []}
        cards[key]["disputed"] = [row.label for row in rows]
    mixed, rng = list(cards.values()), random.Random(seed)
    for question in sample:
        key = earlier.key(question)
        if key in earlier.settled:
            continue
        if key not in cards:
            cards[key] = card_of(question)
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
    kept_rows = [*earlier.settled.values(), *unasked]
    numbers = {image: number for number, image in enumerate(urls)}
    sampled = {earlier.key(question): earlier.original_label(question) for question in sample}
    review: dict[str, Any] = {
        "cards": [card | {"image_number": numbers[card["image"]]} for card in cards],
        "earlier": list(map(earlier.as_saved, kept_rows)),
        "rivals": _rivals(cards, kept_rows, earlier.match),
        # Earlier rounds settled mostly suspects, so a sample without their questions would understate the error rate.
        "sampled_earlier": [
            {"was": label, "answer": earlier.settled[key].label}
            for key, label in sampled.items()
            if key in earlier.settled
        ],
        "sampled_without_card": len(sampled.keys() - on_page - earlier.settled.keys()),
        "is_sample_corrected": any(question.get("original_label", "") is None for question in sample),
    }
    review["id"] = _page_id(cards, urls.values())
    size = sum(map(len, urls.values()))
    if size > _LARGE_PAGE_BYTES:
        log.warning("The page has %d MB, and may be slow to open. Lower --max-side or --top.", size // 10**6)
    write_page(target, render("review.html", review=review, images=urls.values()))


def _rivals(cards: Sequence[Card], kept_rows: Sequence[Correction], match: str) -> list[tuple[int, int | None]]:
    """Return the pairs of cards that cannot both be yes. None stands for a yes of an earlier round."""
    rows = [row for row in kept_rows if row.label == "yes"]
    start = len(rows)
    rows += [
        Correction(card["image"], card["object"], card.get("anchor") or "", card.get("claim") or "", "yes")
        for card in cards
    ]
    return [
        (second - start, None) if first < start else (first - start, second - start)
        for first, second in contradicting_rows(rows, match)
        if second >= start
    ]


def _wording(row: Correction, template: str) -> str:
    """Return a text for a question that is known only from a row of corrections."""
    if not row.claim:
        return questions([row.object], template)[0]
    if name_key(row.claim) in COUNT_CLAIMS.values():
        return f"Is the number of “{row.object}” {row.claim}?"
    anchor = f" the {row.anchor}" if row.anchor else ""
    return f"Is {'the' if name_key(row.claim) in POSITION_CLAIMS.values() else 'any'} {row.object} {row.claim}{anchor}?"


def _page_id(cards: Sequence[Card], urls: Iterable[str]) -> str:
    """Return the name under which the browser stores progress. It changes with the questions and with the pixels."""
    asked = [[card["image"], card["question"], card["label"], card.get("disputed")] for card in cards]
    digest = hashlib.sha256(json.dumps(asked).encode())
    for url in urls:
        digest.update(url.encode())
    return digest.hexdigest()[:16]
