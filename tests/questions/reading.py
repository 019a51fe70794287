import json

import pyarrow.parquet as pq


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_json_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def manifest_rows(folder):
    return pq.read_table(folder / "manifest" / "questions.parquet").to_pylist()


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
