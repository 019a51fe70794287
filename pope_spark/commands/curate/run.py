"""`curate`: a new run with a chosen size, mix and difficulty. Read `job.py` for what it does.

That module needs PySpark, so it is imported only once the request is checked and an engine has started.
"""

from contextlib import ExitStack

from pope_spark.commands.curate.options import CurateOptions
from pope_spark.commands.curate.request import request_from
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.run_choice import opened_run
from pope_spark.files.location import Location
from pope_spark.results.curate import CurateResult
from pope_spark.storage.job import start_job
from pope_spark.storage.run import folder_of


@command(CurateOptions)
def curate(options: CurateOptions) -> CurateResult:
    output, earlier = Location.parse(options.output), None
    folders = [output, *(folder_of(each) for each in (options.tables, options.extend) if each is not None)]
    with ExitStack() as stack:
        source, options = stack.enter_context(opened_run(options.tables, options.run, options, folders))
        if options.extend is not None:
            earlier, options = stack.enter_context(opened_run(options.extend, None, options, folders))
        request = request_from(options, source, earlier)
        with start_job(output, options, [run.folder for run in request.runs], register=options.register) as job:
            from pope_spark.commands.curate.job import curate_run

            return curate_run(job, request)
