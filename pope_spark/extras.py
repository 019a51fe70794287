"""Tells users how to install a part of pope-spark that they lack."""

import shlex
import sys
from importlib import metadata


def install_hint(extra: str) -> str:
    """Return a sentence with the command that adds an extra to this environment."""
    pip = f"{shlex.quote(sys.executable)} -m pip"
    # Given our name, pip takes the extra from the installed package. Without one it would look on PyPI in vain.
    install = f'{pip} install "{"pope-spark" if _is_installed("pope-spark") else "."}[{extra}]"'
    if extra in ("local", "spark") and _is_installed("pyspark-client"):  # it and `pyspark` install the same folder
        install = f"{pip} uninstall -y pyspark-client && {install}"
    where = "" if _is_installed("pope-spark") else ", in a clone of pope-spark"
    return f"Install the extra `{extra}`{where}: {install}"


def _is_installed(distribution: str) -> bool:
    return bool(list(metadata.distributions(name=distribution)))
