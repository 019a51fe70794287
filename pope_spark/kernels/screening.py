"""The fast first pass of `verify`, which finds the images whose probes may be wrong.

`probe_assertions` and `label_assertions` encode what the probes and the annotations say about each image as integers,
called assertions. These are repartitioned by `hash`, and `flag_images` compares them. It may flag a correct image,
since exact queries then check the flagged images, but it must not miss a wrong one. It uses none of the code that picks
objects, so a fault there cannot hide itself.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, batch_of
from pope_spark.arrays.ragged import Array, Ragged, is_among, list_of
from pope_spark.execution.counters import with_counters
from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.kernels.labels import read_images
from pope_spark.kernels.name_index import NameIndex
from pope_spark.kernels.texts import digest_probes
from pope_spark.registry import ABOUT_CLAIMS, MATCHING, PER_IMAGE
from pope_spark.rules.names import name_key

#: Some assertions about the image with this id hash. From its high bits to its low ones, an assertion holds a kind (3
#: bits), a strategy (4), a slot (24) and an object id (32).
ASSERTIONS = with_counters(hash=pa.int64(), assertions=list_of(pa.int64()))
FLAGGED_IMAGES = pa.schema({"hash": pa.int64()})
#: The kinds of assertion that a probe makes: its label, or that it is malformed.
_NO, _YES, _MALFORMED = 0, 1, 2
#: The kinds that the annotations make: the object is askable; it is absent (if negatives are verified) or barred (if
#: they are not); the image is annotated.
_ASKABLE, _DECIDES_NO, _ANNOTATED = 3, 4, 5
_NO_SLOT = 2**24 - 1
#: The strategies that have slots get the lowest numbers.
_STRATEGY_NUMBERS = {name: number for number, name in enumerate((*PER_IMAGE, *MATCHING))}


def probe_assertions(batches: Batches, objects: Mapping[str, int]) -> Iterator[pa.RecordBatch]:
    """Read probes, yield their `ASSERTIONS`, and count their `PROBE_DIGEST`. `objects` maps name keys to ids."""
    numbers: dict[str, int] = {}
    for batch in filter(len, batches):
        for digest in digest_probes([batch]):
            yield batch_of(ASSERTIONS, dict(zip(digest.schema.names, digest.columns, strict=True)))
        # Their strategy checks these itself.
        has_claim = pc.is_in(batch["strategy"], pa.array(ABOUT_CLAIMS))
        if has_claim.true_count:
            batch = batch.filter(pc.invert(has_claim))
        if not len(batch):
            continue
        names = batch["object"].dictionary_encode()
        for name in set(names.dictionary.to_pylist()) - numbers.keys():
            numbers[name] = objects.get(name_key(name), -1)
        asked, kinds = _numbered(names, numbers), _numbered(batch["label"], {"no": _NO, "yes": _YES})
        strategies = _numbered(batch["strategy"], _STRATEGY_NUMBERS)
        slots = batch["slot"].fill_null(_NO_SLOT).to_numpy().astype(np.int64)
        lacks_slot = (slots == _NO_SLOT) & (strategies < len(PER_IMAGE))
        is_malformed = (np.minimum.reduce([asked, kinds, strategies, slots]) < 0) | (slots > _NO_SLOT) | lacks_slot
        assertions = np.where(is_malformed, _MALFORMED << 60, kinds << 60 | strategies << 56 | slots << 32 | asked)
        hashes = image_hashes(batch["image"])
        starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
        yield _assertions(hashes[starts], Ragged(np.append(starts, len(assertions)), assertions))


def label_assertions(batches: Batches, name_index: NameIndex, verified: bool) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield the `ASSERTIONS` that the labels of each good image make."""
    for batch in read_images(batches, name_index):
        images = batch.where(~batch.is_bad)
        hashes = images.hashes.view(np.int64)
        is_annotated = verified | ~images.is_blank
        one_per_image = Ragged.from_lengths(is_annotated.astype(int), np.zeros(np.count_nonzero(is_annotated), int))
        deciding = images.absent if verified else images.barred
        for kind, objects in ((_ASKABLE, images.askable), (_DECIDES_NO, deciding), (_ANNOTATED, one_per_image)):
            yield _assertions(hashes, Ragged(objects.offsets, objects.values.astype(np.int64) | kind << 60))


def flag_images(batches: Batches, verified: bool) -> Iterator[pa.RecordBatch]:
    """Read `ASSERTIONS`, and yield the `FLAGGED_IMAGES`. A task holds all assertions about its images."""
    held = [(batch["hash"].to_numpy(), Ragged.from_arrow(batch["assertions"])) for batch in batches]
    if not held:
        return
    # The keys below hold an image's number from bit 36 up, a strategy from bit 32, and an object or a slot beneath.
    hashes, owners = np.unique(np.concatenate([each for each, _ in held]), return_inverse=True)
    images = np.repeat(owners, np.concatenate([each.lengths for _, each in held])) << 36
    assertions = np.concatenate([each.values for _, each in held])
    del held
    kinds, object_keys = (assertions >> 60).astype(np.int8), images | assertions & 2**32 - 1
    yes, no, askable, deciding = (np.sort(object_keys[kinds == kind]) for kind in (_YES, _NO, _ASKABLE, _DECIDES_NO))
    is_annotated = np.zeros(len(hashes), bool)
    is_annotated[images[kinds == _ANNOTATED] >> 36] = True

    is_probe = kinds <= _YES
    probes, strategies = assertions[is_probe], assertions[is_probe] >> 56 & 15
    questions = np.sort(object_keys[is_probe] | strategies << 32)
    slot_keys = images[is_probe] | strategies << 32 | (probes >> 32 & _NO_SLOT) << 1 | probes >> 60
    slot_keys = np.sort(slot_keys[strategies < len(PER_IMAGE)])
    # After sorting, a complete slot is a "no" (an even key) that is followed by its "yes".
    is_whole = np.zeros(len(slot_keys) + 1, bool)
    is_whole[1:-1] = (slot_keys[:-1] & 1 == 0) & (slot_keys[1:] == slot_keys[:-1] + 1)
    wrong_yes = yes[~is_among(yes, askable)]
    wrong_no = no[(is_among(no, deciding) != verified) | ~is_annotated[no >> 36]]
    repeated = questions[1:][questions[1:] == questions[:-1]]
    unpaired = slot_keys[~(is_whole[1:] | is_whole[:-1])]
    malformed = images[kinds == _MALFORMED]
    faults = [wrong_yes, wrong_no, repeated, unpaired, malformed]
    yield batch_of(FLAGGED_IMAGES, {"hash": hashes[np.unique(np.concatenate(faults) >> 36)]})


def _assertions(hashes: Array, assertions: Ragged) -> pa.RecordBatch:
    return batch_of(ASSERTIONS, {"hash": hashes, "assertions": assertions.to_arrow(pa.int64())})


def _numbered(texts: pa.Array, numbers: Mapping[str, int]) -> Array:
    """Return the number of each text, or -1 for a null or a text that `numbers` lacks."""
    encoded = texts.dictionary_encode()
    known = np.array([*(numbers.get(text, -1) for text in encoded.dictionary.to_pylist()), -1], np.int64)
    return np.asarray(known[encoded.indices.fill_null(len(known) - 1).to_numpy()])
