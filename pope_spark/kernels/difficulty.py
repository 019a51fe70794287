"""`context_score` and `area` of `rules/difficulty.py` on arrays.

The kernels score *scenes*: rows with an image's `hash`, its `present` objects, and the objects `asked` about it. The
list `present` gives way to `scores`, which has a value for each asked object. Other columns pass through.

With a small vocabulary every task holds all terms of the score, and `score_scenes` is the only step. Otherwise:

1. `route_questions` and `route_chunks` send each question, and the co-occurrence counts of its object, to one task.
2. `score_questions` scores them there, and the scores are repartitioned by `hash` with the scenes.
3. `attach_scores` puts each score in its place.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, batch_of, regrouped, spans
from pope_spark.arrays.ragged import Array, Ragged, is_among, list_of
from pope_spark.kernels.boxes import CROWD, sides_of
from pope_spark.kernels.hashes import unsigned
from pope_spark.kernels.instances import staged_instances
from pope_spark.kernels.labels import Images, read_images
from pope_spark.kernels.name_index import NameIndex
from pope_spark.registry import BOXES
from pope_spark.rules.difficulty import LOG_UNIT, ROUNDING_UNITS, log_units
from pope_spark.rules.instances import GRID

IDS, FLOATS = list_of(pa.int32()), list_of(pa.float64())
#: The columns that `--difficulty` adds to a probe.
DIFFICULTY = pa.schema(dict.fromkeys(("context_score", "area"), pa.float64()))
#: An image's present objects, and the area of each, which is NaN if it has no box.
OBJECT_AREAS = pa.schema({"hash": pa.int64(), "present": IDS, "areas": FLOATS})
#: Either a question about `object`, with its image's `hash` and `objects`, or a chunk of the `objects` that occur with
#: `object`, with their `counts`.
ROUTED = pa.schema(
    {"task": pa.int64(), "object": pa.int32(), "hash": pa.int64(), "objects": IDS, "counts": list_of(pa.int64())}
)
SCORES = pa.schema({"hash": pa.int64(), "scored_object": pa.int32(), "score": pa.float64()})

#: The cells of the dense matrix in which `score_questions` looks up counts. It should stay in the processor's cache.
_SLAB_CELLS = 250_000
#: The terms that are computed at once.
_SLAB_TERMS = 100_000
#: This is more than any logarithm, so subtracting it makes a term negative.
_NEVER = 2**50


@dataclass(frozen=True)
class Logarithms:
    """The parts of a term that do not depend on the pair, in `LOG_UNIT`s."""

    #: ln N of each object's subset.
    images: Array
    #: ln n, by object id. It is `_NEVER` for an object that the statistics lack.
    objects: Array

    @classmethod
    def of(cls, images: Array, frequencies: Array) -> "Logarithms":
        return cls(_logs(np.maximum(images, 1)), np.where(frequencies > 0, _logs(np.maximum(frequencies, 1)), _NEVER))

    def terms(self, asked: Array, others: Array, together: Array) -> Array:
        """Return the score's term for each two objects, given ln(n(a, o) + 1) as `together`. The arrays broadcast."""
        units = together + (self.images[asked] - self.objects[asked]) - self.objects[others]
        return np.asarray(units * ((units > ROUNDING_UNITS) & (asked != others)))


@dataclass(frozen=True)
class TaskPlan:
    """Which tasks score the questions about each object.

    The objects' work is laid end to end and cut into tasks, so a common object is spread over several.
    """

    #: Object i has the work from `starts[i]` to just before `starts[i + 1]`. One that is never asked about has none.
    starts: Array
    work_per_task: int


def largest_areas(images: Images, name_index: NameIndex) -> Array:
    """Return, for each value of `images.present`, its largest box as a fraction of the image, or NaN."""
    present = images.present
    largest = np.full(len(present.values), -1)
    if BOXES in images.staged.schema.names:
        objects, boxes = staged_instances(images.staged, name_index)
        keys = objects.rows * present.width + objects.values
        counted = (boxes < CROWD) & (objects.values < present.width) & is_among(keys, present.keys)
        left, top, right, bottom = sides_of(boxes[counted])
        np.maximum.at(largest, np.searchsorted(present.keys, keys[counted]), (right - left) * (bottom - top))
    return np.where(largest < 0, np.nan, largest / GRID**2)


