"""Write the probes with their question ids as one Parquet file, for a user's own inference code."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from pope_spark.exports.formats.writer import Writer


def questions_writer(file: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    """Open a Parquet writer for numbered questions.

    The numbers are stored plain. A dictionary of them would be slow, and fastparquet misreads the delta encoding.
    """
    return pq.ParquetWriter(
        file,
        schema,
        use_dictionary=[name for name in schema.names if name not in ("question_id", "row")],
        write_statistics=["question_id", "strategy"],
    )


class ParquetWriter(Writer):
    absolute_paths = True
    _parquet: pq.ParquetWriter | None = None

    def write(self, strategy: str, questions: pa.Table) -> None:
        questions = questions.drop_columns("row")
        if self._parquet is None:
            file = self.question_file(f"{self.dataset}_pope.parquet")
            self._parquet = self.open_files.enter_context(questions_writer(file, questions.schema))
        self._parquet.write_table(questions)
