"""`Source`, the interface between the annotation readers and the pipeline."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pope_spark.execution.dataset import ArrowDataset

#: The Delta table properties in which `ingest` stores `Source.negatives` and `Source.caveat`.
NEGATIVES_PROPERTY = "pope_spark.negatives"
CAVEAT_PROPERTY = "pope_spark.caveat"
#: The property that stores `Source.labelled_by`, with one model on each line.
LABELLER_PROPERTY = "pope_spark.labelled_by"


@dataclass(frozen=True)
class Source:
    """One opened input. `Format.sources` returns it, and no later stage depends on the input's format.

    A reader must give `name`, `format` and `records`. Each row of `records` is about one image. An image may have any
    number of rows, which the pipeline merges. Every source has these columns:

    - `image` (string): the id, not yet trimmed; null or blank if the row has none.
    - `objects` (array of string): present and fit to ask about, in listed order.

    It has these if the input does:

    - `unfit` (array of string): present, but this row does not justify asking about it.
    - `absent` (array of string): verified absent.
    - `unknown` (array of string): may or may not be in the image. If the name is also present, then the image may hold
      more of it than `instances` lists.
    - `left_out` (bool): `--where` did not select the row. Its names are all in `unknown`, and its other columns are
      null. An image that has only such rows is not part of the input.
    - `facts` (array of `records.FACT`): the label is `yes`, `no` or `unknown`, and only `anchor` may be null. The
      format is then `facts`, and `objects` is null.
    - `problem` (string): why the row is bad, worded to follow "Image a.jpg ...". Up to `--max-bad-rows` such rows are
      skipped.

    It has these if the input does, and `ReadOptions.wanted` names them:

    - `instances` (array of `kernels.boxes.INSTANCE`).
    - `size` (array of double): the image's width and height in pixels.
    - `part` (array of string): the values of the column `ReadOptions.named["part"]`, or else of `source` or `dataset`.
    - `split` (array of string): the input's own splits that hold the image, trimmed and in lower case.
    - `split_key` (array of string): the values of the column `ReadOptions.named["split_key"]`.

    If `ReadOptions.kept` names columns, `open_sources` gives every source a struct `kept`, of one type, with a field
    for each of those names.

    Lists and names may be null, and names are not yet normalised.
    """

    #: How messages refer to the input, usually its path.
    name: str
    #: The format's name, as the summary shows it.
    format: str
    records: ArrowDataset
    #: Returns the place of an image's first row, such as "a.jsonl, line 7", or None if that is unknown. Given None, it
    #: finds a row without an id. It is called only to write an error message, so it may be slow.
    locate: Callable[[str | None], str | None] = lambda image: None
    #: Called after the engine failed on `records`. Raises the InputError that explains it, if the input is at fault.
    diagnose: Callable[[], None] = lambda: None
    #: The default of `--negatives` for this format.
    negatives: str = "unannotated"
    #: Why "not annotated" does not mean "absent" in this format, if it does not.
    caveat: str | None = None
    #: Why existence questions need a typed `--negatives`, and what would help, if they do. It is whole sentences.
    cannot_prove_absence: str | None = None
    #: The names of the classes that the input declares, if it has such a list.
    classes: tuple[str, ...] | None = None
    #: For a table of `ingest`: the `--stats-by` that it is to be built with. If that is a column, it supplies `part`.
    stats_by: str | None = None
    #: The input's own columns, for messages.
    columns: tuple[str, ...] = ()
    #: If not empty, the lists hold class ids, and this maps every one of them to its name.
    class_names: Mapping[str, str] = field(default_factory=dict)
    #: The names that more than one class of the dataset has.
    shared_names: tuple[str, ...] = ()
    #: The models that produced the labels, each as `name@revision`.
    labelled_by: tuple[str, ...] = ()
    #: Remarks for the summary and the `runs` table, such as a pinned Delta version or a count of missing label files.
    notes: tuple[str, ...] = ()
