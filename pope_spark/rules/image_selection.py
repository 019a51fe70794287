"""Which images get probes, and why the others do not."""

from pope_spark.errors import InputError
from pope_spark.rules.draws import Purpose, draw
from pope_spark.rules.labels import Image
from pope_spark.rules.settings import Settings

#: The reasons for skipping an image, as they are stored and reported.
TOO_FEW_OBJECTS, TOO_FEW_NEGATIVES, BAD_ROW = "too_few_objects", "too_few_negatives", "bad_row"


def skip_reason(image: Image, settings: Settings) -> str | None:
    """Return the reason why the classic strategies skip this image, or None if it qualifies."""
    if len(image.askable) < settings.min_objects:
        return TOO_FEW_OBJECTS
    if settings.verified and len(image.absent) < min(settings.pairs_per_image, len(image.askable)):
        return TOO_FEW_NEGATIVES
    return None


def choose_images(images: list[Image], settings: Settings) -> list[Image]:
    """Return a seeded sample of `settings.num_images` images, or all of them, in the order of their draws.

    The subset of a combination of values gives the images that it has, even if they are fewer.
    """
    if settings.num_images and not settings.has_subsets and len(images) < settings.num_images:
        raise InputError(f"{settings.num_images} images are wanted, and only {len(images)} qualify.")
    shuffled = sorted(images, key=lambda image: (draw(settings.seed, image.id, Purpose.CHOOSE_IMAGE), image.id))
    return shuffled[: settings.num_images]
