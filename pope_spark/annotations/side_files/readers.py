"""Read the side files: synonyms, a hierarchy, names, phrases, corrections and image ids.

In every reader, `given` is a path, a value in memory, or a list of these, which is read like one file with all their
rows. `limit` is the largest record in bytes. Bad content raises InputError.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from pope_spark.annotations.records import id_text, name_text, reading
from pope_spark.annotations.side_files.class_lists import read_class_descriptions
from pope_spark.annotations.side_files.merging import list_sources, refuse_contradictions, source_name, table_sources
from pope_spark.annotations.side_files.name_tables import read_list, read_pairs
from pope_spark.errors import InputError
from pope_spark.files.json_stream import load_json
from pope_spark.files.location import Location, is_path
from pope_spark.files.rows.memory_rows import memory_rows
from pope_spark.files.rows.sources import is_json, open_rows
from pope_spark.files.rows.table import ReadHints, column_key, shown
from pope_spark.files.rows.typed_rows import PARQUET_SUFFIXES
from pope_spark.files.text import read_start
from pope_spark.progress import log
from pope_spark.questions.question_files import (
    LABELS,
    QUESTION_HEADERS,
    normalise_label,
    question_fields,
    question_sources,
    resolve_label_field,
)
from pope_spark.rules.corrections import Correction, QuestionKey, contradicting_rows
from pope_spark.rules.names import clean_name, name_key
from pope_spark.rules.wording import asked_object

_NAME_HEADERS = ("name", "names", "object", "objects", "class", "category", "label")
_ALIAS_HEADERS = ("alias", "aliases", "synonym", "synonyms", "from")
_LABELS = {word: "yes" if is_yes else "no" for word, is_yes in LABELS.items()} | dict.fromkeys(
    ("unknown", "ambiguous", "unsure"), "unknown"
)
_LIMIT = ReadHints.max_record_bytes
#: Open Images puts every class below this root code, which is not a class itself.
_VIRTUAL_ROOT = "/m/0bl9f"
_LONGEST_ID = 4096
_PROSE = re.compile(r"(^|/)(readme|licen[cs]e|notice|notes)[^/]*$", re.IGNORECASE)


def read_synonyms(given: Any, limit: int = _LIMIT) -> dict[str, str]:
    """Map each alias to its canonical name. Chains are followed to their end, so no value is itself an alias."""
    pairs = read_pairs(given, "--synonyms", _ALIAS_HEADERS, (*_NAME_HEADERS, "canonical", "to"), limit, groups=True)
    targets = _one_value_each(pair for pair in pairs if name_key(pair[1]) != name_key(pair[2]))
    by_key = {name_key(alias): name for alias, name in targets.items()}
    synonyms = {}
    for alias, name in targets.items():
        chain = [alias]
        while name_key(name) in by_key:
            if name_key(name) in map(name_key, chain):
                raise InputError(
                    f"{source_name(given, '--synonyms')}: the synonyms go in a circle: "
                    f"{' -> '.join([*chain, name])}. Remove one."
                )
            chain.append(name)
            name = by_key[name_key(name)]
        synonyms[alias] = name
    return synonyms


def read_phrases(given: Any, limit: int = _LIMIT) -> dict[str, str]:
    """Map each object's name to the phrase that questions use for it."""
    return _one_value_each(read_pairs(given, "--phrases", _NAME_HEADERS, ("phrase", "phrases"), limit))


def read_claim_words(given: Any, limit: int = _LIMIT) -> dict[str, str]:
    """Map English words in claims to their replacements."""
    return _one_value_each(read_pairs(given, "--claim-words", ("english", "word"), ("replacement", "phrase"), limit))


def read_names(given: Any, limit: int = _LIMIT, flag: str = "--exclude-objects") -> list[str]:
    """Read a list of distinct object names, in their order."""
    hints = ReadHints(_NAME_HEADERS, limit)
    names = (name for source in list_sources(given, flag, "name") for name in read_list(source, flag, hints))
    return list(dict.fromkeys(map(clean_name, names)))


def read_hierarchy(given: Any, categories: Any, limit: int = _LIMIT) -> list[tuple[str, str]]:
    """Read distinct (child, parent) pairs of names, from a table or from Open Images' JSON tree.

    `categories` names the class codes of such a tree.
    """
    pairs = (pair for source in table_sources(given) for pair in _hierarchy_pairs(source, categories, limit))
    return list(dict.fromkeys(pairs))


