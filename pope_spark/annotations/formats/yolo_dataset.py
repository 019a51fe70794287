"""Find a YOLO dataset's class names, images and label files, from Ultralytics' YAML, Darknet's .data or a folder."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pope_spark.annotations.side_files.class_lists import class_table, read_class_lines
from pope_spark.errors import InputError
from pope_spark.files.folders import IMAGE_SUFFIXES, visible_files
from pope_spark.files.json_stream import MAX_DEPTH
from pope_spark.files.location import Location
from pope_spark.files.text import numbered_lines, read_start

DESCRIPTION_SUFFIXES = (".yaml", ".yml", ".data")
LABEL_ROW = re.compile(r"\s*[0-9]+(\.0*)?([ \t]+-?[0-9.][0-9.eE+-]*){4,}[ \t]*(\n|$)")
#: Splits with these names are reported if they are empty. Any other key that leads to labels is a split too.
_SPLITS = re.compile(r"(mini)?(train|val|test|dev)\w*", re.IGNORECASE)
_NON_SPLIT_KEYS = ("path", "names", "nc", "classes", "backup", "download", "eval", "results", "labels")
#: PyYAML reads no more than this in a few seconds.
_LONGEST_DESCRIPTION = 1 << 20
_NON_IMAGE_SUFFIXES = (".txt", ".xml", ".json", ".npy", ".cache", ".bak", ".names", *DESCRIPTION_SUFFIXES)
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_NOT_LABELS = re.compile(
    r"(classes|labels|notes|(mini)?(train|val|test|dev)\w*|readme.*|licen[cs]e.*|notice.*)\.txt", re.IGNORECASE
)


class Item(NamedTuple):
    """One image, and its label file if it has one."""

    #: It need not exist, and has no suffix if only the label file was found.
    image_file: Location
    labels: Location | None
    problem: str | None = None


@dataclass
class Dataset:
    names: dict[str, str]
    items: list[Item] = field(default_factory=list)
    #: The description's keys that list each image file, in lower case.
    splits: dict[Location, list[str]] = field(default_factory=dict)
    #: How many numbers follow the box in a row of a pose data set, from `kpt_shape`.
    keypoint_numbers: int = 0
    notes: list[str] = field(default_factory=list)


def is_description(file: Location, start: str) -> bool:
    """Return whether the file describes a dataset, as data.yaml and obj.data do. `start` is its first text."""
    return file.suffix in DESCRIPTION_SUFFIXES and bool(re.search(r"""\b(names|nc)["']?\s*[:=]""", start))


def find_dataset(
    location: Location, files: Sequence[Location], categories: Location | dict[str, str] | None
) -> Dataset:
    """List the dataset's classes and images. `categories` overrides the dataset's class names."""
    described = [file for file in files if file.suffix != ".txt" and is_description(file, read_start(file))]
    if len(described) > 1:
        raise InputError(f"{location} holds both {described[0].name} and {described[1].name}. Pass the one you mean.")
    if not described:
        dataset = _classes(categories or _class_list_beside(location, files), bool(categories))
        dataset.items = _folder_items(location) if location.is_dir() else [Item(_without_suffix(location), location)]
        return dataset
    description = described[0]
    settings = _settings(description)
    dataset = _classes(categories or description, bool(categories))
    dataset.keypoint_numbers = _keypoint_numbers(description, settings)
    items: dict[Location, Item] = {}
    root = path if isinstance(path := settings.get("path"), str) else ""
    for split, entries in settings.items():
        if split in _NON_SPLIT_KEYS:
            continue
        for entry in entries if isinstance(entries, list) else [entries]:
            is_path = isinstance(entry, str) and 0 < len(entry) < 250 and "\0" not in entry and "://" not in entry
            split_items = _split_items(description, root, entry) if is_path else []
            if not _SPLITS.fullmatch(split):
                split_items = split_items if any(item.labels for item in split_items) else []
            elif entry and not split_items and isinstance(entry, str):
                dataset.notes.append(f"the {split} split ({entry}) has no files")
            for item in split_items:
                items[item.image_file] = item
                if (name := split.strip().lower()) not in (splits := dataset.splits.setdefault(item.image_file, [])):
                    splits.append(name)
    if not items:
        raise InputError(
            f"{description}: none of its splits was found.\n"
            "Fix its paths, or pass the folder of labels as --input and this file as --categories."
        )
    dataset.items = list(items.values())
    return dataset


def _settings(description: Location) -> dict[str, Any]:
    if len(text := read_start(description, _LONGEST_DESCRIPTION + 1)) > _LONGEST_DESCRIPTION:
        raise InputError(
            f"{description} is over 1 MiB, too long for a dataset's description. "
            "Put a long list of names in a text file, one on each line, and give its path as `names`."
        )
    if description.suffix == ".data":
        pairs = (line.partition("=") for line in text.splitlines() if not line.lstrip().startswith("#"))
        return {key.strip(): value.strip() for key, _, value in pairs}
    import yaml

    try:
        depths = itertools.accumulate(
            isinstance(each, yaml.CollectionStartEvent) - isinstance(each, yaml.CollectionEndEvent)
            for each in yaml.parse(text, yaml.BaseLoader)
        )
        if any(depth > MAX_DEPTH for depth in depths):
            raise InputError(f"{description}: a value is nested more than {MAX_DEPTH} deep. Fix it.")
        # BaseLoader makes only text, lists and maps: it runs nothing, and leaves the names `no` and `1` as typed.
        settings = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise InputError(f"{description}: broken YAML. Fix it.\n{error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{description} is not a YOLO dataset file: it needs `names`, and `train` or `val`.")
    return {key: value for key, value in settings.items() if value not in ("null", "~")}