def areas_of(present: Ragged, areas: Array, rows: Array, objects: Array) -> Array:
    """Look up objects in the result of `largest_areas`. One that its image lacks gets NaN."""
    keys = rows * present.width + objects
    places = np.where(is_among(keys, present.keys), np.searchsorted(present.keys, keys), -1)
    return np.asarray(np.append(areas, np.nan)[places])


def list_object_areas(batches: Batches, name_index: NameIndex) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield the `OBJECT_AREAS` of each good image."""
    for batch in read_images(batches, name_index):
        images = batch.where(~batch.is_bad)
        lists = {
            "present": images.present.to_arrow(pa.int32()),
            "areas": images.present.with_values(pa.array(largest_areas(images, name_index))),
        }
        yield batch_of(OBJECT_AREAS, {"hash": images.staged["hash"], **lists})


def attach_objects(batches: Batches, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
    """Read probes with an `object` id, mixed with `OBJECT_AREAS`, and yield each probe as a scene with its `area`.

    A task must get all the rows of its hashes, and holds them in memory. `size` is the number of objects.
    """
    probes, images = _separated(batches, "present")
    if probes and images:
        rows = pc.index_in(probes["hash"], images["hash"]).to_numpy().astype(np.int64)
        objects, areas = probes["object"].to_numpy(), images["areas"].flatten().to_numpy()
        columns = {
            "present": images["present"].take(rows),
            "asked": Ragged(np.arange(len(probes) + 1), objects).to_arrow(pa.int32()),
            "area": pa.array(
                areas_of(Ragged.from_arrow(images["present"], size), areas, rows, objects), from_pandas=True
            ),
        }
        yield batch_of(schema, {name: probes[name] for name in schema.names if name not in columns} | columns)


def all_terms(chunks: pa.Table, logarithms: Logarithms) -> Array:
    """Return the matrix of the score's terms, by asked and by other object, from all `pairs.CHUNKS`."""
    ids = np.arange(len(logarithms.objects))
    together = np.zeros((len(ids), len(ids)), np.int64)
    for batch in chunks.to_batches():
        partners, counts = Ragged.from_arrow(batch["objects"]), batch["counts"].flatten().to_numpy()
        together[batch["anchor"].to_numpy()[partners.rows], partners.values] = _logs(counts + 1)
    return logarithms.terms(ids[:, None], ids, together)


def score_scenes(batches: Batches, terms: Array) -> Iterator[pa.RecordBatch]:
    """Read scenes, and yield them with their scores. `terms` is the result of `all_terms`."""
    for batch in regrouped(batches):
        present, asked = Ragged.from_arrow(batch["present"]), Ragged.from_arrow(batch["asked"])
        units = np.zeros(len(asked.values), np.int64)
        for span in spans(present.lengths[asked.rows], _SLAB_TERMS):
            others = present.take(asked.rows[span])
            cells = np.repeat(asked.values[span] * len(terms), others.lengths) + others.values
            units[span] = others.sums(terms.take(cells))
        yield batch.drop_columns("present").append_column("scores", asked.with_values(pa.array(units * LOG_UNIT)))


def route_questions(batches: Batches, plan: TaskPlan) -> Iterator[pa.RecordBatch]:
    """Read scenes, and yield a `ROUTED` row for each distinct object that a scene asks about."""
    work = np.diff(plan.starts).astype(np.uint64)
    for batch in regrouped(batches, scale=1 / 2):
        asked = Ragged.from_arrow(batch["asked"], len(work)).sorted_sets()
        places = (unsigned(batch["hash"])[asked.rows] % work[asked.values]).view(np.int64)
        columns = {
            "task": (plan.starts[asked.values] + places) // plan.work_per_task,
            "object": asked.values,
            "hash": batch["hash"].take(asked.rows),
            "objects": batch["present"].take(asked.rows),
        }
        yield batch_of(ROUTED, columns)


def route_chunks(batches: Batches, plan: TaskPlan) -> Iterator[pa.RecordBatch]:
    """Read `pairs.CHUNKS`, and yield each as a `ROUTED` row for every task that scores its anchor."""
    firsts, lasts = plan.starts[:-1] // plan.work_per_task, (plan.starts[1:] - 1) // plan.work_per_task
    task_counts = np.where(np.diff(plan.starts) > 0, lasts - firsts + 1, 0)
    for batch in batches:
        anchors = batch["anchor"].to_numpy()
        copies = Ragged.from_lengths(task_counts[anchors], np.repeat(anchors, task_counts[anchors]))
        lists = {name: batch[name].take(copies.rows) for name in ("objects", "counts")}
        yield batch_of(ROUTED, {"task": firsts[copies.values] + copies.positions, "object": copies.values, **lists})


