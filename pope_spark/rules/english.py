"""Just enough English to put a determiner before a name: a or an, singular or plural, counted or not."""

import re
import unicodedata
from functools import lru_cache
from typing import SupportsIndex


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SOLD_IN_PAIRS = word_set("""
    binoculars boxers briefs chaps chopsticks clippers coveralls earbuds earmuffs earphones eyeglasses goggles
    handcuffs headphones jeans khakis leggings overalls pajamas panties pants pantyhose pliers pyjamas scissors shears
    shorts skis slacks spectacles stockings sunglasses suspenders sweatpants tights tongs trousers tweezers
    underdrawers underpants
""")
_MASS_NOUNS = word_set("""
    alcohol aluminum ammunition apparel applesauce armor armour art artwork asparagus asphalt bacon baggage bait bamboo
    bark basil batter bedding beef beer bread broccoli butter cabinetry candy cardboard cauliflower caviar cayenne
    celery cement cereal champagne cheese chinaware chocolate cider cilantro clothing coal coffee coleslaw concrete
    cookware corn cornbread cornmeal cream curd custard cutlery dairy debris detergent dirt dough dust equipment
    eyewear fabric floss flour fog foil foliage food footwear frosting fruit fudge fur furniture garbage garlic gelatin
    ginger glassware graffiti granite grass gravel gravy guacamole hair ham hardware hay headgear headwear honey hummus
    ice icing incense ivy jam jewellery jewelry juice ketchup kitchenware lasagna laundry lavender leather lemonade
    lettuce lipstick liquor litter lotion luggage machinery makeup material mayonnaise meat medicine metal milk money
    moss mousse mud mustard oatmeal oil oregano outerwear padding paint paper parchment parsley pasta pavement
    pepperoni perfume plastic popcorn pork pottery pudding rain rice rubbish salami salsa salt sand sauce seafood
    seaweed shampoo sherbet silverware smoke snow soap soil soup spaghetti spinach sportswear spray steam steel stew
    sugar sugarcane sunlight sunscreen sushi swimwear syrup tableware tape tea tequila tinfoil tinsel toast tofu
    toothpaste traffic trash underwear vegetation vinegar vodka wasabi water wheat whiskey whisky wine wood wool yarn
    yogurt
""")
#: Whole names that are mass nouns although their last word is not, and the reverse.
_MASS_NAMES = frozenset(
    ("bubble gum", "chain mail", "chicken wire", "face powder", "gift wrap", "lip balm", "toilet tissue")
)
_COUNTABLE_NAMES = frozenset(("cassette tape", "kiwi fruit", "measuring tape", "passion fruit", "video tape"))
_IRREGULAR_PLURALS = word_set("""
    cacti cattle children dice feet firemen fungi geese gentlemen men menus mice oxen people policemen snowmen teeth
    women emus gnus kiwis taxis bikinis
""")
_SINGULAR_IN_S = word_set("""
    alias atlas bias biceps canvas christmas gas lens mercedes news pancreas rhinoceros series species thermos
    triceratops
""")
#: A name's head noun comes before these: "chest of drawers", "cooler for food", "bow (weapon)".
_AFTER_HEAD = re.compile(r" (?:of|with|for|in|on|and|or|&) | ?[(,/]")

#: (pattern, replacement) rules that make a plural. The first that matches is used.
_PLURALS = [
    (re.compile(f"(?i)(?:{pattern})$"), ending)
    for pattern, ending in (
        (r"(sheep|deer|fish|craft|bison|moose|salmon|trout|shrimp|squid|swine|elk|series|species)", r"\1"),
        (r"(p)erson", r"\1eople"),
        (r"(child)", r"\1ren"),
        (r"\b(ox)", r"\1en"),
        (r"(?<!hu)(?<!otto)(?<!ger)(?<!sha)(?<!cai)(?<!\bro)(?<!talis)(m)an", r"\1en"),
        (r"\b(f)oot", r"\1eet"),
        (r"\b(t)ooth", r"\1eeth"),
        (r"\b(g)oose", r"\1eese"),
        (r"\b([ml])ouse", r"\1ice"),
        (r"\b(d)ie", r"\1ice"),
        (r"(cact|fung)us", r"\1i"),
        (r"(kni|wi)fe", r"\1ves"),
        (r"(lea|loa|[hc]al|el|wol|scar|thie|hoo)f", r"\1ves"),
        (r"(tomato|potato|hero|mango|volcano|mosquito|buffalo|domino|torpedo)", r"\1es"),
        (r"([^aeiou])y", r"\1ies"),
        (r"(s|x|z|sh|(?<!stoma)(?<!monar)ch)", r"\1es"),
        (r"(.)", r"\1s"),
    )
]

