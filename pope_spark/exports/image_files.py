"""Find the images of an export that cannot be used: their file is missing, or it is turned by its EXIF orientation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.execution.counters import TaskCounters
from pope_spark.exports.probe_filter import ProbeFilter
from pope_spark.images.orientation import doubtful_images, named
from pope_spark.images.paths import ImagePaths
from pope_spark.kernels.revisions import ImageSet
from pope_spark.registry import NEEDING_UPRIGHT_IMAGES
from pope_spark.storage.run import Run
from pope_spark.storage.tables import PROBES


@dataclass(frozen=True)
class ImageFiles:
    run: Run
    paths: ImagePaths
    #: The value of `--image-root`, without which no file is looked at.
    root: Any
    skips_missing: bool

    def unusable(self, chosen: ProbeFilter) -> dict[str, ImageSet]:
        """Return the images that must be left out of what `chosen` selects, by cause."""
        if self.root is None:
            return {}
        positions = self._images(chosen, NEEDING_UPRIGHT_IMAGES)
        missing = self.paths.missing(self._images(chosen) if self.skips_missing else positions)
        turned = doubtful_images(sorted(set(positions) - missing), self.root, self.paths.pattern)
        found = {"missing_file": missing if self.skips_missing else set(), "turned_image": turned}
        return {cause: ImageSet.of(ids, "exact") for cause, ids in found.items() if ids}

    @contextmanager
    def counting_missing(self, chosen: ProbeFilter) -> Iterator[None]:
        """If the block fails on a file, report all the missing ones. A batch or a task knows only its own."""
        try:
            yield
        except InputError as error:
            images = self._images(chosen)
            if not (missing := self.paths.missing(images)):
                raise
            files = [self.paths.pattern.replace("{image}", "{}").replace("{}", image) for image in missing]
            raise InputError(
                f"{len(missing):,} of {len(images):,} image files are missing under "
                f"{self.paths.root or '--image-root'}: {named(files)}\n"
                "Check --image-root. If the ids are not file names, try --image-pattern '{image}.jpg'. "
                "--skip-missing leaves out the questions about these images."
            ) from error

    def _images(self, chosen: ProbeFilter, strategies: tuple[str, ...] | None = None) -> list[str]:
        """Return the distinct ids of the chosen probes, or of those among them that are of `strategies`."""
        columns = ["image", "strategy", *(["split"] if chosen.split else [])]
        ids = [
            pc.unique(chosen.apply(batch, TaskCounters())["image"])
            for strategy in chosen.strategies
            if strategies is None or strategy in strategies
            for batch in self.run.batches(PROBES.name, columns, strategy)
        ]
        return list(pc.unique(pa.chunked_array(ids, pa.string())).to_pylist())
