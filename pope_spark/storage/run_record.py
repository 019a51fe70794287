"""`RunRecord`: a row of `runs`. What differs between the released formats of that row is handled here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NotRequired, TypedDict

import pyarrow as pa

from pope_spark.execution import counter_names
from pope_spark.execution.counters import Counters
from pope_spark.kernels.hashes import as_hex
from pope_spark.results.build import InputFacts, RunCounts
from pope_spark.rules.settings import Settings
from pope_spark.storage.stored_settings import restored
from pope_spark.storage.tables import DATA_TABLES, PROBES, REMOVED, RUNS, Table, kept_schema


class NotedNames(TypedDict):
    """The commonest names of an input that its `frequencies` lacks."""

    counts: dict[str, int]
    #: The highest count of a name that is in neither.
    unlisted_count: int


class StatisticsFacts(TypedDict):
    """Where a run's `frequencies` and `cooccurrence` come from."""

    #: The batch that computed them.
    id: str
    max_rank: int | None
    #: The anchors whose ranking has exactly `max_rank` objects, and so is not cut.
    whole: list[str]
    #: The runs that committed this folder's statistics, and its table `removed`.
    written_by: str
    removed_by: NotRequired[str]
    #: The number of counted images. Formats 1 to 3 noted it only under `--difficulty`.
    images: NotRequired[int]
    input_names: NotRequired[NotedNames]
    #: The number of counted images in each subset, if there are subsets.
    subsets: NotRequired[dict[str, int]]
    #: The subset of each list of classes that the inputs declared, by the list's digest.
    class_lists: NotRequired[dict[str, str]]
    #: Whether an append has dropped pairs, so that an image may lack some slots.
    has_gaps: NotRequired[bool]


