"""What a row of `--corrections` says, which rows contradict it, and which labels it puts in doubt."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from pope_spark.rules.claims import COUNT_CLAIMS, POSITION_CLAIMS
from pope_spark.rules.names import image_key, name_key

Name = TypeVar("Name", bound=Hashable)
#: The keys of an image, an object, an anchor and a claim. The last two are empty where a question has none.
QuestionKey = tuple[str, str, str, str]

_VALUES = {claim: value for claims in (COUNT_CLAIMS, POSITION_CLAIMS) for value, claim in claims.items()}
_OPPOSITE_POSITIONS = {1: 2, 2: 1, 4: 5, 5: 4}


class Correction(NamedTuple):
    """A person's label for one question: yes, no or unknown. Without a claim, it says whether the object is there."""

    image: str
    object: str
    anchor: str
    claim: str
    label: str

    def key(self, match: str) -> QuestionKey:
        return question_key(self.image, self.object, self.anchor, self.claim, match)

    @property
    def subject(self) -> str:
        """Return what a message calls the question."""
        return repr(" ".join(filter(None, (self.object, self.claim, self.anchor))))


def question_key(image: str, name: str | None, anchor: str | None, claim: str | None, match: str) -> QuestionKey:
    """Return the key by which a correction finds its questions. `match` is the value of `--match-images`."""
    return image_key(image, match), name_key(name), name_key(anchor), name_key(claim)


def contradicting_rows(rows: Iterable[Correction], match: str) -> Iterator[tuple[int, int]]:
    """Yield the indexes of an earlier and a later row, for the rows that cannot both stand.

    Two rows contradict each other if they give one statement two labels, or say yes to two counts of one object or to
    opposite positions. "The dog is left of the cat" is the same statement as "the cat is right of the dog". Of equal
    earlier rows, only the first is named.
    """
    earlier_rows: dict[QuestionKey, dict[tuple[int, str], int]] = defaultdict(dict)
    for index, row in enumerate(rows):
        topic, value = _statement(row.key(match))
        earlier = earlier_rows[topic]
        for (other_value, other_label), other_index in earlier.items():
            if (other_label != row.label) if other_value == value else (other_label == row.label == "yes"):
                yield other_index, index
        earlier.setdefault((value, row.label), index)


def _statement(key: QuestionKey) -> tuple[QuestionKey, int]:
    """Return what a question has in common with the claims that exclude it, and the value that tells them apart."""
    image, name, anchor, claim = key
    if claim not in _VALUES:
        return key, 0
    value = _VALUES[claim]
    if claim not in POSITION_CLAIMS.values():
        return (image, name, anchor, COUNT_CLAIMS[1]), value
    if anchor < name:
        name, anchor, value = anchor, name, _OPPOSITE_POSITIONS[value]
    return (image, name, anchor, POSITION_CLAIMS[min(value, _OPPOSITE_POSITIONS[value])]), value


def is_known_claim(claim: str) -> bool:
    return name_key(claim) in _VALUES


def changed_objects(labels: Mapping[Name, str], seen: Collection[Name]) -> set[Name]:
    """Return the objects whose corrected label differs from the annotations, which call those in `seen` present."""
    return {name for name, label in labels.items() if label != ("yes" if name in seen else "no")}


def refuted_entries(
    claims: Iterable[tuple[str, str, str, str, str]], match: str, key_of: Callable[[str], str]
) -> dict[str, set[tuple[str, str, int]]]:
    """Return, for each image key, the (object, anchor, value) entries that corrections of claims contradict.

    An entry says that the claim `value` is true, so a "no" or an "unknown" to that claim refutes it. So does a "yes"
    or an "unknown" to a rival claim: another count, or the opposite position. A count's anchor is empty. `key_of`
    turns a name into its key.
    """
    refuted: dict[str, set[tuple[str, str, int]]] = defaultdict(set)
    for image, name, anchor, claim, label in claims:
        entries, claimed = refuted[image_key(image, match)], _VALUES.get(name_key(claim))
        if claimed is None:
            continue
        is_position = name_key(claim) in POSITION_CLAIMS.values()
        for value in (claimed, _OPPOSITE_POSITIONS[claimed]) if is_position else COUNT_CLAIMS:
            if label == ("yes" if value == claimed else "no"):
                continue
            entries.add((key_of(name), key_of(anchor), value))
            if is_position:  # the seed decides which of the two objects is the subject
                entries.add((key_of(anchor), key_of(name), _OPPOSITE_POSITIONS[value]))
    return dict(refuted)
