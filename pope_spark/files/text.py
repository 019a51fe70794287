"""Read text files as streams. xopen decompresses them, and Python's codecs decode them."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, TextIO

from pope_spark.errors import InputError
from pope_spark.files.encoding import declared_encoding, requested_encoding
from pope_spark.files.location import Location
from pope_spark.files.rows.decoration import without_fences
from pope_spark.options.groups.reading import RecordLimit
from pope_spark.options.kinds import PathLike

_BLOCK_BYTES = 1 << 18
_EXAMPLES = "such as cp1252 (Excel's CSV in Western languages), cp1251, gbk, shift_jis or utf-16"


def open_text(location: Location | PathLike, encoding: str | None = None) -> TextIO:
    """Open a text file, which may be compressed.

    Pass `encoding` only if the file's format fixes it. Otherwise it is what the file declares, or `--encoding`.
    The text has no byte-order mark, every line ends in `\\n`, and a Markdown fence around it becomes empty lines.
    Damaged data and bytes that cannot be decoded raise InputError when they are read.
    """
    location = Location.parse(location)
    blocks = _as_utf8(location, _decompressed(location, location.open_input()), encoding)
    return io.TextIOWrapper(io.BufferedReader(_BlockStream(without_fences(blocks)), _BLOCK_BYTES), encoding="utf-8")


def read_start(location: Location, characters: int = 1 << 16) -> str:
    """Return the start of the file's text, from which callers detect its format."""
    with open_text(location) as text:
        return text.read(characters)


def read_whole(location: Location, limit: int = RecordLimit.max_record_bytes, encoding: str | None = None) -> str:
    """Return the text of a file that is a single record, and refuse one of more than `limit` characters."""
    with open_text(location, encoding) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise too_long(str(location))
    return text


def numbered_lines(location: Location, limit: int = RecordLimit.max_record_bytes) -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text without the white space around it."""
    with open_text(location) as text:
        for number, line in enumerate(iter(partial(text.readline, limit + 2), ""), start=1):
            if len(line) > limit + 1:
                raise too_long(f"{location}, line {number}")
            yield number, line.strip()


def too_long(place: str) -> InputError:
    """Return the error for a record at `place` that exceeds the size limit."""
    return InputError(f"{place}: the record is longer than --max-record-bytes allows. Fix it, or raise that limit.")


class _BlockStream(io.RawIOBase):
    """A binary file whose content comes from an iterator."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._unread = memoryview(b"")
        self._blocks = filter(None, blocks)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._unread = memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


def _decompressed(location: Location, file: Any) -> Iterator[bytes]:
    """Yield the file in blocks, which end at a line end unless the line is very long."""
    from xopen import xopen

    try:
        with file, xopen(io.BufferedReader(file), "rb", threads=0) as stream:
            while block := stream.read(_BLOCK_BYTES):
                yield block + stream.readline(_BLOCK_BYTES)
    except Exception as error:  # each decompressor has errors of its own
        raise InputError(f"{location}: the data is damaged or cut short ({error}). Copy it again.") from error


def _as_utf8(location: Location, blocks: Iterator[bytes], fixed: str | None) -> Iterator[bytes]:
    """Transcode the blocks, and drop a byte-order mark."""
    first = next(blocks, b"")
    declared = declared_encoding(first)
    encoding, line = fixed or declared or requested_encoding(), 1
    try:
        "".encode(encoding)  # refuses a declared codec that is not for text, such as zlib
        for index, text in enumerate(codecs.iterdecode(chain([first], blocks), encoding)):
            if index == 0 and "\0" in text[:256]:  # UTF-16 without accents would pass for ASCII between zero bytes
                raise UnicodeError
            yield (text if index else text.removeprefix("\ufeff")).encode()
            line += text.count("\n")
    except (UnicodeError, LookupError) as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        if fixed:
            remedy = "This kind of file must be, whatever --encoding says. Save it so."
        elif declared:
            remedy = "The file itself declares that encoding, so --encoding does not apply. Save it again as UTF-8."
        else:
            remedy = (
                f"If it is a text file, set --encoding to its encoding, {_EXAMPLES}.\n"
                "That option covers all of a command's text files. If theirs differ, save them as UTF-8, and omit it."
            )
        raise InputError(f"{location}, line {line}: this is not {encoding.upper()} text. {remedy}") from error
