"""The summary of `remove`."""

from pope_spark.results import RemoveResult


def summarize(result: RemoveResult) -> str:
    if not result["images_listed"]:
        return "Nothing written: the lists name no image."
    if result["unchanged"]:
        return f"Nothing written: run {result['run_id']} is already without these images."
    if not result["images_removed"]:
        return (
            f"Run {result['run_id']} had none of the {result['images_listed']:,} listed images. "
            "Later runs will leave them out."
        )
    return (
        f"Run {result['run_id']} is without {result['images_removed']:,} of the {result['images_listed']:,} listed "
        f"images, and their {result['probes_removed']:,} probes.\n"
        "The statistics stay as they were. Earlier runs hold the images until `pope-spark vacuum --keep-days 0`.\n"
        "Earlier exports and curated folders still hold them. Export and curate again, or delete those."
    )
