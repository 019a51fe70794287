"""The summary of `ask` and `review`."""

from pope_spark.cli.text import printable, table
from pope_spark.results import AskResult, ReviewResult

_LISTED = 20


def render_ask(result: AskResult) -> str:
    asked = f"{result['distinct']:,} distinct questions (of {result['questions']:,})"
    if result["files"]:
        return printable(f"Wrote requests for {asked} to {len(result['files'])} file(s) in {result['output']}.")
    return printable(
        f"{result['output']} answers {asked}: {result['asked']:,} asked now, and {result['already_answered']:,} before."
    )


def render_review(result: ReviewResult) -> str:
    rows = [
        [each["image"], each["object"], each["label"], each["against"], len(each["votes"])]
        for each in result["suspects"][:_LISTED]
    ]
    lines = [table(["image", "object", "label", "against", "votes"], rows), ""] if rows else []
    lines.append(
        f"{len(result['models'])} model(s) contradict {result['contradicted']:,} labels; "
        f"--json lists {len(result['suspects']):,}."
    )
    lines.append(
        printable(f"Wrote {result['output']}") if result["output"] else "For a page, give --image-root and --output."
    )
    return "\n".join(lines)
