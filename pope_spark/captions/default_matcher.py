"""The default matcher, which skips the phrases that do not say that the object is in the image.

It has no parser or model. Each rule looks at a few words around a phrase, for a negation ("no people"), a comparison
("shaped like a bear"), a compound ("bus stop") or another sense of the word ("an orange shirt").
"""

import re
from collections.abc import Mapping, Sequence, Set

from pope_spark.captions.phrases import Mention, PhraseIndex
from pope_spark.rules.english import word_set

#: The words that cannot stand between a determiner and its noun.
_FUNCTION_WORDS = word_set("""
    about above across against along alongside among and are around as at be behind being below beneath beside between
    but by can close could far for from has have in inside into is it located may might near nearby next nor of off on
    or over placed positioned resting sits sitting that the there to towards under was were where which while who with
    . , ; : ! ? ( ) " '
""")
_NEGATIONS = (
    r"no|without|neither|nor|(?:not|' t) any|(?:absence|lack|devoid|free|empty|instead) of|rather than"
    r"|no (?:signs?|trace) of"
)
_NEGATED_VERBS = r"(?:not|' t|cannot) (?:see|show|contain|include|feature|have|wear|wearing|hold|holding|use|using)"
_COMPARISONS = r"(?:shaped|designed to look|made to look) like|shape of|resembl(?:e|es|ing)"
#: What someone waits for is usually not there yet.
_EXPECTATIONS = r"(?:wait|waits|waiting) (?:for|to (?:board|catch)) (?:an?|their|his|her|the next)"
_DENIAL_BEFORE = re.compile(rf"(?:^| )(?:{_NEGATIONS}|{_NEGATED_VERBS}|{_COMPARISONS}|{_EXPECTATIONS})$")
_DENIAL_AFTER = re.compile(
    r"(?:(?:is|are) not|(?:isn|aren) ' t|(?:cannot|can ' t) be) (?:visible|present|shown|seen|pictured|in the \w+ \.)"
    r"|(?:is|are) (?:absent|missing|nowhere)"
)
#: At most this many words may stand between a denial and a name, as in "no other visible cars".
_MAX_MODIFIERS = 3
#: A noun phrase begins with one of these, so the denial in "without a helmet rides a bike" ends before the bike.
_DETERMINERS = word_set("a an his her its their two three four some several")
_LIST_JOINTS = word_set(", or nor")

#: After an object's name, these nouns name something else that has to do with it.
_COMPOUND_HEADS = word_set("""
    bag barn boot box brush cage collar crossing crust cutter dealership depot dock enclosure exhibit factory farm food
    goggles hangar holder juice lane lift lodge lot pad paper park pen platform pole rack ramp resort roll route run
    sanctuary schedule shelter shop sign slope stand station stop store suit terminal toy track trail tree yard
    cloth cover costume design figurine pattern print sculpture statue
""")
#: These phrases hold an object's name in another sense.
_OTHER_SENSES = (
    *(f"{word} bed" for word in ("flower", "garden", "truck", "river", "pet")),
    *(f"{word} cake" for word in ("crab", "rice", "fish")),
    *(f"{word} car" for word in ("train", "subway", "rail", "cable", "toy", "passenger", "freight", "cargo")),
    *(f"remote {word}" for word in ("area", "location", "place", "region", "village", "setting", "island")),
    *(f"to {verb}" for verb in ("train", "tie", "sink", "bear", "ski", "surf", "monitor")),
    *("bed of", "baby corn", "individual serving", "individual slice", "fruit bat", "cow bell", "sink hole"),
)
#: These words name an object only when no noun follows: "an orange", but not "an orange shirt".
_ALSO_ADJECTIVES = word_set("orange individual adult baby tabby convertible ski passenger tourist cowboy student")
_PARTS = word_set("slice slices wedge wedges half halves segment segments")
_COLOUR_BEFORE = re.compile(r"(?:is|are|in|of|painted|bright|mostly|and|,)$")
#: Beside one of `_HERD_ANIMALS`, these words mean its kin: "two adults and a calf" may be elephants.
_KIN_WORDS = word_set("adult adults baby babies mother mothers father individual individuals calf calves bull foal")
_HERD_ANIMALS = word_set("elephant giraffe zebra bear sheep cow bird")
#: Before "cars", these say that they belong to the train: "tanker cars", and "the train is made up of several cars".
_TRAIN_PART_BEFORE = re.compile(
    r"\b(?:tanker|tank|box|coal|hopper|dining|sleeper|railroad|railway)$"
    r"|\b(?:train|locomotive)(?: is)? (?:has|with|and its|pulls|pulling|hauls|hauling|(?:made up|composed|consists) of)"
    r"(?: (?:an?|its|long|row|line|string|of|two|three|four|five|several|many|multiple|\d+))*$"
)
#: Raise this when the rules start to find other mentions.
MATCHER_VERSION = 2


