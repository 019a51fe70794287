"""The `export` command: write a run's probes as question files for a harness, or as training data."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.side_files.readers import read_image_lists
from pope_spark.commands.export.options import ExportOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.run_choice import opened_run
from pope_spark.errors import InputError
from pope_spark.exports.export_folder import IMAGES_FOLDER, write_export, writer_class
from pope_spark.exports.formats.writer import Writer
from pope_spark.exports.selection import Selection
from pope_spark.files.location import Location
from pope_spark.images.orientation import read_headers, warn_of_turned_images
from pope_spark.images.paths import EmbeddedImagePaths, ImagePaths, open_image_paths
from pope_spark.pipeline.image_lists import ImageLists
from pope_spark.progress import log
from pope_spark.questions.manifest import read_manifest
from pope_spark.registry import NEEDING_UPRIGHT_IMAGES, STRATEGIES
from pope_spark.results import ExportResult
from pope_spark.storage.run import Run


@command(ExportOptions)
def export(options: ExportOptions) -> ExportResult:
    with opened_run(options.tables, options.run, options) as (run, options):
        return _export(run, writer_class(options.to), options)


def _export(run: Run, writer: type[Writer], options: ExportOptions) -> ExportResult:
    to = options.to
    _check_splits(run, options)
    exclusions = None
    if options.exclude_images is not None:
        exclusions = ImageLists("--exclude-images", read_image_lists(options.exclude_images), options.match_images)
    selection = Selection(
        record=run.metadata,
        strategies=_chosen_strategies(run, options.strategies),
        seed=options.seed,
        num_images=options.num_images,
        exclusions=exclusions,
        for_training=writer.for_training,
        split=options.split,
    )
    folder = Location.parse(options.output)
    image_paths = _image_paths(options, writer)
    if options.shard_rows:
        # Only this kind of export needs an engine, and the modules that come with one.
        from pope_spark.exports.shards.job import write_shards

        manifest = write_shards(run, selection, to, options.dataset, image_paths, folder, options.shard_rows, options)
    else:
        manifest = write_export(run, selection, to, options.dataset, image_paths, folder)
    _warn_of_missing_parts(selection, manifest)
    if manifest["strategies"].keys() & NEEDING_UPRIGHT_IMAGES and options.image_root is not None:
        _check_orientations(folder, writer, options)
    result: ExportResult = {
        "to": to,
        "output": str(folder),
        "run": run.id,
        "questions": sum(manifest["strategies"].values()),
        "strategies": manifest["strategies"],
        "files": manifest["written"],
        "excluded_images": selection.excluded_images,
        "balanced_left_out": selection.left_out,
    }
    if "labelled_by" in manifest:
        result["labelled_by"] = manifest["labelled_by"]
    if selection.run_splits:
        result["splits"] = manifest["splits"]
    if options.shard_rows:
        result["shards"] = len(manifest["question_tables"])
    return result


def _check_splits(run: Run, options: ExportOptions) -> None:
    splits = run.metadata.settings.splits
    if options.split is not None and not splits:
        raise InputError(f"Run {run.id} has no splits. Build with --splits, such as train=0.8,val=0.1,test=0.1.")
    if options.split is not None and options.split not in splits:
        raise InputError(f"Run {run.id} has no split {options.split!r}. Choose --split from {', '.join(splits)}.")


def _chosen_strategies(run: Run, requested: Sequence[str] | None) -> list[str]:
    counts = run.metadata.probes
    built = [strategy for strategy in STRATEGIES if counts.get(strategy)]
    if not built:
        raise InputError(f"Run {run.id} has no probes to export. Make some with `pope-spark build`.")
    missing = [name for name in requested or () if name not in built]
    if missing:
        raise InputError(f"Run {run.id} has no {missing[0]!r} probes. Choose --strategies from {', '.join(built)}.")
    return list(requested or built)


def _image_paths(options: ExportOptions, writer: type[Writer]) -> ImagePaths:
    """Return the mapping from image ids to paths, after checking that the format can use them."""
    to = options.to
    unpacked = Location.parse(options.output) / IMAGES_FOLDER
    image_paths = open_image_paths(options.image_root, options.image_pattern, writer.absolute_paths, str(unpacked))
    if options.shard_rows and isinstance(image_paths, EmbeddedImagePaths):
        raise InputError(
            "--shard-rows does not unpack the images that a dataset embeds. Give a folder of image files as "
            "--image-root, or leave one of the two out."
        )
    if options.image_root is None:
        if to == "huggingface":
            raise InputError("--to huggingface stores each image with its question, so it needs --image-root.")
        if writer.opens_image_files or writer.embeds_images:
            log.warning("Without --image-root, %s looks for the image files relative to its working directory.", to)
    elif writer.opens_image_files:
        root = image_paths.root or unpacked
        if not root.is_local:
            raise InputError(f"--image-root {root}: {to} opens only local image files. Copy or mount them.")
    return image_paths


def _check_orientations(folder: Location, writer: type[Writer], options: ExportOptions) -> None:
    """Warn of the turned images among those that the export in `folder` has position probes for."""
    if not find_spec("PIL"):
        log.warning("The images of position probes were not checked for an EXIF orientation, which needs pillow.")
        return
    manifest = read_manifest(folder)
    batches = manifest.batches([folder], ["image", "strategy"]) if manifest else ()
    columns = [
        batch["image"].filter(pc.is_in(batch["strategy"], pa.array(NEEDING_UPRIGHT_IMAGES))) for batch in batches
    ]
    images = pc.unique(pa.chunked_array(columns, pa.string()))
    with tempfile.TemporaryDirectory() as scratch:
        files = open_image_paths(options.image_root, options.image_pattern, True, scratch)
        paths = dict(zip(images.to_pylist(), files.paths(images).to_pylist(), strict=True))
        files.unpack(Path(scratch))
        warn_of_turned_images(read_headers(paths), writer.shows_upright)


def _warn_of_missing_parts(selection: Selection, manifest: dict[str, Any]) -> None:
    for strategy in selection.strategies:
        if strategy not in manifest["strategies"]:
            log.warning("The export holds no %s questions: none was among the images kept.", strategy)
    if selection.run_splits:
        for split in selection.splits:
            if split not in manifest["splits"]:
                log.warning("The export holds no questions of the split %s.", split)
        if len(manifest["splits"]) > 1 and not manifest["file_splits"]:
            log.warning("The export mixes the splits %s. For a benchmark, give --split.", ", ".join(manifest["splits"]))
