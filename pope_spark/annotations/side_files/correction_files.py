"""Read what `--corrections` holds besides its labels: each file's size, and the labels that a review began with."""

from collections import Counter
from typing import Any

from pope_spark.annotations.records import id_text, reading
from pope_spark.annotations.side_files.merging import source_name, table_sources
from pope_spark.annotations.side_files.readers import read_correction_rows
from pope_spark.files.location import is_path
from pope_spark.files.rows.memory_rows import is_table, memory_rows
from pope_spark.files.rows.table import ReadHints, shown
from pope_spark.questions.question_files import LABELS, QUESTION_HEADERS, normalise_label, question_sources
from pope_spark.rules.corrections import QuestionKey, question_key

#: The column in which the review page saves the label that a question had before any correction.
_ORIGINAL_LABEL = "was"


def count_correction_rows(given: Any, template: str, limit: int, label_field: str | None = None) -> dict[str, int]:
    """Return the number of rows of each file, by its path. Rows in memory are counted under "--corrections"."""
    counts: Counter[str] = Counter()
    for source in table_sources(given):
        rows = read_correction_rows(source, template, limit, label_field)
        counts[source_name(source, "--corrections")] += sum(1 for _ in rows)
    return dict(counts)


def read_original_labels(given: Any, match: str, limit: int) -> dict[QuestionKey, str]:
    """Return the label before any correction, for the rows that record it. `match` is the value of `--match-images`."""
    hints = ReadHints(QUESTION_HEADERS, limit, default_columns=("image", "object", "label"))
    tables = []
    for source in table_sources(given):
        if is_path(source):
            tables += [rows for rows, _ in question_sources(source, "--corrections", hints).tables]
        elif is_table(source) or isinstance(source, list):
            tables.append(memory_rows(source, "--corrections", hints))
    labels: dict[QuestionKey, str] = {}
    for rows in tables:
        fields = {
            name: path for name in ("image", "object", "anchor", "claim", _ORIGINAL_LABEL) if (path := rows.find(name))
        }
        if not fields.keys() >= {"image", "object", _ORIGINAL_LABEL}:
            continue
        for place, row in rows.records(fields):
            if (label := row[_ORIGINAL_LABEL]) in (None, ""):
                continue
            with reading(place):
                if normalise_label(label) not in LABELS:
                    raise ValueError(f"`{_ORIGINAL_LABEL}` is {shown(label)}, but it must be yes, no or empty")
                name, anchor, claim = (str(row.get(each) or "") for each in ("object", "anchor", "claim"))
                key = question_key(id_text(row["image"]), name, anchor if claim else None, claim, match)
            labels.setdefault(key, "yes" if LABELS[normalise_label(label)] else "no")
    return labels
