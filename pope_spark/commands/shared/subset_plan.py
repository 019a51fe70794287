"""Decide how a job divides its images into parts, and whether those are subsets. See `rules/subsets.py`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pope_spark.annotations.source import Source
from pope_spark.errors import InputError
from pope_spark.kernels.value_columns import PART, add_part
from pope_spark.pipeline.parts import Parts, parts_of, value_sets
from pope_spark.pipeline.staging import Staged
from pope_spark.registry import PARTS
from pope_spark.rules.settings import Settings
from pope_spark.rules.subsets import BY_INPUT, MAX_SUBSETS, subset_name
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.stored_settings import digest


@dataclass(frozen=True)
class SubsetPlan:
    #: The sources, whose column `part` holds the values that divide the images. Without it, all are one part.
    sources: Sequence[Source]
    #: If not, the parts are only compared with each other.
    has_subsets: bool
    #: The subset of each declared list of classes, by the list's digest.
    class_lists: Mapping[str, str] = field(default_factory=dict)

    def parts(self, staged: Staged, stored: Sequence[str] = ()) -> Parts | None:
        """Return the parts of the staged images, if there are any. `stored` names subsets that must be among them."""
        if not (self.has_subsets or PARTS in staged.rows.schema.names):
            return None
        sets = value_sets(staged, PARTS)
        if sets is None and self.has_subsets:
            raise InputError(
                f"The input has over {MAX_SUBSETS:,} subsets, counting each combination of values that an image has. "
                "Give --stats-by a column with fewer values, or `none`."
            )
        if sets and self.has_subsets and len({subset_name(values) for values, _ in sets.values()}) < len(sets):
            raise InputError("--stats-by: a value with a `+` is also the name of two values together. Rename it.")
        return parts_of(PARTS, sets or {}, subset_name, stored) if sets or stored else None


def plan_subsets(
    sources: Sequence[Source], settings: Settings, pools: bool, statistics: RunRecord | None
) -> SubsetPlan:
    """`pools` is `--stats-by none`. `statistics` is the run whose statistics are used, and so whose subsets."""
    names = _input_names(sources)
    if pools:
        return SubsetPlan([_with_part(source, None, False) for source in sources], False)
    if settings.stats_by == BY_INPUT:
        return SubsetPlan([_with_part(source, name, False) for source, name in zip(sources, names, strict=True)], True)
    if settings.stats_by:
        return SubsetPlan(sources, True)

    lists = [declared_classes(source, settings) for source in sources]
    lists_differ = len(set(lists) - {None}) > 1
    if not (statistics.subsets if statistics else lists_differ or any(source.stats_by for source in sources)):
        labelling = [source for source in sources if source.format != "facts"]
        named = zip(sources, names if len(labelling) > 1 else [None] * len(sources), strict=True)
        return SubsetPlan([_with_part(source, name, True) for source, name in named], False)
    known = dict(statistics.statistics.get("class_lists", {})) if statistics else {}
    for name, classes in sorted(zip(names, lists, strict=True), key=lambda each: each[0]):
        if classes is not None:
            known.setdefault(digest(sorted(classes)), name)
    divided = []
    for source, name, classes in zip(sources, names, lists, strict=True):
        subset = name if classes is None else known[digest(sorted(classes))]
        is_named = not source.stats_by and source.format != "facts"
        divided.append(_with_part(source, subset if is_named else None, bool(source.stats_by)))
    return SubsetPlan(divided, True, known)


def declared_classes(source: Source, settings: Settings) -> frozenset[str] | None:
    """Return the keys of the classes that an input declares, after `--synonyms` and `--exclude-objects`."""
    if source.classes is None:
        return None
    key_of = Taxonomy(settings.synonyms, ()).key
    return frozenset(map(key_of, source.classes)) - set(map(key_of, settings.exclude_objects))


def _with_part(source: Source, value: str | None, keeps_own: bool) -> Source:
    """Give each of a source's rows this value, if it is not None, beside or instead of its own."""
    records = source.records
    if PART.name in records.schema.names and not keeps_own:
        records = records.select(*(name for name in records.schema.names if name != PART.name))
    if value is not None:
        schema = records.schema if PART.name in records.schema.names else records.schema.append(PART)
        records = records.map_batches(add_part, schema, value=value)
    return replace(source, records=records)


def _input_names(sources: Sequence[Source]) -> list[str]:
    """Name each input by as little of its path's end as tells it from the others, so that it may be moved."""
    paths = [source.name.rstrip("/").split("/") for source in sources]
    for length in range(1, max(map(len, paths)) + 1):
        names = ["/".join(path[-length:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    return [f"{path[-1]} ({number})" for number, path in enumerate(paths, start=1)]
