"""Tell an object that lacks its name from an item of another kind, in JSON whose lists mix several kinds.

Label Studio, for one, lists an image's boxes beside its tags, and marks each item with a `type`.
"""

from collections.abc import Collection, Iterator
from typing import Any

from pope_spark.files.rows.field_paths import FieldPath, has_value, is_index, value_at


def typed_items(value: Any, keys: FieldPath, kind: str | None = None) -> Iterator[tuple[str | None, Any, bool]]:
    """Follow `keys`, and yield for each item its innermost `type`, its last record, and whether it has the field."""
    if isinstance(value, list) and not is_index(keys[0]):
        for item in value:
            yield from typed_items(item, keys, kind)
        return
    if isinstance(value, dict) and isinstance(value.get("type"), str) and keys != ("type",):
        kind = value["type"]
    inner = value_at(value, keys[:1])
    if inner is None or len(keys) == 1:
        yield kind, value, inner == [] or has_value(inner)
    else:
        yield from typed_items(inner, keys[1:], kind)


def labels_of_other_kinds(value: Any, keys: FieldPath, object_kinds: Collection[str | None]) -> list[str] | None:
    """Return the labels in the items that lack the field, or None if one of them may be an object without its name.

    `object_kinds` are the types that are known to have the field. The labels, as of polygons beside boxes, are objects
    that the path does not reach, so they must not become a "no".
    """
    items = list(typed_items(value, keys))
    kinds = {None, *object_kinds, *(kind for kind, _, has_field in items if has_field)}
    labels = []
    for kind, record, has_field in items:
        if not has_field:
            if kind in kinds:
                return None
            for key, given in record.items() if isinstance(record, dict) else ():
                if "label" in str(key).lower():
                    labels += [
                        name for name in (given if isinstance(given, list) else [given]) if isinstance(name, str)
                    ]
    return labels