def _hierarchy_pairs(given: Any, categories: Any, limit: int) -> list[tuple[str, str]]:
    name, tree = source_name(given, "--hierarchy"), given
    if is_path(given) and (file := Location.parse(given)).suffix not in (*PARQUET_SUFFIXES, ".xlsx"):
        start = read_start(file)
        tree = load_json(file, limit) if is_json(start) and '"LabelName"' in start else None
    if isinstance(tree, Mapping) and "LabelName" in tree:
        with reading(name):
            pairs = list(_tree_pairs(dict(tree), None, read_class_descriptions(categories) if categories else None))
        if not pairs:
            raise InputError(f"{name}: no class and its parent are both in --categories. Pass the matching list.")
    else:
        rows = read_pairs(given, "--hierarchy", ("child", "children"), ("parent", "parents"), limit)
        pairs = [(child, parent) for _, child, parent in rows]
    return pairs


def read_corrections(
    given: Any, template: str, limit: int = _LIMIT, label_field: str | None = None
) -> list[Correction]:
    """Read one correction for each question. If any rows contradict each other, the error lists them all."""
    found = list(read_correction_rows(given, template, limit, label_field))
    contradictions = []
    for earlier, later in contradicting_rows([row for _, row in found], "exact"):
        (first_place, first), (place, row) = found[earlier], found[later]
        other = "" if first.key("exact") == row.key("exact") else f" to {first.subject}"
        contradictions.append(
            f"{place} says {row.label} to {row.subject} in {row.image}, but {first_place} says {first.label}{other}."
        )
    refuse_contradictions(contradictions, "`pope-spark review` with the same --corrections helps you to decide.")
    first_rows: dict[QuestionKey, Correction] = {}
    for _, row in found:
        first_rows.setdefault(row.key("exact"), row)
    return list(first_rows.values())


def read_correction_rows(
    given: Any, template: str, limit: int = _LIMIT, label_field: str | None = None
) -> Iterator[tuple[str, Correction]]:
    """Yield each row with its place. In a row without an `object`, it is parsed from the question with `template`."""
    for source in table_sources(given):
        rows = list(_correction_rows(source, limit, label_field))
        if not rows:
            raise InputError(
                f"{source_name(source, '--corrections')} holds no corrections. Its columns are: image, object, label."
            )
        for place, row in rows:
            with reading(place):
                image, name = _image_of(row), _object_of(row, template)
                label = _LABELS.get(normalise_label(row.get("label")))
                if label is None:
                    raise ValueError(f"the label is {shown(row.get('label'))}, but it must be yes, no or unknown")
            anchor, claim = (clean_name(str(row.get(role) or "")) for role in ("anchor", "claim"))
            yield place, Correction(image, name, anchor if claim else "", claim, label)


