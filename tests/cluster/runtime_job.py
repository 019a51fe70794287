"""What a platform's job does, with that platform's Python: runtime_job.py OUTPUT FIRST SECOND [REMOTE]"""

import json
import sys
from importlib import metadata
from pathlib import Path

import pope_spark
from pope_spark.engines import start_engine
from pope_spark.options.groups.engine import EngineOptions


def steps(output, first, second, scratch, **engine):
    """Return what must be the same everywhere."""
    seen = {"build": pope_spark.build(first, output, **engine)["probes_fingerprint"]}
    seen["append"] = pope_spark.build(second, output, append=True, **engine)["probes_fingerprint"]
    seen["verify"] = pope_spark.verify(tables=output, annotations=[first, second], **engine)["passed"]
    pope_spark.curate(tables=output, output=f"{output}_set", size=300, **engine)
    pope_spark.export(f"{output}_set", "pope", scratch / "questions", **engine)
    seen["export"] = [file.read_text() for file in sorted((scratch / "questions").glob("*_pope_*.json"))]
    return seen


if __name__ == "__main__":
    output, first, second, *remote = sys.argv[1:]
    with start_engine(EngineOptions(engine="spark", remote=next(iter(remote), None)), delta="no") as started:
        spark = started.spark
        observed = {"seen": steps(output, first, second, Path.cwd(), spark=spark)}
        # PySpark's own way to pandas goes through Arrow, and so needs all three libraries.
        spark.conf.set("spark.sql.execution.arrow.pyspark.enabled", "true")
        spark.conf.set("spark.sql.execution.arrow.pyspark.fallback.enabled", "false")
        observed["sum"] = int(spark.range(5).toPandas()["id"].to_numpy().sum())
    observed["versions"] = {each.name.lower(): each.version for each in metadata.distributions()}
    print(json.dumps(observed))
