"""From the options of `curate` to a request that its source run can serve."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from pope_spark.annotations.side_files.merging import source_name
from pope_spark.annotations.side_files.readers import read_image_lists
from pope_spark.commands.curate.options import CurateOptions
from pope_spark.errors import InputError
from pope_spark.files.location import Location, is_path
from pope_spark.files.text import numbered_lines
from pope_spark.pipeline.image_lists import ImageLists
from pope_spark.progress import log
from pope_spark.registry import ABOUT_CLAIMS, CLASSIC, STRATEGIES
from pope_spark.rules.curation_request import Curation
from pope_spark.rules.wording import DEFAULT_TEMPLATE, check_template
from pope_spark.storage.run import Run
from pope_spark.storage.tables import PROBES

#: The most characters in a phrasing. Every question holds a copy.
MAX_PHRASING = 1_000


@dataclass(frozen=True)
class Request:
    source: Run
    #: The release of `--extend`.
    earlier: Run | None
    curation: Curation
    exclusions: ImageLists
    forget_removals: bool

    @property
    def runs(self) -> list[Run]:
        """The runs that the probes come from."""
        return [self.source, self.earlier] if self.earlier else [self.source]


def request_from(options: CurateOptions, source: Run, earlier: Run | None) -> Request:
    """Read the side files, and refuse what the runs' records already show to be impossible."""
    source.batches(PROBES.name)  # fails at once if the run has none, or they are gone
    lists = [] if options.exclude_images is None else read_image_lists(options.exclude_images)
    exclusions = ImageLists("--exclude-images", lists, options.match_images)
    mix = cast(Mapping[str, float] | None, options.mix)
    curation = Curation(
        strategies=_strategies(mix, source),
        mix=mix,
        size=cast(int | Mapping[str, int] | None, options.size),
        subsets=cast(Mapping[str, float] | None, options.subsets),
        balance=options.balance,
        max_per_object=options.max_per_object,
        hardest=options.hardest,
        where=options.where,
        templates=() if options.templates is None else _read_templates(options.templates),
        exclude_images=exclusions.ids,
        match_images=options.match_images,
        keep_benchmark_images=options.keep_benchmark_images,
        seed=options.seed,
    )
    _check(curation, source)
    _check_sizes(curation, source)
    if earlier:
        _check_earlier(earlier, source)
        if options.exclude_images is None and not options.forget_removals and _forgot_its_exclusions(earlier):
            raise InputError(
                f"--extend: {earlier.folder} was made with --exclude-images, and does not record the list. Give it "
                "again, or allow those images with --forget-removals."
            )
    return Request(source, earlier, curation, exclusions, options.forget_removals)


def _strategies(mix: Mapping[str, float] | None, source: Run) -> tuple[str, ...]:
    built = [strategy for strategy in STRATEGIES if source.metadata.probes.get(strategy)]
    if not built:
        raise InputError(f"Run {source.id} has no probes to choose from.")
    if missing := [strategy for strategy in mix or () if strategy not in built]:
        raise InputError(f"--mix: run {source.id} has no {missing[0]!r} probes. It has {', '.join(built)}.")
    return tuple(mix or built)


def _read_templates(given: Any) -> tuple[str, ...]:
    """Return the distinct phrasings in sorted order, so that the order of the lines changes nothing."""
    name = source_name(given, "--templates")
    lines: Iterable[tuple[int, Any]] = numbered_lines(Location.parse(given)) if is_path(given) else enumerate(given, 1)
    templates = set()
    for number, line in lines:
        if line == "":
            continue
        if len(str(line)) > MAX_PHRASING:
            raise InputError(
                f"{name}, line {number}: the phrasing has {len(str(line)):,} characters, and the limit is "
                f"{MAX_PHRASING:,}. Put one question on each line."
            )
        try:
            check_template(line)
        except InputError:
            raise InputError(
                f"{name}, line {number}: {line!r} must hold {{object}} exactly once, as in {DEFAULT_TEMPLATE!r}."
            ) from None
        templates.add(line.strip())
    if not templates:
        raise InputError(f"{name} holds no phrasing. Put one on each line, such as {DEFAULT_TEMPLATE!r}.")
    return tuple(sorted(templates))


def _check(curation: Curation, source: Run) -> None:
    if curation.hardest is not None:
        if not source.metadata.settings.difficulty:
            raise InputError(f"--hardest needs `context_score`, but run {source.id} was built without --difficulty.")
        if set(curation.strategies).isdisjoint(CLASSIC):
            raise InputError(f"--hardest filters only {', '.join(CLASSIC)}, and the mix has none of them.")
    if curation.templates and set(curation.strategies) <= set(ABOUT_CLAIMS):
        raise InputError("--templates words only existence questions, and the mix has none.")
    _check_names("--subsets", curation.subsets or (), "subset", source.metadata.subsets, "--stats-by", source)


def _check_sizes(curation: Curation, source: Run) -> None:
    sizes = (
        [] if curation.size is None else [curation.size] if isinstance(curation.size, int) else curation.size.values()
    )
    for size in sizes:
        if strategy := curation.starved_by(size):
            raise InputError(
                f"--size {size:,} leaves {strategy} less than one group of {STRATEGIES[strategy].group_size} "
                "questions. Raise it, or change --mix."
            )
    if isinstance(curation.size, Mapping):
        splits = source.metadata.settings.splits
        _check_names("--size", curation.size, "split", splits, "--splits", source)
        if others := [split for split in splits if split not in curation.size]:
            log.info("--size does not name %s, so no question is chosen there", ", ".join(others))


def _check_names(flag: str, given: Iterable[str], kind: str, known: Collection[str], maker: str, source: Run) -> None:
    for name in given:
        if name not in known:
            remedy = f"It has {', '.join(map(repr, known))}." if known else f"Build it with {maker}."
            raise InputError(f"{flag}: run {source.id} has no {kind} {name!r}. {remedy}")


def _forgot_its_exclusions(earlier: Run) -> bool:
    """The first release of `curate` stored only a digest of the list."""
    record = earlier.metadata
    return "curate" in record.exclusion_digests and "excluded" not in record.input["curated_from"]


def _check_earlier(earlier: Run, source: Run) -> None:
    if not earlier.metadata.is_curated:
        raise InputError(f"--extend: {earlier.folder} holds a build. Give the --output of an earlier `curate`.")
    earlier.batches(PROBES.name)
    before, now = (set(run.metadata.settings.splits) for run in (earlier, source))
    if bool(before) != bool(now) or not before <= now:
        listed = [", ".join(sorted(splits)) or "none" for splits in (before, now)]
        raise InputError(
            f"--extend: the splits of {earlier.folder} are {listed[0]}, but those of the source are {listed[1]}. "
            "Build with the same --splits."
        )
    columns = source.metadata.kept_columns
    for column in earlier.metadata.kept_columns:
        if column.name not in columns.names or columns.field(column.name).type != column.type:
            raise InputError(
                f"--extend: {earlier.folder} has the column {column.name!r} of the type {column.type}, and the source "
                "has not. Build with the same --keep-columns."
            )
