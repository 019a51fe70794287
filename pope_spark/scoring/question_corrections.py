"""Find out whether `--corrections` is a whole question file, such as RePOPE's, or a list of single labels."""

from typing import Any

from pope_spark.annotations.side_files.merging import table_sources
from pope_spark.files.location import is_path
from pope_spark.files.rows.memory_rows import is_table, memory_rows
from pope_spark.files.rows.table import ReadHints
from pope_spark.questions.question_files import QUESTION_HEADERS, question_fields, question_sources


def has_question_file(corrections: Any, max_record_bytes: int) -> bool:
    """Return whether any source of `--corrections` is an export, or has questions with ids or without objects."""
    hints = ReadHints(QUESTION_HEADERS, max_record_bytes, default_columns=("image", "object", "label"))
    tables = []
    for given in table_sources(corrections):
        if is_path(given):
            sources = question_sources(given, "--corrections", hints)
            if sources.exports:
                return True
            tables += [rows for rows, _ in sources.tables]
        elif is_table(given) or isinstance(given, list):
            tables.append(memory_rows(given, "--corrections", hints))
    return any(
        "question" in fields and ("question_id" in fields or "object" not in fields)
        for fields in map(question_fields, tables)
    )
