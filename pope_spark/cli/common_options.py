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
