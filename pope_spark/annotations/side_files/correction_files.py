"""Read what `--corrections` holds besides its labels: each file's size, and the labels that a review began with."""

from collections import Counter
from typing import Any

from pope_spark.annotations.side_files.merging import source_name, table_sources
from pope_spark.annotations.side_files.readers import read_correction_rows


def count_correction_rows(given: Any, template: str, limit: int, label_field: str | None = None) -> dict[str, int]:
    """Return the number of rows of each file, by its path. Rows in memory are counted under "--corrections"."""
    counts: Counter[str] = Counter()
    for source in table_sources(given):
        rows = read_correction_rows(source, template, limit, label_field)
        counts[source_name(source, "--corrections")] += sum(1 for _ in rows)
    return dict(counts)
