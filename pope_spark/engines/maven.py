"""Fetching JARs with the user's own tools, so that their mirrors, proxies and credentials apply."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import quoteattr

from pope_spark.engines.jvm import java_command
from pope_spark.errors import PopeSparkError


@dataclass(frozen=True)
class Artifact:
    group: str
    name: str
    version: str
    with_dependencies: bool = False

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}.jar"

    @property
    def repository_path(self) -> Path:
        return Path(*self.group.split("."), self.name, self.version, self.file_name)


def fetch(artifacts: Sequence[Artifact], work: Path) -> Path:
    """Download into a new folder under `work`, and return it."""
    routes = {"Ivy": _ivy_command, "mvn": _maven_command}
    has_maven_settings = (Path.home() / ".m2" / "settings.xml").is_file()
    failures = []
    for name in reversed(routes) if has_maven_settings and not _ivy_mirror() else routes:
        target = work / name
        command = routes[name](artifacts, work, target)
        if not command:
            failures.append(f"{name}: not installed")
            continue
        done = subprocess.run(command, cwd=work, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
        if done.returncode == 0 and all((target / artifact.file_name).is_file() for artifact in artifacts):
            return target
        said = re.search(r"^.*(ERROR\]|Server access|not found|Exception).*$", done.stdout + done.stderr, re.MULTILINE)
        reason = re.sub(r"//[^/@\s]+@", "//", said[0].strip()) if said else f"exit status {done.returncode}"
        failures.append(f"{name}: {reason[:200]}")
    raise PopeSparkError(
        f"Could not fetch {', '.join(artifact.file_name for artifact in artifacts)}.\n"
        + "".join(f"  {failure}\n" for failure in failures)
        + "Put the JARs in a folder and pass --delta-jars DIR, set DEFAULT_ARTIFACT_REPOSITORY to a Maven mirror, "
        "or use --engine sail."
    )


def _ivy_command(artifacts: Sequence[Artifact], work: Path, target: Path) -> list[str] | None:
    """Spark ships Ivy, so this route needs nothing installed."""
    import pyspark

    ivy = next(Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent).glob("jars/ivy-*.jar"), None)
    if not ivy:
        return None
    dependencies = "".join(
        f'<dependency org="{artifact.group}" name="{artifact.name}" rev="{artifact.version}" '
        f'conf="default->{"default" if artifact.with_dependencies else "master"}"/>'
        for artifact in artifacts
    )
    (work / "ivy.xml").write_text(
        f'<ivy-module version="2.0"><info organisation="pope" module="jars"/><dependencies>{dependencies}'
        "</dependencies></ivy-module>"
    )
    mirror = _ivy_mirror()
    settings = Path(mirror) if mirror and Path(mirror).is_file() else work / "ivysettings.xml"
    (work / "ivysettings.xml").write_text(
        '<ivysettings><settings defaultResolver="maven"/><resolvers>'
        f'<ibiblio name="maven" m2compatible="true" {f"root={quoteattr(mirror)}" if mirror else ""}/>'
        "</resolvers></ivysettings>"
    )
    return [
        *(java_command(), *_proxy_properties(), "-jar", str(ivy), "-ivy", "ivy.xml", "-settings", str(settings)),
        *("-cache", "ivy-cache", "-retrieve", f"{target.name}/[artifact]-[revision].[ext]"),
    ]


def _maven_command(artifacts: Sequence[Artifact], work: Path, target: Path) -> list[str] | None:
    maven = shutil.which("mvn")
    if not maven:
        return None
    alone = "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"
    dependencies = "".join(
        f"<dependency><groupId>{artifact.group}</groupId><artifactId>{artifact.name}</artifactId>"
        f"<version>{artifact.version}</version>{'' if artifact.with_dependencies else alone}</dependency>"
        for artifact in artifacts
    )
    (work / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>pope</groupId><artifactId>jars</artifactId>"
        f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
    )
    return [maven, "-B", "-q", "dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={target}"]


def _ivy_mirror() -> str | None:
    """The settings file that Spark is told to use, or else the URL of a mirror."""
    conf = Path(os.environ.get("SPARK_CONF_DIR") or Path(os.environ.get("SPARK_HOME", ""), "conf"))
    defaults = conf / "spark-defaults.conf"
    given = os.environ.get("PYSPARK_SUBMIT_ARGS", "") + "\n" + (defaults.read_text() if defaults.is_file() else "")
    settings = re.search(r"^[^#\n]*spark\.jars\.ivySettings[\s=]+(?:file://)?(\S+)", given, re.MULTILINE)
    return settings[1] if settings else os.environ.get("DEFAULT_ARTIFACT_REPOSITORY")


def _proxy_properties() -> list[str]:
    """Java ignores the proxy variables."""
    from urllib.parse import urlsplit
    from urllib.request import getproxies

    proxy = urlsplit(getproxies().get("https", ""))
    return [f"-Dhttps.proxyHost={proxy.hostname}", f"-Dhttps.proxyPort={proxy.port or 80}"] if proxy.hostname else []
