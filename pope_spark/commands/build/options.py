"""The options of `build`."""

from __future__ import annotations

from collections.abc import Iterator

from pope_spark.commands.stats.options import StatsOptions
from pope_spark.options.declaration import flag, option
from pope_spark.options.groups.engine import Registration
from pope_spark.options.groups.runs import Restore
from pope_spark.options.groups.sampling import KeptColumns, ProbeOptions
from pope_spark.options.kinds import MAX_CHANGE, RUN_FOLDER, SWITCH, PathLike, TablesLike, path, text
from pope_spark.registry import STRATEGIES


class _Output(StatsOptions):
    output: PathLike | None = option(  # type: ignore[assignment]
        path(),
        "the folder, or `catalog:SCHEMA`, to write to; in Python, a temporary folder if not given",
        default=None,
        kw_only=False,
        required=True,
        optional_in_python=True,
    )


class BuildOptions(ProbeOptions, KeptColumns, _Output, Registration, Restore, title="Earlier runs"):
    """Compute statistics from annotations and write probes."""

    main_options = ("input", "output", "strategies", "pairs_per_image", "num_images", "seed", "append")

    append: bool = option(
        SWITCH,
        "add probes for new images to the last run, using that run's statistics; the first makes a full build",
        default=False,
    )
    replace: bool = option(
        SWITCH, "with --append, also rebuild the probes of images that already have some", default=False
    )
    stats_from: TablesLike | None = option(
        RUN_FOLDER, "sample with the statistics of the run in this folder", default=None
    )
    run: str | None = option(text("ID"), "the id of the run in --stats-from to use, instead of its last", default=None)
    max_change: float | None = option(
        MAX_CHANGE,
        "commit nothing, and fail with exit status 3, if more than this fraction of the last run's images is lost, "
        "or of the labels has a name that is new or gone; 1 also allows replacing a run of other images",
        default=None,
    )
    allow_empty: bool = option(SWITCH, "with --append, succeed even if the input has no row", default=False)
    forget_removals: bool = option(SWITCH, "let a full build probe the images that `remove` took out", default=False)
    dry_run: bool = option(SWITCH, "do everything but commit, and leave the output as it is", default=False)

    def problems(self) -> Iterator[str]:
        if self.output is None:
            lasting = {
                "--append": self.append,
                "--register": self.register,
                "--writer delta-spark": self.writer == "delta-spark",
            }
            yield from (
                f"{name} needs --output, since it cannot work in a new temporary folder."
                for name in lasting
                if lasting[name]
            )
        for name in ("replace", "restore", "allow_empty"):
            if getattr(self, name) and not self.append:
                yield f"{flag(name)} needs --append."
        if self.forget_removals and self.append:
            yield "--forget-removals needs a full build, without --append."
        if self.run and not self.stats_from:
            yield "--run chooses a run of the --stats-from folder, and none is given."
        if self.stats_from and (self.max_rank or self.stats_scope != "all"):
            yield "--stats-from takes the statistics as they are, so --max-rank and --stats-scope do not apply."
        if self.append and (matched := [name for name in self.strategies if not STRATEGIES[name].is_appendable]):
            yield f"--append cannot extend `{matched[0]}` probes, whose pairs span all images. Build again instead."
