"""`--num-images`: the images with the lowest random keys, found without sorting or collecting them all."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from pope_spark.arrays.ragged import Array
from pope_spark.arrays.spark_bridge import to_arrow
from pope_spark.errors import InputError
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.kernels.image_selection import RANDOM_KEYS, Selection, draw_random_keys
from pope_spark.kernels.splits import Splitter
from pope_spark.pipeline.vocabulary import Vocabulary
from pope_spark.rules.settings import Settings


def choose_images(
    rows: ArrowDataset,
    vocabulary: Vocabulary,
    settings: Settings,
    splitter: Splitter | None,
    chosen_earlier: Array | None = None,
) -> Selection:
    """Return the test by which kernels tell whether an image is to be probed.

    With `--num-images` it holds each subset's last chosen key. A histogram of the keys' top bits finds that key's bin.
    `chosen_earlier` are sorted image hashes that take the place of that choice.
    """
    selection = replace(
        Selection.of(settings), in_statistics=vocabulary.in_statistics, splitter=splitter, chosen_earlier=chosen_earlier
    )
    wanted = settings.num_images
    if wanted is None or chosen_earlier is not None:
        return selection
    keys = rows.map_batches(draw_random_keys, RANDOM_KEYS, name_index=vocabulary.name_index, selection=selection)
    binned = keys.to_spark().withColumn("bin", F.shiftright("random_key", 48))
    histogram = to_arrow(binned.groupBy("subset", "bin").count()).sort_by("bin")
    # A subset that has too few images keeps the highest key there is.
    last_keys, last_images = np.full(len(vocabulary.subsets), 2**63 - 1), [""] * len(vocabulary.subsets)
    last_bins = {}
    for number, subset in enumerate(vocabulary.subsets):
        own = histogram.filter(pc.equal(histogram["subset"], number))
        below = np.cumsum([0, *own["count"].to_numpy()])
        if below[-1] >= wanted:
            last_bin = int(np.searchsorted(below, wanted)) - 1
            last_bins[number] = own["bin"][last_bin].as_py(), int(wanted - below[last_bin])
        elif not subset.name or (subset.images and not subset.is_combination):
            absences = " and enough verified negatives" if settings.verified else ""
            within = f" of the subset {subset.name!r}" if subset.name else ""
            raise InputError(
                f"--num-images is {wanted:,}, but only {below[-1]:,} images{within} have "
                f"{settings.min_objects} objects "
                f"or more{absences}. Lower --num-images or --min-objects."
            )
    # Spark refuses an empty list, so this one has a cell that no image is in.
    cells = [last_bin * len(last_keys) + number for number, (last_bin, _) in last_bins.items()]
    undecided = to_arrow(binned.where((F.col("bin") * len(last_keys) + F.col("subset")).isin([2**40, *cells])))
    for number, (_, place) in last_bins.items():
        own = undecided.filter(pc.equal(undecided["subset"], number))
        last = own.sort_by([("random_key", "ascending"), ("image", "ascending")]).slice(place - 1, 1).to_pylist()[0]
        last_keys[number], last_images[number] = last["random_key"], last["image"]
    return replace(selection, last_chosen=(last_keys, pa.array(last_images)))
