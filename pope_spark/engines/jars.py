"""Which JARs Spark needs beyond its own, and where they already are."""

import logging
import os
import tempfile
from importlib import metadata
from pathlib import Path

from pope_spark.engines.maven import Artifact, fetch
from pope_spark.errors import InputError
from pope_spark.files.location import PathLike

log = logging.getLogger(__name__)

_DEFAULT_DELTA = "4.4.1"


def find_or_fetch(spark_version: str, folder: PathLike | None, uses_s3: bool) -> list[Path]:
    if folder:
        given = sorted(Path(folder).expanduser().resolve().glob("*.jar"))
        for needed in ("delta-spark", "delta-storage"):
            if not any(needed in jar.name for jar in given):
                wanted = ", ".join(artifact.file_name for artifact in delta_artifacts(spark_version))
                raise InputError(f"{folder}: no {needed} JAR is in this folder (--delta-jars). It needs {wanted}.")
        return given
    bundled = _spark_home() / "jars"
    jars = [] if any(bundled.glob("*delta-spark*.jar")) else _obtain(delta_artifacts(spark_version))
    if uses_s3 and not any(bundled.glob("hadoop-aws-*.jar")):
        hadoop = next(bundled.glob("hadoop-client-api-*.jar")).stem.rpartition("-")[2]
        jars += _obtain([Artifact("org.apache.hadoop", "hadoop-aws", hadoop, with_dependencies=True)])
    return jars


def delta_artifacts(spark_version: str) -> list[Artifact]:
    try:
        delta = metadata.version("delta-spark")
    except metadata.PackageNotFoundError:
        delta = _DEFAULT_DELTA
    if delta.startswith("4.0."):
        names = ["delta-spark_2.13", "delta-storage"]
    else:
        spark_minor = ".".join(spark_version.split(".")[:2])
        names = [f"delta-spark_{spark_minor}_2.13", "delta-storage", "delta-kernel-api", "delta-kernel-defaults"]
    return [Artifact("io.delta", name, delta) for name in names]


def _obtain(artifacts: list[Artifact]) -> list[Path]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pope-spark", "jars")
    folder = cache / Path(artifacts[0].file_name).stem
    if not folder.is_dir():
        in_maven = [Path.home() / ".m2" / "repository" / artifact.repository_path for artifact in artifacts]
        if all(map(Path.is_file, in_maven)) and not any(artifact.with_dependencies for artifact in artifacts):
            return in_maven
        log.info("Fetching %s into %s; this happens once", artifacts[0].file_name, folder)
        cache.mkdir(parents=True, exist_ok=True)
        # The folder appears whole or not at all, so neither a kill nor a second job sees half of it.
        with tempfile.TemporaryDirectory(dir=cache) as work:
            fetched = fetch(artifacts, Path(work))
            try:
                fetched.rename(folder)
            except OSError:
                if not folder.is_dir():
                    raise
    return sorted(folder.glob("*.jar"))


def _spark_home() -> Path:
    import pyspark

    return Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)
