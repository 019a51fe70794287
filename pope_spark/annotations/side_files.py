"""The small files beside the annotations: synonyms, a hierarchy, names, phrases, corrections and image ids."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pope_spark.annotations.class_lists import read_class_descriptions
from pope_spark.annotations.question_rows import export_images, question_files, question_rows
from pope_spark.annotations.records import id_text, name_text, reading, shown
from pope_spark.annotations.small_tables import is_json, read_list, read_pairs
from pope_spark.errors import InputError
from pope_spark.files.json_stream import load_json
from pope_spark.files.location import Location, PathLike
from pope_spark.files.text import read_start
from pope_spark.rules.names import clean_name, name_key
from pope_spark.rules.wording import asked_object

_NAME_HEADERS = ("name", "names", "object", "objects", "class", "category", "label")
_ALIAS_HEADERS = ("alias", "aliases", "synonym", "synonyms", "from")
_IMAGE_HEADERS = ("image_source", "image_path", "image", "images", "image_id", "file_name")
_QUESTION_HEADERS = ("text", "question", "prompt")
_LABELS = {
    **dict.fromkeys(("yes", "present", "true", "1", "1.0"), "yes"),
    **dict.fromkeys(("no", "absent", "false", "0", "0.0"), "no"),
    **dict.fromkeys(("unknown", "ambiguous", "unsure"), "unknown"),
}
#: Open Images hangs every class below this code, which is no class.
_VIRTUAL_ROOT = "/m/0bl9f"
_LONGEST_ID = 4096


def read_synonyms(path: PathLike) -> dict[str, str]:
    """The name that each alias stands for. A chain is followed to its end, so no value is itself an alias."""
    location = Location.parse(path)
    pairs = read_pairs(location, _ALIAS_HEADERS, (*_NAME_HEADERS, "canonical", "to"), groups=True)
    targets = _one_value_each(pair for pair in pairs if name_key(pair[1]) != name_key(pair[2]))
    by_key = {name_key(alias): name for alias, name in targets.items()}
    synonyms = {}
    for alias, name in targets.items():
        chain = [alias]
        while name_key(name) in by_key:
            if name_key(name) in map(name_key, chain):
                raise InputError(f"{location}: the synonyms go in a circle: {' -> '.join([*chain, name])}. Remove one.")
            chain.append(name)
            name = by_key[name_key(name)]
        synonyms[alias] = name
    return synonyms


def read_phrases(path: PathLike) -> dict[str, str]:
    return _one_value_each(read_pairs(Location.parse(path), _NAME_HEADERS, ("phrase", "phrases")))


def read_names(path: PathLike) -> list[str]:
    return list(dict.fromkeys(map(clean_name, read_list(Location.parse(path), _NAME_HEADERS))))


def read_hierarchy(path: PathLike, categories: str | None) -> list[tuple[str, str]]:
    """(child, parent) pairs of names."""
    location = Location.parse(path)
    if is_json(location) and '"LabelName"' in read_start(location):
        names = read_class_descriptions(Location.parse(categories)) if categories else None
        with reading(str(location)):
            pairs = list(_tree_pairs(load_json(location), None, names))
        if not pairs:
            raise InputError(f"{location}: no class and its parent are both in {categories}. Pass the matching list.")
    else:
        rows = read_pairs(location, ("child", "children"), ("parent", "parents"))
        pairs = [(child, parent) for _, child, parent in rows]
    return list(dict.fromkeys(pairs))


def read_corrections(path: PathLike, template: str) -> list[tuple[str, str, str]]:
    """(image, object, label) triples, each once. The label is yes, no or unknown."""
    found: dict[tuple[str, str], tuple[str, str, str]] = {}
    wanted = (*_IMAGE_HEADERS, "object", *_QUESTION_HEADERS, "label", "answer")
    for file in question_files(Location.parse(path)):
        for place, row in question_rows(file, wanted):
            with reading(place):
                image, name, label = _image_of(row), _object_of(row, template), _label_of(row)
            earlier, _, earlier_label = found.setdefault((image, name_key(name)), (place, name, label))
            if earlier_label != label:
                raise InputError(f"{place} says {label} to {name!r} in {image}, but {earlier} says {earlier_label}.")
    if not found:
        raise InputError(f"{path} holds no corrections. Its columns are: image, object, label.")
    return [(image, name, label) for (image, _), (_, name, label) in found.items()]


def read_image_ids(path: PathLike) -> list[str]:
    """The images of a list of ids, of question files or of an export, each once."""
    location = Location.parse(path)
    ids = export_images(location)
    if ids is None:
        ids = []
        for file in question_files(location):
            for place, row in question_rows(file, _IMAGE_HEADERS, bare_column="image"):
                with reading(place):
                    ids.append(_image_of(row))
    if not ids:
        raise InputError(f"{location} lists no image. Put one id on each line.")
    return list(dict.fromkeys(ids))


def _one_value_each(pairs: Iterable[tuple[str, str, str]]) -> dict[str, str]:
    found: dict[str, tuple[str, str, str]] = {}
    for place, name, value in pairs:
        earlier, _, other = found.setdefault(name_key(name), (place, name, value))
        if name_key(other) != name_key(value):
            raise InputError(f"{place} gives {value!r} for {name!r}, but {earlier} gives {other!r}. Keep one.")
    return {name: value for _, name, value in found.values()}


def _tree_pairs(node: dict[str, Any], parent: str | None, names: Mapping[str, str] | None) -> Iterator[tuple[str, str]]:
    """Only `Subcategory` implies anything, and a class that the list lacks passes its children up."""
    code = name_text(node["LabelName"])
    if names is None and code.startswith("/"):
        raise ValueError("its classes are codes. Pass Open Images' class descriptions with --categories")
    name = None if code == _VIRTUAL_ROOT else code if names is None else names.get(code)
    if name and parent and name_key(name) != name_key(parent):
        yield name, parent
    for child in node.get("Subcategory") or ():
        yield from _tree_pairs(child, name or parent, names)
    for part in node.get("Part") or ():
        yield from _tree_pairs(part, None, names)


def _image_of(row: Mapping[str, Any]) -> str:
    value = next((row[key] for key in _IMAGE_HEADERS if row.get(key) not in (None, "", [])), None)
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    image = id_text(value.get("path") if isinstance(value, dict) else value)
    if len(image) > _LONGEST_ID:
        raise ValueError("the image is a picture's content, not its id. Pass a list of ids")
    return image


def _object_of(row: Mapping[str, Any], template: str) -> str:
    if name := clean_name(name_text(row.get("object") or "")):
        return name
    question = next((row[key] for key in _QUESTION_HEADERS if row.get(key)), None)
    if question is None:
        raise ValueError("there is neither an object nor a question. A correction has: image, object, label")
    asked = asked_object(name_text(question), template)
    if asked is None:
        raise ValueError(f"{shown(question)} does not follow the template {template!r}. Add an `object` column")
    return asked


def _label_of(row: Mapping[str, Any]) -> str:
    value = row.get("label", row.get("answer"))
    label = _LABELS.get(re.sub(r"\.$", "", str(value).strip().lower()))
    if label is None:
        raise ValueError(f"the label is {shown(value)}, but it must be yes, no or unknown")
    return label
