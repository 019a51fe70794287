"""Find the files that an `--input` refers to, and detect their format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pope_spark.annotations.formats.base import SNIFF_LIMIT, Candidate, DiscoveredInput, Format, all_formats
from pope_spark.errors import InputError
from pope_spark.files.folders import IMAGE_SUFFIXES, is_system_file, relative_parts
from pope_spark.files.location import Location
from pope_spark.files.logged_folders import refuse_logged, uncommitted
from pope_spark.files.rows.sources import CSV_SUFFIXES
from pope_spark.files.rows.typed_rows import PARQUET_SUFFIXES
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.registry import INPUT_FORMATS
from pope_spark.rules.english import counted

_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|notice)(|\.(txt|rst|html|pdf)|\.\w+\.txt)|.*\.(md|crc|cache)", re.IGNORECASE
)
_BACKUP = re.compile(
    r".*(~|\.(bak|old|orig|tmp|temp|swp|save|backup|copy|part|partial|inprogress|crdownload|log)\w*(\.\w+)?)",
    re.IGNORECASE,
)
#: The groups for suffixes that no format lists. Hive and Hadoop write files without a suffix. Files with an unknown
#: suffix are read only beside files of the same format.
_BARE, _OTHER = ("bare",), ("other",)

SuffixGroups = dict[tuple[str, ...], list[Location]]


def discover(location: Location, options: ReadOptions) -> DiscoveredInput:
    """Return the format and the annotation files of a file or a folder.

    `--input-format` overrides detection. Files that are left out are counted in the result's `notes`. Raises InputError
    if there are no annotations, or if a folder mixes formats.
    """
    requested = all_formats().get(options.input_format or "")
    try:
        if not location.exists():
            raise InputError(f"{location}: no such file or folder. Check the path.")
        folder_format = next((each for each in all_formats().values() if each.matches_folder(location)), None)
        if requested and requested is not folder_format and (folder_format or not requested.suffixes):
            what = (
                f"a {folder_format.name} table, whose folder holds more than its rows"
                if folder_format
                else f"not a {requested.name} table"
            )
            raise InputError(f"{location} is {what}. Leave out --input-format.")
        if folder_format:
            return DiscoveredInput(folder_format, location, [])
        if location.is_dir():
            files = location.walk()
            refuse_logged(location, files)
            stale = uncommitted(files)
            kept = [file for file in files if not is_system_file(file, location) and file not in stale]
            discovered = _discover_folder(location, kept, requested, options)
            if skipped := len(files) - len(kept):
                note = f"{counted(skipped, 'file', 'were')} skipped as system or uncommitted"
                return replace(discovered, notes=(*discovered.notes, note))
            return discovered
        if location.suffix in PARQUET_SUFFIXES or location.name.startswith("part-"):
            refuse_logged(location)
    except OSError as error:
        raise InputError(f"{location}: cannot be read ({error}).") from error
    return DiscoveredInput(requested or _detect_format(location, all_formats().values(), options), location, [location])


def _discover_folder(
    folder: Location, visible: list[Location], requested: Format | None, options: ReadOptions
) -> DiscoveredInput:
    """Group the folder's files by suffix, detect each group's format, and require exactly one format."""
    groups: SuffixGroups = defaultdict(list)
    group_of = {suffix: each.suffixes for each in all_formats().values() for suffix in each.suffixes}
    for file in visible:
        if file.suffix not in IMAGE_SUFFIXES and not _NOT_DATA.fullmatch(file.name):
            unlisted = _BARE if re.fullmatch(r"(\.c?[0-9]+)?", file.suffix) else _OTHER
            groups[group_of.get(file.suffix, unlisted)].append(file)
    if requested:
        searched = (requested.suffixes, *requested.other_suffix_groups, _BARE, group_of[".txt"])
        if files := next(filter(None, map(groups.get, searched)), None):
            return _select_files(requested, folder, files, groups, options)
        raise InputError(f"{folder} holds no {requested.name} files. Check the path and --input-format.")

    matched: dict[Format, list[Location]] = defaultdict(list)
    errors = []
    for group, files in groups.items():
        if group == _OTHER or not files:
            continue
        try:
            format = _detect_group_format(files, options)
        except InputError as error:
            errors.append((files, error))
        else:
            matched[format] += files
    if len(matched) > 1:
        raise InputError(
            f"{folder} holds annotations in several formats: "
            + ", ".join(f"{format.name} ({files[0].name})" for format, files in matched.items())
            + ".\nPass the files that you mean, or choose with --input-format."
        )
    for format, files in matched.items():
        return _select_files(format, folder, files, groups, options)
    if errors:
        raise max(errors, key=lambda error: len(error[0]))[1]
    hint = f"To read {groups[_OTHER][0].name}, pass that file." if groups[_OTHER] else "Check the path."
    raise InputError(f"{folder} holds no annotation files. {hint}")


def _select_files(
    format: Format, folder: Location, files: list[Location], groups: SuffixGroups, options: ReadOptions
) -> DiscoveredInput:
    """Settle which files of the folder `format` reads, and note how many others there are."""
    files = [
        *files,
        *_matching_other_suffixes(
            format, [file for file in groups[_OTHER] if not _BACKUP.fullmatch(file.name)], options
        ),
    ]
    if "where" in format.options:  # among a table's files, engines skip folders such as `_old`
        files = [
            file
            for file in files
            if not any(re.fullmatch("_[^=]*", part) for part in relative_parts(file, folder)[:-1])
        ] or files
    files = format.annotation_files(files) or files
    others = sorted({file for group in groups.values() for file in group}.difference(files))
    notes = (f"{counted(len(others), 'other file', 'were')} not read, such as {others[0].name}",) if others else ()
    return DiscoveredInput(format, folder, sorted(files), notes)


def _matching_other_suffixes(format: Format, files: list[Location], options: ReadOptions) -> Iterator[Location]:
    """Yield the files that match `format` despite an unknown suffix. One file is checked for each suffix."""
    suffix_matches: dict[str, bool] = {}
    for file in files:
        if file.suffix not in suffix_matches:
            try:
                suffix_matches[file.suffix] = _detect_format(file, all_formats().values(), options) is format
            except InputError:
                suffix_matches[file.suffix] = False
        if suffix_matches[file.suffix]:
            yield file


def _detect_group_format(files: list[Location], options: ReadOptions) -> Format:
    """Detect the format of a group of files from the first one that matches any.

    Writers leave empty part files, and unrelated files may lie among the annotations. Reading reports those later.
    """
    formats = list(all_formats().values())
    # Data sets keep all sorts of lists in .txt files. Only Spark, which numbers its parts, keeps tables there.
    if ".txt" in {file.suffix for file in files} and not all(file.name.startswith("part-") for file in files):
        formats = [format for format in formats if ".txt" in format.suffixes]
    non_empty = [file for file in files if file.size() or file.suffix in PARQUET_SUFFIXES]
    non_empty = [file for file in non_empty if not any(file.name in format.companions for format in formats)]
    errors = []
    for file in sorted(non_empty, key=lambda file: file.suffix == ".txt")[:SNIFF_LIMIT]:
        try:
            return _detect_format(file, formats, options)
        except InputError as error:
            errors.append(error)
    raise errors[0] if errors else InputError(f"{files[0]} holds no annotations.")


def _detect_format(location: Location, formats: Iterable[Format], options: ReadOptions) -> Format:
    file = Candidate(location, options)
    for format in formats:
        if format.matches(file):
            return format
    first = file.start.partition("\n")[0][:200]
    if location.suffix in CSV_SUFFIXES:
        raise InputError(
            f"{location}: no header row has the columns {options.image_column!r} and {options.objects_column!r}. "
            f"It starts with: {first}\n"
            "Name the right ones with --image-column and --objects-column. If it has no header, name all of its "
            "columns, as in --columns image,objects."
        )
    raise InputError(
        f"{location}: its format cannot be detected from its content. It starts with: {first}\n"
        f"If it holds annotations, name the format with --input-format: {', '.join(INPUT_FORMATS)}.\n"
        "If it is a table without a header, name its columns, as in --columns image,objects."
    )
