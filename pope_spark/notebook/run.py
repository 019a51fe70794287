"""`open_run`, and the run that it returns."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pope_spark.notebook.explanation import explain_negatives
from pope_spark.notebook.gallery import NO_MATH, Gallery, gallery_of
from pope_spark.options.groups.images import ImageFileOptions
from pope_spark.options.kinds import RowsLike, TablesLike
from pope_spark.storage.run import Run, find_run

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import SparkSession


class NotebookRun(Run):
    """A finished run: its tables, and views of single images."""

    def show(
        self,
        image_root: RowsLike | None = None,
        n: int = 8,
        *,
        image: str | Iterable[str] | None = None,
        object: str | None = None,
        strategy: str | None = None,
        seed: int = 0,
        image_pattern: str = ImageFileOptions.image_pattern,
    ) -> Gallery:
        """Return images with their questions and labels, which a notebook displays as a grid.

        Args:
            image_root: The folder of image files, or a Hugging Face dataset. Without it, only the questions are shown.
            n: How many images to sample.
            image: One id or several, to show in place of a sample.
            object: Show only the questions about this object.
            strategy: Show only the questions of this strategy.
            seed: Another seed gives another sample.
            image_pattern: The pattern of an image's file name, such as `{image}.jpg`.
        """
        return gallery_of(self, image_root, image_pattern, n, seed, image, object, strategy)

    def explain(self, image: str) -> pd.DataFrame:
        """Return a row for each "no" question about an image, which says why it was chosen."""
        return explain_negatives(self, image)

    def _repr_html_(self) -> str:
        counts = self.metadata.counts
        rows = {
            "folder": self.folder,
            "finished": self.metadata.finished_at,
            "images": f"{counts['images']:,}",
            "objects": f"{counts['objects']:,}",
        }
        rows |= {f"{strategy} probes": f"{count:,}" for strategy, count in counts.get("probes", {}).items()}
        rows["tables"] = ", ".join(sorted(self.metadata.table_versions))
        cells = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(str(value))}</td></tr>" for name, value in rows.items()
        )
        return f'<table class="{NO_MATH}"><caption>Run {html.escape(self.id)}</caption>{cells}</table>'


def open_run(tables: TablesLike, run: str | None = None, spark: SparkSession | None = None) -> NotebookRun:
    """Open the run that `build` or `curate` returned, the last finished run of a folder, or the one with the id `run`.

    A catalog, or a path that only Spark can open, is read through `spark`, or through the active session.
    """
    return NotebookRun.of(find_run(tables, run, spark))
