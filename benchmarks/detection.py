"""Compares `detect` with a plain loop over the same model, on a folder of images."""

import json
import tempfile
from pathlib import Path

from benchmarks.measure import measure
from benchmarks.runner import print_row
from pope_spark.commands.detect.options import DetectOptions

#: `make bench` creates it when it is given --pictures or --ask.
MODELS_PYTHON = Path(__file__).resolve().parent.parent / ".venv-models/bin/python"


def detection(images: Path, timeout: float) -> None:
    model, loop = DetectOptions.model, "benchmarks.peers.plain_detector"
    with tempfile.TemporaryDirectory() as temporary:
        table, lines = Path(temporary, "table"), Path(temporary, "lines.jsonl")
        # The folder has no images yet, so this only fetches the model.
        measure([MODELS_PYTHON, "-m", loop, temporary, lines, model, 1], timeout)
        ours = measure(
            [MODELS_PYTHON, "-m", "pope_spark", "detect", "--images", images, "--output", table, "--json"], timeout
        )
        count = json.loads(ours.stdout)["detected"]
        title = f"detect, {count:,} images"
        print_row(title, "pope-spark on sail", ours)
        # On a CPU, padding can cost more than a batch saves.
        for batch_size in (DetectOptions.batch_size, 1):
            plain = measure([MODELS_PYTHON, "-m", loop, images, lines, model, batch_size], timeout)
            if len(lines.read_text().splitlines()) != count:
                raise AssertionError("the plain loop saw a different number of images")
            ratio = f"pope-spark takes {ours.seconds / plain.seconds:.2f}x as long"
            print_row(title, f"plain loop, batches of {batch_size}", plain, ratio)
