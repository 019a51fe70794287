"""Time and memory of `score`: `python -m benchmarks.scoring [--answers N]`.

The questions are POPE files without a manifest, each numbered from 1. The answers are LLaVA's records, shuffled,
with their prompts, and one in five is a sentence. A result whose counts are not the generator's own is an error.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.measure import measure

STRATEGIES = ("random", "popular", "adversarial")
DEFAULT_SIZES = (9_000, 10_000_000)

_NAMES = 2_000
_QUESTIONS_PER_IMAGE = 6
_INSTRUCTION = r"\nAnswer the question using a single word or phrase."
_WORDINGS = {
    True: ("Yes", "Yes", "yes", "Yes.", "There is a {} in the image."),
    False: ("No", "No", "no", "No.", "The image does not contain a {}."),
}
_CELLS = {(True, True): "tp", (False, True): "fp", (False, False): "tn", (True, False): "fn"}


def write_workload(folder: Path, answers: int) -> Counter[str]:
    """Write `questions/` and `answers/`, and return the right pooled counts."""
    random = np.random.default_rng(0)
    expected: Counter[str] = Counter()
    for part in ("questions", "answers"):
        (folder / part).mkdir()
    for index, strategy in enumerate(STRATEGIES):
        count = len(range(index, answers, len(STRATEGIES)))
        names = [f"thing{number}" for number in random.integers(_NAMES, size=count).tolist()]
        with (folder / "questions" / f"bench_pope_{strategy}.json").open("w") as file:
            file.writelines(
                f'{{"question_id": {row + 1}, "image": "COCO_val2014_{row // _QUESTIONS_PER_IMAGE:012}.jpg", '
                f'"text": "Is there a {name} in the image?", "label": "{"no" if row % 2 else "yes"}"}}\n'
                for row, name in enumerate(names)
            )
        is_right = (random.random(count) < 0.85).tolist()
        with (folder / "answers" / f"{strategy}.jsonl").open("w") as file:
            for position, row in enumerate(random.permutation(count).tolist()):
                is_yes = row % 2 == 0
                says_yes = is_yes == is_right[row]
                expected[_CELLS[is_yes, says_yes]] += 1
                text = _WORDINGS[says_yes][position % len(_WORDINGS[says_yes])].format(names[row])
                file.write(
                    f'{{"question_id": {row + 1}, "prompt": "Is there a {names[row]} in the image?{_INSTRUCTION}", '
                    f'"text": "{text}", "answer_id": "{position:022}", "model_id": "bench", "metadata": {{}}}}\n'
                )
    return expected


def run(answers: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="pope-spark-scoring-") as name:
        folder = Path(name)
        expected = write_workload(folder, answers)
        paths = ["--questions", folder / "questions", "--answers", folder / "answers"]
        measured = measure([sys.executable, "-m", "pope_spark", "score", *paths, "--json"])
    if measured.timed_out:
        raise SystemExit(f"Scoring {answers:,} answers timed out.")
    pooled = json.loads(measured.stdout)["pooled"]
    if any(pooled[cell] != expected[cell] for cell in _CELLS.values()):
        raise SystemExit(f"Wrong counts: {pooled}, not {dict(expected)}.")
    return {"answers": answers, "seconds": measured.seconds, "peak_bytes": measured.peak_bytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", type=int, metavar="N", help="default: 9,000, then ten million")
    chosen = parser.parse_args().answers
    for answers in DEFAULT_SIZES if chosen is None else (chosen,):
        result = run(answers)
        print(f"{answers:>12,} answers  {result['seconds']:6.1f} s  {result['peak_bytes'] / 1e9:5.2f} GB", flush=True)


if __name__ == "__main__":
    main()
