"""`curate`: a new run with a chosen size, mix and difficulty. Read `job.py` for what it does.

That module needs PySpark, so it is imported only once the request is checked and an engine has started.
"""

from pope_spark.annotations.side_files.readers import read_image_lists
from pope_spark.commands.curate.options import CurateOptions
from pope_spark.commands.curate.request import curation_from
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.run_choice import opened_run
from pope_spark.files.location import Location
from pope_spark.pipeline.image_lists import ImageLists
from pope_spark.results.curate import CurateResult
from pope_spark.storage.job import start_job


@command(CurateOptions)
def curate(options: CurateOptions) -> CurateResult:
    output = Location.parse(options.output)
    with opened_run(options.tables, options.run, options, [output]) as (source, options):
        lists = [] if options.exclude_images is None else read_image_lists(options.exclude_images)
        exclusions = ImageLists("--exclude-images", lists, options.match_images)
        curation = curation_from(options, source, exclusions.ids)
        with start_job(output, options, [source.folder], register=options.register) as job:
            from pope_spark.commands.curate.job import curate_run

            return curate_run(job, source, curation, exclusions, options.forget_removals)
