"""Reduce the stack traces of engines and storage libraries to the line that gives the cause."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from pope_spark.errors import PopeSparkError
from pope_spark.extras import install_hint

_FOREIGN_PACKAGES = ("pyspark", "py4j", "grpc", "deltalake", "_internal", "pyarrow")
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "OPENAI_API_KEY", "HF_TOKEN")
_SHORTEST_REAL_SECRET = 16
#: The secrets that came in options. They outlast their command, whose error is printed after it has ended.
_given_secrets: set[str] = set()
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)(?![0-9]{1,5}/)\S*@")
#: The package that holds a module, where the two names differ.
_PACKAGES = {"PIL": "pillow"}
#: What the extra `server` installs. The extra `models` has these, and all the others.
_SERVER_MODULES = {"PIL", "openai"}
NO_DELTA = re.compile(r"DATA_SOURCE_NOT_FOUND.*delta|DELTA_CONFIGURE_SPARK_SESSION")
_STACK_LINE = re.compile(r"\s|Traceback|JVM stacktrace|Driver stacktrace|An error occurred while calling|$")


class _SystemFailure(PopeSparkError, OSError):
    """A failure such as a full disk, which callers may catch as either class."""


@contextmanager
def explained_failures() -> Iterator[None]:
    """Turn an engine's, a storage library's or the system's exception into a short PopeSparkError."""
    try:
        yield
    except Exception as error:
        if not is_external(error):
            raise
        whole_text = str(error)
        if NO_DELTA.search(whole_text):
            explained = PopeSparkError(
                "This Spark session has no Delta Lake. Start it with Delta's JARs and with Delta's "
                "spark.sql.extensions and spark.sql.catalog.spark_catalog, or let pope-spark start its own."
            )
        else:
            explained = (_SystemFailure if isinstance(error, OSError) else PopeSparkError)(
                f"The job failed: {cause_of(error)}\n"
                "Finished runs are unharmed. Fix the cause and run the same command again."
            )
        if type(error).__module__.startswith("py4j"):  # its JVM may be gone when the traceback is printed
            explained.add_note(without_secrets(whole_text))
        raise explained from error


def is_external(error: Exception) -> bool:
    """Return whether an engine, a storage library or the operating system raised this error."""
    if isinstance(error, PopeSparkError):
        return False
    return isinstance(error, OSError) or type(error).__module__.partition(".")[0] in _FOREIGN_PACKAGES


def cause_of(error: BaseException) -> str:
    """Return an error's first line and root cause, without secrets."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    if "No space left on device" in text:
        return "no space left on device."
    lines = [line.lstrip(": ") for line in text.replace("\n  ↳ ", ": ").splitlines() if not _STACK_LINE.match(line)]
    causes = [line for line in lines if line.startswith("Caused by") or re.match(r"[\w.]+Error: ", line)]
    # The root cause can be as bare as "Connection refused", while the one that wraps it says to where.
    if len(causes) > 1 and causes[-2].endswith(": " + causes[-1].rpartition(": ")[2]):
        causes.pop()
    summary = " ".join(dict.fromkeys(line[:400] for line in lines[:1] + causes[-1:]))
    # Older Arrows do not say which server they could not reach.
    if "AWS Error NETWORK_CONNECTION" in summary and (endpoint := s3_endpoint()):
        summary += f" (the endpoint is {re.sub(r'[^/]*@', '', endpoint)})"
    return without_secrets(summary or type(error).__name__)


def s3_endpoint() -> str | None:
    return next(filter(None, map(os.environ.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))), None)


def mask_from_now_on(secrets: Iterable[str]) -> None:
    """Make `without_secrets` mask these too, in case a server quotes them. Very short ones would garble messages."""
    _given_secrets.update(secret for secret in secrets if len(secret) >= 6)


def without_secrets(text: str) -> str:
    """Mask the credentials of the environment and of options, a URL's password, and any `token=` value, in a text."""
    secrets = {*filter(None, map(os.environ.get, _SECRET_VARIABLES)), *_given_secrets}
    for secret in sorted(secrets, key=len, reverse=True):
        # A test store's short key, such as "minio", is also an ordinary part of a path or a host name.
        is_word = len(secret) < _SHORTEST_REAL_SECRET and secret not in _given_secrets
        text = re.sub(rf"(?<![\w/.-]){re.escape(secret)}(?![\w/.-])" if is_word else re.escape(secret), "***", text)
    return re.sub(r"(token=)[^;\s]+", r"\1***", _URL_PASSWORD.sub(r"\1***@", text))


def require_modules(*modules: str) -> None:
    """Raise an error with the command that installs the right extra, unless all the modules are installed."""
    if lacking := [_PACKAGES.get(module, module) for module in modules if not find_spec(module)]:
        extra = "server" if _SERVER_MODULES.issuperset(modules) else "models"
        raise PopeSparkError(f"This needs {' and '.join(lacking)}. {install_hint(extra)}")
