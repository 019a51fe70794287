"""`vacuum`: delete the files that none of the wanted runs needs."""

from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.run_choice import opened_backend
from pope_spark.commands.vacuum.options import VacuumOptions
from pope_spark.results import VacuumResult
from pope_spark.storage.cleanup import vacuum_folder
from pope_spark.storage.kept_files import reasons_to_keep, spare_files
from pope_spark.storage.run import run_at
from pope_spark.storage.run_writer import settle_foreign_changes


@command(VacuumOptions)
def vacuum(options: VacuumOptions) -> VacuumResult:
    with opened_backend(options.tables, options) as (backend, _):
        settle_foreign_changes(run_at(backend), options.restore, "vacuum")
        freed, files_merged = vacuum_folder(backend, options.keep_days)
        files = spare_files(run_at(backend))
        kept = reasons_to_keep(backend, options.keep_days, files)
    return {
        "tables": str(backend),
        "files_removed": freed.files,
        "bytes_freed": freed.bytes,
        "files_merged": files_merged,
        "files_kept": None if files is None else len(files),
        "kept": kept,
    }
