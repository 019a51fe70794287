"""Converts between instances as the readers give them and the packed form in which they are staged.

In the staged column `boxes`, each instance is two 64-bit integers: its label code, and then its *packed box*. That
holds left, top, right and bottom in units of `GRID`, 15 bits each from the low end, and above them the flags `CROWD`
and `NO_BOX`. So a packed box below `CROWD` is one certain instance.
"""

import numpy as np
import pyarrow as pa

from pope_spark.arrays.ragged import Array, Ragged, list_lengths, list_of
from pope_spark.execution import counter_names
from pope_spark.execution.counters import TaskCounters
from pope_spark.kernels.hashes import combined
from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.kernels.label_codes import FIT, TOO_LONG, EncodedColumn, LabelEncoder
from pope_spark.rules.instances import GRID, SIDES

#: The sides are fractions of the image's width or height, or null. `crowd` marks whatever is not one certain instance.
INSTANCE = pa.struct({"object": pa.string(), **dict.fromkeys(SIDES, pa.float64()), "crowd": pa.bool_()})
INSTANCES = list_of(INSTANCE)

_BITS = 15
CROWD, NO_BOX = 1 << 4 * _BITS, 2 << 4 * _BITS


def instances_column(lengths: Array, names: pa.Array, sides: Array, is_crowd: Array) -> pa.Array:
    """Build an `INSTANCES` column from flat arrays. `lengths` has the number of instances in each row.

    `sides` has a row of four fractions for each instance, which are NaN if it has no box.
    """
    columns = [names, *(pa.array(side, from_pandas=True) for side in sides.T), pa.array(is_crowd)]
    return Ragged.from_lengths(lengths, sides).with_values(pa.StructArray.from_arrays(columns, fields=list(INSTANCE)))


def pack_boxes(instances: pa.StructArray) -> Array:
    """Return the packed box of each `INSTANCE`."""
    _, *sides, crowd = instances.flatten()
    fractions = np.stack([side.to_numpy(zero_copy_only=False) for side in sides])
    has_box = ~np.isnan(fractions).any(axis=0)
    boxes = np.where(has_box, 0, NO_BOX) | CROWD * crowd.fill_null(False).to_numpy(zero_copy_only=False)
    for number, side in enumerate(fractions):
        boxes |= np.rint(np.where(has_box, side, 0).clip(0, 1) * GRID).astype(np.int64) << number * _BITS
    return np.asarray(boxes)


def sides_of(boxes: Array) -> list[Array]:
    """Return the left, top, right and bottom sides of packed boxes, as four arrays in units of `GRID`."""
    return [boxes >> number * _BITS & 2**_BITS - 1 for number in range(4)]


def unpack_instances(names: pa.Array, boxes: Array) -> pa.StructArray:
    """Return an `INSTANCE` for each name and packed box."""
    sides = [pa.array(side / GRID, mask=boxes & NO_BOX != 0) for side in sides_of(boxes)]
    return pa.StructArray.from_arrays([names, *sides, pa.array(boxes & CROWD != 0)], fields=list(INSTANCE))


def stage_boxes(lists: pa.Array, images: pa.Array, encoder: LabelEncoder, counters: TaskCounters) -> EncodedColumn:
    """Encode a column of `INSTANCES`, and count the `INSTANCES_WITHOUT_BOX`."""
    instances = lists.flatten()
    codes = Ragged.from_lengths(list_lengths(lists), encoder.encode(instances.field("object"), FIT))
    is_named = codes.values > TOO_LONG
    codes, boxes = codes.where(is_named), pack_boxes(instances)[is_named]
    counters.add(counter_names.INSTANCES_WITHOUT_BOX, np.count_nonzero(boxes & (NO_BOX | CROWD) == NO_BOX))
    return EncodedColumn(
        Ragged(2 * codes.offsets, np.stack([codes.values, boxes], axis=1).ravel()),
        combined((image_hashes(images)[codes.rows] + codes.values).view(np.uint64), boxes.view(np.uint64)),
        usable=int(np.count_nonzero(boxes < NO_BOX)),
    )
