"""The `report` command: make one HTML page about a build, stored scores, or both."""

from functools import partial

from pope_spark.captions.stored import require_any_scores
from pope_spark.commands.report.options import ReportOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.question_choice import name_of_input
from pope_spark.files.location import Location
from pope_spark.progress import stage
from pope_spark.reports.build_section import build_section
from pope_spark.reports.chair_sections import chair_sections
from pope_spark.reports.page import html_file, in_frame, render_report, write_page
from pope_spark.reports.score_sections import score_sections
from pope_spark.reports.thumbnails import read_thumbnails
from pope_spark.results import ReportResult


@command(ReportOptions)
def report(options: ReportOptions) -> ReportResult:
    target = None if options.output is None else html_file(options.output)
    scores, chair_scores = ([], []) if options.scores is None else require_any_scores(Location.parse(options.scores))
    sections, run_id = score_sections(scores) + chair_sections(chair_scores), None
    thumbnails = {}
    if options.image_root is not None:
        with stage("Reading the images"):
            thumbnails = read_thumbnails(sections, options.image_root, options.image_pattern, options.max_thumbnails)
    if options.tables is not None:
        from pope_spark.commands.shared.run_choice import opened_run  # loads deltalake, which scores do not need

        with opened_run(options.tables, options.run, options) as (opened, _):
            sections.append(build_section(opened, name_of_input(options.tables)))
            run_id = opened.id
    models = [score.model for score in scores] + [score.model for score in chair_scores]
    result: ReportResult = {
        "output": None if target is None else str(target),
        "run": run_id,
        "models": list(dict.fromkeys(models)),
        "thumbnails": sum(url is not None for url in thumbnails.values()),
    }
    if missing := [image for image, url in thumbnails.items() if url is None]:
        result["missing_images"] = missing
    page = render_report(sections, thumbnails)
    if target is None:
        result["html"] = in_frame(page)
    else:
        write_page(target, page)
    return result


# A terminal cannot display the page, so the command line always writes one.
vars(report)["with_flags"] = partial(vars(report)["with_flags"], output="report.html")
