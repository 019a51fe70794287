"""The lines of a summary that say what a job read from its annotations."""

from typing import Any

from pope_spark.commands.shared.text import counted, line, some

_INPUTS_LISTED = 10


def _named(source: dict[str, Any]) -> str:
    return str(source["name"]) if source["format"] == "dataframe" else f"{source['name']} ({source['format']})"


def reading_lines(result: dict[str, Any]) -> list[str]:
    counts, sources = result["counts"], result["input"]["sources"]
    lines = [line("Input", "; ".join([_named(source), *source["notes"]])) for source in sources[:_INPUTS_LISTED]]
    if len(sources) > _INPUTS_LISTED:
        lines.append(line("Input", f"{len(sources) - _INPUTS_LISTED:,} more (see --json)"))
    if models := result["input"].get("labelled_by"):
        lines.append(line("Labels", f"model-labelled, by {', '.join(models)}"))
    details = {
        "images_merged": "merged from several rows",
        "images_excluded": "excluded",
        "images_corrected": "corrected",
        "images_already_probed": "already probed",
        "images_contradicted": "contradicting their probes",
        "images_removed_earlier": "left out by `remove`",
        "images_added": "added",
        "images_replaced": "replaced",
        "images_unchanged": "unchanged",
        "images_not_chosen": "outside the sample of --num-images",
        "images_without_boxes": "without boxes",
        "images_probed": "probed",
    }
    images = [
        f"{counts['images']:,} read",
        *(f"{counts[key]:,} {text}" for key, text in details.items() if counts.get(key)),
    ]
    if counts.get("bad_rows"):
        images.append(f"{counted(counts['bad_rows'], 'bad row')} left out")
    lines.append(line("Images", ", ".join(images)))
    doubts = {"unfit": "unfit to ask about", "unknown": "unknown"}
    unfit = "".join(f"; {counted(counts[key], 'occurrence')} {text}" for key, text in doubts.items() if counts.get(key))
    trimmed = f", {counts['names_trimmed']:,} trimmed" if counts.get("names_trimmed") else ""
    if counts["objects"] or trimmed or unfit:  # an input of facts alone has none
        lines.append(line("Objects", f"{counted(counts['objects'], 'name')}{trimmed}{unfit}"))
    if counts["names_merged"]:
        merges = some(f"{' and '.join(others)} into {name}" for name, others in counts["name_merges"].items())
        lines.append(line("Merged", f"{merges} ({counts['names_merged']:,} in all)"))
    if counts["shared_names"]:
        lines.append(line("Merged", f"classes that share a name: {some(counts['shared_names'])}"))
    return lines
