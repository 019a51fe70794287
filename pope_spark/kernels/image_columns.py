"""The columns of `probes` that describe the image: its split, its subset, and the user's own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from pope_spark.arrays.batches import Batches, batch_of
from pope_spark.arrays.ragged import Array
from pope_spark.kernels.splits import Splitter
from pope_spark.kernels.staged_columns import KEPT
from pope_spark.kernels.value_columns import PartIndex

#: The struct in which these columns travel with an image, so that the user's names meet none of ours.
DESCRIPTION = "description"


@dataclass(frozen=True)
class ImageColumns:
    splitter: Splitter | None
    subsets: PartIndex | None
    subset_names: Sequence[str]
    kept: pa.Schema

    @property
    def fields(self) -> list[pa.Field]:
        ours = [name for name, is_filled in (("split", self.splitter), ("subset", self.subsets)) if is_filled]
        return [*(pa.field(name, pa.string()) for name in ours), *self.kept]

    def of(self, staged: pa.RecordBatch) -> pa.StructArray:
        """Return the `fields` of each staged image."""
        columns = [pa.array(self.splitter.names).take(self.splitter.numbers(staged))] if self.splitter else []
        columns += [pa.array(self.subset_names).take(self.subsets.numbers(staged))] if self.subsets else []
        columns += staged[KEPT].flatten() if self.kept.names else []
        typed = [column.cast(item.type) for column, item in zip(columns, self.fields, strict=True)]
        return pa.StructArray.from_arrays(typed, fields=self.fields)


def describe_images(batches: Batches, columns: ImageColumns) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield each one's `image` and the `fields` of `columns`."""
    schema = pa.schema([("image", pa.string()), *columns.fields])
    for batch in batches:
        yield batch_of(schema, dict(zip(schema.names, [batch["image"], *columns.of(batch).flatten()], strict=True)))


def repeated(descriptions: pa.StructArray, rows: Array) -> dict[str, pa.Array]:
    """Return the columns for the probes of these rows. Text stays dictionary-encoded."""
    columns = zip(descriptions.type, descriptions.flatten(), strict=True)
    return {
        item.name: (column.dictionary_encode() if item.type == pa.string() else column).take(rows)
        for item, column in columns
    }
