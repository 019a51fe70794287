"""The manifest, which ties an export's question numbers to the run and to the probes' columns."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest/manifest.json"
QUESTIONS_FILE = "manifest/questions.parquet"


def questions_writer(file: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    """Numbers that count upwards take almost no room as differences, and much time in a dictionary."""
    counters = [name for name in schema.names if name in ("question_id", "row")]
    return pq.ParquetWriter(
        file,
        schema,
        use_dictionary=[name for name in schema.names if name not in counters],
        column_encoding=dict.fromkeys(counters, "DELTA_BINARY_PACKED"),
        write_statistics=["question_id", "strategy"],
    )


def write_manifest(folder: Path, facts: Mapping[str, Any]) -> dict[str, Any]:
    """Write it last: `written` lists what the folder holds, which tells a later export what it may replace."""
    written = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    manifest = {"format_version": FORMAT_VERSION, **facts, "written": sorted({*written, MANIFEST_FILE})}
    (folder / MANIFEST_FILE).write_bytes(json.dumps(manifest, indent=2).encode() + b"\n")
    return manifest
