"""Parse lists of names in CSV cells, as Python, JSON, NumPy, a database or a person writes them."""

import ast
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.tables.lists import one_name_each
from pope_spark.files.rows.table import BadRow, shown

_SEPARATORS = r"[,;|\n]"
#: A cell that starts like a list, whether or not it ends like one.
_BRACKETED = r"""(?s)^(\[.*\]|\{.*\}|[\[{(]\s*(np\.str_\()?['"].*|\(\)|set\(\))$"""
_JOINT = "\x00"
_ITEM = re.compile(
    r"""[\s,;|]*(?:(?P<call>n(?:um)?py?\.str_\()?(?P<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?(call)\))"""
    r"|[\u201c\u201e\u2018](?P<curly>[^,;|]*)[\u201d\u201c\u2019]"
    r"""|(?P<bare>[^\s,;|'"\[\]{}][^,;|\n\[\]{}]*))[\s,;|]*"""
)
_NO_NAME = {"None", "null", "NULL", "nan"}


def is_bare_list(cells: pa.Array) -> pa.Array:
    """Return whether each cell could be a list without brackets."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.and_not(pc.match_substring_regex(cells, _SEPARATORS), pc.match_substring_regex(cells, _BRACKETED))


def may_hold_lists(cells: pa.Array) -> bool:
    """Return whether any cell starts with a bracket. This is much faster than looking for lists."""
    return any(pc.any(pc.starts_with(cells, bracket)).as_py() for bracket in "[{(")


def is_bracketed(cells: pa.Array) -> pa.Array:
    return pc.match_substring_regex(pc.utf8_trim_whitespace(cells), _BRACKETED)


def split_cells(cells: pa.Array, bare_lists: bool) -> pa.Array:
    """Parse each cell into names. Text without brackets is one name, or with `bare_lists` a list like `dog, cat`."""
    cells = pc.utf8_trim_whitespace(cells)
    listed = pc.match_substring_regex(cells, _BRACKETED + (r"""|^['"\x{201c}].*['"\x{201d}]$""" if bare_lists else ""))
    if not bare_lists and not pc.any(listed).as_py():
        return one_name_each(cells, pc.not_equal(cells, "").to_numpy(zero_copy_only=False))
    joined = cells
    if bare_lists and not pc.all(listed).as_py():
        joined = pc.replace_substring_regex(cells, rf"\s*{_SEPARATORS}\s*", _JOINT)
    for quote in "'\"":
        if pc.any(listed).as_py():
            item = rf"{quote}[^{quote}\\]*{quote}"
            plain = pc.match_substring_regex(cells, rf"^\[({item}([,\s]*{item})*)?\]$")
            inner = pc.utf8_slice_codeunits(cells.filter(plain), 2, -2)
            names = pc.replace_substring_regex(inner, rf"{quote}[,\s]*{quote}", _JOINT)
            joined, listed = pc.replace_with_mask(joined, plain, names), pc.and_not(listed, plain)
    rows = np.flatnonzero(listed.to_numpy(zero_copy_only=False)).tolist()
    others = [_JOINT.join(_parse_list(cells[row].as_py(), row)) for row in rows]
    lists = pc.split_pattern(pc.replace_with_mask(joined, listed, pa.array(others, pa.string())), _JOINT)
    named = pc.not_equal(lists.values, "").to_numpy(zero_copy_only=False)
    offsets = np.concatenate([[0], np.cumsum(named)]).astype(np.int32)[lists.offsets.to_numpy()]
    return pa.ListArray.from_arrays(offsets, lists.values.filter(named))


def _parse_list(cell: str, row: int) -> list[str]:
    """Parse one list. `ast.literal_eval` would join NumPy's `['dog' 'cat']` into one name."""
    unreadable = BadRow(row, f'{shown(cell)} is not a whole list of names. Write it as ["dog", "traffic light"].')
    text = "" if cell == "set()" else cell
    if text[:1] in ("[", "{", "("):
        if text[0] + text[-1] not in ("[]", "{}", "()"):
            raise unreadable
        text = text[1:-1].strip()
    names, position = [], 0
    while position < len(text):
        item = _ITEM.match(text, position)
        if not item or (item["bare"] or "").startswith(("...", ":")):  # NumPy shortens long lists; a dict is no list
            raise unreadable
        if item["quoted"]:
            try:
                names.append(_unquote(item["quoted"]))
            except (SyntaxError, ValueError):
                raise unreadable from None
        elif item["curly"] is not None:
            names.append(item["curly"])
        elif item["bare"].strip() not in _NO_NAME:
            names.append(item["bare"].strip())
        position = item.end()
    return names


def _unquote(quoted: str) -> str:
    try:
        name: str = json.loads(quoted)
    except ValueError:
        name = ast.literal_eval(quoted)
    return name.encode().decode()  # refuses half of a surrogate pair
