"""The `delta-spark` store: Spark writes the intermediates, and with Delta's JARs the data tables."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from pope_spark.files.delta_tables import open_table
from pope_spark.files.location import Location
from pope_spark.kernels.tally import TALLY, Totals
from pope_spark.pipeline.workbench import data_rows, totals, union
from pope_spark.storage import delta_log
from pope_spark.storage.delta_log import ConflictError
from pope_spark.storage.stores.store import Store
from pope_spark.storage.table_io import files_as_frame
from pope_spark.storage.tables import Table, check_columns

_ROWS_PER_FILE = 30_000_000


class DeltaSparkStore(Store):
    name = "delta-spark"

    def keep(self, frame: DataFrame) -> DataFrame:
        files = self.engine.write_parquet(frame, self.new_folder())
        return self.engine.read_parquet(files) if files else self.engine.spark.createDataFrame([], frame.schema)

    def keep_counted(self, frame: DataFrame, most: int | None = None) -> tuple[DataFrame, Totals]:
        kept = self.keep(frame)
        return data_rows(kept), totals(kept, most)

    def exchange(self, frames: Sequence[DataFrame], key: str, shares: int) -> tuple[DataFrame, Totals]:
        frame = union(frames)
        rows, counts = self.keep_counted(frame) if "tally" in frame.columns else (frame, Totals(TALLY.empty_table()))
        return rows.repartition(shares, key), counts

    def commit(
        self, location: Location, table: Table, parts: Sequence[DataFrame | pa.Table], mode: str, run_id: str
    ) -> int:
        frames = [self.from_arrow(part) if isinstance(part, pa.Table) else part for part in parts]
        rows = union(_conformed(frame, table) for frame in frames) if frames else None
        before = open_table(location).version()
        if rows is not None:
            options = {"userMetadata": run_id, "partitionOverwriteMode": "static", "maxRecordsPerFile": _ROWS_PER_FILE}
            try:
                rows.write.format("delta").mode(mode).options(**options).save(location.hadoop_path)  # type: ignore[arg-type]
            except Exception as error:
                if "DELTA_CONCURRENT" in str(error):
                    raise ConflictError(location) from error
                raise
        # The latest version may already be another job's.
        for version in range(open_table(location).version(), before, -1):
            if delta_log.writer_of(location, version) == run_id:
                return version
        # Delta skips a commit that changes nothing, but a run must own the version that it names.
        if rows is None or rows.isEmpty():
            return delta_log.on_latest(location, lambda latest: delta_log.commit_files(latest, table, [], mode, run_id))
        raise ConflictError(location)

    def read(self, location: Location, table: Table, version: int) -> DataFrame:
        return files_as_frame(self.engine, table, delta_log.data_files(location, open_table(location, version)))


def _conformed(frame: DataFrame, table: Table) -> DataFrame:
    """The table's columns in order, with their declared types."""
    check_columns(table, names := frame.columns)
    fields = from_arrow_schema(table.schema)
    return frame.select(
        *(
            (F.col(each.name) if each.name in names else F.lit(None)).cast(each.dataType).alias(each.name)
            for each in fields
        )
    )
