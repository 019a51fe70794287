"""Read stored scores from Python, for example in a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.captions.stored import StoredChairScore, require_any_scores
from pope_spark.commands.shared.text import counted
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.options.kinds import PathLike
from pope_spark.scoring.score_folder import StoredScore
from pope_spark.storage.tables import chosen_columns

if TYPE_CHECKING:
    import pandas as pd

_TABLES = {**StoredScore.layout.schemas, **StoredChairScore.layout.schemas}


class Scores:
    """The scores that were complete when the folder was opened, oldest first."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._scores = [score for of_one_kind in require_any_scores(folder) for score in of_one_kind]

    def __repr__(self) -> str:
        return f"<{counted(len(self._scores), 'score')} in {self._folder}: {', '.join(self._models())}>"

    def arrow(self, table: str, columns: Sequence[str] | None = None, model: str | None = None) -> pa.Table:
        """Return a table as Arrow, optionally only some `columns` or the scores of one `model`.

        `metrics` has a row for each strategy of each score, and a row with a null strategy for all its questions
        pooled. `outcomes` has a row for each question of each score. `chair` has a row for each score of captions,
        and `captions` one for each of its captions.
        """
        if table not in _TABLES:
            raise InputError(f"Scores have no table {table!r}. They have {', '.join(_TABLES)}.")
        if model not in (None, *self._models()):
            raise InputError(f"{self._folder} has no model {model!r}. It has {', '.join(self._models())}.")
        schema = chosen_columns(table, _TABLES[table], columns)
        batches = (
            batch
            for score in self._scores
            if table in score.layout.schemas and model in (None, score.model)
            for batch in score.batches(table, schema.names)
        )
        return pa.Table.from_batches(batches, schema)

    def pandas(self, table: str, columns: Sequence[str] | None = None, model: str | None = None) -> pd.DataFrame:
        """Return the same table as `arrow`, as a pandas DataFrame."""
        return self.arrow(table, columns, model).to_pandas()

    def _models(self) -> list[str]:
        return list(dict.fromkeys(score.model for score in self._scores))


def open_scores(scores: PathLike) -> Scores:
    """Open the folder in which `score` or `chair` stored its results. A folder without scores raises InputError."""
    return Scores(Location.parse(scores))
