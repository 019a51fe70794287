"""Apache Spark as an engine. `spark_session.py` puts it on a session, and `spark_start.py` starts one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.engines.engine import Engine
from pope_spark.engines.file_names import with_readable_name
from pope_spark.external_errors import NO_DELTA, cause_of, is_external
from pope_spark.files.location import Location
from pope_spark.progress import log

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


_JOB_DESCRIPTION = "spark.job.description"
#: Under any limit on a batch's bytes, Spark 4 measures the batch anew after each row that it sends to Python. That
#: takes quadratic time where a list column is null, as in many of our unions. A batch's rows stay limited.
BATCH_BYTES, NO_LIMIT = "spark.sql.execution.arrow.maxBytesPerBatch", str(2**31 - 1)


class ApacheSpark(Engine):
    name = "spark"

    def slots_now(self) -> int:
        return self.parallelism if self.is_local else max(1, min(self._registered_slots(), self.parallelism))

    def _registered_slots(self) -> int:
        with ignore_if_refused("counting its executors' cores"):
            context = self.spark.sparkContext._jsc.sc()
            return int(context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile()))
        # Spark Connect does not tell, but Spark divides a range by the cores that have registered.
        return self.spark.range(self.parallelism).selectExpr("spark_partition_id()").distinct().count()

    def set_job_description(self, text: str | None) -> None:
        with ignore_if_refused("job descriptions"):
            if is_connect(self.spark):
                self._replace_tag(super().job_description(), text)
            else:
                self.spark.sparkContext.setLocalProperty(_JOB_DESCRIPTION, text)  # type: ignore[arg-type]
        super().set_job_description(text)

    def job_description(self) -> str | None:
        if not is_connect(self.spark):
            with ignore_if_refused("job descriptions"):
                return self.spark.sparkContext.getLocalProperty(_JOB_DESCRIPTION)
        return super().job_description()

    def _replace_tag(self, old: str | None, new: str | None) -> None:
        # Spark refuses a tag that is empty or holds a comma.
        if old:
            self.spark.removeTag(old.replace(",", ";"))
        if new:
            self.spark.addTag(new.replace(",", ";"))

    def sending_large_rows(self) -> AbstractContextManager[None]:
        is_unlimited = setting_of(self.spark, BATCH_BYTES) == NO_LIMIT
        return session_settings(self.spark, {BATCH_BYTES: "64m"} if is_unlimited else {})

    def read_parquet(self, files: Sequence[Location], schema: pa.Schema | None = None) -> DataFrame:
        from pyspark.sql.pandas.types import from_arrow_schema

        # With a declared schema, Spark does not run a job to infer one.
        reader = self.spark.read if schema is None else self.spark.read.schema(from_arrow_schema(schema))
        return reader.parquet(*self.reader_paths(files))

    def read_delta(self, table: Location, version: int) -> DataFrame | None:
        try:
            frame = self.spark.read.format("delta").option("versionAsOf", version).load(table.hadoop_path)
            frame.schema  # noqa: B018 (Spark Connect looks a table up only when asked for something)
        except Exception as error:
            if not NO_DELTA.search(str(error)):
                raise
            return None
        return frame

    def reader_paths(self, files: Sequence[Location]) -> list[str]:
        paths = [with_readable_name(file, allow_colons=False).hadoop_path for file in files]
        return list(map(escape_globs, paths))


class Cluster(ApacheSpark):
    """Classic Spark on a cluster, which may gain more cores than its settings foretell."""

    @property
    def parallelism(self) -> int:
        return max(super().parallelism, self.spark.sparkContext.defaultParallelism)


def escape_globs(path: str) -> str:
    """Escape the characters of a path that Hadoop would read as a glob pattern."""
    return re.sub(r"[{}\[\]*?\\]", r"\\\g<0>", path)


def is_connect(spark: SparkSession) -> bool:
    return any(kind.__module__.startswith("pyspark.sql.connect") for kind in type(spark).__mro__)


@contextmanager
def ignore_if_refused(action: str) -> Iterator[None]:
    """Log and ignore an error that Spark raises in the block.

    Serverless and shared sessions refuse many calls, and each platform raises a different error, so none can be caught
    by its class.
    """
    try:
        yield
    except Exception as error:
        if not is_external(error):
            raise
        log.debug("This session does not allow %s: %s", action, cause_of(error))


@contextmanager
def session_settings(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Apply Spark settings for the length of a `with` block. One that the session refuses is skipped."""
    with ExitStack() as stack:
        for key, value in settings.items():
            with ignore_if_refused(key):
                before = spark.conf.get(key, None)
                spark.conf.set(key, value)
                if before is None:
                    stack.callback(spark.conf.unset, key)
                else:
                    stack.callback(spark.conf.set, key, before)
        yield


def setting_of(spark: SparkSession, key: str) -> str | None:
    with ignore_if_refused(key):
        return spark.conf.get(key, None)
    return None
