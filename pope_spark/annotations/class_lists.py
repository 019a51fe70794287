"""Lists of classes, as `--categories` and the datasets give them."""

from collections.abc import Iterable
from itertools import pairwise

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.tabular import DELIMITERS, Layout, read_cells, split_line
from pope_spark.files.text import open_text, read_start


def class_table(entries: Iterable[tuple[str, str, str]]) -> dict[str, str]:
    """Names by class id, from (place, id, name) entries."""
    names: dict[str, str] = {}
    for place, class_id, name in entries:
        if not name.strip():
            raise InputError(f"{place}: the class {class_id} has no name. Give it one.")
        if names.setdefault(class_id, name) != name:
            raise InputError(f"{place}: the class {class_id} is both {names[class_id]!r} and {name!r}. Keep one.")
    return names


def read_class_descriptions(location: Location) -> dict[str, str]:
    """Open Images' code and name columns. Headers vary, so the table starts at the first code."""
    for number, line in enumerate(read_start(location).split("\n")[:50]):
        for delimiter in sorted(DELIMITERS, key=lambda delimiter: (line + delimiter).index(delimiter)):
            cells = [cell.strip() for cell in split_line(line, delimiter)]
            code = next((index for index, cell in enumerate(cells) if cell.startswith("/")), None)
            if code is not None and len(cells) > 1:
                name = code + 1 if any(cells[code + 1 :]) or not code else code - 1
                layout = Layout(delimiter, tuple(map(str, range(len(cells)))), number, f"{delimiter} " in line)
                return class_table(
                    (f"{location}, line {at}", row[code].strip(), row[name].strip())
                    for at, row in read_cells(location, layout)
                )
    raise InputError(f"{location} is no list of Open Images classes. Its rows must be like: /m/01g317,Person")


def read_class_lines(location: Location) -> dict[str, str]:
    """A name on each line, for the classes 0, 1, 2 and so on."""
    with open_text(location) as text:
        lines = [(number, line.strip()) for number, line in enumerate(text, start=1)]
    filled = [(number, line) for number, line in lines if line]
    if not filled:
        raise InputError(f"{location} names no class. Put one name on each line.")
    steps = {after - before for (before, _), (after, _) in pairwise(filled)}
    if len(steps) > 1:  # even gaps are only doubled line ends
        gap = next(number for number, line in lines[filled[0][0] :] if not line)
        raise InputError(
            f"{location}, line {gap}: the line is empty, so the numbers of the classes after it are ambiguous. "
            "Remove it, or give that class a name."
        )
    return {str(index): name for index, (_, name) in enumerate(filled)}
