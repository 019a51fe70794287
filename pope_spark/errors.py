"""The one exception family. A message names the place, the cause and the remedy."""


class PopeSparkError(Exception):
    """A failure that pope-spark can explain. The command line prints it without a traceback."""

    exit_status = 1


class InputError(PopeSparkError):
    """Bad input or bad usage: running again unchanged will fail again."""

    exit_status = 2
