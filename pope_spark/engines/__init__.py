"""Starting Apache Spark or Sail, and reading and writing files on either. Only this and storage know which."""

from pope_spark.engines.choice import start_engine
from pope_spark.engines.engine import Engine

__all__ = ["Engine", "start_engine"]