def _classes(file: Location | dict[str, str], is_from_categories: bool) -> Dataset:
    if not isinstance(file, Location):
        return Dataset(file)
    if file.suffix not in DESCRIPTION_SUFFIXES:
        return Dataset(read_class_lines(file))
    settings = _settings(file)
    listed = settings.get("names")
    if isinstance(listed, str) and (names_file := _resolve(file.parent, listed)):
        names = read_class_lines(names_file)
    else:
        if isinstance(listed, list):
            listed = dict(enumerate(listed))
        pairs = list(listed.items()) if isinstance(listed, dict) else []
        if not pairs or not all(str(index).isdecimal() and isinstance(name, str) for index, name in pairs):
            remedy = "Fix it." if is_from_categories else "Fix it, or pass them with --categories."
            raise InputError(f"{file}: `names` must give the classes' names. {remedy}")
        names = class_table((str(file), str(int(index)), name) for index, name in pairs)
    count = settings.get("nc") or settings.get("classes")
    if isinstance(count, str) and count != str(len(names)):
        raise InputError(f"{file} counts {count} classes but has {len(names)} names. Make them agree.")
    return Dataset(names, keypoint_numbers=_keypoint_numbers(file, settings))


def _keypoint_numbers(description: Location, settings: dict[str, Any]) -> int:
    shape = settings.get("kpt_shape") or ["0", "0"]
    if not (isinstance(shape, list) and len(shape) == 2 and all(re.fullmatch("[0-9]{1,9}", str(n)) for n in shape)):
        raise InputError(f"{description}: `kpt_shape` must be two whole numbers, such as [17, 3].")
    return int(shape[0]) * int(shape[1])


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
    """Find a path that a dataset lists. Exports keep leading folders that no longer exist, such as `../` or `data/`."""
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
    paths = [line for _, line in numbered_lines(listing) if line]
    items = []
    for path in paths:
        places = list(dict.fromkeys([*_candidates(listing.parent, path), *_candidates(base, path)]))
        items.append(next(filter(None, map(_item_at, places)), Item(places[0], None)))
    return items


def _item_at(image_file: Location) -> Item | None:
    labels = next((file for file in _label_files(image_file) if file.exists()), None)
    return Item(image_file, labels) if labels or image_file.exists() else None


def _folder_items(folder: Location) -> list[Item]:
    """Pair a folder's images with their label files. If it has no images, each label file stands for one."""
    files = sorted(
        {file for each in (folder, _label_folder(folder), _image_folder(folder)) for file in visible_files(each)}
    )
    texts = {Location(file.root, file.path[:-4] + ".txt"): file for file in files if file.name.lower().endswith(".txt")}

    def labels_of(image_file: Location) -> Location | None:
        return next(filter(None, map(texts.get, _label_files(image_file))), None)

    items = [Item(file, labels_of(file)) for file in files if file.suffix in IMAGE_SUFFIXES]
    unmatched = {file for file in set(texts.values()).difference(item.labels for item in items) if _holds_labels(file)}
    for file in files:  # an image may have any extension, or none
        if not unmatched:
            break
        if file.suffix not in _NON_IMAGE_SUFFIXES and (labels := labels_of(file)) in unmatched:
            unmatched.remove(labels)
            items.append(Item(file, labels))
    problem = "has the labels {}, but its image is not there" if items else ""
    return sorted(items) + [
        Item(_without_suffix(file), file, problem.format(file) or None) for file in sorted(unmatched)
    ]


def _holds_labels(file: Location) -> bool:
    try:
        return not _NOT_LABELS.fullmatch(file.name) or bool(LABEL_ROW.match(read_start(file, 4096)))
    except InputError:  # such as a README in another encoding
        return False


def _swap_last(location: Location, old: str, new: str) -> Location:
    before, separator, after = (location.path + "/").rpartition(f"/{old}/")
    return Location(location.root, f"{before}/{new}/{after}".rstrip("/")) if separator else location


def _label_folder(folder: Location) -> Location:
    return _swap_last(folder, "JPEGImages" if folder.name == "JPEGImages" else "images", "labels")


def _image_folder(folder: Location) -> Location:
    return _swap_last(folder, "labels", "images")


def _label_files(image_file: Location) -> tuple[Location, Location]:
    """Return the two possible label files of an image: in the parallel folder, and beside the image."""
    name = _without_suffix(image_file).name + ".txt"
    return _label_folder(image_file.parent) / name, image_file.parent / name


def _without_suffix(file: Location) -> Location:
    return Location(file.root, posixpath.splitext(file.path)[0])
