"""Where a text file's encoding comes from: `--encoding`, or the file's own declaration. Nothing is guessed."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from xml.parsers import expat

_requested: ContextVar[str | None] = ContextVar("encoding", default=None)


@contextmanager
def using_encoding(encoding: str | None) -> Iterator[None]:
    """Apply `--encoding` to the text files that are read inside the block.

    The setting is a context variable. A new thread needs a copy of the context, and executors do not see it.
    """
    token = _requested.set(encoding)
    try:
        yield
    finally:
        _requested.reset(token)


def requested_encoding() -> str:
    """Return the value of `--encoding` in the running command, which is `utf-8` if it was not given."""
    return _requested.get() or "utf-8"


def declared_encoding(start: bytes) -> str | None:
    """Return the encoding that a file declares at its start, by UTF-8's byte-order mark or an XML declaration."""
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8"
    # expat reads any declaration, but it cannot decode a multi-byte encoding such as GBK, so Python's codecs do that.
    declared: list[str | None] = []
    parser = expat.ParserCreate()
    parser.XmlDeclHandler = lambda _version, encoding, _standalone: declared.append(encoding)
    with suppress(expat.ExpatError, LookupError, ValueError):
        parser.Parse(start[:256].lstrip())
    return next(iter(declared), None)
