"""Text files as people save them: gzipped or not, in UTF-8, UTF-16 or Windows-1252, with any line ends."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, TextIO

from pope_spark.errors import InputError
from pope_spark.files.location import Location, PathLike
from pope_spark.progress import log

GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 18
# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_WIDE_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
}
#: An accented letter or any three-byte character in UTF-8. Real Windows-1252 text holds neither.
_SURELY_UTF8 = re.compile(rb"\xc3[\x80-\xbf]|[\xe2-\xe8][\x80-\xbf]{2}")
_warned_of_encoding: set[Location] = set()


def open_text(location: Location | PathLike) -> TextIO:
    """The file's text, streamed, without a byte-order mark and with every line end as `\\n`."""
    return io.TextIOWrapper(open_utf8(location), encoding="utf-8")


def open_utf8(location: Location | PathLike) -> BinaryIO:
    """The same text as UTF-8 bytes, for parsers that want those. Line ends stay as they are."""
    location = Location.parse(location)
    return io.BufferedReader(_Utf8Stream(location, open_binary(location)), _CHUNK_BYTES)


def open_binary(location: Location) -> Any:
    """`location.open()`, with a failure put in the user's terms."""
    try:
        return location.open()
    except FileNotFoundError:
        raise InputError(f"{location}: no such file. Check the path.") from None
    except OSError as error:
        if location.is_dir():
            raise InputError(f"{location} is a folder, but a file is needed here.") from None
        raise InputError(f"{location}: cannot be read ({error}).") from error


def read_start(location: Location, characters: int = 1 << 16) -> str:
    """The start of the file's text, from which to tell its format."""
    with open_text(location) as text:
        return text.read(characters)


def wide_encoding(start: bytes) -> str | None:
    """The UTF-16 or UTF-32 codec that a file's first bytes call for, if any."""
    for mark, encoding in _WIDE_MARKS:
        if start.startswith(mark):
            return encoding
    if re.match(rb"([^\x00]\x00){2}", start):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(\x00[^\x00]){2}", start) else None


class _Utf8Stream(io.RawIOBase):
    def __init__(self, location: Location, file: Any) -> None:
        self._file = file
        self._chunks = _as_utf8(location, _unpacked(location, file))
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread:
            chunk = next(self._chunks, None)
            if chunk is None:
                return 0
            self._unread = memoryview(chunk)
        count = min(len(buffer), len(self._unread))
        buffer[:count] = self._unread[:count]
        self._unread = self._unread[count:]
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def _unpacked(location: Location, file: Any) -> Iterator[bytes]:
    zipped = file.read(2) == GZIP_MAGIC
    file.seek(0)
    stream = gzip.GzipFile(fileobj=file, mode="rb") if zipped else file
    try:
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{location}: the gzip data is damaged or cut short ({error}). Copy it again.") from error


def _as_utf8(location: Location, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Transcode in one pass. Until a byte outside ASCII turns up, UTF-8 and Windows-1252 need not be told apart."""
    chunk = next(chunks, b"")
    encoding = wide_encoding(chunk)
    if encoding is None:
        _refuse_binary(location, chunk)
    if chunk.startswith(codecs.BOM_UTF8):
        encoding, chunk = "utf-8", chunk.removeprefix(codecs.BOM_UTF8)
    decoder = None
    line = 1
    while chunk:
        following = next(chunks, b"")
        if encoding is None and not chunk.isascii():
            encoding = _narrow_encoding(location, chunk + following[:3], complete=len(following) <= 3)
        if encoding is not None:
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            try:
                text = decoder.decode(chunk, final=not following)
            except UnicodeDecodeError as error:
                line += error.object[: error.start].count(b"\n")
                raise InputError(
                    f"{location}, line {line}: this is not {encoding.upper()} like the text before it. "
                    "The file is damaged or mixes encodings; save it as UTF-8."
                ) from error
            if encoding != "utf-8":
                chunk = text.encode()
        line += chunk.count(b"\n")
        yield chunk
        chunk = following


def _narrow_encoding(location: Location, chunk: bytes, complete: bool) -> str:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(chunk, final=complete)
    except UnicodeDecodeError:
        if not _SURELY_UTF8.search(chunk):
            if location not in _warned_of_encoding:
                _warned_of_encoding.add(location)
                log.warning("%s is not UTF-8, so it is read as Windows-1252.", location)
            return "cp1252"
    return "utf-8"


def _refuse_binary(location: Location, start: bytes) -> None:
    for magic, what in _NOT_TEXT.items():
        if start.startswith(magic):
            raise InputError(f"{location} is {what}.")
    if b"\x00" in start[:4096]:
        raise InputError(f"{location} is not a text file. Check the path.")
