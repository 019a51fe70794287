"""Starting Apache Spark or Sail, and reading and writing files on either. Only this and storage know which."""

from pope_spark.engines.base import Engine
from pope_spark.engines.choice import start_engine

__all__ = ["Engine", "start_engine"]
