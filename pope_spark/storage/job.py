"""Starting a job: its engine, and the backend and execution context that `--writer` selects.

| Writer | Backend | Execution context |
| --- | --- | --- |
| `files` | `DeltaRsBackend` | `FileExecutionContext` |
| `delta-spark` | `SparkBackend` | `SparkExecutionContext` |

`auto` takes `files` if both the driver's and the executors' Python can write to the output.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from pope_spark.engines import Engine, start_engine
from pope_spark.engines.choice import should_spark_open
from pope_spark.engines.spark_files import is_delta_path
from pope_spark.engines.spark_start import DeltaNeed
from pope_spark.errors import InputError
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.file_context import FileExecutionContext
from pope_spark.execution.spark_context import SparkExecutionContext
from pope_spark.execution.stages import showing_stages
from pope_spark.external_errors import cause_of
from pope_spark.files.delta_tables import check_path
from pope_spark.files.location import Location
from pope_spark.files.schemes import CATALOG
from pope_spark.options.groups.engine import JobOptions
from pope_spark.progress import log
from pope_spark.storage.backend import Backend
from pope_spark.storage.deltars.backend import DeltaRsBackend
from pope_spark.storage.nesting import check_outside_tables
from pope_spark.storage.register import registering, schema_to_register
from pope_spark.storage.spark.backend import schema_name, spark_backend
from pope_spark.storage.tables import DATA_TABLES, REMOVED, RUNS
from pope_spark.storage.workspace import Workspace, open_workspace, removing_empty_folders


@dataclass(frozen=True)
class Job:
    """What a command that runs on an engine works with."""

    run_id: str
    execution: ExecutionContext
    #: The tables of the output.
    backend: Backend

    @property
    def engine(self) -> Engine:
        return self.execution.engine


@contextmanager
def start_job(
    output: Location,
    options: JobOptions,
    reads: Iterable[Location] = (),
    delta: DeltaNeed = "no",
    dry_run: bool = False,
    may_be_nested: bool = False,
    register: str | None = None,
) -> Iterator[Job]:
    """Start an engine that can reach `output` and `reads`, and make scratch space under `output` until the job ends.

    Args:
        delta: Whether reading the input needs Delta's JARs.
        dry_run: Leave the scratch space of dead jobs, and register nothing.
        may_be_nested: Accept an `output` inside a Delta table, as a job must that only looks after the runs there.
        register: A schema in which to register the tables of `output`, once the block has succeeded.
    """
    schema = None if register is None else schema_to_register(register, output)
    with (
        _started(output, options, reads, delta, dry_run, may_be_nested) as job,
        registering(schema, job.engine, job.backend, dry_run) if schema else nullcontext(),
    ):
        yield job


@contextmanager
def _started(
    output: Location,
    options: JobOptions,
    reads: Iterable[Location],
    delta: DeltaNeed,
    dry_run: bool,
    may_be_nested: bool,
) -> Iterator[Job]:
    writer = options.writer
    if output.is_local and not may_be_nested:
        check_outside_tables(output)
    # The engine stops first, so that no task is still writing when the driver removes its scratch space.
    with removing_empty_folders(output), ExitStack() as scratch:
        workspace, obstacle = None, ""
        if writer != "delta-spark":
            workspace, obstacle = _try_as_the_driver(output, options, scratch, sweeps=not dry_run)
        if not workspace:
            delta = "spark" if writer == "delta-spark" or output.scheme.needs_spark else "yes"
        elif delta == "no" and writer == "auto":
            delta = "on a cluster"
        if writer == "files" and not workspace:
            raise _refusal(output, obstacle)
        if workspace and not (output.is_local or may_be_nested):  # only now is the store known to answer
            check_outside_tables(output)

        with start_engine(options, [*reads, output], delta) as engine, showing_stages(engine):
            if workspace:
                execution = FileExecutionContext(engine, workspace.location, workspace.marker)
                failure = None if engine.is_local else execution.write_failure()
                if not failure:
                    log.debug("The tasks write the tables themselves (--writer files)")
                    yield Job(workspace.run_id, execution, DeltaRsBackend(output))
                    return
                obstacle = f"the executors' Python cannot write there: {failure}"
                scratch.close()
            if engine.name == "sail" and (writer == "delta-spark" or output.scheme is CATALOG):
                raise InputError(f"Sail has neither a catalog nor Delta's JARs, so {output} needs --engine spark.")
            if writer == "files" or engine.name == "sail":
                raise _refusal(output, obstacle)
            if not (may_be_nested or output.scheme is CATALOG):
                check_outside_tables(output, partial(_is_a_runs_table, engine))
            if writer == "auto":
                log.info("Using the slower --writer delta-spark, because %s", obstacle)
            backend = spark_backend(output, engine.spark)
            with backend.job(sweeps=not dry_run) as run_id:
                yield Job(run_id, SparkExecutionContext(engine, partial(backend.add_scratch, run_id)), backend)


def _is_a_runs_table(engine: Engine, folder: Location) -> bool:
    """Each look through Spark takes a job, so only a folder with the name of one of our tables gets one."""
    return folder.name in (*DATA_TABLES, RUNS.name) and is_delta_path(engine.spark, folder)


def _try_as_the_driver(
    output: Location, options: JobOptions, stack: ExitStack, sweeps: bool
) -> tuple[Workspace | None, str]:
    """Open scratch space if this process can commit in the folder. If it cannot, return the reason."""
    if output.scheme is CATALOG:
        schema_name(output)  # refuses a malformed name before an engine starts
    if output.scheme.needs_spark and should_spark_open(output, options):
        return None, "only Spark can reach the output"
    if output.is_local and output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. --output must be a folder.")
    check_path(output)
    with ExitStack() as attempt:
        try:
            workspace = attempt.enter_context(open_workspace(output, sweeps))
        except (OSError, InputError) as error:
            if options.writer == "files" or not should_spark_open(output, options):
                raise
            return None, f"the driver's Python cannot write there: {cause_of(error)}"
        try:
            _try_a_commit(workspace.location / "commit")
        except (OSError, DeltaError) as error:
            return None, f"`deltalake` cannot commit there: {cause_of(error)}"
        stack.enter_context(attempt.pop_all())
    return workspace, ""


def _try_a_commit(location: Location) -> None:
    if location.is_local:  # `deltalake` commits by a hard link, which many mounted stores lack
        location.create().close()
        if not os.environ.get("MOUNT_ALLOW_UNSAFE_RENAME"):
            os.link(location.path, f"{location.path}-link")
    else:
        DeltaTable.create(location.uri, REMOVED.schema, storage_options=location.scheme.object_store_options() or None)


def _refusal(output: Location, obstacle: str) -> InputError:
    return InputError(
        f"{output} cannot be written by the `files` writer, since {obstacle}\n"
        "Use --engine spark with --writer delta-spark, or choose another --output."
    )
