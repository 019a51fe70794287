"""Removes the arguments that AWS Glue adds to a script's command line."""

from collections.abc import Sequence

#: Glue's families of flags, to which its releases keep adding.
_GLUE_PREFIXES = tuple(
    """
    --JOB_ --WORKFLOW_ --continuous-log- --custom-log --customer- --disable- --enable- --extra- --glue- --internal-
    --job-bookmark- --python-modules- --python-virtual-env --spark- --tenant- --write-shuffle-
    """.split()  # noqa: SIM905 (a list would take a line for each)
)
#: The rest of Glue's job parameters. Glue also reserves `--debug`, which is a flag of ours and so stays.
_GLUE_FLAGS = frozenset(
    """
    --SECURITY_CONFIGURATION --RedshiftTempDir --TempDir --additional-python-modules --auto-scale-within-microbatch
    --class --conf --continuation-option --datalake-formats --encryption-type --endpoint --executor-cores
    --job-language --mode --scriptLocation --use-postgres-driver --user-jars-first
    """.split()  # noqa: SIM905
)
#: The value of this flag is a flag of pip's, such as `--upgrade`.
_PIP_FLAG = "--python-modules-installer-option"


def without_glue_arguments(arguments: Sequence[str]) -> list[str]:
    """Return the arguments without Glue's flags and their values. Any other flag stays, for the parser to judge."""
    kept, awaits_value = [], None
    for word in arguments:
        flag, equals, _ = word.partition("=")
        if awaits_value == _PIP_FLAG or (awaits_value and not word.startswith("--")):
            awaits_value = None
        elif flag in _GLUE_FLAGS or flag.startswith(_GLUE_PREFIXES):
            awaits_value = None if equals else flag
        else:
            kept.append(word)
            awaits_value = None
    return kept
