"""The results of `build`, `stats`, `ingest` and `runs`."""

from typing import Any, NotRequired, TypedDict

from pope_spark.results.common import CommandResult
from pope_spark.results.curate import Extension, LeftOutImages
from pope_spark.results.export import HistoryStep


class SourceFacts(TypedDict):
    name: str
    format: str
    notes: list[str]


class CuratedFrom(TypedDict):
    tables: str
    run_id: str
    probes_fingerprint: str | None
    #: False if that run had appends or removals, so that `verify` cannot compare `input_fingerprint`.
    has_one_input: bool
    #: Earlier releases' runs lack the next three fields.
    history: NotRequired[list[HistoryStep]]
    left_out: NotRequired[LeftOutImages]
    #: The hashes of the ids of `exclude_images`, in Base64, for each value of `match_images`.
    excluded: NotRequired[dict[str, str]]
    #: Present only after `extend`.
    extends: NotRequired[Extension]


class InputFacts(TypedDict):
    sources: list[SourceFacts]
    options: dict[str, Any]
    writer: NotRequired[str]
    limits: NotRequired[dict[str, int]]
    #: The detectors, if any labels are a model's.
    labelled_by: NotRequired[list[str]]
    #: Where this run's "no" labels come from: `verified` or `unannotated`.
    negatives: NotRequired[str]
    #: The names that the input gives its splits.
    own_splits: NotRequired[list[str]]
    #: The folder that `hierarchy` named.
    wordnet: NotRequired[str]
    #: The type of each of `keep_columns`.
    kept_columns: NotRequired[dict[str, str]]
    #: The source of a curated run.
    curated_from: NotRequired[CuratedFrom]


class ReadingCounts(TypedDict):
    rows: int
    bad_rows: int
    images: int
    images_merged: int
    unfit: int
    #: The labels that the input calls unknown, such as those below `min_score`. Earlier releases' runs lack it.
    unknown: NotRequired[int]
    objects: int
    names_merged: int
    name_merges: dict[str, list[str]]
    shared_names: list[str]


class Coverage(TypedDict):
    objects_covered: int
    objects_with_fewer_pairs: int
    objects_without_pairs: int
    short: dict[str, int]


class Couples(TypedDict):
    couples: int
    objects_covered: int
    #: Under `fact`, the facts that were left out because they are both true and false.
    disputed_facts: NotRequired[int]


class RunCounts(ReadingCounts):
    names_trimmed: int
    images_excluded: int
    images_corrected: int
    skipped: dict[str, int]
    #: The next three fields are by strategy. `stats` returns none of the fields from here on.
    probes: NotRequired[dict[str, int]]
    fallbacks: NotRequired[dict[str, int]]
    name_only_ceiling: NotRequired[dict[str, float | None]]
    images_probed: NotRequired[int]
    balanced: NotRequired[Coverage]
    count: NotRequired[Couples]
    position: NotRequired[Couples]
    fact: NotRequired[Couples]
    #: Under `splits`, the probes that this run sampled for each split.
    splits: NotRequired[dict[str, int]]
    #: The images of each subset, if there are subsets.
    subsets: NotRequired[dict[str, int]]
    #: The names of stored statistics that this input has lost, and that none of its images is asked "no" about.
    names_lost: NotRequired[list[str]]
    #: If boxes are read, and some images have an object but no box: their number.
    images_without_boxes: NotRequired[int]
    #: The next fields are present only after `append`.
    probes_added: NotRequired[dict[str, int]]
    images_already_probed: NotRequired[int]
    images_contradicted: NotRequired[int]
    #: The stored pairs that those images contradict, and that were dropped.
    groups_dropped: NotRequired[int]
    #: This is also present after a full build in a folder that has removals.
    images_removed_earlier: NotRequired[int]
    #: The next fields are present only after `replace`.
    images_added: NotRequired[int]
    images_replaced: NotRequired[int]
    images_unchanged: NotRequired[int]
    #: Under `num_images`, the images of a replacement that had no probes, and so get none.
    images_not_chosen: NotRequired[int]


class _RunFacts(TypedDict):
    run_id: str
    command: str
    engine: str
    input: InputFacts
    counts: RunCounts
    input_fingerprint: str
    probes_fingerprint: str | None
    batches: list[str]


class InputChange(TypedDict):
    """How a build's input differs from the last run's. A fraction is None if that run left no record of its names."""

    labels_new: float | None
    #: The commonest such names, each with its number of labels.
    new_names: dict[str, int]
    #: An append's input may hold only the new images. It has only the last two fields, and only if it lost a name.
    images_before: NotRequired[int]
    images_lost: NotRequired[float]
    labels_gone: NotRequired[float | None]
    gone_names: NotRequired[dict[str, int]]


class BuildResult(_RunFacts, CommandResult):
    output: str
    unchanged: bool
    tables: dict[str, str]
    #: Present if the output held a run.
    change: NotRequired[InputChange]
    #: The rows of each file of `corrections`.
    correction_files: NotRequired[dict[str, int]]
    #: The next two fields are present with `max_change`. `passed` is also there if another check stopped the build.
    max_change: NotRequired[float]
    passed: NotRequired[bool]
    #: Present only with `dry_run`.
    dry_run: NotRequired[bool]


class ListedRun(_RunFacts):
    number: int
    finished_at: str
    package_version: str
    format_version: int
    settings: dict[str, Any]
    statistics: dict[str, Any]
    table_versions: dict[str, int]
    readable: bool


class RunsResult(CommandResult):
    runs: list[ListedRun]


class IngestResult(CommandResult):
    output: str
    version: int
    input: InputFacts
    counts: ReadingCounts
    #: It is present, and false, only in the result of a `GateError`.
    passed: NotRequired[bool]
