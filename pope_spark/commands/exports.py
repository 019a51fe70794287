"""`export`: a run's probes as question files for a harness, or as training data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from pope_spark.errors import InputError
from pope_spark.files.location import Location, PathLike
from pope_spark.progress import log
from pope_spark.questions.exclusions import Exclusions
from pope_spark.questions.export_folder import WRITERS, write_export
from pope_spark.questions.pictures import Pictures
from pope_spark.questions.selection import Selection
from pope_spark.registry import STRATEGIES
from pope_spark.rules.names import IMAGE_MATCHES
from pope_spark.storage.run import Run, open_run

_OPEN_PICTURES_THEMSELVES = ("lmms-eval", "vlmevalkit")


def export(
    tables: PathLike,
    to: str,
    output: PathLike,
    *,
    run: str | None = None,
    dataset: str = "coco",
    strategies: str | Sequence[str] | None = None,
    num_images: int | None = None,
    seed: int = 0,
    image_root: PathLike | None = None,
    image_pattern: str = "{image}",
    exclude_images: PathLike | None = None,
    match_images: str = "exact",
    holdout: float | None = None,
) -> dict[str, Any]:
    """Write the probes of a build's folder to the folder `output`, in the format `to`. It starts no engine."""
    _check_values(to, dataset, num_images, seed, match_images, holdout)
    source = open_run(tables, run)
    selection = Selection(
        strategies=_chosen_strategies(source, strategies),
        seed=seed,
        num_images=num_images,
        exclusions=None if exclude_images is None else _exclusions(exclude_images, match_images),
        for_training=to == "sft",
        holdout=holdout or 0.0,
    )
    folder = Location.parse(output)
    manifest = write_export(source, selection, to, dataset, _pictures(to, image_root, image_pattern), folder)
    _warn_of_gaps(selection, manifest)
    return {
        "to": to,
        "output": str(folder),
        "run": source.id,
        "questions": sum(manifest["strategies"].values()),
        "strategies": manifest["strategies"],
        "files": manifest["written"],
        "excluded_images": selection.exclusions.summary() if selection.exclusions else None,
        "balanced_left_out": selection.left_out,
    }


def _check_values(to: str, dataset: str, num_images: int | None, seed: int, match: str, holdout: float | None) -> None:
    if to not in WRITERS:
        raise InputError(f"--to must be one of {', '.join(WRITERS)}, not {to!r}.")
    if not isinstance(dataset, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", dataset):
        raise InputError(f"--dataset {dataset!r} becomes part of file and task names. Use letters, digits, _ and -.")
    if num_images is not None and (type(num_images) is not int or num_images < 1):
        raise InputError(f"--num-images must be a whole number from 1, not {num_images!r}.")
    if type(seed) is not int:
        raise InputError(f"--seed must be a whole number, not {seed!r}.")
    if match not in IMAGE_MATCHES:
        raise InputError(f"--match-images must be one of {', '.join(IMAGE_MATCHES)}, not {match!r}.")
    if holdout is not None and to != "sft":
        raise InputError("--holdout splits training data, so it needs --to sft.")
    if holdout is not None and not (isinstance(holdout, int | float) and 0 <= holdout < 1):
        raise InputError(f"--holdout is a share of the images, from 0 to below 1, such as 0.1; not {holdout!r}.")


def _chosen_strategies(run: Run, wanted: str | Sequence[str] | None) -> list[str]:
    """In a fixed order, so that the numbering doesn't depend on how the flag was typed."""
    counts = run.record["counts"].get("probes") or {}
    built = [strategy for strategy in STRATEGIES if counts.get(strategy)]
    if not built:
        raise InputError(f"Run {run.id} has no probes to export. Make some with `pope-spark build`.")
    if wanted is None:
        return built
    names = {name.strip().lower() for name in (wanted.split(",") if isinstance(wanted, str) else wanted)} - {""}
    if not names or names - set(built):
        problem = f"no {min(names - set(built))!r} probes" if names else "probes, but --strategies is empty"
        raise InputError(f"Run {run.id} has {problem}. Choose --strategies from {', '.join(built)}.")
    return [strategy for strategy in built if strategy in names]


def _exclusions(file: PathLike, match: str) -> Exclusions:
    from pope_spark.annotations.side_files import read_image_ids

    return Exclusions(str(file), read_image_ids(file), match)


def _pictures(to: str, image_root: PathLike | None, pattern: str) -> Pictures:
    root = None if image_root is None else Location.parse(image_root)
    if to in _OPEN_PICTURES_THEMSELVES:
        if root is None:
            log.warning("Without --image-root, %s looks for the pictures from the folder where it is started.", to)
        elif not root.is_local:
            raise InputError(f"--image-root {root}: {to} opens only local pictures. Copy or mount them.")
    return Pictures(root, pattern, WRITERS[to].absolute_paths)


def _warn_of_gaps(selection: Selection, manifest: dict[str, Any]) -> None:
    for strategy in selection.strategies:
        if strategy not in manifest["strategies"]:
            log.warning("The export holds no %s questions: none was among the images kept.", strategy)
    for name in ("train.jsonl", "holdout.jsonl") if selection.holdout else ():
        if name not in manifest["files"]:
            log.warning("No image fell in %s, so there is no such file. Change --holdout or --seed.", name)
