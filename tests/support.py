"""Helpers for tests that build."""

import csv
import json

import pyarrow as pa
from deltalake import write_deltalake

import pope_spark
from pope_spark.execution.file_context import FileExecutionContext
from pope_spark.files.location import Location
from pope_spark.rules.probes import Probe
from pope_spark.storage.tables import DETECTIONS
from pope_spark.storage.workspace import new_run_id, workspace_of


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def records_of(**images):
    """records_of(a="dog cat") is one image, a, with two objects."""
    return [{"image": image, "objects": names.split()} for image, names in images.items()]


def rows_of(folder, table, *columns, run=None):
    opened = pope_spark.open_run(folder, run)
    rows = opened.arrow(table, columns or None)
    if not (columns or opened.metadata.subsets) and "subset" in rows.column_names:
        assert rows["subset"].null_count == len(rows)
        rows = rows.drop_columns("subset")
    rows = rows.to_pylist()
    return sorted((tuple(row.values()) for row in rows), key=str)


def probes_of(folder):
    return sorted((Probe(*row) for row in rows_of(folder, "probes", *Probe._fields)), key=str)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def execution_in(folder, engine):
    workspace = workspace_of(Location.parse(folder), new_run_id())
    workspace.marker.create().close()
    return FileExecutionContext(engine, workspace.location, workspace.marker)


def boxed(image, **objects):
    """boxed("a", dog=[0, 2]) has a dog in two of five columns. Other boxes are four sides, and may add a crowd flag."""
    instances = [
        dict(zip(("object", "left", "top", "right", "bottom", "crowd"), (name, *box), strict=False))
        for name, boxes in objects.items()
        for box in ((each / 5, 0.4, each / 5 + 0.15, 0.6) if isinstance(each, int) else each for each in boxes)
    ]
    return {"image": image, "objects": list(objects), "instances": instances}


def write_detections(folder, scores):
    """`scores` maps each image to the score of each object, or to those of its instances."""
    rows = [
        {
            "image": image,
            "detections": [
                {"object": name, "score": score, "left": place / 5, "top": 0, "right": place / 5 + 0.1, "bottom": 1}
                for name, given in found.items()
                for place, score in enumerate(given if isinstance(given, list) else [given])
            ],
            "model": "made/up",
            "revision": "1",
        }
        for image, found in scores.items()
    ]
    write_deltalake(folder, pa.Table.from_pylist(rows, DETECTIONS.schema))
    return folder
