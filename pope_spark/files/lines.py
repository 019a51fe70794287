"""The lines of a text file as Arrow arrays, so that no Python runs for each."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.text import open_text

_BLOCK_CHARACTERS = 4 << 20
#: Far past any record, yet small enough that a file without line ends is refused before it fills the memory.
_LONGEST_LINE = 256 << 20


def line_blocks(location: Location, max_record_bytes: int) -> Iterator[pa.Array]:
    """Every line in order, blank ones too, without its end."""
    longest = max(_LONGEST_LINE, max_record_bytes + 1)
    lines_before = 0
    with open_text(location) as text:
        while block := text.read(_BLOCK_CHARACTERS):
            rest = text.readline(longest)
            if len(rest) == longest:
                line = lines_before + block.count("\n") + 1
                raise InputError(f"{location}, line {line}: the line is longer than --max-record-bytes allows.")
            lines = pc.split_pattern(pa.array([(block + rest).removesuffix("\n")]), "\n").flatten()
            lines_before += len(lines)
            yield lines


def is_filled(lines: pa.Array) -> pa.Array:
    return pc.and_not(pc.greater(pc.binary_length(lines), 0), pc.utf8_is_space(lines))


def join_lines(lines: pa.Array) -> bytes:
    whole = pa.ListArray.from_arrays([0, len(lines)], lines)
    joined: bytes = pc.binary_join(whole, "\n")[0].as_buffer().to_pybytes()
    return joined + b"\n"
