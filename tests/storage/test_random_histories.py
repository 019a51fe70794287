"""Random builds, appends, replacements, removals, vacuums, crashes and foreign commits, against a plain dict.

After every step the folder, its direct readers and an export must show what the dict holds, and `verify` must pass.
POPE_SPARK_HISTORY_STEPS and POPE_SPARK_HISTORY_SEED give a longer or another history.
"""

import json
import os
import random
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import pope_spark
from pope_spark import InputError
from pope_spark.rules import classic
from pope_spark.rules.image_selection import choose_images, skip_reason
from pope_spark.rules.oracle import build_probes
from pope_spark.rules.probes import SamplingContext
from pope_spark.rules.settings import Settings
from pope_spark.rules.vocabulary import read_images
from tests.storage.scenes import crash, read_directly, through_runs
from tests.support import probes_of, write_csv, write_jsonl

NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "jay", "koi", "owl", "pig", "ram", "yak"]
WHERE = "source = 'checked'"


class Model:
    """What the folder must hold, by the plain Python rules."""

    def __init__(self, settings, where, annotations, removed):
        self.settings, self.where, self.removed = settings, where, removed
        annotations = {image: rows for image, rows in annotations.items() if image not in removed}
        #: For each image, the rows from which its probes were made.
        self.annotations = dict(annotations)
        built = build_probes(self.records(annotations), settings)
        self.frequencies, self.rankings = built.frequencies, built.rankings
        self.probes = self.by_image(built.probes)

    def append(self, annotations):
        new = {image: rows for image, rows in annotations.items() if image not in {*self.probes, *self.removed}}
        for image in read_images(self.records(annotations), self.settings):
            stored = self.probes.pop(image.id, [])
            wrong = [
                p for p in stored if (p.object not in image.present if p.label == "yes" else p.object in image.barred)
            ]
            stale = {(probe.strategy, probe.slot) for probe in wrong}
            self.probes |= self.by_image(probe for probe in stored if (probe.strategy, probe.slot) not in stale)
        self.probes |= self.sample(new, self.settings)
        self.annotations |= new

    def replace(self, annotations):
        given = {image: rows for image, rows in annotations.items() if image not in self.removed}
        # Under --num-images, only the images that were chosen before are sampled again.
        chosen = {image: rows for image, rows in given.items() if image in self.probes or not self.settings.num_images}
        kept = {image: probes for image, probes in self.probes.items() if image not in given}
        self.probes = kept | self.sample(chosen, replace(self.settings, num_images=None))
        self.annotations |= given

    def remove(self, images):
        self.removed.update(images)
        self.probes = {image: probes for image, probes in self.probes.items() if image not in images}

    def sample(self, annotations, settings):
        images = read_images(self.records(annotations), settings)
        allowed = [image for image in images if image.id not in settings.exclude_images]
        chosen = choose_images([image for image in allowed if not skip_reason(image, settings)], settings)
        context = SamplingContext(settings, self.frequencies, self.rankings, allowed, chosen, {})
        return self.by_image(classic.sample(context))

    def records(self, annotations):
        return [row for rows in annotations.values() for row in rows if not self.where or row["source"] == "checked"]

    @staticmethod
    def by_image(probes):
        grouped = {}
        for probe in probes:
            grouped.setdefault(probe.image, []).append(probe)
        return grouped


