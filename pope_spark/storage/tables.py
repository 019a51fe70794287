"""The tables of a build's folder, and the one schema of each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from pope_spark.arrays.ragged import list_of
from pope_spark.errors import InputError
from pope_spark.kernels.boxes import INSTANCES
from pope_spark.rules.instances import SIDES

#: Raise this when an older release could misread a folder. A run gets the lowest version that can hold it.
FORMAT_VERSION = 4
#: The Delta table property that marks a table as ours, and says which it is.
KIND_PROPERTY = "pope_spark.table"
TABLE_PROPERTIES = {
    # A run names old versions, so the log must outlive Delta's 30 days.
    "delta.enableExpiredLogCleanup": "false",
    # Delta refuses to read a version that is older than this, even if its files are there. `vacuum` has its own limit.
    "delta.deletedFileRetentionDuration": "interval 36500 days",
    # Delta 4.1 and later refuse a table whose log would be kept for less than that.
    "delta.logRetentionDuration": "interval 36500 days",
    # Files hold images in no order, so their ranges skip nothing, and Spark pays for them on every row.
    "delta.dataSkippingNumIndexedCols": "0",
}
#: Under this name, each commit to `runs` claims its number in Delta's log, whichever library makes it.
APPLICATION = "pope-spark"
#: A table is worth compacting when one partition has this many files below this size.
SMALL_FILES, SMALL_BYTES = 5, 16 << 20
#: The `files` writer puts a run's files in a subfolder of the table, with this prefix and the run's id.
RUN_FOLDER_PREFIX = "run-"
#: A file of `runs` is named after its one writer, a run or a vacuum, and after the version that it is to follow.
RUNS_FILE_NAME = re.compile(r"(?:vacuum|[0-9]{8}T[0-9]{6})-\w+-(?P<follows>[0-9]+)\.parquet")
#: Folders of format 1 hold files that Sail named.
_SAILS_FILE_NAME = r"[A-Za-z0-9]{16}_[0-9]+\.snappy\.parquet"
#: The names that our writers and Delta's give to data files. `vacuum` deletes no other file.
DATA_FILE_NAME = re.compile(
    rf"(part|cdc)-[\w.-]+\.parquet(#\d+)?|deletion_vector_[\w-]+\.bin|{RUNS_FILE_NAME.pattern}|{_SAILS_FILE_NAME}"
)


@dataclass(frozen=True)
class Table:
    name: str
    schema: pa.Schema = field(hash=False)
    partition: str | None = None
    #: The names of the user's columns.
    kept: tuple[str, ...] = ()

    def with_columns(self, columns: pa.Schema) -> "Table":
        return replace(self, schema=pa.schema([*self.schema, *columns]), kept=tuple(columns.names))


def _table(name: str, partition: str | None = None, /, **columns: pa.DataType) -> Table:
    return Table(name, pa.schema(columns), partition)


_TEXT, _INT, _LONG = pa.string(), pa.int32(), pa.int64()
_NAMES = pa.list_(pa.field("element", _TEXT))

#: One row is an object.
FREQUENCIES = _table("frequencies", object=_TEXT, image_count=_LONG, rank=_INT, subset=_TEXT)
#: One row is an ordered pair that occurs.
COOCCURRENCE = _table("cooccurrence", anchor=_TEXT, object=_TEXT, image_count=_LONG, rank=_INT, subset=_TEXT)
#: One row is a question. The key is (strategy, image, object), and where it has a claim also (anchor, claim).
PROBES = _table(
    "probes",
    "strategy",
    image=_TEXT,
    strategy=_TEXT,
    slot=_INT,
    object=_TEXT,
    label=_TEXT,
    question=_TEXT,
    anchor=_TEXT,
    fallback=pa.bool_(),
    batch=_TEXT,
    pair=_LONG,
    context=_TEXT,
    claim=_TEXT,
    split=_TEXT,
    context_score=pa.float64(),
    area=pa.float64(),
    template=_TEXT,
    subset=_TEXT,
)
#: The columns of `probes` that only splits, `--difficulty`, `curate` and subsets fill.
OPTIONAL_PROBE_COLUMNS = ("split", "context_score", "area", "template", "subset")
#: One row is an image that could not be probed.
SKIPPED = _table("skipped", image=_TEXT, reason=_TEXT, batch=_TEXT)
#: One row is an id that `remove` was given, as the hash of its key under that `match`.
REMOVED = _table("removed", hash=_LONG, match=_TEXT)
#: One row is a finished run. `settings`, `input`, `counts` and `statistics` are JSON.
RUNS = _table(
    "runs",
    run_id=_TEXT,
    number=_LONG,
    finished_at=pa.timestamp("us", tz="UTC"),
    command=_TEXT,
    engine=_TEXT,
    package_version=_TEXT,
    format_version=_INT,
    settings=_TEXT,
    input=_TEXT,
    counts=_TEXT,
    statistics=_TEXT,
    input_fingerprint=_TEXT,
    probes_fingerprint=_TEXT,
    batches=_NAMES,
    table_versions=pa.map_(_TEXT, _LONG),
)
#: What `ingest` writes. One row is an image. It has the columns `split` and `subset` only if they are filled.
ANNOTATIONS = _table(
    "annotations", image=_TEXT, objects=_NAMES, unfit=_NAMES, absent=_NAMES, instances=INSTANCES, unknown_objects=_NAMES
)


#: What `detect` writes. One row is an image. A box's sides are fractions of the upright image's width and height.
DETECTIONS = _table(
    "detections",
    image=_TEXT,
    width=_INT,
    height=_INT,
    detections=list_of(pa.struct({"object": _TEXT, **dict.fromkeys(("score", *SIDES), pa.float64())})),
    model=_TEXT,
    revision=_TEXT,
    image_sha256=_TEXT,
)
#: Less likely detections are not stored.
LEAST_SCORE = 0.01

DATA_TABLES = {table.name: table for table in (FREQUENCIES, COOCCURRENCE, PROBES, SKIPPED, REMOVED)}


def kept_schema(types: Mapping[str, str]) -> pa.Schema:
    """Return the user's columns, given the type of each as Arrow prints it."""

    def parsed(text: str) -> pa.DataType:
        if text.startswith("decimal"):
            return pa.decimal128(*map(int, re.findall(r"\d+", text)[1:]))
        return pa.timestamp("us", "UTC") if text.startswith("timestamp") else pa.type_for_alias(text)

    return pa.schema({name: parsed(text) for name, text in types.items()})


def chosen_columns(table: str, schema: pa.Schema, columns: Sequence[str] | None) -> pa.Schema:
    columns = [columns] if isinstance(columns, str) else schema.names if columns is None else columns
    if unknown := set(columns) - set(schema.names):
        raise InputError(f"The table {table} has no column {min(unknown)!r}. It has {', '.join(schema.names)}.")
    return pa.schema(map(schema.field, columns))


def check_columns(table: Table, columns: Sequence[str]) -> None:
    """Fail on rows with a column that the table lacks, which a write would silently drop."""
    if extra := set(columns) - set(table.schema.names):
        raise ValueError(f"Rows for {table.name} have the extra columns {sorted(extra)}")
