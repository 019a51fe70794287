"""Read from the annotations which objects each captioned image has, and which it certainly lacks."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.kernels.image_ids import image_keys
from pope_spark.rules.labels import Image, merge_records, resolve_labels
from pope_spark.rules.names import name_key
from pope_spark.rules.panoptic import leftover_links
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.rules.vocabulary import shown_spellings
from pope_spark.scoring.shared_stems import refuse_shared_stems

_LISTS = ("objects", "unfit", "absent", "unknown")


@dataclass(frozen=True)
class Annotations:
    #: The records of each captioned image that has any, by image key.
    records: dict[str, list[dict[str, Any]]]
    #: The spelling of every object of the annotations and the hierarchy, by name key.
    names: dict[str, str]
    taxonomy: Taxonomy
    #: The number of all images, and of those with an object that is verified absent.
    images: int
    images_with_absences: int
    #: An image id as the annotations spell it, for a message.
    example: str | None

    def labels(self, image: str, also_present: Iterable[str] = ()) -> Image:
        records = [*self.records[image], {"image": image, "objects": list(also_present)}]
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
    records: dict[str, list[dict[str, Any]]] = defaultdict(list)
    uses: dict[str, int] = defaultdict(int)
    spelled: set[str] = set()
    hashes, hashes_with_absences, example = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], None
    for batch in filter(len, batches):
        example = example or batch["image"][0].as_py()
        for column in _LISTS:
            for each in pc.value_counts(batch[column].flatten().drop_null()).to_pylist():
                uses[each["values"]] += each["counts"]
        hashes.append(image_hashes(batch["image"]))  # an image may have several records
        hashes_with_absences.append(hashes[-1][np.asarray(pc.list_value_length(batch["absent"]).fill_null(0)) > 0])
        keys = image_keys(batch["image"], match_images)
        is_wanted = pc.is_in(keys, wanted)
        spelled.update(batch["image"].filter(is_wanted).to_pylist())
        for record in batch.select(list(_LISTS)).append_column("image", keys).filter(is_wanted).to_pylist():
            records[record["image"]].append(record)
    refuse_shared_stems(spelled, match_images, records, "--annotations")

    taxonomy = Taxonomy(synonyms, hierarchy, leftover_links(uses))
    taxonomy.link(uses, wordnet=None)
    spellings = dict.fromkeys(taxonomy.spellings.values(), 0)
    for name in filter(name_key, uses):
        spellings[taxonomy.spelling(name)] = spellings.get(taxonomy.spelling(name), 0) + uses[name]
    count, with_absences = (len(np.unique(np.concatenate(each))) for each in (hashes, hashes_with_absences))
    return Annotations(dict(records), shown_spellings(spellings), taxonomy, count, with_absences, example)
