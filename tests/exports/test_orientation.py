"""`ask`, the exported loaders and `review` show the same upright pixels."""

import base64
import io
import runpy
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

import pope_spark
from pope_spark.images.decoding import decode_image, image_data_url
from pope_spark.images.orientation import ImageHeader, doubtful_images

#: Like VLMEvalKit, it gives a model a path either in a prompt or through `dump_image`.
HARNESS = {
    "run.py": "import os, sys\nsys.modules['pope_spark'] = None\nfrom PIL import Image\n"
    "from vlmeval.dataset.image_yorn import ImageYORNDataset as D\nfor path in os.environ['IMAGES'].split():\n"
    "    for given in (D().build_prompt(path)[0]['value'], *D().dump_image(path)):\n"
    "        image = Image.open(given).convert('RGB')\n"
    "        print(given == path, *image.size, image.getpixel((0, 0))[0] // 64)",
    "vlmeval/dataset/image_yorn.py": "class ImageYORNDataset:\n    def dump_image(self, line): return [line]\n"
    "    def build_prompt(self, line): return [{'type': 'image', 'value': line}, {'type': 'text', 'value': '?'}]",
}


@pytest.fixture(scope="module")
def case(cases):
    return cases / "turned-pictures"


@pytest.fixture(scope="module")
def positions(case, sail, tmp_path_factory):
    folder = tmp_path_factory.mktemp("positions")
    pope_spark.build(case / "annotations", folder, strategies="position", spark=sail.spark)
    return folder


def save_turned(image, path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image.save(path, exif=exif)
    return path


@pytest.fixture
def samples(tmp_path):
    """A plain file, a turned one whose white half comes to the top, and a mid-grey one of 16 bits."""
    image = Image.new("RGB", (40, 20))
    image.save(tmp_path / "plain.png")
    image.paste("white", (0, 0, 20, 20))
    Image.fromarray(np.full((20, 40), 40_000, np.uint16)).save(tmp_path / "deep.png")
    return [tmp_path / "plain.png", save_turned(image, tmp_path / "turned.png", 6), tmp_path / "deep.png"]


def test_only_a_turned_image_is_doubtful(case):
    assert doubtful_images(["p0", "p1"], case / "pictures", "{image}.jpg") == {"p0"}


def test_lmms_eval_shows_what_ask_shows(positions, samples, tmp_path, monkeypatch):
    pope_spark.export(tables=positions, to="lmms-eval", output=tmp_path / "export")
    script = tmp_path / "export/tasks/utils.py"
    assert "pope_spark" not in script.read_text()
    load = runpy.run_path(str(script))["doc_to_visual"]
    shown = [load({"image": path})[0] for path in samples]
    assert [(*image.size, image.getpixel((0, 0))[0]) for image in shown] == [(40, 20, 0), (20, 40, 255), (40, 20, 156)]
    assert [image.tobytes() for image in shown] == [decode_image("", path.read_bytes()).tobytes() for path in samples]


def test_vlmevalkit_gets_upright_copies(positions, samples, tmp_path, monkeypatch):
    for name, text in HARNESS.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    pope_spark.export(tables=positions, to="vlmevalkit", output=tmp_path / "export")
    assert "pope_spark" not in (tmp_path / "export/run_as_pope.py").read_text()
    monkeypatch.setenv("IMAGES", " ".join(path.name for path in samples))
    output = subprocess.check_output([sys.executable, "export/run_as_pope.py", "run.py"], text=True, cwd=tmp_path)
    assert output.splitlines() == 2 * ["True 40 20 0"] + 2 * ["False 20 40 3"] + 2 * ["False 40 20 2"]


@pytest.mark.parametrize(
    ("stored", "shown"),
    [([0, 16_448, 65_535], [0, 64, 255]), ([0, 1028, 4095], [0, 64, 255]), ([0, 64, 200], [0, 64, 200])],
)
def test_greyscale_of_16_bits(stored, shown, tmp_path):
    path = tmp_path / "deep.png"
    Image.fromarray(np.repeat(np.array([stored], np.uint16), 16, axis=1)).save(path)
    assert np.asarray(decode_image("", path.read_bytes()))[0, 8::16, 0].tolist() == shown
    sent = Image.open(io.BytesIO(base64.b64decode(image_data_url(str(path)).partition(",")[2])))
    assert np.asarray(sent)[0, 8::16, 0].tolist() == pytest.approx(shown, abs=2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_turns_as_pillow_turns_its_pixels(orientation, tmp_path):
    image = Image.new("L", (16, 8))
    image.paste(255, (2, 1, 6, 2))
    upright = ImageOps.exif_transpose(Image.open(save_turned(image, tmp_path / "a.png", orientation)))
    header = ImageHeader(16, 8, orientation)
    assert header.upright_size == upright.size
    box = header.upright_box([2 / 16, 1 / 8, 6 / 16, 2 / 8])
    assert tuple(side * size for side, size in zip(box, upright.size * 2, strict=True)) == upright.getbbox()
