"""The options that choose an engine and a writer."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pope_spark.options.declaration import Options, option
from pope_spark.options.kinds import SESSION, PathLike, choice, integer, path, text

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


ENGINES = ("auto", "spark", "sail")


class EngineOptions(Options, title="Engine"):
    engine: str | None = option(
        choice(*ENGINES), "the engine that runs the job; if not given, `POPE_SPARK_ENGINE` or else `auto`", default=None
    )
    master: str | None = option(
        text("URL"), "a Spark master, such as `spark://host:7077`; without one, Spark runs as `local[*]`", default=None
    )
    remote: str | None = option(
        text("URL"), "a Spark Connect server, such as `sc://host:15002`; `SPARK_REMOTE` if not given", default=None
    )
    parallelism: int | None = option(
        integer(1),
        "the number of tasks to plan for running at once; if not given, the most that the cluster can grow to",
        default=None,
    )
    delta_jars: PathLike | None = option(
        path(), "a folder that holds Delta's JARs, for offline use; `POPE_SPARK_DELTA_JARS` if not given", default=None
    )
    spark: SparkSession | None = option(
        SESSION, "an existing SparkSession to use; its settings are left as they were", default=None
    )

    @property
    def names_an_engine(self) -> bool:
        """Return whether the user chose an engine. Some commands start one only then."""
        return any(each is not None for each in (self.engine, self.master, self.remote, self.parallelism, self.spark))

    @property
    def needs_catalog(self) -> bool:
        """Return whether an engine must have a catalog and Delta, wherever the job reads and writes."""
        return False

    def problems(self) -> Iterator[str]:
        # Spark's own complaint about this is one about a missing secret key.
        if self.master and re.match(r"local(?!-cluster|(\[(\*|\d+)(\s*,\s*\d+)?\])?$)", self.master):
            yield f"--master is {self.master!r}. A local one is like local[4] or local[*]."
        if self.master and self.remote:
            yield "Give --master or --remote, not both."
        if self.engine == "sail" and (self.master or self.remote):
            yield "--engine sail runs inside this process, so it takes no --master or --remote."


class JobOptions(EngineOptions, title="Engine"):
    writer: str = option(
        choice("auto", "files", "delta-spark"),
        "how the tables are written: by Python in each task (`files`) or by Spark's Delta connector "
        "(`delta-spark`); `auto` uses `files` wherever it can",
        default="auto",
    )


class Registration(JobOptions, title="Engine"):
    register: str | None = option(
        text("SCHEMA"),
        "also make the tables at --output known to Spark's catalog, as external tables of this schema",
        default=None,
    )

    @property
    def needs_catalog(self) -> bool:
        return self.register is not None
