"""`runs` and `vacuum`."""

from typing import cast

from pope_spark.commands.public import command
from pope_spark.options.commands import RunsOptions, VacuumOptions
from pope_spark.results import ListedRun, RunsResult, VacuumResult
from pope_spark.storage.build_folder import settle_foreign_changes
from pope_spark.storage.cleanup import compact, free_space
from pope_spark.storage.run import Run, folder_of, open_run, require_runs


@command(RunsOptions)
def runs(options: RunsOptions) -> RunsResult:
    folder = folder_of(options.tables)
    finished = require_runs(folder)
    records = [{**each, "readable": Run(folder, each, each is finished[-1]).is_readable()} for each in finished]
    return {"runs": cast(list[ListedRun], records)}


@command(VacuumOptions)
def vacuum(options: VacuumOptions) -> VacuumResult:
    folder = folder_of(options.tables)
    settle_foreign_changes(open_run(str(folder)), options.restore, "vacuum")
    files_merged = compact(folder)
    freed = free_space(folder, options.keep_days)
    return {
        "tables": str(folder),
        "files_removed": freed.files,
        "bytes_freed": freed.bytes,
        "files_merged": files_merged,
    }
