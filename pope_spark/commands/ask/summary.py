"""The summary of `ask`."""

from pope_spark.commands.shared.text import counted, printable
from pope_spark.results import AskResult


def summarize(result: AskResult) -> str:
    count = result["distinct"] - result["left_out"]
    if "prompt" in result:
        verb, asked = "describes", counted(count, "image")
    else:
        verb, asked = "answers", f"{counted(count, 'distinct question')} (of {result['questions']:,})"
    if "split" in result:
        asked += f" of the {result['split']} split"
    if result["files"]:
        lines = [f"Wrote requests for {asked} to {counted(len(result['files']), 'file')} in {result['output']}."]
    elif count:
        now, before = result["asked"], result["already_answered"]
        lines = [f"{result['output']} {verb} {asked}: {now:,} asked now, and {before:,} before."]
    else:
        lines = ["No question is left to ask."]
    if result["cut_off"]:
        lines[0] += f" {result['cut_off']:,} ended at the token limit."
    if result["left_out"]:
        lines.append(
            f"Left out {counted(result['left_out'], 'position question')}, because of the EXIF orientation of "
            f"{counted(len(result['turned_images']), 'image')}."
        )
        if result["files"]:
            lines.append(f"To score the results, give {result['output']}/left-out.json as further --answers.")
    return "\n".join(map(printable, lines))
