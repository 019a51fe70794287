"""`report`: one HTML file about a build, stored scores, or both."""

from typing import Any

from pope_spark.errors import InputError
from pope_spark.files.location import Location, PathLike
from pope_spark.reports.build_section import build_section
from pope_spark.reports.page import write_page
from pope_spark.reports.score_sections import score_sections
from pope_spark.scoring.score_folder import require_scores


def report(
    *, output: PathLike, tables: PathLike | None = None, scores: PathLike | None = None, run: str | None = None
) -> dict[str, Any]:
    """Write a self-contained page of charts, which works offline."""
    if tables is None and scores is None:
        raise InputError("Give --tables DIR, --scores DIR or both: there is nothing to report on.")
    if run is not None and tables is None:
        raise InputError("--run names a run of a build, so it needs --tables DIR.")
    target = Location.parse(output)
    if target.is_dir() or not target.name.lower().endswith((".html", ".htm")):
        raise InputError(f"--output must name an HTML file, such as report.html, not {target}.")
    stored = [] if scores is None else require_scores(Location.parse(scores))
    sections, run_id = score_sections(stored), None
    if tables is not None:
        from pope_spark.storage.run import open_run  # loads deltalake, which scores do not need

        opened = open_run(tables, run)
        sections, run_id = [*sections, build_section(opened)], opened.id
    write_page(target, sections)
    return {"output": str(target), "run": run_id, "models": list(dict.fromkeys(score.model for score in stored))}
