"""Resolve `--tables` and `--run` to a backend and a run, starting Spark if only Spark can open the tables."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from pope_spark.engines import start_engine
from pope_spark.engines.choice import should_spark_open
from pope_spark.errors import PopeSparkError
from pope_spark.files.location import Location
from pope_spark.options.groups.engine import EngineOptions
from pope_spark.options.kinds import TablesLike
from pope_spark.storage.backend import Backend
from pope_spark.storage.deltars.backend import DeltaRsBackend
from pope_spark.storage.run import Run, backend_of, folder_of, run_at, run_id_of
from pope_spark.storage.spark.backend import spark_backend
from pope_spark.storage.tables import RUNS

OptionsT = TypeVar("OptionsT", bound=EngineOptions)


@contextmanager
def opened_backend(
    tables: TablesLike, options: OptionsT, reads: Iterable[Location] = ()
) -> Iterator[tuple[Backend, OptionsT]]:
    """Yield the backend of `tables`, and the options to use from then on.

    If the backend uses Spark, the options carry its session, so that later steps share it. A session that is started
    here lasts until the block ends. `reads` are other locations that it must be able to open.
    """
    location = folder_of(tables)
    asks_for_spark = getattr(options, "writer", None) == "delta-spark"
    if isinstance(tables, Run) and not asks_for_spark:
        backend = backend_of(tables)
        yield backend, backend.engine_options(options)
    elif asks_for_spark or should_spark_open(location / RUNS.name, options):
        with start_engine(options, [location, *reads], "spark") as engine:
            backend = spark_backend(location, engine.spark)
            yield backend, backend.engine_options(options)
    else:
        yield DeltaRsBackend(location), options


@contextmanager
def opened_run(
    tables: TablesLike, run: str | None, options: OptionsT, reads: Iterable[Location] = ()
) -> Iterator[tuple[Run, OptionsT]]:
    """Like `opened_backend`, but yield the run with the id `run`.

    If `run` is None, that is `tables` itself if it is a `Run`, the run that a result names, or else the latest run.
    """
    with opened_backend(tables, options, reads) as (backend, options):
        if isinstance(tables, Run) and run is None:
            yield tables, options
            return
        run = run or run_id_of(tables)
        opened = run_at(backend, run)
        try:
            yield opened, options
        except Exception as error:
            if run is None and _was_vacuumed(opened):
                raise PopeSparkError(
                    f"{backend}: run {opened.id} was replaced and vacuumed while it was being read. "
                    "Run the command again, which reads the new run."
                ) from error
            raise


def _was_vacuumed(opened: Run) -> bool:
    """Return whether a later run has finished, and the files of this one are gone."""
    backend = backend_of(opened)
    with suppress(Exception):  # the first failure is then the one to report
        return run_at(backend).id != opened.id and not Run(backend, opened.metadata).is_readable()
    return False
