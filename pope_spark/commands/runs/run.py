"""`runs`: list a folder's runs."""

from typing import cast

from pope_spark.commands.runs.options import RunsOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.run_choice import opened_backend
from pope_spark.results import ListedRun, RunsResult
from pope_spark.storage.run import Run, require_runs


@command(RunsOptions)
def runs(options: RunsOptions) -> RunsResult:
    with opened_backend(options.tables, options) as (backend, _):
        finished = require_runs(backend)
        records = [
            {**each.to_json(), "readable": Run(backend, each, each is finished[-1]).is_readable()} for each in finished
        ]
    return {"runs": cast(list[ListedRun], records)}
