"""The summary of `review`."""

from pope_spark.commands.shared.text import counted, printable, some, table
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
            f"{counted(len(result['models']), 'model', 'contradict')} {counted(result['contradicted'], 'label')}; "
            f"--json lists {len(result['suspects']):,}."
        )
    if result["sample"]:
        lines.append(f"The random sample has {counted(len(result['sample']), 'question')}.")
    if "settled" in result:
        lines.append(f"--corrections settles {counted(result['settled'], 'question')}, which will not be asked again.")
    if result.get("conflicts"):
        lines.append(f"Its rows conflict on {counted(result['conflicts'], 'question')}, and no other is asked.")
    if "missing_images" in result:
        lines.append(f"The page leaves out {counted(len(result['missing_images']), 'missing image')}.")
    if "turned_images" in result:
        lines.append(
            f"The page leaves out the position questions about {counted(len(result['turned_images']), 'image')} "
            f"with an EXIF orientation: {printable(some(result['turned_images']))}"
        )
    lines.append(
        printable(f"Wrote {result['output']}")
        if result["output"]
        else "For a review page, give --image-root and --output."
    )
    return "\n".join(lines)
