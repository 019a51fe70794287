"""From the options of `curate` to a `Curation` that its source run can serve."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from pope_spark.annotations.side_files.merging import source_name
from pope_spark.commands.curate.options import CurateOptions
from pope_spark.errors import InputError
from pope_spark.files.location import Location, is_path
from pope_spark.files.text import numbered_lines
from pope_spark.registry import ABOUT_CLAIMS, CLASSIC
from pope_spark.rules.curation import Curation, group_size
from pope_spark.rules.wording import DEFAULT_TEMPLATE, check_template
from pope_spark.storage.run import Run
from pope_spark.storage.tables import PROBES


def curation_from(options: CurateOptions, source: Run, excluded: tuple[str, ...]) -> Curation:
    """Read the templates, and refuse what the source's record already shows to be impossible."""
    source.batches(PROBES.name)  # fails at once if the run has none, or they are gone
    curation = Curation(
        mix=_mix(cast(Mapping[str, float] | None, options.mix), source),
        size=options.size,
        max_per_object=options.max_per_object,
        hardest=options.hardest,
        templates=() if options.templates is None else _read_templates(options.templates),
        exclude_images=excluded,
        match_images=options.match_images,
        keep_benchmark_images=options.keep_benchmark_images,
        seed=options.seed,
    )
    _check(curation, source)
    return curation


def _mix(given: Mapping[str, float] | None, source: Run) -> dict[str, float]:
    built = [strategy for strategy, count in source.metadata.probes.items() if count]
    if not built:
        raise InputError(f"Run {source.id} has no probes to choose from.")
    if given is None:
        return dict.fromkeys(built, 1 / len(built))
    if missing := [strategy for strategy in given if strategy not in built]:
        raise InputError(f"--mix: run {source.id} has no {missing[0]!r} probes. It has {', '.join(built)}.")
    return dict(given)


def _read_templates(given: Any) -> tuple[str, ...]:
    """Return the distinct phrasings in sorted order, so that the order of the lines changes nothing."""
    name = source_name(given, "--templates")
    lines: Iterable[tuple[int, Any]] = numbered_lines(Location.parse(given)) if is_path(given) else enumerate(given, 1)
    templates = set()
    for number, line in lines:
        if line == "":
            continue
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
        if curation.mix.keys().isdisjoint(CLASSIC):
            raise InputError(f"--hardest filters only {', '.join(CLASSIC)}, and the mix has none of them.")
    if curation.templates and curation.mix.keys() <= set(ABOUT_CLAIMS):
        raise InputError("--templates words only existence questions, and the mix has none.")
    for strategy, fraction in curation.mix.items():
        if curation.size is not None and round(curation.size * fraction, 6) < group_size(strategy):
            raise InputError(
                f"--size {curation.size:,} leaves {strategy} less than one group of {group_size(strategy)} questions. "
                "Raise it, or change --mix."
            )
