"""Flags that several commands share."""

from pope_spark.cli.command import Option
from pope_spark.rules.names import IMAGE_MATCHES

TABLES = Option("tables", "the folder that `build` wrote", "path", "DIR", required=True)
RUN = Option("run", "read this earlier run (default: the last finished one)", metavar="ID")
MATCH_IMAGES = Option("match-images", "how ids of two files are matched (default: exact)", choices=IMAGE_MATCHES)

ENGINE_OPTIONS = (
    Option("engine", "what computes (default: $POPE_SPARK_ENGINE, else auto)", choices=("auto", "spark", "sail")),
    Option("master", "a Spark master, such as spark://host:7077", metavar="URL"),
    Option("remote", "a Spark Connect server, such as sc://host:15002", metavar="URL"),
    Option("delta-jars", "a folder of Delta JARs, for use offline (default: $POPE_SPARK_DELTA_JARS)", "path", "DIR"),
)

INPUT = Option("input", "annotations: a file, a folder or a Delta table; repeatable", "path", repeatable=True)
LIMIT_OPTIONS = (
    Option(
        "max-bad-rows", "leave out this many rows with no id or past a limit, instead of failing (default: 0)", "int"
    ),
    Option("max-objects", "the most objects in an image (default: 2000)", "int"),
    Option("max-names", "the most names after trimming (default: 200000)", "int"),
    Option("max-name-length", "the most characters in a name (default: 256)", "int"),
)
