"""The summary of `review`."""

from pope_spark.commands.shared.text import printable, some, table
from pope_spark.results import ReviewResult

_MAX_SUSPECTS_SHOWN = 20


def summarize(result: ReviewResult) -> str:
    rows = [
        [suspect["image"], suspect["object"], suspect["label"], suspect["against"], len(suspect["votes"])]
        for suspect in result["suspects"][:_MAX_SUSPECTS_SHOWN]
    ]
    lines = [table(["image", "object", "label", "against", "votes"], rows), ""] if rows else []
    if result["models"]:
        lines.append(
            f"{len(result['models'])} model(s) contradict {result['contradicted']:,} labels; "
            f"--json lists {len(result['suspects']):,}."
        )
    if result["sample"]:
        lines.append(f"The random sample has {len(result['sample']):,} questions.")
    if "settled" in result:
        lines.append(f"--corrections settles {result['settled']:,} questions, which are not asked again.")
    if result.get("conflicts"):
        lines.append(f"Its rows conflict on {result['conflicts']:,} questions, and only those are asked.")
    if "missing_images" in result:
        lines.append(f"The page leaves out {len(result['missing_images']):,} missing image(s).")
    if "turned_images" in result:
        lines.append(
            f"The page leaves out the position questions about {len(result['turned_images']):,} image(s) with an EXIF "
            f"orientation: {printable(some(result['turned_images']))}"
        )
    lines.append(
        printable(f"Wrote {result['output']}")
        if result["output"]
        else "For a review page, give --image-root and --output."
    )
    return "\n".join(lines)
