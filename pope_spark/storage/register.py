"""`--register`: enter a folder's tables into Spark's catalog, as external tables.

The catalog holds only their names and locations. Rows, columns and comments stay in the Delta logs, so SQL sees every
later commit.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pope_spark.engines import Engine
from pope_spark.engines.spark_files import NO_TABLE, quote_identifier, quote_literal
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.schemes import CATALOG
from pope_spark.progress import log, stage
from pope_spark.storage.backend import Backend
from pope_spark.storage.run_log import finished_runs
from pope_spark.storage.spark.backend import create_schema, schema_name
from pope_spark.storage.spark.comments import COMMENTS, SHARED_COMMENTS
from pope_spark.storage.tables import DATA_TABLES, RUNS

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def schema_to_register(given: str, output: Location) -> Location:
    """Check the value of `--register`, which takes no engine, and return it as a `catalog:` location."""
    if output.scheme is CATALOG:
        raise InputError(f"--register is for tables at a path, and {output} is in the catalog already. Leave it out.")
    schema = Location.parse(f"catalog:{given.removeprefix('catalog:')}")
    schema_name(schema)
    return schema


@contextmanager
def registering(schema: Location, engine: Engine, backend: Backend, dry_run: bool) -> Iterator[None]:
    """Register the tables of the backend's last run once the block has succeeded.

    A name that another table has taken is refused before the block, so that the job does no work in vain.
    """
    if engine.name == "sail":
        raise InputError("Sail has no catalog, so --register needs --engine spark.")
    spark, folder = engine.spark, backend.location
    with stage("Opening the catalog"):
        registered = _registered_tables(spark, schema, folder)
        if not dry_run:
            create_schema(spark, schema)
    yield
    if dry_run:
        return
    names = [*finished_runs(backend, 1)[-1].table_versions, RUNS.name]
    with stage("Registering the tables"):
        for name in names:
            if name not in registered:
                _register(spark, schema, folder / name)
    log.info("The schema %s has the tables %s", schema.path, ", ".join(sorted(names)))


def _registered_tables(spark: SparkSession, schema: Location, folder: Location) -> set[str]:
    """Return the names of our tables that the schema has. Raise `InputError` if one of them is not in `folder`."""
    if not spark.catalog.databaseExists(schema_name(schema)):
        return set()
    rows = spark.sql(f"SHOW TABLES IN {schema_name(schema)}").collect()
    names = {row["tableName"].lower() for row in rows if not row["isTemporary"]} & {*DATA_TABLES, RUNS.name}
    for name in sorted(names):
        location = _location_of(spark, schema, name)
        if not (location and _is_same_place(location, folder / name)):
            raise InputError(
                f"The catalog has {schema.path}.{name} already, {f'at {location}' if location else 'as a view'}. "
                "Drop it, or give --register another schema."
            )
    return names


def _location_of(spark: SparkSession, schema: Location, name: str) -> str | None:
    try:
        rows = spark.sql(f"DESCRIBE TABLE EXTENDED {schema_name(schema)}.{quote_identifier(name)}").collect()
    except Exception as error:
        if not NO_TABLE.search(str(error)):
            raise
        # Its folder was deleted. This statement asks the catalog alone, but not every catalog takes it.
        (row,) = spark.sql(f"SHOW TABLE EXTENDED IN {schema_name(schema)} LIKE {quote_literal(name)}").collect()
        return next(iter(re.findall(r"^Location: (.*)", row["information"], re.MULTILINE)), None)
    # The table's details follow its columns, one of which may have that name too.
    return next((row["data_type"] for row in reversed(rows) if row["col_name"] == "Location"), None)


def _is_same_place(in_catalog: str, table: Location) -> bool:
    """The catalog spells a location in Hadoop's way, and fills in the host of `hdfs:///path`."""
    if table.is_local:
        return in_catalog == f"file:{table.path}"
    found = Location.parse(in_catalog)
    if table.root.endswith("//"):
        return found.root.startswith(table.root) and found.path == table.path
    return found.hadoop_path == table.hadoop_path


def _register(spark: SparkSession, schema: Location, table: Location) -> None:
    comments = SHARED_COMMENTS | COMMENTS[table.name]
    # An earlier release wrote no comments into the log.
    by_path = f"delta.{quote_identifier(table.hadoop_path)}"
    for column in spark.read.format("delta").load(table.hadoop_path).schema:
        if column.name in comments and not column.metadata.get("comment"):
            comment = quote_literal(comments[column.name])
            spark.sql(f"ALTER TABLE {by_path} ALTER COLUMN {quote_identifier(column.name)} COMMENT {comment}")
    spark.sql(
        f"CREATE TABLE IF NOT EXISTS {schema_name(schema)}.{quote_identifier(table.name)} USING delta "
        f"COMMENT {quote_literal(comments[''])} LOCATION {quote_literal(table.hadoop_path)}"
    )
