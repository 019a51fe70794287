"""Where a YOLO dataset keeps its names, pictures and labels: by Ultralytics' YAML, Darknet's .data, or neither."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pope_spark.annotations.class_lists import class_table, read_class_lines
from pope_spark.errors import InputError
from pope_spark.files.folders import PICTURE_SUFFIXES, visible_files
from pope_spark.files.location import Location
from pope_spark.files.text import open_text, read_start

DESCRIPTION_SUFFIXES = (".yaml", ".yml", ".data")
_SPLITS = ("train", "val", "valid", "test")
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_NOT_LABELS = re.compile(r"(classes|train|val|valid|test|readme.*|license.*)\.txt", re.IGNORECASE)


class Item(NamedTuple):
    #: Without a suffix where only the label file is there. It need not exist.
    picture: Location
    labels: Location | None


@dataclass
class Dataset:
    names: dict[str, str]
    items: list[Item] = field(default_factory=list)
    has_keypoints: bool = False
    notes: list[str] = field(default_factory=list)


def is_description(file: Location, start: str) -> bool:
    return file.suffix in DESCRIPTION_SUFFIXES and bool(re.search(r"""\b(names|nc)["']?\s*[:=]""", start))


def find_dataset(
    location: Location, files: Sequence[Location], categories: Location | dict[str, str] | None
) -> Dataset:
    described = [file for file in files if file.suffix != ".txt" and is_description(file, read_start(file))]
    if len(described) > 1:
        raise InputError(f"{location} holds both {described[0].name} and {described[1].name}. Pass the one you mean.")
    if not described:
        dataset = _classes(categories or _class_list_beside(location, files))
        dataset.items = _folder_items(location) if location.is_dir() else [Item(_without_suffix(location), location)]
        return dataset
    description = described[0]
    settings = _settings(description)
    dataset = _classes(categories or description)
    dataset.has_keypoints = "kpt_shape" in settings
    items: dict[Location, Item] = {}
    for split in _SPLITS:
        entries = settings.get(split) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            found = _split_items(description, str(settings.get("path") or ""), str(entry))
            if not found:
                dataset.notes.append(f"the {split} split ({entry}) has no files")
            items.update((item.picture, item) for item in found)
    if not items:
        raise InputError(
            f"{description}: none of its splits was found.\n"
            "Mend its paths, or pass the folder of labels as --input and this file as --categories."
        )
    dataset.items = list(items.values())
    return dataset


