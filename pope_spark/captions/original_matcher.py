"""`--parser chair`: the rules of CHAIR's original script (Rohrbach et al., 2018), for reproducing published figures."""

from collections.abc import Mapping, Sequence

from pope_spark.captions.phrases import Mention, PhraseIndex

_ANIMALS = ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "animal", "cub")
#: Each of these phrases is read as one word, or as nothing.
_MERGED = {
    **{f"{age} {animal}": animal for age in ("baby", "adult") for animal in _ANIMALS},
    **{f"passenger {vehicle}": vehicle for vehicle in ("jet", "train")},
    **{"bow tie": "tie", "toilet seat": "toilet", "home plate": "", "train track": ""},
}


class OriginalMatcher:
    """Counts every listed word as a mention, whatever the words around it say."""

    def __init__(self, objects: Mapping[str, str]) -> None:
        """`objects` maps each phrase to the name key of its object."""
        merged = {phrase: objects.get(word) for phrase, word in _MERGED.items()}
        # The script joins two words at most, so it counts "stove top oven" twice. An object's own name stays whole.
        short = {phrase: key for phrase, key in objects.items() if len(phrase.split()) <= 2 or phrase == key}
        self.phrases = PhraseIndex(merged, short)

    def mentions(self, tokens: Sequence[str]) -> list[Mention]:
        found = [mention for mention in self.phrases.find(tokens) if mention.object is not None]
        if {"toilet", "toilets"}.isdisjoint(tokens):
            return found
        return [mention for mention in found if tokens[mention.first] not in ("seat", "seats")]
