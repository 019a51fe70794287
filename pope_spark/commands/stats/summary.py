"""The summary of `stats`, which is that of a build without probes."""

from pope_spark.commands.build.summary import summarize

__all__ = ["summarize"]