def _correction_rows(given: Any, limit: int, label_field: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(given, Mapping) and all(isinstance(key, tuple) for key in given):
        given = [(*key, label) for key, label in given.items()]
    elif isinstance(given, Mapping) and all(isinstance(labels, Mapping) for labels in given.values()):
        given = [(image, *labelled) for image, labels in given.items() for labelled in labels.items()]
    roles = ("image", "object", "question", "label", "anchor", "claim")
    hints = ReadHints(QUESTION_HEADERS, limit, default_columns=("image", "object", "label"))
    return _question_rows(given, "--corrections", hints, roles, through_manifest=False, label_field=label_field)


def read_image_ids(given: Any, flag: str = "--exclude-images", limit: int = _LIMIT) -> list[str]:
    """Read distinct image ids from a list, from question files or from an export."""
    return list(dict.fromkeys(image for _, ids in read_image_lists(given, flag, limit) for image in ids))


def read_image_lists(
    given: Any, flag: str = "--exclude-images", limit: int = _LIMIT, *, may_be_empty: bool = False
) -> list[tuple[str, list[str]]]:
    """Return the name and the distinct image ids of each of an option's lists."""
    sources = list_sources(given, flag, "image")
    lists = [(source_name(each, flag), _image_ids(each, flag, limit)) for each in sources]
    for source, (name, ids) in zip(sources, lists, strict=True):
        # A folder without ids is more likely the wrong folder than an empty list.
        if not ids and (not may_be_empty or (is_path(source) and Location.parse(source).is_dir())):
            raise InputError(f"{name} lists no image. Put one id on each line.")
    return lists


def _image_ids(given: Any, flag: str, limit: int) -> list[str]:
    if isinstance(given, Mapping) and not set(map(column_key, map(str, given))) & set(
        map(column_key, QUESTION_HEADERS)
    ):
        given = list(given)
    ids: dict[str, None] = {}
    for place, row in _question_rows(
        given, flag, ReadHints(QUESTION_HEADERS, limit, default_columns=("image",)), ["image"], True
    ):
        with reading(place):
            ids[_image_of(row)] = None
    return list(ids)


def _question_rows(
    given: Any,
    flag: str,
    hints: ReadHints,
    roles: Sequence[str],
    through_manifest: bool,
    label_field: str | None = None,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (place, row) for each row of the files or exports, with the fields in `roles`.

    With `through_manifest`, an export is read from its manifest, which has the image ids of its build. Otherwise its
    question files are read, since a person may have corrected the labels there.
    """
    sources = question_sources(given if is_path(given) else [memory_rows(given, flag, hints)], flag, hints)
    for manifest, paths in sources.exports:
        if through_manifest:
            for batch in manifest.batches(paths, roles):
                yield from (
                    (str(manifest.folder), row)
                    for row in pa.table(batch).group_by(roles, use_threads=False).aggregate([]).to_pylist()
                )
        else:
            files = [
                file for file in manifest.files if not file.is_dir() and {file, file.parent, manifest.folder} & paths
            ]
            sources.tables += [(open_rows(file, hints), file in paths) for file in files]
    for rows, is_named in sources.tables:
        fields = {role: path for role, path in question_fields(rows).items() if role in roles}
        if "label" in roles and "image" in fields:
            fields = resolve_label_field(rows, fields, label_field)
        if len(roles) == len(rows.columns) == 1:
            fields.setdefault(roles[0], (rows.columns[0],))
        is_prose = rows.name.endswith(".txt") and (len(roles) > 1 or _PROSE.search(rows.name))
        if "image" in fields and (is_named or not is_prose):
            yield from rows.records(fields)
        elif is_named and rows.columns:
            raise InputError(f"{rows.name} has no column `image`. Its columns are: {', '.join(rows.columns):.200}")
        else:
            log.info("Skipped %s, which names no image.", rows.name)


def _one_value_each(pairs: Iterable[tuple[str, str, str]]) -> dict[str, str]:
    entries: dict[str, tuple[str, str, str]] = {}
    contradictions = []
    for place, name, value in pairs:
        earlier, _, other = entries.setdefault(name_key(name), (place, name, value))
        if name_key(other) != name_key(value):
            contradictions.append(f"{place} gives {value!r} for {name!r}, but {earlier} gives {other!r}.")
    refuse_contradictions(contradictions)
    return {name: value for _, name, value in entries.values()}


def _tree_pairs(node: dict[str, Any], parent: str | None, names: Mapping[str, str] | None) -> Iterator[tuple[str, str]]:
    """Yield the (child, parent) pairs below a node of Open Images' hierarchy.

    A `Subcategory` implies its parent, but a `Part` does not. The children of a class that `names` lacks are attached
    to its nearest listed ancestor.
    """
    code = name_text(node["LabelName"])
    if names is None and code.startswith("/"):
        raise ValueError("its classes are codes. Pass Open Images' class descriptions with --categories")
    name = code if names is None else names.get(code)
    if code == _VIRTUAL_ROOT:
        name = None
    if name and parent and name_key(name) != name_key(parent):
        yield name, parent
    for child in node.get("Subcategory") or ():
        yield from _tree_pairs(child, name or parent, names)
    for part in node.get("Part") or ():
        yield from _tree_pairs(part, None, names)


def _image_of(row: Mapping[str, Any]) -> str:
    value = row["image"]
    if value == "":
        value = None
    elif isinstance(value, list) and len(value) == 1:
        value = value[0]
    image = id_text(value)
    if len(image) > _LONGEST_ID:
        raise ValueError("the image column holds an image's content, not its id. Pass a list of ids")
    return image


def _object_of(row: Mapping[str, Any], template: str) -> str:
    if name := clean_name(name_text(row.get("object") or "")):
        return name
    if not row.get("question"):
        raise ValueError("there is neither an object nor a question. A correction has: image, object, label")
    if asked := asked_object(name_text(row["question"]), template):
        return asked
    raise ValueError(f"{shown(row['question'])} does not follow the template {template!r}. Add an `object` column")
