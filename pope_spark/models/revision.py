"""Identify the version of a Hugging Face model, so that stored results are never continued by another."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from pope_spark.errors import InputError
from pope_spark.external_errors import cause_of

_FOLDER_PREFIX = "sha256:"


def revision_of(model: str, files: Sequence[str], advice: str = "") -> str:
    """Return the model's commit on the Hub, or for a local folder a hash of the files that match these patterns.

    `advice` ends the error about a model that is neither.
    """
    folder = Path(model)
    if folder.is_dir():
        digest = hashlib.sha256()
        for path in sorted(path for path in folder.iterdir() if path.is_file() and any(map(path.match, files))):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return _FOLDER_PREFIX + digest.hexdigest()[:40]
    from huggingface_hub import hf_hub_download

    errors = []
    for name in ("config.json", "adapter_config.json"):
        try:
            return Path(hf_hub_download(model, name)).parent.name
        except (OSError, ValueError) as error:
            errors.append(error)
    raise InputError(
        f"--model {model!r} is not a folder, and cannot be downloaded from the Hub: {cause_of(errors[0])}{advice}"
    ) from errors[0]


def hub_revision(revision: str) -> str | None:
    """Return a revision as `from_pretrained` takes it, which is None for a local folder."""
    return None if revision.startswith(_FOLDER_PREFIX) else revision
