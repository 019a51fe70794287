"""Read from the annotations which objects each captioned image has, and which it certainly lacks."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.kernels.image_ids import image_keys
from pope_spark.rules.labels import Image, merge_records, resolve_labels
from pope_spark.rules.names import WHITE_SPACE, name_key
from pope_spark.rules.panoptic import leftover_links
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.rules.vocabulary import shown_spellings

_LISTS = ("objects", "unfit", "absent")


@dataclass(frozen=True)
class Annotations:
    #: The records of each captioned image that has any, by image key.
    records: dict[str, list[dict[str, object]]]
    #: The spelling of every object of the annotations and the hierarchy, by name key.
    names: dict[str, str]
    taxonomy: Taxonomy
    #: Whether any image has an object that is verified absent.
    has_absences: bool
    #: An image id as the annotations spell it, for a message.
    example: str | None

    def labels(self, image: str, also_present: Iterable[str] = ()) -> Image:
        records: list[dict[str, object]] = [*self.records[image], {"image": image, "objects": list(also_present)}]
        return resolve_labels(image, merge_records(records)[image], {}, self.taxonomy)


def read_annotations(
    batches: Iterable[pa.RecordBatch],
    images: Collection[str],
    match_images: str,
    synonyms: Mapping[str, str],
    hierarchy: Iterable[tuple[str, str]],
) -> Annotations:
    """Stream the annotations. Keep the records whose image keys are in `images`, and every record's object names."""
    wanted = pa.array(list(images), pa.string())
    records: dict[str, list[dict[str, object]]] = defaultdict(list)
    uses: dict[str, int] = defaultdict(int)
    has_absences, example = False, None
    for batch in filter(len, batches):
        example = example or batch["image"][0].as_py()
        for column in _LISTS:
            for each in pc.value_counts(batch[column].flatten().drop_null()).to_pylist():
                uses[each["values"]] += each["counts"]
        has_absences = has_absences or len(batch["absent"].flatten()) > 0
        keys = image_keys(pc.utf8_trim(batch["image"], WHITE_SPACE), match_images)
        keyed = batch.select(list(_LISTS)).append_column("image", keys)
        for record in keyed.filter(pc.is_in(keys, wanted)).to_pylist():
            records[record["image"]].append(record)

    taxonomy = Taxonomy(synonyms, hierarchy, leftover_links(uses))
    spellings = dict.fromkeys(taxonomy.spellings.values(), 0)
    for name in filter(name_key, uses):
        spellings[taxonomy.spelling(name)] = spellings.get(taxonomy.spelling(name), 0) + uses[name]
    return Annotations(dict(records), shown_spellings(spellings), taxonomy, has_absences, example)
