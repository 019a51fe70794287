"""`examples`: copy the files that the manual's commands use, for users who have no checkout."""

import shutil
from pathlib import Path

from pope_spark.commands.examples.options import ExamplesOptions
from pope_spark.commands.shared.public import command
from pope_spark.errors import InputError
from pope_spark.files.atomic_write import atomic_write
from pope_spark.files.location import Location
from pope_spark.results.examples import ExamplesResult

_PACKAGE = Path(__file__).resolve().parents[2]


@command(ExamplesOptions)
def examples(options: ExamplesOptions) -> ExamplesResult:
    output = Location.parse(options.output)
    if not output.is_local or (output.exists() and not output.is_dir()):
        raise InputError(f"{output} is not a local folder. Choose another --output.")
    source, copied, kept = _examples_folder(), [], []
    for file in sorted(source.rglob("*")):
        name = file.relative_to(source).as_posix()
        if file.is_dir() or "__pycache__" in name:
            continue
        if (output / name).exists():
            kept.append(name)
            continue
        with atomic_write(output / name) as temporary, file.open("rb") as original, temporary.create() as copy:
            shutil.copyfileobj(original, copy)
        copied.append(name)
    return {"output": str(output), "copied": copied, "kept": kept}


def _examples_folder() -> Path:
    """A wheel holds the checkout's `examples` inside the package; see `package_dir` in setup.cfg."""
    for folder in (_PACKAGE / "example_files", _PACKAGE.parent / "examples"):
        if folder.is_dir():
            return folder
    raise InputError("This copy of pope-spark has no example files. Install it from its wheel.")
