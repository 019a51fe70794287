"""Store and read the scores of every kind. A score is two Parquet files, `<table>/<id>.parquet`, in a scores folder.

Files have unique names and never change, so writers need no lock. Each file is written atomically. The file of metrics
is written last, and a score exists only once that file does. Its metadata holds the command's whole result.
"""

import contextlib
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar, cast

import pyarrow as pa
import pyarrow.parquet as pq

from pope_spark.arrays.parquet import read_parquet
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.files.atomic_write import atomic_write
from pope_spark.files.location import Location
from pope_spark.progress import log
from pope_spark.results.score import ScoreDescription
from pope_spark.scoring.bootstrap import Floats
from pope_spark.version import __version__

FORMAT_VERSION = 1

#: The fingerprint of what was scored, and the parser. Two scores must share both to be compared.
ComparisonKey: TypeAlias = tuple[str, str]
#: A strategy, or the mean of several, and a metric.
Measure: TypeAlias = tuple[str, str]
#: Some rows of a table, as an array or a list for each column.
Columns: TypeAlias = Mapping[str, Any]

AnyScore = TypeVar("AnyScore", bound="Score")
_Result = TypeVar("_Result", bound=ScoreDescription)


class Layout(NamedTuple):
    """The files of one kind of score."""

    #: The table of a score's figures. A column that is named after a field of the result is filled from it.
    metrics_table: str
    #: The table with a row for each question or caption.
    details_table: str
    schemas: Mapping[str, pa.Schema]
    #: The key of the result in the Parquet metadata.
    result_key: bytes
    batch_rows: int


