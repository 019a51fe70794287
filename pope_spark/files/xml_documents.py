"""Stream XML documents. Entities are never expanded."""

from collections.abc import Iterator
from typing import Any, TextIO

from pope_spark.errors import InputError
from pope_spark.files.json_stream import MAX_DEPTH
from pope_spark.files.location import Location
from pope_spark.files.text import open_text, too_long


def xml_records(file: Location, depth: int, limit: int) -> Iterator[Any]:
    """Yield each complete element at `depth`, with tags in lower case. The root has depth 0."""
    from defusedxml import DefusedXmlException, ElementTree

    open_elements: list[Any] = []
    try:
        with open_text(file) as text:
            source = _SizeLimitedText(text, file, limit)
            for event, element in ElementTree.iterparse(source, ("start", "end")):
                if event == "start":
                    open_elements.append(element)
                    if len(open_elements) > MAX_DEPTH:
                        raise InputError(f"{file}: its elements are nested more than {MAX_DEPTH} deep. Fix the file.")
                    continue
                open_elements.pop().tag = element.tag.rpartition("}")[2].lower()
                if len(open_elements) == depth:
                    source.since_record = 0
                    yield element
                    if open_elements:
                        open_elements[-1].remove(element)
    except DefusedXmlException as error:
        raise InputError(f"{file} declares XML entities, which are never expanded. Remove its DOCTYPE.") from error
    except ElementTree.ParseError as error:
        raise InputError(f"{file}, line {error.position[0]}: broken XML ({error}). Fix the file.") from error


class _SizeLimitedText:
    """A text file that fails when more than `limit` characters are read for one record."""

    def __init__(self, text: TextIO, file: Location, limit: int) -> None:
        self._text, self._file, self._limit = text, file, limit
        self._has_begun = False
        self.since_record = 0

    def read(self, size: int = 0, /) -> str:
        # expat scans an unfinished token again with each piece, so the pieces grow with it.
        piece = self._text.read(max(size, self.since_record // 2))
        if self.since_record > self._limit:
            raise too_long(str(self._file))
        self.since_record += len(piece)
        if not self._has_begun:  # expat refuses white space before the XML declaration
            piece = piece.lstrip()
            self._has_begun = True
        return piece
