"""The `table` command: lay out the stored scores for a paper."""

from pope_spark.captions.stored import require_any_scores
from pope_spark.commands.shared.public import command
from pope_spark.commands.table.options import TableOptions
from pope_spark.files.location import Location
from pope_spark.reports.table_formats import format_table
from pope_spark.results import TableResult
from pope_spark.scoring.score_table import TableChoice, table_rows


@command(TableOptions)
def table(options: TableOptions) -> TableResult:
    of_questions, of_captions = require_any_scores(Location.parse(options.scores))
    baseline = options.baseline and options.baseline.strip()
    choice = TableChoice(options.metrics, options.over, baseline, options.models, options.datasets, options.by)
    rows, labels = table_rows([*of_questions, *of_captions], choice)
    return {"rows": rows, "text": format_table(rows, labels, options.over, options.layout, options.format)}
