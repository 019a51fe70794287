"""Apply `--exclude-images` to a stored run, as `export` and `curate` do."""

from pope_spark.kernels.revisions import ImageSet
from pope_spark.pipeline.image_lists import FoundImages, ImageLists
from pope_spark.rules.names import matching_advice
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.stored_settings import digest


def images_to_exclude(lists: ImageLists, found: FoundImages, record: RunRecord) -> ImageSet:
    """Check what `lists` found among the probes of the run `record`, and return those images.

    The lists need not match if the run was made with the same ones, since it then lacks their images already.
    """
    earlier, advice = record.exclusion_digests.values(), matching_advice(lists.match)
    if earlier:
        remedy = f"The build left out other lists: give exactly those, or {advice.lower()}"
    else:
        remedy = f"{advice} If the run has none of these images, leave {lists.flag} out."
    lists.check(found, f"the probes of run {record.run_id}", remedy, may_match_nothing=digest(lists.ids) in earlier)
    # These ids are the run's own, so later passes need not turn each id into its key.
    return ImageSet.of(found.ids, "exact")