_AN_BEFORE_LETTER = frozenset("aefhilmnorsx")
_SPELLED_OUT = word_set("atm atv fm hdd hdmi lcd led lp mp mpv mri rc rv sd slr sms ssd std suv ufo uk ups us usb uv")
_SOUNDS_LIKE_YOU_OR_W = re.compile(r"e[uw]|u[bfkrstv][aeiou]|uni(?!n|m|d[e])|unanim|ukr|once$|one$|ouija")
_SILENT_H = re.compile(r"hour|honest|honou?r|heir|hors$")
_FIRST_WORD = re.compile(r"[0-9]+|[^\W\d_]+")


def with_article(name: str) -> str:
    """Put "a" or "an" before the name, according to its first sound."""
    return f"{_article(name.partition(' ')[0])} {name}"


def with_determiner(name: str) -> str:
    """Return the name as a question asks for it: "an apple", "a pair of skis", "any broccoli", "any trees"."""
    if name[-1:].isdigit():  # a model or a serial number: "Boeing 737"
        return with_article(name)
    head = _head(name)
    if head in _SOLD_IN_PAIRS:
        return f"a pair of {name}"
    lowered = name.lower()
    is_mass_noun = (head in _MASS_NOUNS and lowered not in _COUNTABLE_NAMES) or lowered in _MASS_NAMES
    return f"any {name}" if is_mass_noun or _is_plural_word(head) else with_article(name)


def is_plural(phrase: str) -> bool:
    """Return whether a phrase, given with its determiner, takes "are"."""
    return not phrase.startswith(("a ", "an ", "A ", "An ")) and _is_plural_word(_head(phrase))


def plural_of(name: str) -> str:
    """Return the name with its head noun in the plural: "knives", "pairs of skis", "bats (animal)"."""
    if " or " in name and "(" not in name:
        return " or ".join(map(plural_of, name.split(" or ")))
    after = next((each for each in _AFTER_HEAD.finditer(name, 1) if each[0] not in (" and ", " & ")), None)
    head, rest = (name[: after.start()], name[after.start() :]) if after else (name, "")
    if head[-2:].isupper():
        return f"{head}s{rest}"
    return next(pattern.sub(ending, head) for pattern, ending in _PLURALS if pattern.search(head)) + rest


def counted(count: SupportsIndex, noun: str, verb: str = "") -> str:
    """Return a number with its noun, which is given in the singular, and a verb, which is given in the plural.

    >>> counted(1, "image"), counted(1200, "image"), counted(1, "row", "are"), counted(1, "row", "match")
    ('1 image', '1,200 images', '1 row is', '1 row matches')
    """
    if count != 1:
        noun = plural_of(noun)
    elif verb:
        verb = {"are": "is", "were": "was", "have": "has"}.get(verb) or plural_of(verb)
    return f"{count:,} {noun} {verb}".rstrip()


def _head(name: str) -> str:
    """Return the name's head noun in lower case, or "" for a short abbreviation."""
    if " " in name:
        after = _AFTER_HEAD.search(name, 1)
        name = name[: after.start()] if after else name
        # "salt and pepper shakers" is as plural as "moths and butterflies".
        if after and after[0] in (" and ", " & ") and after.string.endswith("s"):
            name = after.string
    word = name.rpartition(" ")[2]
    # The last letter of an abbreviation such as GPS is not a plural ending.
    return "" if len(word) <= 3 and word.isupper() else word.lower().rpartition("-")[2]


def _is_plural_word(word: str) -> bool:
    if not word.endswith("s"):
        return word in _IRREGULAR_PLURALS
    if word in _IRREGULAR_PLURALS or word in _SOLD_IN_PAIRS:
        return True
    return len(word) > 2 and word.isalpha() and not word.endswith(("ss", "us", "is")) and word not in _SINGULAR_IN_S


@lru_cache(maxsize=4096)
def _article(first_word: str) -> str:
    found = _FIRST_WORD.search(first_word if first_word.isascii() else _without_accents(first_word))
    if not found:
        return "a"
    word = found[0].lower()
    if word.isdigit():
        vowel_sound = word.startswith("8") or (word.startswith(("11", "18")) and len(word) % 3 == 2)
    elif len(word) == 1 or word in _SPELLED_OUT or _is_initialism(found[0]):
        vowel_sound = word[0] in _AN_BEFORE_LETTER
    else:
        vowel_sound = bool(_SILENT_H.match(word)) or (word[0] in "aeiou" and not _SOUNDS_LIKE_YOU_OR_W.match(word))
    return "an" if vowel_sound else "a"


def _is_initialism(word: str) -> bool:
    """Return whether these are capitals that are read letter by letter: "an MRT", but "a MAN"."""
    return word.isupper() and not re.search("[AEIOUY]", word[1:3])


def _without_accents(word: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFD", word) if not unicodedata.combining(char))
