"""Text files as people save them. xopen unpacks them, and chardet names their encoding."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from functools import cache, partial
from itertools import chain
from typing import Any, TextIO

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.options.groups import RecordLimit
from pope_spark.options.kinds import PathLike
from pope_spark.progress import log

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CHUNK_BYTES = 1 << 18
#: The first line that plain ASCII does not explain, since a long file may have its first accent late.
_TELLING_LINE = re.compile(rb"(?m)^(?=[^\n]*?[\x00\x80-\xff])(?s:.{0,16})[^\n]*\n?")
#: A file that was copied from a chat or a README starts with one of these, and ends with one.
_FENCE = re.compile(rb"(?m)^[ \t]*(?:```|~~~)\w*[ \t]*(?=\r?$)")
#: What UTF-8's accents and signs look like in Windows-1252, which reads any bytes without complaint.
_MISREAD_UTF8 = re.compile("\xc3[\xa0-\xbf]|\xe2\u20ac[^\x00-\x7f]")


def open_text(location: Location | PathLike) -> TextIO:
    """The file's text, streamed, without a byte-order mark and with every line end as `\\n`."""
    location = Location.parse(location)
    return io.TextIOWrapper(io.BufferedReader(_Utf8Stream(location), _CHUNK_BYTES), encoding="utf-8")


def read_start(location: Location, characters: int = 1 << 16) -> str:
    """The start of the file's text, from which to tell its format."""
    with open_text(location) as text:
        return text.read(characters)


def read_whole(location: Location, limit: int = RecordLimit.max_record_bytes) -> str:
    """A file that is one record."""
    if len(text := read_start(location, limit + 1)) > limit:
        raise too_long(str(location))
    return text


def numbered_lines(location: Location, limit: int = RecordLimit.max_record_bytes) -> Iterator[tuple[int, str]]:
    with open_text(location) as text:
        for number, line in enumerate(iter(partial(text.readline, limit + 2), ""), start=1):
            if len(line) > limit + 1:
                raise too_long(f"{location}, line {number}")
            yield number, line.strip()


def too_long(place: str) -> InputError:
    return InputError(f"{place}: the record is longer than --max-record-bytes allows. Mend it, or raise that limit.")


class _Utf8Stream(io.RawIOBase):
    def __init__(self, location: Location) -> None:
        self._unread = memoryview(b"")
        self._chunks = _as_utf8(location, location.open_input())

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(filter(None, self._chunks), b""))
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


def _as_utf8(location: Location, file: Any) -> Generator[bytes, None, None]:
    decoder, encoding, line, is_fenced = None, "", 1, False
    for chunk in chain(_unpacked(location, file), [b""]):
        if not decoder and (not chunk.isascii() or (line == 1 and b"\0" in chunk[:4096])):
            encoding = _encoding(location, chunk)
            decoder = codecs.getincrementaldecoder(encoding)()
        if decoder:
            try:
                text = decoder.decode(chunk, final=not chunk)
                if encoding == "cp1252" and (misread := _MISREAD_UTF8.search(text)):
                    raise UnicodeDecodeError(encoding, chunk, *misread.span(), "UTF-8")
            except UnicodeDecodeError as error:
                line += error.object[: error.start].count(b"\n")
                raise InputError(
                    f"{location}, line {line}: this is not {encoding.upper()} like the text before it. "
                    "The file is damaged or mixes encodings; save it as UTF-8."
                ) from error
            chunk = text.encode()
        is_fenced = is_fenced or (line == 1 and bool(_FENCE.match(chunk.lstrip()[:100])))
        line += chunk.count(b"\n")
        chunk = _FENCE.sub(b"", chunk) if is_fenced else chunk
        yield chunk


def _unpacked(location: Location, file: Any) -> Iterator[bytes]:
    from xopen import xopen

    try:
        with file, xopen(io.BufferedReader(file), "rb", threads=0) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk + stream.readline(_CHUNK_BYTES)
    except Exception as error:  # each decompressor has errors of its own
        raise InputError(f"{location}: the data is damaged or cut short ({error}). Copy it again.") from error


def _encoding(location: Location, chunk: bytes) -> str:
    import chardet

    start, end = next(_TELLING_LINE.finditer(chunk)).span()
    sample = chunk[start : end + (start - end) % 4]  # whole units of UTF-32
    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=_ENCODINGS, compat_names=False)
    if not found["encoding"]:
        raise InputError(
            f"{location} is not a text file, but {found['mime_type']}. "
            "Check the path, unpack an archive, or save the sheet as CSV."
        )
    if found["encoding"] == "cp1252":
        _warn_once(location)
    return found["encoding"]


@cache
def _warn_once(location: Location) -> None:
    log.warning("%s is not UTF-8, so it is read as Windows-1252.", location)
