"""`run.show`."""

import base64
import io
import re

import pytest
from PIL import Image

import pope_spark
from pope_spark import InputError
from pope_spark.files.location import Location
from pope_spark.rules.draws import image_hash, mix
from pope_spark.storage.run import run_at
from pope_spark.storage.spark.backend import spark_backend
from tests.notebook.conftest import RECORDS
from tests.support import records_of


def colours(gallery):
    found = re.findall(r'src="data:image/\w+;base64,([^"]+)"', gallery._repr_html_())
    return [Image.open(io.BytesIO(base64.b64decode(each))).getpixel((0, 0)) for each in found]


def test_each_picture_stands_with_its_questions(run, tmp_path):
    for image, colour in (("a", "red"), ("f", "blue")):
        Image.new("RGB", (4, 4), colour).save(tmp_path / f"{image}.png")
    gallery = run.show(tmp_path, image=["f", "a"], strategy="popular", image_pattern="{image}.png")
    assert colours(gallery) == [(0, 0, 255), (255, 0, 0)]
    assert repr(gallery).splitlines()[5:] == [
        "a",
        "  yes Is there a cat in the image?  [popular]",
        "  yes Is there a dog in the image?  [popular]",
        "  no  Is there a kite in the image?  [popular]",
        "  no  Is there an ant in the image?  [popular]",
    ]


def test_an_object_narrows_the_images_and_their_questions(run):
    gallery = run.show(object="Bee", strategy="adversarial")
    assert repr(gallery) == "f\n  yes Is there a bee in the image?  [adversarial]"


def test_the_sample_is_seeded(run):
    check_views(run)


@pytest.mark.spark
def test_tables_that_spark_reads_give_the_same_views(spark_engine, tmp_path):
    options = {"pairs_per_image": 2, "min_objects": 2, "positives": "first", "writer": "delta-spark"}
    pope_spark.build(RECORDS, tmp_path, spark=spark_engine.spark, **options)
    check_views(pope_spark.open_run(run_at(spark_backend(Location.parse(tmp_path), spark_engine.spark))))
    check_views(pope_spark.open_run(tmp_path))


def check_views(run):
    samples = [run.show(n=3, seed=seed).images for seed in (0, 1, -5)]
    orders = [sorted("abcdef", key=lambda image: image_hash(image) ^ mix(seed)) for seed in (0, 1, -5)]
    assert samples == [sorted(order[:3]) for order in orders]
    assert repr(run.show(n=3)) == repr(run.show(image=samples[0]))
    assert len(set(map(tuple, samples))) > 1
    assert sorted(run.pandas("probes", ["object"], "popular", image="a")["object"]) == ["ant", "cat", "dog", "kite"]
    assert run.explain("a")["object"].tolist()[2:] == ["kite", "ant", "kite", "owl"]


def test_text_stays_text_and_no_file_outside_the_root_is_read(build, tmp_path, caplog):
    (tmp_path / "root").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "outside.png")
    ids = ['"><b>x.png', "../outside.png", str(tmp_path / "outside.png")]
    records = records_of(**dict(zip(ids, ["<i>dog", "cat", "owl"], strict=True)))
    gallery = pope_spark.open_run(build(records, min_objects=1)).show(tmp_path / "root")
    page = gallery._repr_html_()
    assert colours(gallery) == []
    assert page.count("no picture") == 3
    assert "3 of 3 images are missing" in caplog.text
    assert "&quot;&gt;&lt;b&gt;x.png" in page
    assert "&lt;i&gt;dog" in page
    assert "<i>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "`n` must be a whole number from 1"),
        ({"seed": "x"}, "`seed` must be"),
        ({"object": "yeti"}, "has no probes about 'yeti'"),
        ({"strategy": "count"}, "has no strategy 'count'"),
        ({"image": "a", "object": "yeti"}, "'a' has no probes with that `object`"),
        ({"image": []}, "from 1 to 200 images, not 0"),
        ({"image_root": "/no/such/folder"}, "`image_root` /no/such/folder is not a folder"),
    ],
)
def test_bad_requests(run, options, message):
    with pytest.raises(InputError, match=message):
        run.show(**options)
