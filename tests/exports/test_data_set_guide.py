"""Run the guide "Construct a data set" on made-up images, saved as COCO 2017 is, and with smaller sizes."""

import json
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tests.exports.test_shards import lines_of
from tests.test_docs import ROOT, blocks, commands_in

GUIDE = ROOT / "docs/guides/construct-a-data-set.md"
SMALLER = {"150000": "120", "200000": "200", "3000": "24", "0.9,test=0.1": "0.7,test=0.3"}
POPES_IMAGE = 1171


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def write_inputs():
    """Write what the guide asks for into the working directory, and return the objects of each image file."""
    chance, names = random.Random(0), ["apple", "bench", "cup", "dog", "fork", "kite", "oven", "vase"]
    scenes = {number: chance.sample(names, 3) for number in range(1100, 1220)}
    for part, numbers in (("train2017", range(1100, 1200)), ("val2017", range(1200, 1220))):
        document = {
            "images": [{"id": n, "file_name": f"{n:012}.jpg", "width": 9, "height": 9} for n in numbers],
            "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
            "annotations": [
                {
                    "id": 100 * n + names.index(name),
                    "image_id": n,
                    "category_id": names.index(name),
                    "bbox": [0, 0, 5, 5],
                }
                for n in numbers
                for name in scenes[n]
            ],
        }
        write(f"coco/annotations/instances_{part}.json", json.dumps(document))
        for n in numbers:
            write(f"coco/{part}/{n:012}.jpg", "")
    write("phrasings.txt", dict(blocks(GUIDE))["text"])
    write("release.toml", smaller(dict(blocks(GUIDE))["toml"]))
    return {f"{n:012}.jpg": objects for n, objects in scenes.items()}


def smaller(text):
    for large, small in SMALLER.items():
        text = text.replace(large, small)
    return text


def asked_in(folder):
    """Return the (image, question, answer) of a training export or a benchmark."""
    if Path(folder, "train.jsonl").exists():
        lines = lines_of(Path(folder, "train.jsonl"))
        return {(line["image"], *(turn["value"] for turn in line["conversations"])) for line in lines}
    lines = lines_of(*Path(folder, "data").iterdir())
    return {(Path(line["image"]).name, line["question"], line["answer"].title()) for line in lines}


def test_the_guide_ships_a_release_grows_it_and_takes_images_down(sail, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    objects = write_inputs()

    def name_in(question):
        return re.search(r"an? (\w+)( in the image| here)?\?", question)[1]

    for words in commands_in(GUIDE):
        if words[0] == "score":
            answers = [
                {"image": image, "prompt": question, "text": "yes" if name_in(question) in objects[image] else "no"}
                for image, question, _ in asked_in("out/v1-benchmark")
            ]
            write("answers.jsonl", "\n".join(map(json.dumps, answers)))
        if words[0] == "remove":
            taken_down = sorted({image for image, _, _ in asked_in("out/v1-training")})[:3]
            write("takedown.txt", "\n".join(taken_down))
        outcome = cli(*map(smaller, words), "--json")
        assert outcome.status == 0, outcome.err
        if words[0] == "score":
            assert {each["accuracy"] for each in outcome.json["strategies"].values()} == {1}

    first, last, benchmark = map(asked_in, ("out/v1-training", "out/v3-training", "out/v3-benchmark"))
    assert (len(first), len(last), len(benchmark)) == (120, 200, 24)
    assert benchmark == asked_in("out/v1-benchmark")
    assert len(first - last) <= 2 * sum(image in taken_down for image, _, _ in first)
    images = [{image for image, _, _ in questions} for questions in (last, benchmark)]
    assert images[0].isdisjoint(images[1])
    assert set.union(*images).isdisjoint([*taken_down, f"{POPES_IMAGE:012}.jpg"])
    for questions in (first, benchmark):
        labels = Counter((name_in(question), answer) for _, question, answer in questions)
        assert all(labels[name, "Yes"] == labels[name, "No"] for name, _ in labels)
    assert all((name_in(question) in objects[image]) == (answer == "Yes") for image, question, answer in last)

    (conversion,) = (block for _, block in blocks(GUIDE) if block.startswith("python "))
    subprocess.run(conversion.replace("python", sys.executable, 1), shell=True, check=True)
    assert json.loads(Path("llava-train.json").read_text()) == lines_of(Path("out/v1-training/train.jsonl"))
