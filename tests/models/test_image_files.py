"""Only images, and only those of `--image-root`, are embedded in an export or sent to a model."""

import io
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import pope_spark
from pope_spark import InputError, PopeSparkError
from pope_spark.images.decoding import refuse_other_content
from pope_spark.images.embedding import embed_images
from pope_spark.images.paths import find_image_files, open_image_paths
from tests.models.chat_stub import image_in


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root/val").mkdir(parents=True)
    for name in ("root/a.png", "root/val/a.png", "outside.png"):
        Image.new("RGB", (3, 2)).save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("the password")
    (tmp_path / "root/cached.png").symlink_to("../outside.png")
    (tmp_path / "root/notes.png").symlink_to("../notes.txt")
    (tmp_path / "alias").symlink_to("root")
    return tmp_path / "root"


def embedded(root, image, pattern="{image}"):
    files = open_image_paths(root, pattern, False, "")
    return embed_images(files.paths(pa.array([image])).to_pylist(), files.root)[0]["bytes"].as_py()


@pytest.mark.parametrize("image", ["../notes.txt", "../outside.png", "val/../../outside.png", "{}/outside.png"])
def test_an_id_that_leads_out_of_the_root_is_refused(root, image):
    with pytest.raises(InputError, match="leads out of --image-root"):
        embedded(root, image.format(root.parent))


@pytest.mark.parametrize("image", ["cached.png", "val/../a.png", "../root/a.png", "{}/root/a.png", "{}/alias/a.png"])
def test_links_and_other_spellings_of_a_path_in_the_root_are_healthy(root, image):
    assert embedded(root, image.format(root.parent)) == (root / "a.png").read_bytes()


def test_a_file_that_is_no_image_is_neither_embedded_nor_sent(root, server, options):
    with pytest.raises(InputError, match=r"notes\.png is not an image"):
        embedded(root, "notes.png")
    for image, message in (("notes.png", "cannot be read as an image"), ("../outside.png", "leads out of")):
        with pytest.raises(PopeSparkError, match=message):
            pope_spark.ask(**options | {"image_root": root, "questions": [{"image": image, "text": "Is it?"}]})
    assert not server.bodies


def test_a_data_sets_row_cannot_name_a_file_that_is_no_image(root, tmp_path):
    rows = [{"image": {"bytes": None, "path": str(tmp_path / "notes.txt")}}]
    schema = pa.schema({"image": pa.struct({"bytes": pa.binary(), "path": pa.string()})})
    pq.write_table(pa.Table.from_pylist(rows, schema), tmp_path / "set.parquet")
    with pytest.raises(InputError, match="is not an image"):
        find_image_files(pa.array(["notes.txt"]), None, tmp_path / "set.parquet", "{image}", str(tmp_path / "out"))
    assert not list((tmp_path / "out").iterdir())


def test_the_missing_images_of_a_folder_and_of_a_data_set(root):
    (root / "a.png").rename(root / "val/b.png")
    in_memory = [{"image": {"bytes": (root / "cached.png").read_bytes(), "path": f"{name}.png"}} for name in "ab"]
    for given, missing in ((root, {"c"}), (pa.Table.from_pylist(in_memory), {"c"}), (None, set())):
        assert open_image_paths(given, "{image}.png", True, "").missing(["a", "b", "c"]) == missing


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM", "TGA"])
def test_each_kind_of_image_is_known_by_its_first_bytes(kind):
    file = io.BytesIO()
    Image.new("RGB", (4, 4)).save(file, kind)
    refuse_other_content("whole", file.getvalue())
    with pytest.raises(InputError, match="headless is not an image"):
        refuse_other_content("headless", b"text" + file.getvalue())


@pytest.mark.parametrize("content", [b"", b"BMW parts, a list\n", b"P1 is due", b"a\tb\n", "ab".encode("utf-16")])
def test_text_is_no_image(content):
    with pytest.raises(InputError):
        refuse_other_content("file", content)


def test_the_root_overrides_an_absolute_path_in_another_folder(root, server, options, tmp_path):
    copy = shutil.copytree(root, tmp_path / "corrupted")
    Image.new("RGB", (7, 7)).save(copy / "val/a.png")
    questions = [{"image": str(root / "val/a.png"), "text": "Is it?"}]
    pope_spark.ask(**options | {"image_root": copy, "questions": questions})
    assert [image_in(body).size for body in server.bodies] == [(7, 7)]
