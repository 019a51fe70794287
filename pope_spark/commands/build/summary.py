"""The summary of `build`."""

from typing import Any

from pope_spark.commands.shared.reading_summary import reading_lines
from pope_spark.commands.shared.text import counted, line, some, table
from pope_spark.registry import ABOUT_CLAIMS
from pope_spark.rules.image_selection import BAD_ROW, TOO_FEW_NEGATIVES, TOO_FEW_OBJECTS

_NEGATIVES = {
    "verified": "only what is verified absent (--negatives verified)",
    "unannotated": "whatever is not annotated (--negatives unannotated)",
}
_SKIPPED_WITH = {TOO_FEW_OBJECTS: "too few objects", TOO_FEW_NEGATIVES: "too few negatives", BAD_ROW: "a bad row"}


def summarize(result: dict[str, Any]) -> str:
    counts = result["counts"]
    lines = [_headline(result), *reading_lines(result)]
    if "change" in result:
        lines.append(line("Change", _change(result["change"])))
    if result.get("passed") is False:
        return "\n".join(lines)
    if files := result.get("correction_files"):
        lines.append(line("Applied", ", ".join(f"{name} ({counted(rows, 'row')})" for name, rows in files.items())))
    if rule := result["input"].get("negatives"):
        lines.append(line('"No"', _NEGATIVES[rule]))
    if lost := counts.get("names_lost"):
        lines.append(line("Lost", f'never a "no" in this batch: {some(lost)}'))
    if subsets := counts.get("subsets"):
        lines.append(line("Subsets", some(f"{name} ({counted(images, 'image')})" for name, images in subsets.items())))
    if dropped := counts.get("groups_dropped"):
        lines.append(line("Dropped", f"{counted(dropped, 'stored pair')} that this input contradicts"))
    if skipped := [
        f"{counted(count, 'image')} with {_SKIPPED_WITH[reason]}"
        for reason, count in counts["skipped"].items()
        if count
    ]:
        lines.append(line("Skipped", ", ".join(skipped)))
    if coverage := counts.get("balanced"):
        short = some(f"{name} ({pairs})" for name, pairs in coverage["short"].items())
        fewer, none = coverage["objects_with_fewer_pairs"], coverage["objects_without_pairs"]
        covered = f"{counted(coverage['objects_covered'], 'object')} covered"
        lacking = [
            f"{count:,} got {what}" for count, what in ((fewer, "fewer pairs than wanted"), (none, "no pair")) if count
        ]
        lines.append(line("Balanced", covered + (f"; {' and '.join(lacking)}: {short}" if short else "")))
    for strategy in filter(counts.__contains__, ABOUT_CLAIMS):
        groups = counts[strategy]
        text = f"{counted(groups['couples'], 'matched group')}, of {counted(groups['objects_covered'], 'object')}"
        if disputed := groups.get("disputed_facts"):
            text += f"; {counted(disputed, 'fact')} left out for being both true and false"
        lines.append(line(strategy.title(), text))
    if "splits" in counts:
        sampled = ", ".join(f"{count:,} in {name}" for name, count in counts["splits"].items())
        lines.append(line("Splits", f"probes sampled: {sampled}"))
    if "probes" in counts:
        columns = {"probes": "probes", "probes_added": "added", "fallbacks": "fallbacks"}
        columns = {key: title for key, title in columns.items() if key in counts}
        if "probes_added" not in counts:
            columns["name_only_ceiling"] = "name-only ceiling"
        rows = [[strategy, *(counts[key][strategy] for key in columns)] for strategy in counts["probes"]]
        lines += ["", table(["strategy", *columns.values()], rows), ""]
    lines.append(line("Tables", f"{result['output']} ({', '.join(sorted(result['tables']))})"))
    return "\n".join(lines)


def _headline(result: dict[str, Any]) -> str:
    if result.get("passed") is False:
        is_by_change = "max_change" in result and result["counts"]["rows"]
        cause = f"the input has changed by more than {result['max_change']}" if is_by_change else "a check stopped it"
        return f"FAILED: {cause}, so nothing was committed."
    if not result["counts"]["rows"]:
        return "Nothing written: the input has no row."
    if result["unchanged"]:
        return f"Nothing written: run {result['run_id']} has the same labels and settings."
    if result.get("dry_run"):
        return f"Dry run finished on {result['engine']}. Nothing was committed."
    return f"Run {result['run_id']} finished on {result['engine']}."


def _change(change: dict[str, Any]) -> str:
    parts = []
    if "images_lost" in change:
        parts.append(f"{change['images_lost']:.1%} of {counted(change['images_before'], 'image')} lost")
    for kind in ("new", "gone"):
        if (fraction := change.get(f"labels_{kind}")) is not None:
            names = some(change[f"{kind}_names"])
            parts.append(f"{fraction:.1%} of labels with a name that is {kind}" + (f" ({names})" if names else ""))
    if change["labels_new"] is None:
        parts.append("names not compared, since the last run has no record of its own")
    return "; ".join(parts)
