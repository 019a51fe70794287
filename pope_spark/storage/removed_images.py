"""The images that `remove` took out of a folder. Only hashes of their ids are stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.revisions import ImageSet
from pope_spark.storage.run import Run, backend_of, run_at
from pope_spark.storage.tables import REMOVED


def removed_images(run: Run) -> ImageSet:
    if not run.metadata.has_table(REMOVED):
        return ImageSet({})
    rows = run.arrow(REMOVED.name)
    matches = pc.unique(rows["match"]).to_pylist()
    return ImageSet(
        {match: np.unique(rows["hash"].filter(pc.equal(rows["match"], match)).to_numpy()) for match in matches}
    )


def removed_from_folder(run: Run) -> ImageSet:
    """Return the images that are removed from the run's folder by now. They hold for its earlier runs too."""
    return removed_images(run_at(backend_of(run)))


def as_table(images: ImageSet) -> pa.Table:
    parts = [
        pa.table({"hash": hashes, "match": pa.repeat(match, len(hashes))}) for match, hashes in images.hashes.items()
    ]
    return pa.concat_tables(parts)


def without_their_corrections(settings: Mapping[str, Any], images: ImageSet) -> dict[str, Any]:
    """Return stored settings without the corrections of these images, which would keep their ids on record."""
    kept = dict(settings)
    for name in settings.keys() & {"corrections", "claim_corrections"}:
        ids = pa.array([image for image, *_ in settings[name]], pa.string())
        is_gone = images.has(ids) | images.has(image_keys(ids, settings["match_images"]))
        kept[name] = [row for row, gone in zip(settings[name], is_gone, strict=True) if not gone]
    if not kept.get("claim_corrections"):  # it is stored only when it is not at its default
        kept.pop("claim_corrections", None)
    return kept
