"""The parts of `--help` that argparse does not write: the commands by group, and each command's example."""

import shutil
import textwrap

from pope_spark.commands import COMMAND_GROUPS, Command

_NAME_WIDTH = 13


def paragraph(text: str, indent: str = "") -> str:
    """Wrap a text to the terminal, as argparse wraps the help of an option."""
    return textwrap.fill(text, _width(), subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def overview() -> str:
    """Return what follows the usage in `pope-spark --help`."""
    parts = [paragraph("Build, export and score POPE probes of object hallucination.")]
    for title, commands in COMMAND_GROUPS.items():
        rows = [f"  {command.name}".ljust(_NAME_WIDTH) + _first_sentence(command) for command in commands]
        parts.append("\n".join([f"{title}:", *(paragraph(row, " " * _NAME_WIDTH) for row in rows)]))
    return "\n\n".join(parts)


def example_section(command: Command) -> str:
    """Return the command's example, broken between flags so that it can be pasted into a shell."""
    lines = [f"  pope-spark {command.name}"]
    for flag_and_values in command.example.replace(" --", "\n--").splitlines():
        if len(f"{lines[-1]} {flag_and_values} \\") > _width():
            lines.append("     ")
        lines[-1] += f" {flag_and_values}"
    return "Example:\n" + " \\\n".join(lines)


def _first_sentence(command: Command) -> str:
    return str(command.options.__doc__).partition(". ")[0].removesuffix(".")


def _width() -> int:
    return max(shutil.get_terminal_size().columns - 2, 40)