def score_questions(batches: Batches, logarithms: Logarithms) -> Iterator[pa.RecordBatch]:
    """Read `ROUTED` rows, and yield the `SCORES` of the questions. A task holds all its rows in memory."""
    questions, chunks = _separated(batches, "counts")
    if not questions:
        return
    chunks = chunks or questions[:0]
    size = len(logarithms.objects)
    asked, anchors = questions["object"].to_numpy(), chunks["object"].to_numpy()
    present, partners = Ragged.from_arrow(questions["objects"]), Ragged.from_arrow(chunks["objects"])
    together = Ragged(partners.offsets, _logs(chunks["counts"].flatten().to_numpy() + 1))

    # A few objects at a time, spread their counts over the rows of a dense matrix, and look them up there.
    slab_rows = max(1, _SLAB_CELLS // size)
    slab = np.zeros(slab_rows * size, np.int64)
    row_starts = np.arange(size) % slab_rows * size
    questions_by_slab, chunks_by_slab = (
        Ragged.from_rows(slabs, np.argsort(slabs), size) for slabs in (asked // slab_rows, anchors // slab_rows)
    )
    units = np.zeros(len(questions), np.int64)
    for number in np.flatnonzero(questions_by_slab.lengths):
        its_questions, its_chunks = (
            each.values[each.offsets[number] : each.offsets[number + 1]] for each in (questions_by_slab, chunks_by_slab)
        )
        known = partners.take(its_chunks)
        filled = np.repeat(row_starts[anchors[its_chunks]], known.lengths) + known.values
        slab[filled] = together.take(its_chunks).values
        for span in spans(present.lengths[its_questions], _SLAB_TERMS):
            rows = its_questions[span]
            others = present.take(rows)
            objects = np.repeat(asked[rows], others.lengths)
            found = slab.take(row_starts.take(objects) + others.values)
            units[rows] = others.sums(logarithms.terms(objects, others.values, found))
        slab[filled] = 0
    yield batch_of(SCORES, {"hash": questions["hash"], "scored_object": asked, "score": units * LOG_UNIT})


def attach_scores(batches: Batches, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
    """Read scenes mixed with `SCORES`, and yield the scenes with their scores, in `schema`.

    A task must get all the rows of its hashes, and holds them in memory. `size` is the number of objects.
    """
    scenes, scores = _separated(batches, "score")
    if scenes and scores:
        hashes = scenes["hash"].unique()
        scene_keys, score_keys = (
            pc.index_in(each["hash"], hashes).to_numpy().astype(np.int64) * size for each in (scenes, scores)
        )
        asked = Ragged.from_arrow(scenes["asked"])
        score_keys += scores["scored_object"].to_numpy()
        order = np.argsort(score_keys)
        places = order[np.searchsorted(score_keys[order], scene_keys[asked.rows] + asked.values)]
        columns = {name: scenes[name] for name in schema.names if name != "scores"}
        yield batch_of(schema, columns | {"scores": asked.with_values(scores["score"].take(places))})


def write_difficulty(batches: Batches, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Read scored scenes that each ask one question, and yield them in `schema`, with that `context_score`."""
    for batch in batches:
        columns = {name: batch[name] for name in schema.names if name != "context_score"}
        yield batch_of(schema, columns | {"context_score": batch["scores"].flatten()})


def _separated(batches: Batches, column: str) -> tuple[pa.RecordBatch | None, pa.RecordBatch | None]:
    """Return the rows in which `column` is null, and the others, each as one batch or as None if there are none."""
    sides: tuple[list[pa.RecordBatch], list[pa.RecordBatch]] = [], []
    for batch in filter(len, batches):
        if batch[column].null_count in (0, len(batch)):
            sides[not batch[column].null_count].append(batch)
        else:
            sides[0].append(batch.filter(batch[column].is_null()))
            sides[1].append(batch.filter(batch[column].is_valid()))
    nulls, others = (pa.concat_batches(side) if side else None for side in sides)
    return nulls, others


def _logs(counts: Array) -> Array:
    """Return `log_units` of each count. NumPy's logarithm differs between processors, so it is not used."""
    encoded = pa.array(counts).dictionary_encode()
    known = np.array([log_units(count) for count in encoded.dictionary.to_pylist()], np.int64)
    return np.asarray(known.take(encoded.indices.to_numpy()))
