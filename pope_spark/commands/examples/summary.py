"""The summary of `examples`."""

from typing import Any

from pope_spark.commands.shared.text import line


def summarize(result: dict[str, Any]) -> str:
    lines = [line("Folder", result["output"])]
    if result["copied"]:
        lines.append(line("Copied", ", ".join(result["copied"])))
    if result["kept"]:
        lines.append(line("Kept", f"what was there already: {', '.join(result['kept'])}"))
    return "\n".join(lines)
