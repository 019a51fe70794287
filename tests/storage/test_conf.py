"""The settings files in conf/ do what their comments say."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.storage.scenes import write_scenes
from tests.support import rows_of

CONF = Path(__file__).resolve().parents[2] / "conf"


def records_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_night(cli, tmp_path):
    config = shutil.copytree(CONF, tmp_path / "conf") / "nightly.toml"
    records = [*records_in(write_scenes(tmp_path / "in.jsonl", range(30))), {"image": None, "objects": ["dog"]}]
    (tmp_path / "data").mkdir()
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "data" / "annotations.parquet")

    built = cli("build", "--config", config, "--json").json
    assert (built["output"], built["counts"]["bad_rows"]) == (str(tmp_path / "out" / "nightly"), 1)
    assert cli("verify", "--config", config).status == 0
    assert cli("vacuum", "--config", config).status == 0
    assert built["run_id"] in cli("runs", "--config", config).out


def test_as_the_original_pope(cli, tmp_path):
    path, folder = write_scenes(tmp_path / "in.jsonl", range(700)), tmp_path / "out"
    assert cli("build", "--config", CONF / "original-pope.toml", "--input", path, "--output", folder).status == 0
    objects = {record["image"]: record["objects"] for record in records_in(path)}
    probes = rows_of(folder, "probes", "image", "slot", "anchor")
    assert len(probes) == 500 * 3 * 2 * 3
    assert all(anchor == objects[image][slot] for image, slot, anchor in probes)
    chosen = {image for image, _, _ in probes}
    assert sum(count for (count,) in rows_of(folder, "frequencies", "image_count")) == sum(
        len(objects[image]) for image in chosen
    )
