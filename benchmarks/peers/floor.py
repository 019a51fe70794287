"""Start an engine and copy a build's finished tables, or write one row. Arguments: engine, output, and the build."""

import sys

import pyarrow as pa

import pope_spark
from pope_spark.engines import start_engine
from pope_spark.files.location import Location
from pope_spark.options.groups import EngineOptions
from pope_spark.storage.table_io import write_table
from pope_spark.storage.tables import DATA_TABLES, FREQUENCIES


def main(engine_name: str, output: str, build: str | None = None) -> None:
    folder = Location.parse(output)
    with start_engine(EngineOptions(engine=engine_name)) as engine:
        if build is None:
            row = engine.from_arrow(pa.table({"object": ["dog"], "image_count": [1], "rank": [1]}))
            write_table(engine, folder, FREQUENCIES, {None: row}, "floor")
            return
        run = pope_spark.open_run(build)
        for name, table in DATA_TABLES.items():
            rows = run.dataframe(name, engine.spark)
            strategies = run.record["settings"]["strategies"]
            parts = {
                each: rows.where(rows["strategy"] == each).drop("strategy") for each in strategies if table.partition
            }
            write_table(engine, folder / name, table, parts or {None: rows}, "floor")


if __name__ == "__main__":
    main(*sys.argv[1:])
