"""The probes of a few images."""

from collections.abc import Sequence
from typing import Any

from pope_spark.arrays.parquet_filter import Where
from pope_spark.errors import InputError
from pope_spark.storage.run import Run, rows_where
from pope_spark.storage.tables import PROBES, SKIPPED


def probes_of_images(run: Run, images: Sequence[str], columns: Sequence[str], where: Where) -> list[dict[str, Any]]:
    """Return the images' probes that fit `where`, with `image` and `columns`. Refuse an image that has none."""
    probes: list[dict[str, Any]] = rows_where(
        run, PROBES.name, ["image", *columns], {"image": images, **where}
    ).to_pylist()
    found = {probe["image"] for probe in probes}
    for image in images:
        if image not in found:
            chosen = " and ".join(f"that `{column}`" for column in where)
            lack = f"no probes with {chosen}" if where else "no probes"
            raise InputError(f"The image {image!r} has {lack} in run {run.id}.{_cause(run, image, where)}")
    return probes


def _cause(run: Run, image: str, where: Where) -> str:
    if reasons := rows_where(run, SKIPPED.name, ["reason"], {"image": [image]})["reason"].to_pylist():
        return f" It was skipped: {reasons[0].replace('_', ' ')}."
    return "" if where else " Give an id as the column `image` of `probes` has it."
