"""The summary of `ask`."""

from pope_spark.commands.shared.text import printable
from pope_spark.results import AskResult


def summarize(result: AskResult) -> str:
    asked = f"{result['distinct']:,} distinct questions (of {result['questions']:,})"
    verb = "answers"
    if "prompt" in result:
        verb, asked = "describes", f"{result['distinct']:,} images"
    if result["files"]:
        return printable(f"Wrote requests for {asked} to {len(result['files'])} file(s) in {result['output']}.")
    cut_off = f" {result['cut_off']:,} were cut off." if result["cut_off"] else ""
    return printable(
        f"{result['output']} {verb} {asked}: {result['asked']:,} asked now, and {result['already_answered']:,} before."
        + cut_off
    )