class DefaultMatcher:
    def __init__(self, objects: Mapping[str, str]) -> None:
        """`objects` maps each phrase to the name key of its object. It overrides a phrase of `_OTHER_SENSES`."""
        self.phrases = PhraseIndex(objects, dict.fromkeys(_OTHER_SENSES))

    def mentions(self, tokens: Sequence[str]) -> list[Mention]:
        found = self.phrases.find(tokens)
        starts = {mention.first for mention in found}
        kept = []
        for mention in found:
            # In "baby elephant" and "dog bed", the last noun says what the thing is.
            is_modifier = mention.stop in starts or _is_modifier(tokens, mention)
            if mention.object is not None and not is_modifier and not _is_denied(tokens, mention):
                kept.append(mention)
        named = {each.object for each in kept if tokens[each.first] not in _KIN_WORDS}
        return [mention for mention in kept if not _has_other_sense(tokens, mention, named)]


def _has_other_sense(tokens: Sequence[str], mention: Mention, named: Set[str | None]) -> bool:
    """Return whether a word means something else, given the objects that the caption has `named` beyond doubt."""
    word = " ".join(tokens[mention.first : mention.stop])
    if word in _KIN_WORDS:
        return mention.object not in named and not named.isdisjoint(_HERD_ANIMALS)
    if word in ("car", "cars") and "train" in named:
        return bool(_TRAIN_PART_BEFORE.search(" ".join(tokens[max(mention.first - 9, 0) : mention.first])))
    return word in ("bird", "birds") and bool(re.match(r"(?:' )?(?:s[ -])?eye\b", " ".join(tokens[mention.stop :][:3])))


def _is_modifier(tokens: Sequence[str], mention: Mention) -> bool:
    word = tokens[mention.stop - 1]
    following = tokens[mention.stop] if mention.stop < len(tokens) else "."
    if _starts_compound(tokens, mention):
        return True
    if word not in _ALSO_ADJECTIVES or following in _PARTS:
        return False
    if word == "orange":
        before = tokens[mention.first - 1] if mention.first else ""
        is_one_of_colours = following in ("and", ",") and before not in ("an", "one")
        return following not in _FUNCTION_WORDS or is_one_of_colours or bool(_COLOUR_BEFORE.match(before))
    return following not in _FUNCTION_WORDS and not following.endswith("ing")


def _starts_compound(tokens: Sequence[str], mention: Mention) -> bool:
    """Return whether the mention is the first part of a compound, as in "a bus stop".

    Some second parts are verbs too. Grammatical number tells "a bus stops" and "the buses stop" from the compound.
    """
    if mention.stop == len(tokens):
        return False
    word, following = tokens[mention.stop - 1], tokens[mention.stop]
    is_plural = (word.endswith("s") and word != "bus") or word in ("people", "men", "women", "children", "cattle")
    if is_plural:
        return False
    if following in _COMPOUND_HEADS:
        return True
    is_verb = following in ("stands", "stops", "runs", "covers", "parks", "lifts", "rolls", "docks", "brushes")
    return not is_verb and following.removesuffix("s") in _COMPOUND_HEADS


def _is_denied(tokens: Sequence[str], mention: Mention) -> bool:
    if _DENIAL_AFTER.match(" ".join(tokens[mention.stop : mention.stop + 7])):
        return True
    # Walk back over the name's modifiers, and over the earlier items of a list: "no cars, buses or large trucks".
    modifiers, has_or = 0, "or" in tokens[mention.stop : mention.stop + 6]
    for place in range(mention.first, 0, -1):
        if _DENIAL_BEFORE.search(" ".join(tokens[max(place - 5, 0) : place])):
            return True
        word = tokens[place - 1]
        has_or = has_or or word in ("or", "nor")
        if word in _LIST_JOINTS and has_or:
            modifiers = 0
        elif word in _FUNCTION_WORDS or modifiers == _MAX_MODIFIERS or tokens[place] in _DETERMINERS:
            return False
        else:
            modifiers += 1
    return False
