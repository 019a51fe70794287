"""Read the `--exclude-images` of an export, and compare it with those of the run's build and curation."""

from pope_spark.annotations.side_files.merging import source_name
from pope_spark.annotations.side_files.readers import read_image_lists
from pope_spark.commands.export.options import ExportOptions
from pope_spark.exports.exclusions import Exclusions
from pope_spark.storage.run import Run
from pope_spark.storage.stored_settings import digest


def exclusions_for(run: Run, options: ExportOptions) -> Exclusions:
    lists = read_image_lists(options.exclude_images)
    images = tuple(sorted({image for _, ids in lists for image in ids}))
    earlier_digests = run.metadata.exclusion_digests.values()
    return Exclusions(
        source_name(options.exclude_images, "--exclude-images"),
        images,
        options.match_images,
        lists=lists,
        build_had_lists=bool(earlier_digests),
        build_had_same=digest(images) in earlier_digests,
    )