def _settings(description: Location) -> dict[str, Any]:
    with open_text(description) as file:
        text = file.read()
    if description.suffix == ".data":
        pairs = (line.partition("=") for line in text.splitlines() if not line.lstrip().startswith("#"))
        return {key.strip(): value.strip() for key, _, value in pairs}
    import yaml

    try:
        # BaseLoader makes only text, lists and maps: it runs nothing, and leaves the names `no` and `1` as typed.
        settings = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{description}: broken YAML. Mend it.\n{error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{description} is no YOLO dataset file: it needs `names`, and `train` or `val`.")
    return {key: value for key, value in settings.items() if value not in ("null", "~")}


def _classes(file: Location | dict[str, str]) -> Dataset:
    if not isinstance(file, Location):
        return Dataset(file)
    if file.suffix not in DESCRIPTION_SUFFIXES:
        return Dataset(read_class_lines(file))
    settings = _settings(file)
    listed = settings.get("names")
    if isinstance(listed, str) and (names_file := _resolve(file.parent, listed)):
        names = read_class_lines(names_file)
    else:
        pairs = list(
            enumerate(listed) if isinstance(listed, list) else listed.items() if isinstance(listed, dict) else ()
        )
        if not pairs or not all(str(index).isdecimal() and isinstance(name, str) for index, name in pairs):
            raise InputError(f"{file}: `names` must give the classes' names. Mend it, or pass them with --categories.")
        names = class_table((str(file), str(int(index)), name) for index, name in pairs)
    count = settings.get("nc") or settings.get("classes")
    if isinstance(count, str) and count != str(len(names)):
        raise InputError(f"{file} counts {count} classes but has {len(names)} names. Make them agree.")
    return Dataset(names, has_keypoints="kpt_shape" in settings)


def _class_list_beside(location: Location, files: Sequence[Location]) -> Location:
    folders = dict.fromkeys([files[0].parent, location, location.parent])
    for candidate in (folder / name for folder in folders if folder.is_dir() for name in _CLASS_LISTS):
        if candidate.exists():
            return candidate
    raise InputError(
        f"{location} holds YOLO labels, whose classes are numbers.\n"
        "Pass the dataset's data.yaml or obj.data as --input, or its list of names with --categories."
    )


def _resolve(base: Location, path: str) -> Location | None:
    """A path as a dataset writes it. Exports keep leading folders that are gone, such as `../` or `data/`."""
    return next((candidate for candidate in _candidates(base, path) if candidate.exists()), None)


def _candidates(base: Location, path: str) -> Iterator[Location]:
    parts = path.strip().replace("\\", "/").split("/")
    return (base / "/".join(parts[start:]) for start in range(len(parts)) if parts[start:] != [""] or not start)


def _split_items(description: Location, root: str, entry: str) -> list[Item]:
    base = description.parent
    for place in (*_candidates(base, posixpath.join(root, entry)), *_candidates(base / root, entry)):
        if place.suffix == ".txt" and place.exists():
            return _listed_items(place, base)
        if place.is_dir() or _label_folder(place).is_dir():
            return _folder_items(place)
    return []


def _listed_items(listing: Location, base: Location) -> list[Item]:
    with open_text(listing) as text:
        paths = [line.strip() for line in text if line.strip()]
    items = []
    for path in paths:
        places = list(dict.fromkeys([*_candidates(listing.parent, path), *_candidates(base, path)]))
        items.append(next(filter(None, map(_item_at, places)), Item(places[0], None)))
    return items


def _item_at(picture: Location) -> Item | None:
    labels = next((file for file in _label_files(picture) if file.exists()), None)
    return Item(picture, labels) if labels or picture.exists() else None


def _folder_items(folder: Location) -> list[Item]:
    """The pictures in a folder, and the label files that go with it. Without pictures, the labels stand for them."""
    files = visible_files(folder)
    files += visible_files(_label_folder(folder)) if _label_folder(folder) != folder else []
    files += visible_files(_picture_folder(folder)) if _picture_folder(folder) != folder else []
    labels = {file for file in files if file.suffix == ".txt" and not _NOT_LABELS.fullmatch(file.name)}
    pictures = sorted({file for file in files if file.suffix in PICTURE_SUFFIXES})
    if not pictures:
        return [Item(_without_suffix(file), file) for file in sorted(labels)]
    items = [Item(picture, next(filter(labels.__contains__, _label_files(picture)), None)) for picture in pictures]
    if orphans := labels.difference(item.labels for item in items):
        raise InputError(f"{min(orphans)} labels a picture that is not there. Add the picture, or remove the file.")
    return items


def _swap_last(location: Location, old: str, new: str) -> Location:
    before, found, after = (location.path + "/").rpartition(f"/{old}/")
    return Location(location.root, f"{before}/{new}/{after}".rstrip("/")) if found else location


def _label_folder(folder: Location) -> Location:
    return _swap_last(folder, "JPEGImages" if folder.name == "JPEGImages" else "images", "labels")


def _picture_folder(folder: Location) -> Location:
    return _swap_last(folder, "labels", "images")


def _label_files(picture: Location) -> tuple[Location, Location]:
    """Where a picture's labels may lie: in the parallel folder, or beside it."""
    name = _without_suffix(picture).name + ".txt"
    return _label_folder(picture.parent) / name, picture.parent / name


def _without_suffix(file: Location) -> Location:
    return Location(file.root, posixpath.splitext(file.path)[0])
