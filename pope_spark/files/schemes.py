"""Describe each kind of storage: how Arrow, `deltalake`, Sail and Spark connect to it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pyarrow import fs

from pope_spark.errors import InputError
from pope_spark.external_errors import s3_endpoint

Environment = dict[str, str]
#: Arrow would retry each request for a quarter of an hour, as when only Spark has the credentials.
_GCS_RETRY_SECONDS = 10


def _by_uri(root: str) -> tuple[Any, str]:
    filesystem, prefix = fs.FileSystem.from_uri(root + "/")
    return filesystem, prefix.rstrip("/")


@dataclass(frozen=True)
class Scheme:
    """The connection details for one URL scheme."""

    #: What users type before `://`. Sail and `deltalake` get the first, and Hadoop the last.
    names: tuple[str, ...]
    #: Takes a root such as `s3://bucket`, and returns Arrow's file system and the prefix of its paths.
    connect: Callable[[str], tuple[Any, str]] = _by_uri
    has_folders: bool = True
    #: For Sail's environment and `deltalake`'s storage options, which share one library.
    object_store_options: Callable[[], Environment] = dict
    #: Takes whether Spark runs in local mode, and returns the settings that it needs.
    spark_settings: Callable[[bool], Environment] = lambda _: {}
    #: The Hadoop module that Spark needs for it, and a class of that module.
    hadoop_module: tuple[str, str] | None = None
    #: Whether only Spark can open it.
    needs_spark: bool = False


def _s3_endpoint_and_region() -> tuple[str | None, str | None]:
    endpoint = s3_endpoint()
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return endpoint, region or ("us-east-1" if endpoint else None)


def _connect_s3(root: str) -> tuple[Any, str]:
    bucket, (endpoint, region) = root.partition("://")[2], _s3_endpoint_and_region()
    return fs.S3FileSystem(endpoint_override=endpoint, region=region or fs.resolve_s3_region(bucket)), bucket


def _s3_options() -> Environment:
    endpoint, region = _s3_endpoint_and_region()
    if not endpoint:
        return {}
    allow_http = str(endpoint.startswith("http:")).lower()
    return {
        "AWS_ENDPOINT": endpoint,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": allow_http,
        "AWS_REGION": str(region),
    }


def _s3_spark_settings(is_local: bool) -> Environment:
    """Translate the endpoint variables, which Hadoop ignores. Credentials stay out, since Spark logs its settings."""
    endpoint, region = _s3_endpoint_and_region()
    settings = {"endpoint.region": region} if region else {}
    if endpoint:
        settings |= {"endpoint": endpoint, "path.style.access": "true"}
    if is_local:  # a cluster has its own settings for these
        from pyspark import __version__

        if not __version__.startswith("3."):  # whose Hadoop has the older SDK
            settings["aws.credentials.provider"] = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
        # Hadoop's defaults retry a dead store for many minutes.
        settings |= {"retry.limit": "3", "attempts.maximum": "3"}
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}


def _connect_gcs(root: str) -> tuple[Any, str]:
    return fs.GcsFileSystem(retry_time_limit=timedelta(seconds=_GCS_RETRY_SECONDS)), root.partition("://")[2]


def _no_files(_: str) -> tuple[Any, str]:
    raise InputError("A catalog holds a build's tables, and no files. Name a table of annotations with --input-table.")


LOCAL = Scheme(("file",), lambda _: (fs.LocalFileSystem(), ""))
#: `catalog:SCHEMA`. Without Hive's metastore, a session that we start would forget its tables when it ends.
CATALOG = Scheme(
    ("catalog",), _no_files, spark_settings=lambda _: {"spark.sql.catalogImplementation": "hive"}, needs_spark=True
)
SCHEMES = (
    LOCAL,
    CATALOG,
    *(Scheme((name,), needs_spark=True) for name in ("hdfs", "viewfs", "dbfs", "wasb", "wasbs", "adl", "oss")),
    Scheme(("gs",), _connect_gcs, has_folders=False),
    Scheme(
        ("s3", "s3a"),
        _connect_s3,
        has_folders=False,
        object_store_options=_s3_options,
        spark_settings=_s3_spark_settings,
        hadoop_module=("hadoop-aws", "org.apache.hadoop.fs.s3a.S3AFileSystem"),
    ),
)


def scheme_named(name: str) -> Scheme:
    """Return the scheme of that name. An unknown one gets the defaults, and is left to Arrow and the engine."""
    return next((scheme for scheme in SCHEMES if name in scheme.names), Scheme((name,)))
