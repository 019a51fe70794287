"""Writes the question for an object's name, and reads the object back from a question."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from pope_spark.errors import InputError
from pope_spark.rules.dataset_spellings import qualified_name, spoken_name
from pope_spark.rules.english import is_plural, with_article, with_determiner
from pope_spark.rules.names import clean_name, name_key

DEFAULT_TEMPLATE = "Is there a {object} in the image?"
WORDINGS = ("natural", "plain")

_PLACEHOLDER = re.compile(r"\{(?:object)?\}")
#: Any white space within a line, such as two spaces or a no-break space.
_SPACE = r"[^\S\r\n]+"
#: People also write "a/an" and "a(n)".
_EITHER_ARTICLE = r"an? ?/ ?"
_LAST_ARTICLE = re.compile(rf"(?<![\w'-])((?:{_EITHER_ARTICLE})?an?|a\(n\)){_SPACE}$", re.IGNORECASE)
_LAST_VERB = re.compile(rf"\b(is)((?:{_SPACE}there)?{_SPACE})$", re.IGNORECASE)
_DETERMINER = rf"(?:{_EITHER_ARTICLE})?(?:an?\s+pair\s+of|an?|a\(n\)|any|some)\s+"
_FIRST_DETERMINER = re.compile(r"(?:an?|any|some) (?=.)", re.IGNORECASE)

#: Ways to say a name, shortest first. A name moves down the list while its question is also another name's.
_NATURAL_PHRASINGS: tuple[Callable[[str], str], ...] = (
    lambda name: with_determiner(spoken_name(name)),
    lambda name: with_determiner(qualified_name(name)),
    with_article,
)


@dataclass(frozen=True)
class _Template:
    """A template, split around its "a {object}". `article` is empty if no article comes before the placeholder."""

    before: str
    before_plural: str
    article: str
    after: str

    def fill(self, phrase: str) -> str:
        """Return the question for a phrase that has its determiner, such as "an apple"."""
        if not self.article:
            determiner = _FIRST_DETERMINER.match(phrase)
            return self.before + phrase[determiner.end() if determiner else 0 :] + self.after
        before = self.before_plural if is_plural(phrase) else self.before
        return before + (phrase if self.article.islower() else phrase[0].upper() + phrase[1:]) + self.after


def check_template(template: str) -> None:
    """Raise `InputError` unless the template has exactly one placeholder for the name."""
    places = len(_PLACEHOLDER.findall(template)) if isinstance(template, str) else 0
    if places != 1:
        raise InputError(
            f"--template {template!r} must hold {{object}} or {{}} exactly once, not {places} times.\n"
            f"For example: --template '{DEFAULT_TEMPLATE}'"
        )


def questions(
    names: Iterable[str],
    template: str = DEFAULT_TEMPLATE,
    wording: str = "natural",
    phrases: Mapping[str, str] | None = None,
) -> list[str]:
    """Return the question for each name. Pass the whole vocabulary, so that no two names get one question.

    `phrases` maps a name to what stands for "a {object}", such as "a slice of pizza".

    >>> questions(["apple", "trees"])
    ['Is there an apple in the image?', 'Are there any trees in the image?']
    """
    if wording not in WORDINGS:
        raise InputError(f"--wording must be {' or '.join(WORDINGS)}, not {wording!r}.")
    parsed = _parse(template)
    names = list(names)
    first, *fallbacks = _NATURAL_PHRASINGS if wording == "natural" else (with_article,)
    given = _given_phrases(names, phrases) if phrases else {}
    by_name = {name: parsed.fill(given.get(name) or first(name)) for name in names}
    for fallback in fallbacks:
        moved = set(given)
        while clashing := [name for name in _names_sharing_a_question(by_name) if name not in moved]:
            by_name.update((name, parsed.fill(fallback(name))) for name in clashing)
            moved.update(clashing)
    if given:
        _refuse_shared_phrases(by_name, given)
    return [by_name[name] for name in names]


def asked_object(text: str, template: str = DEFAULT_TEMPLATE) -> str | None:
    """Return the object's words in a question, without their determiner, or None if it does not fit the template.

    >>> asked_object("Is there a pair of skis in the image?\\nAnswer in one word.")
    'skis'
    """
    found = _question_pattern(template).search(text.replace("\\n", "\n") if "\\n" not in template else text)
    if not found:
        return None
    return clean_name(found["object"]) or None


@lru_cache(maxsize=16)
def _parse(template: str) -> _Template:
    check_template(template)
    before, after = _PLACEHOLDER.split(template)
    article = _LAST_ARTICLE.search(before)
    if not article:
        return _Template(before, before, "", after)
    before = before[: article.start()]
    plural = _LAST_VERB.sub(lambda verb: {"Is": "Are", "IS": "ARE"}.get(verb[1], "are") + verb[2], before)
    return _Template(before, plural, article[1], after)


def _given_phrases(names: list[str], phrases: Mapping[str, str]) -> dict[str, str]:
    by_key: dict[str, str] = {}
    for name, typed in phrases.items():
        phrase = clean_name(typed)
        if not phrase:
            raise InputError(f"--phrases gives {name!r} an empty phrase. Write one, such as 'a slice of pizza'.")
        if by_key.setdefault(name_key(name), phrase) != phrase:
            raise InputError(f"--phrases gives {name!r} both {by_key[name_key(name)]!r} and {phrase!r}. Keep one.")
    return {name: by_key[key] for name in names if (key := name_key(name)) in by_key}


def _names_sharing_a_question(asked: Mapping[str, str]) -> list[str]:
    folded = list(map(str.casefold, asked.values()))
    if len(set(folded)) == len(folded):
        return []
    uses = Counter(folded)
    return [name for name, question in zip(asked, folded, strict=True) if uses[question] > 1]


def _refuse_shared_phrases(asked: Mapping[str, str], given: Mapping[str, str]) -> None:
    clashing = _names_sharing_a_question(asked)
    for name in clashing:
        if name not in given:
            continue
        other = next(other for other in clashing if other != name and asked[other].casefold() == asked[name].casefold())
        raise InputError(
            f"--phrases gives {name!r} the same question as {other!r}: {asked[name]!r}\n"
            "Give each its own phrase, or merge them with --synonyms."
        )


@lru_cache(maxsize=16)
def _question_pattern(template: str) -> re.Pattern[str]:
    form = _parse(template)
    before = f"(?:{_lenient_pattern(form.before)}|{_lenient_pattern(form.before_plural)})" if form.before else "^"
    determiner = f"(?:{_DETERMINER})?" if form.article else r"(?:pair\s+of\s+)?"
    after = _lenient_pattern(form.after.rstrip()) or r"\s*$"
    return re.compile(f"{before}{determiner}(?P<object>.+?){after}", re.IGNORECASE | re.MULTILINE)


def _lenient_pattern(text: str) -> str:
    """Return a pattern for a template's words that accepts any white space, and "an" for each "a".

    Before a vowel, the original POPE script replaces every "a" in the question by "an", which gives "imange".
    """
    return r"\s+".join(re.escape(word).replace("a", "an?") for word in re.split(r"\s+", text))