@dataclass(frozen=True)
class RunRecord:
    """What a run did. The fields from `run_id` on are filled in when it is committed."""

    command: str
    engine: str
    #: The column `settings`. `settings` gives the same as an object.
    stored_settings: Mapping[str, Any]
    input: InputFacts
    counts: RunCounts
    statistics: StatisticsFacts
    input_fingerprint: str
    probes_fingerprint: str | None
    #: The id of the full build, and of each append, replacement and removal since.
    batches: list[str]
    run_id: str = ""
    number: int = 0
    #: In ISO 8601.
    finished_at: str = ""
    package_version: str = ""
    format_version: int = 0
    table_versions: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> RunRecord:
        return cls(**{each.name: row[each.name.removeprefix("stored_")] for each in fields(cls)})

    def to_json(self) -> dict[str, Any]:
        """Return the row as `Run.record` and the command `runs` show it."""
        values = {each.name.removeprefix("stored_"): getattr(self, each.name) for each in fields(self)}
        return {name: values[name] for name in RUNS.schema.names}

    @cached_property
    def settings(self) -> Settings:
        """The settings. `exclude_images` and `wordnet` are empty, since only their digests are stored."""
        return restored(self.stored_settings)

    @property
    def lowest_format_version(self) -> int:
        """The lowest format version whose readers cannot misread the run."""
        versions = [strategy.format_version for strategy in self.settings.chosen]
        if self.has_table(REMOVED):
            versions.append(2)
        if self.settings.splits or self.settings.difficulty or self.is_curated:
            versions.append(3)
        settings = self.settings
        new_splits = settings.input_splits or settings.split_by or settings.joins_copies
        if self.subsets or self.kept_columns.names or new_splits or self.has_gaps or self.wordnet_digest:
            versions.append(4)
        return max(versions)

    @property
    def finished_time(self) -> float:
        """`finished_at` in seconds since 1970."""
        return datetime.fromisoformat(self.finished_at).timestamp()

    @property
    def probes(self) -> dict[str, int]:
        """The number of probes of each strategy. `stats` has none."""
        return self.counts.get("probes", {})

    @property
    def is_curated(self) -> bool:
        return "curation" in self.stored_settings

    @property
    def curation(self) -> Mapping[str, Any]:
        """The fields of the `Curation` that chose this run's probes, if it is curated."""
        curation: Mapping[str, Any] = self.stored_settings.get("curation", {})
        return curation

    @property
    def is_revised(self) -> bool:
        """Whether images were appended, replaced or removed since the full build."""
        return len(self.batches) > 1

    @property
    def has_one_input(self) -> bool:
        """Whether the run's annotations must have its `input_fingerprint`.

        After an append the probes come from several inputs, and after a removal the annotations may lack those images.
        """
        source = self.input.get("curated_from")
        return not (self.is_revised or self.has_table(REMOVED)) and (source is None or source["has_one_input"])

    @property
    def has_own_statistics(self) -> bool:
        """Whether the statistics count all the images of the full build, and no others."""
        return self.statistics["id"] == self.batches[0] and self.settings.stats_scope == "all"

    @property
    def labelled_by(self) -> list[str]:
        """The detectors, if any labels are a model's."""
        return self.input.get("labelled_by", [])

    @property
    def exclusion_digests(self) -> dict[str, str]:
        """The digest of the `--exclude-images` of `build` and of `curate`, for each that had the option."""
        steps = {"build": self.stored_settings, "curate": self.curation}
        return {step: digest for step, settings in steps.items() if (digest := settings.get("exclude_images"))}

    @property
    def subsets(self) -> list[str]:
        """The values of the column `subset`. It is empty if all images were counted together."""
        return list(self.statistics.get("subsets", ()))

    @property
    def kept_columns(self) -> pa.Schema:
        """The user's own columns in `probes`."""
        return kept_schema(self.input.get("kept_columns", {}))

    @property
    def optional_columns(self) -> list[str]:
        """Those of `OPTIONAL_PROBE_COLUMNS` that this run fills, and then the `kept_columns`."""
        filled = ["split"] if self.settings.splits else []
        filled += ["context_score", "area"] if self.settings.difficulty else []
        filled += ["template"] if self.is_curated else []
        filled += ["subset"] if self.subsets else []
        return [*filled, *self.kept_columns.names]

    @property
    def has_gaps(self) -> bool:
        return self.statistics.get("has_gaps", False)

    @property
    def whole_strategy(self) -> str | None:
        """A strategy of which every probed image has all its slots, if there is one."""
        per_image = self.settings.per_image
        return per_image[0] if per_image and not (self.has_gaps or self.is_curated) else None

    @property
    def own_splits(self) -> list[str] | None:
        """The input's own splits. It is None if the folder was built before those, or copies of images, were heeded."""
        return self.input.get("own_splits")

    @property
    def wordnet_digest(self) -> str | None:
        return self.stored_settings.get("wordnet")

    def counted_images(self, subset: str) -> int | None:
        """Return how many images the statistics of a subset count, if that was noted. "" stands for no subsets."""
        return self.statistics["subsets"].get(subset, 0) if subset else self.statistics.get("images")

    def table(self, name: str) -> Table:
        """Return a table with the columns that it has in this run."""
        return PROBES.with_columns(self.kept_columns) if name == PROBES.name else DATA_TABLES[name]

    def has_table(self, table: Table) -> bool:
        return table.name in self.table_versions

    def writers_of(self, table: Table) -> tuple[str, str]:
        """Return the runs that may have committed this run's version of a table."""
        inherited = self.statistics.get("removed_by") if table == REMOVED else self.statistics.get("written_by")
        return self.run_id, inherited or ""

    def with_probes(self, probes: Counters, sign: int) -> RunRecord:
        """Return the record with the counted probes added (`sign` 1) or taken away (-1)."""
        counts = self.counts.copy()
        counts["probes"] = {
            name: count + sign * probes.count(counter_names.probes_of(name)) for name, count in self.probes.items()
        }
        counts["fallbacks"] = {
            name: count + sign * probes.count(counter_names.fallbacks_of(name))
            for name, count in counts["fallbacks"].items()
        }
        counts["name_only_ceiling"] = dict.fromkeys(self.probes)  # it cannot be computed from two runs' counts
        fingerprint = int(self.probes_fingerprint or "0", 16) + sign * probes.digest(counter_names.PROBE_DIGEST)
        return replace(self, counts=counts, probes_fingerprint=as_hex(fingerprint))
