"""The `export` command: write a run's probes as question files for a harness, or as training data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pope_spark.annotations.side_files.readers import read_image_lists
from pope_spark.commands.export.options import ExportOptions
from pope_spark.commands.shared.lineage import history_of
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.run_choice import opened_run
from pope_spark.errors import InputError
from pope_spark.exports.destination import Destination
from pope_spark.exports.export_folder import IMAGES_FOLDER, write_export, writer_class
from pope_spark.exports.formats.writer import Writer
from pope_spark.exports.image_files import ImageFiles
from pope_spark.exports.selection import Selection
from pope_spark.files.location import Location
from pope_spark.images.paths import EmbeddedImagePaths, ImagePaths, open_image_paths
from pope_spark.pipeline.image_lists import ImageLists
from pope_spark.progress import log
from pope_spark.registry import STRATEGIES
from pope_spark.results import ExportResult
from pope_spark.rules.splits import chosen_split
from pope_spark.storage.removed_images import removed_from_folder
from pope_spark.storage.run import Run


@command(ExportOptions)
def export(options: ExportOptions) -> ExportResult:
    with opened_run(options.tables, options.run, options) as (run, options):
        return _export(run, writer_class(options.to), options)


def _export(run: Run, writer: type[Writer], options: ExportOptions) -> ExportResult:
    to = options.to
    split = chosen_split(run.metadata.settings.splits, options.split, f"Run {run.id}", writer.for_harness)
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
        split=split,
        keeps_benchmark_images=options.keep_benchmark_images,
        removed=removed_from_folder(run),
    )
    destination = Destination(Location.parse(options.output), to, options.dataset, options.overwrite)
    files = ImageFiles(run, _image_paths(options, writer), options.image_root, options.skip_missing)
    if options.shard_rows:
        # Only this kind of export needs an engine, and the modules that come with one.
        from pope_spark.exports.shards.job import write_shards

        manifest = write_shards(run, history_of(run), selection, files, destination, options.shard_rows, options)
    else:
        manifest = write_export(run, history_of(run), selection, files, destination)
    _warn_of_missing_parts(selection, manifest)
    questions = sum(manifest["strategies"].values())
    left_out = selection.left_out_by_cause(questions)
    result: ExportResult = {
        "to": to,
        "output": str(destination.output),
        "run": run.id,
        "questions": questions,
        "strategies": manifest["strategies"],
        "files": manifest["written"],
        "excluded_images": selection.excluded_images,
        "balanced_left_out": left_out.get("repeated_question", 0) + left_out.get("incomplete_group", 0),
        "left_out": left_out,
        "benchmark_images_left_out": selection.benchmark_images if selection.drops_benchmark_images else 0,
        "split": split,
    }
    if "labelled_by" in manifest:
        result["labelled_by"] = manifest["labelled_by"]
    if selection.run_splits:
        result["splits"] = manifest["splits"]
    if options.shard_rows:
        result["shards"] = len(manifest["question_tables"])
    return result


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
        if writer.needs_image_root:
            raise InputError(f"--to {to} stores each image with its question, so it needs --image-root.")
        if writer.opens_image_files or writer.embeds_images:
            log.warning("Without --image-root, %s looks for the image files relative to its working directory.", to)
    elif writer.opens_image_files:
        root = image_paths.root or unpacked
        if not root.is_local:
            raise InputError(f"--image-root {root}: {to} opens only local image files. Copy or mount them.")
    return image_paths


def _warn_of_missing_parts(selection: Selection, manifest: dict[str, Any]) -> None:
    for strategy in selection.strategies:
        if strategy not in manifest["strategies"]:
            log.warning("The export holds no %s questions: none was among the images kept.", strategy)
    if selection.run_splits:
        for split in selection.splits:
            if split not in manifest["splits"]:
                log.warning("The export holds no questions of the split %s.", split)
