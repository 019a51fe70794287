"""The summary of `remove`."""

from pope_spark.commands.shared.text import counted
from pope_spark.results import RemoveResult


def summarize(result: RemoveResult) -> str:
    if not result["images_listed"]:
        return "Nothing written: the lists name no image."
    if result["unchanged"]:
        return f"Nothing written: run {result['run_id']} is already without these images."
    if not result["images_removed"]:
        return f"Run {result['run_id']} had no listed image to remove. Later runs will leave out what is listed."
    return (
        f"Run {result['run_id']} removed {counted(result['images_removed'], 'image')} (of {result['images_listed']:,} "
        f"listed) and {counted(result['probes_removed'], 'probe')}.\n"
        "The statistics stay as they were. Earlier runs hold the images until `pope-spark vacuum --keep-days 0`.\n"
        "Earlier exports and curated folders still hold them. Export and curate again, or delete those."
    )
