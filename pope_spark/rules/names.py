"""Decides when two names mean the same object, and when two ids mean the same image."""

import re
import unicodedata

from pope_spark.errors import InputError

#: Unicode's White_Space property, spelled out so that Python, Arrow and the engines agree.
WHITE_SPACE = (
    "\t\n\x0b\x0c\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
_WHITE_RUN = re.compile(f"[{WHITE_SPACE}]+")

#: Each matches all that those before it do.
IMAGE_MATCHES = ("exact", "stem", "coco-id")
#: (pattern, replacement) steps that turn an id into its key. They mean the same to `re` and to Arrow's RE2.
_STEM_STEPS = ((r"(?s)^.*[/\\]", ""), (r"(?s)^(.+)\.[A-Za-z][A-Za-z0-9]{1,4}$", r"\1"))
IMAGE_KEY_STEPS = {
    "exact": (),
    "stem": _STEM_STEPS,
    "coco-id": (*_STEM_STEPS, (r"^(?:COCO_[a-z]+[0-9]{4}_)?0*([0-9]+)$", r"\1")),
}


def clean_name(name: str | None) -> str:
    """Return a name's spelling: white space stripped and collapsed, in NFC. An empty result means no name."""
    if name and name.isascii() and name.isprintable():  # most names; several times faster
        return " ".join(name.split())
    return unicodedata.normalize("NFC", _WHITE_RUN.sub(" ", name or "").strip(" "))


def name_key(name: str | None) -> str:
    """Return the case-folded spelling. Names with the same key are the same object."""
    name = clean_name(name)
    if name.isascii():
        return name.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


def clean_image_id(image: object) -> str:
    """Return an id as stripped text, or "" for no id. Raise `InputError` unless it is text or a whole number."""
    if image is None:
        return ""
    if isinstance(image, float) and image.is_integer() and abs(image) <= 2**53:
        image = int(image)
    if isinstance(image, bool) or not isinstance(image, str | int):
        raise InputError(f"The image id {image!r} is neither text nor a whole number.")
    return str(image).strip(WHITE_SPACE)


def image_key(image: str, match: str) -> str:
    """Return the key by which ids from different files are compared. `match` is the value of `--match-images`."""
    key = image.strip(WHITE_SPACE)
    for pattern, replacement in IMAGE_KEY_STEPS[match]:
        key = re.sub(pattern, replacement, key)
    return key


def matching_advice(match: str) -> str:
    """Return the sentence that says what to do if ids do not match under this value of `--match-images`."""
    looser = IMAGE_MATCHES[IMAGE_MATCHES.index(match) + 1 :]
    return f"Try --match-images {' or '.join(looser)}." if looser else "Make the ids the same on both sides."