class History:
    """Each step is a method that does the same to the folder and to the model."""

    def __init__(self, root, seed, engine):
        self.root, self.folder, self.chance, self.engine = root, root / "out", random.Random(seed), engine
        self.images = 0
        self.model = self.options = self.last_build = None

    def build(self):
        annotations = self.annotate(self.new_images(20))
        pick, images = self.chance.choice, list(annotations)
        settings = Settings(
            strategies=pick([("random", "popular", "adversarial"), ("adversarial",)]),
            pairs_per_image=2,
            min_objects=2,
            seed=self.chance.randrange(3),
            num_images=pick([None, None, 3]),
            on_exhausted="skip",
            exclude_images=pick([(), (images[0], f"i{self.images + 1}")]),
            exclude_objects=pick([(), ("ant",)]),
            corrections=pick(
                [(), ((images[1], "bee", "yes"), (images[2], "cat", "no"), (images[3], "dog", "unknown"))]
            ),
        )
        self.model = Model(settings, pick([None, WHERE]), annotations, self.model.removed if self.model else set())
        plain = ("strategies", "pairs_per_image", "min_objects", "seed", "num_images", "on_exhausted")
        self.options = {name: getattr(settings, name) for name in plain} | {"where": self.model.where}
        for name, header in (("exclude_images", ["image"]), ("exclude_objects", ["object"])):
            if values := getattr(settings, name):
                self.options[name] = write_csv(self.root / f"{name}.csv", header, [[value] for value in values])
        if settings.corrections:
            header = ["image", "object", "label"]
            self.options["corrections"] = write_csv(self.root / "fixes.csv", header, settings.corrections)
        self.run_build(annotations, max_change=1)

    def append(self):
        annotations = self.annotate(self.new_images(10) + self.known_images(4))
        self.run_build(annotations, append=True)
        self.model.append(annotations)

    def replace(self):
        annotations = self.annotate(self.new_images(self.chance.randrange(3)) + self.known_images(5))
        self.run_build(annotations, append=True, replace=True)
        self.model.replace(annotations)

    def retry(self):
        if self.last_build:
            assert self.last_build()["unchanged"]

    def crashed_append(self):
        path = self.write(self.annotate(self.new_images(10)))
        crash(lambda: pope_spark.build(path, self.folder, append=True, **self.options, **self.engine))
        self.last_build = None
        if self.chance.random() < 0.5:  # otherwise the next step meets the leftovers
            self.vacuum()

    def remove(self):
        # The last id belongs to an image that a later append will bring.
        self.run_remove([*self.known_images(2), f"i{self.images + 2}"])

    def vacuum(self):
        pope_spark.vacuum(tables=self.folder, keep_days=self.chance.choice([0, 7]), **self.engine)

    def foreign_optimize(self):
        DeltaTable(self.folder / "probes").optimize.compact()

    def foreign_empty_append(self):
        table = DeltaTable(self.folder / "skipped")
        write_deltalake(table, pa.schema(table.schema().to_arrow()).empty_table(), mode="append")

    def foreign_delete(self):
        self.vacuum()  # so that the deletion is on top of the last run, and not of a crashed one
        image = self.chance.choice(sorted(self.model.probes))
        DeltaTable(self.folder / "probes").delete(f"image = '{image}'")
        with pytest.raises(InputError, match="changed its rows"):
            self.run_build(self.annotate(self.new_images(10)), append=True)
        if self.chance.random() < 0.5:
            self.run_remove([image])
        else:
            pope_spark.vacuum(tables=self.folder, restore=True, **self.engine)
        self.last_build = None

    def check(self, with_direct_readers):
        expected = sorted((probe for probes in self.model.probes.values() for probe in probes), key=str)
        assert probes_of(self.folder) == expected
        if with_direct_readers:
            assert read_directly(self.folder) == through_runs(self.folder)
        verified = pope_spark.verify(tables=self.folder, annotations=self.write(self.model.annotations), **self.engine)
        assert verified["passed"], verified

        pope_spark.export(self.folder, "pope", self.root / "export")
        exported = Counter(
            (row["image"], file.stem.rpartition("_")[2], row["text"].split()[3], row["label"])
            for file in (self.root / "export").glob("coco_pope_*.json")
            for row in map(json.loads, file.read_text().splitlines())
        )
        assert exported == Counter((probe.image, probe.strategy, probe.object, probe.label) for probe in expected)

    def new_images(self, count):
        self.images += count
        return [f"i{number}" for number in range(self.images - count, self.images)]

    def known_images(self, count):
        """Some with probes, and some without. Two always keep theirs, so that there is something to export."""
        spared = sorted(self.model.probes)[:2]
        return self.chance.sample(sorted(self.model.annotations.keys() - set(spared)), count)

    def annotate(self, images):
        """Each image has a checked row, which is sometimes too short for probes, and a row that --where drops."""
        return {
            image: [
                {"image": image, "source": "checked", "objects": self.chance.sample(NAMES, 1 if number == 7 else 4)},
                {"image": image, "source": "guessed", "objects": self.chance.sample(NAMES, 1)},
            ]
            for number, image in enumerate(self.chance.sample(images, len(images)), self.chance.randrange(8))
        }

    def write(self, annotations, name="annotations.jsonl"):
        return write_jsonl(self.root / name, [row for rows in annotations.values() for row in rows])

    def run_build(self, annotations, **how):
        path = self.write(annotations, "input.jsonl")
        self.last_build = lambda: pope_spark.build(path, self.folder, **how, **self.options, **self.engine)
        self.last_build()

    def run_remove(self, images):
        listed = write_csv(self.root / "remove.csv", ["image"], [[image] for image in images])
        pope_spark.remove(tables=self.folder, images=listed, allow_missing=True, **self.engine)
        self.model.remove(images)
        self.last_build = None


STEPS = ["append", "append", "replace", "replace", "remove", "vacuum", "retry", "build", "crashed_append"]
STEPS += ["foreign_optimize", "foreign_empty_append", "foreign_delete"]


def play(root, default_steps, **engine):
    seed = int(os.environ.get("POPE_SPARK_HISTORY_SEED", 0))
    count = int(os.environ.get("POPE_SPARK_HISTORY_STEPS", default_steps))
    history, played = History(root, seed, engine), []
    steps = ["build"]
    while len(steps) < count:
        steps += history.chance.sample(STEPS, len(STEPS))
    has_leftovers = False
    for step in steps[:count]:
        played.append(step)
        print(seed, len(played), step, history.options)
        getattr(history, step)()
        # A direct reader sees a crashed run until the next job of ours has undone it.
        if step == "crashed_append":
            has_leftovers = True
        elif not step.startswith(("foreign", "retry")):
            has_leftovers = False
        history.check(with_direct_readers=not has_leftovers)


def test_a_random_history(sail, tmp_path):
    play(tmp_path, 1 + len(STEPS), spark=sail.spark)


@pytest.mark.cluster
@pytest.mark.thorough
@pytest.mark.timeout(3600)
def test_a_random_history_under_delta_spark(spark_engine, tmp_path):
    play(tmp_path, 1 + len(STEPS), spark=spark_engine.spark, engine="spark", writer="delta-spark")
