"""`runs` and `vacuum`."""

from typing import cast

from pope_spark.commands.public import command
from pope_spark.options.commands import RunsOptions, VacuumOptions
from pope_spark.results import ListedRun, RunsResult, VacuumResult
from pope_spark.storage.cleanup import free_space
from pope_spark.storage.run import Run, folder_of, require_runs


@command(RunsOptions)
def runs(options: RunsOptions) -> RunsResult:
    folder = folder_of(options.tables)
    records = [{**record, "readable": Run(folder, record).is_readable()} for record in require_runs(folder)]
    return {"runs": cast(list[ListedRun], records)}


@command(VacuumOptions)
def vacuum(options: VacuumOptions) -> VacuumResult:
    folder = folder_of(options.tables)
    require_runs(folder)
    freed = free_space(folder, options.keep_days)
    return {"tables": str(folder), "files_removed": freed.files, "bytes_freed": freed.bytes}