@dataclass(frozen=True)
class Score(ABC):
    """A stored score of questions or of captions. Its tables are read on demand."""

    layout: ClassVar[Layout]

    folder: Location
    scored_at: datetime
    #: What the command printed with `--json`.
    result: ScoreDescription

    @classmethod
    def read_all(cls, folder: Location) -> list[Self]:
        """Return the folder's scores of this kind, oldest first. A folder that does not exist has none."""
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, but --scores needs a folder.")
        files = [file for file in (folder / cls.layout.metrics_table).children() if file.name.endswith(".parquet")]
        scores = [cls._read(folder, file) for file in files if not file.name.startswith((".", "_"))]
        return sorted(scores, key=lambda score: (score.scored_at, score.id))

    @classmethod
    def _read(cls, folder: Location, location: Location) -> Self:
        with _opened(location) as source:
            file = pq.ParquetFile(source)
            row = file.read(["format_version", "scored_at"], use_threads=False).to_pylist()[0]
            if row["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{location} has format version {row['format_version']}, but this release reads up to "
                    f"{FORMAT_VERSION}.\nUpgrade pope-spark."
                )
            return cls(folder, row["scored_at"], json.loads(file.metadata.metadata[cls.layout.result_key]))

    @classmethod
    def store(
        cls,
        folder: Location,
        earlier: Sequence[Self],
        model: str,
        result: _Result,
        details: Iterable[Columns],
        metric_rows: Sequence[Mapping[str, Any]] = ({},),
    ) -> _Result:
        """Store a score under a new id, and return `result` with `model`, `score_id` and any `replaces` added.

        `earlier` are the folder's scores. `details` has every column of the details table but the model and the id.
        The metrics table gets a row for each of `metric_rows`, which hold the values that are not fields of `result`.
        """
        layout, now = cls.layout, datetime.now(UTC)
        names = {"model": model, "score_id": f"{now:%Y%m%dT%H%M%S}-{secrets.token_hex(6)}"}
        stored = {**result, **names}
        new = cls(folder, now, cast(ScoreDescription, stored))
        if rivals := [score for score in earlier if score.identity == new.identity]:
            before = counting_score(rivals)
            if counting_score([before, new]) is new:
                stored["replaces"] = before.id
            else:
                log.warning("This score is incomplete, so score %s still counts in its place.", before.id)
        common = {**stored, "format_version": FORMAT_VERSION, "package_version": __version__, "scored_at": now}
        details_schema = layout.schemas[layout.details_table]
        metrics_schema = layout.schemas[layout.metrics_table].with_metadata({layout.result_key: json.dumps(stored)})
        parts = (_with_constants(columns, names, details_schema) for columns in details)
        metrics = pa.Table.from_pylist([{**common, **row} for row in metric_rows], metrics_schema)
        try:
            _write(folder, layout.details_table, names["score_id"], details_schema, parts)
            _write(folder, layout.metrics_table, names["score_id"], metrics_schema, [metrics])
        except OSError as error:
            raise PopeSparkError(
                f"{folder}: the score could not be stored ({error}). Earlier ones are unharmed."
            ) from error
        return cast(_Result, stored)

    def batches(self, table: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
        """Stream `columns` of one of the score's two tables. A column that is newer than the file is null."""
        with _opened(self.folder / table / f"{self.id}.parquet") as file:
            schema = pa.schema(map(self.layout.schemas[table].field, columns))
            yield from read_parquet(file, schema, self.layout.batch_rows)

    @property
    def id(self) -> str:
        return self.result["score_id"]

    @property
    def model(self) -> str:
        return self.result["model"]

    @property
    def parser(self) -> str:
        return self.result["parser"]

    @property
    def dataset(self) -> str:
        """Return the name that this score gave its set. `catalogue.set_names` gives one name to each set."""
        return self.result.get("dataset") or unnamed_dataset(self.fingerprint)

    @property
    def tags(self) -> dict[str, str]:
        return self.result.get("tags", {})

    @property
    def labelled_by(self) -> list[str]:
        """Return the detectors, if the labels are model-labelled."""
        return self.result.get("labelled_by", [])

    @property
    def is_corrected(self) -> bool:
        return "corrected" in self.result

    @property
    def comparison_key(self) -> ComparisonKey:
        return self.fingerprint, self.parser

    @property
    def identity(self) -> Hashable:
        """Return what a score has in common with those that it replaces."""
        return self.model, self.comparison_key, frozenset(self.tags.items())

    @property
    def settings(self) -> dict[str, object]:
        """Return what is known of the settings that scores must share to be compared fairly, by name."""
        made_with = self.result.get("made_with")
        settings = {"prompt": made_with["prompt"], "token limit": made_with["max_tokens"]} if made_with else {}
        return {name: value for name, value in settings.items() if value is not None}

    @property
    def answers_hash(self) -> str | None:
        return self.result["made_with"]["answers_hash"] if "made_with" in self.result else None

    def unparsed(self, strategy: str) -> int:
        """Return the number of unparsed answers behind the measures of a strategy, or of their mean."""
        return 0

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Return the hash of the set that was scored."""

    @property
    @abstractmethod
    def strategies(self) -> list[str]: ...

    @property
    @abstractmethod
    def missing(self) -> int:
        """Return the number of missing answers. A score with any is incomplete."""

    @property
    @abstractmethod
    def size(self) -> str:
        """Return the size of the set in words, such as "3,000 random, 3,000 popular"."""

    @abstractmethod
    def measured(self, metrics: Sequence[str]) -> dict[Measure, float]:
        """Return the values that a table with these `metrics` shows. An undefined one is NaN."""

    @abstractmethod
    def resampled(self, metrics: Sequence[str], warn_as: str | None = None) -> dict[Measure, Floats]:
        """Return a complete score's values in each resample of the images, for the measures that have an interval.

        All scores of one set get the same resamples. With `warn_as`, a warning names the set if it is too small.
        """


def counting_score(scores: Sequence[AnyScore]) -> AnyScore:
    """Return the latest complete score, or the latest of all if none is complete. `scores` is oldest first."""
    return next((score for score in reversed(scores) if not score.missing), scores[-1])


def unnamed_dataset(fingerprint: str) -> str:
    """Return a name for a set that was given none."""
    return f"set {fingerprint[:8]}"


def _with_constants(columns: Columns, constants: Mapping[str, str], schema: pa.Schema) -> pa.Table:
    rows = len(next(iter(columns.values())))
    return pa.table({**columns, **{name: pa.repeat(value, rows) for name, value in constants.items()}}, schema)


def _write(folder: Location, table: str, score_id: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    with (
        atomic_write(folder / table / f"{score_id}.parquet", folder / "_drafts") as temporary,
        temporary.create() as stream,
        pq.ParquetWriter(stream, schema, compression="zstd") as writer,
    ):
        for part in parts:
            writer.write_table(part)


@contextlib.contextmanager
def _opened(location: Location) -> Iterator[pa.NativeFile]:
    try:
        with location.open_input() as file:
            yield file
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise InputError(
            f"{location} is damaged, or was not written by pope-spark ({error}).\nRemove it, and score again."
        ) from error
