"""What a catalog shows of each table and column."""

import pyarrow as pa

from pope_spark.storage.tables import Table

#: The key "" is the table's own.
COMMENTS = {
    "frequencies": {"": "An object, and how many images hold it", "rank": "By image_count, from 1"},
    "cooccurrence": {
        "": "An ordered pair of objects that occur together",
        "anchor": "The first object",
        "image_count": "How many images hold both",
        "rank": "By image_count within the anchor, from 1",
    },
    "probes": {
        "": "A yes/no question about an image",
        "strategy": "How the question was chosen",
        "slot": "The pair within the image, from 0",
        "label": "The right answer: yes or no",
        "question": "The text to ask",
        "anchor": "The positive of the slot, or the other object of a position",
        "fallback": "Whether the strategy had to settle for less",
        "pair": "The pair or matched group within the object, from 0",
        "context": "The strongest clue that both images of a pair hold",
        "claim": "The count or position that is asked about",
        "split": "The split that the image belongs to",
        "context_score": "How strongly the other objects of the image suggest this one",
        "area": "The largest box of the object, as a fraction of the image",
        "template": "The phrasing that a curated question was given",
    },
    "annotations": {
        "": "An image, with its normalised annotations",
        "objects": "What is present, and fit to ask about",
        "unfit": "What is present, and not to be asked about",
        "absent": "What is verified absent",
        "unknown_objects": "What may be present, and is never asked about",
        "instances": "Each instance, with its sides as fractions of the image",
    },
    "detections": {
        "": "An image, with what a detector found in it",
        "width": "Of the upright image, in pixels",
        "height": "Of the upright image, in pixels",
        "detections": "Each with its score, and its sides as fractions of the image",
        "model": "The detector",
        "revision": "Its commit, or a hash of its files",
    },
    "skipped": {"": "An image without classic probes", "reason": "Why it has none"},
    "removed": {"": "An image that was removed", "hash": "xxhash64 of the key of its id", "match": "How ids are keyed"},
    "runs": {
        "": "A finished run. Only the table versions that it names belong together",
        "run_id": "The id of the run",
        "number": "Its place in the order of runs, from 1",
        "finished_at": "When it was recorded",
        "command": "What made it",
        "engine": "spark or sail",
        "package_version": "The version of pope-spark",
        "format_version": "The version of the stored format",
        "settings": "JSON: the options that decide the rows",
        "input": "JSON: the sources, and how they were read",
        "counts": "JSON: the closing summary",
        "statistics": "JSON: which statistics were used",
        "input_fingerprint": "A hash of the labels",
        "probes_fingerprint": "A hash of the probes",
        "batches": "The batches in probes, and a hash for each removal",
        "table_versions": "The Delta version of each table",
    },
}


SHARED_COMMENTS = {
    "image": "The id of the image",
    "object": "The name of the object",
    "image_count": "How many images hold it",
    "subset": "The images that were counted and sampled together",
    "batch": "A hash of the input and the settings that gave this row",
}


def commented_schema(table: Table) -> pa.Schema:
    """Return the table's schema with the comments where Delta keeps them, so that `--register` need not add them."""
    comments = SHARED_COMMENTS | COMMENTS.get(table.name, {})
    return pa.schema(
        each.with_metadata({"comment": comments[each.name]}) if each.name in comments else each for each in table.schema
    )
