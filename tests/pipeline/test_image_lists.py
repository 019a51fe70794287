"""Lists of image ids are refused when they miss the images that they mean, or hit others."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pope_spark.annotations.side_files.readers import read_image_ids
from pope_spark.errors import InputError
from pope_spark.pipeline.image_lists import ImageLists

NUMBERS = random.Random(1).sample(range(1, 50_000), 10_000)  # as dense as COCO's
COCO = [f"{number:012}.jpg" for number in NUMBERS]
ABSENT = sorted(set(range(1, 50_000)) - set(NUMBERS))[::90]
FOLDERS = ["train/1.jpg", "train/2.jpg", "val/1.jpg"]


def check(data, *lists, match="exact", **options):
    given = ImageLists("--images", [(f"{name}.txt", ids) for name, ids in zip("ab", lists, strict=False)], match)
    found = given.find_on_driver(pa.table({"image": data}).to_batches(1000))
    given.check(found, "the run", **options)
    return found.ids


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize(
    ("data", "listed", "needed", "count"),
    [
        (COCO, [f"COCO_val2014_{number:012}.jpg" for number in [NUMBERS[1], *ABSENT]], "coco-id", 1),
        (COCO, [str(number) for number in NUMBERS[1:50]], "coco-id", 49),
        (COCO[:400], [f"{number}.jpg" for number in [*NUMBERS[1:68], *ABSENT]], "coco-id", 67),
        (COCO, [COCO[1], COCO[2], f"val2017/{COCO[3]}"], "stem", 1),
        ([*COCO, f"COCO_val2014_{COCO[1]}"], [COCO[1]], "coco-id", 1),
        (["0.jpg", "images/1.jpg", "images/2.jpg"], ["1.jpg", "7.jpg", "8.jpg"], "stem", 1),
        (["0.jpg", "train/1.jpg", "val/1.jpg"], ["C:\\data\\val\\1.jpg"], "stem", 1),
        (["0.jpg", "images/2405722.jpg"], ["VG_100K/2405722.jpg"], "stem", 1),
    ],
)
def test_ids_in_another_spelling_are_refused(data, listed, needed, count, partial):
    message = f"b.txt: {count} of its ids would match an image of the run under --match-images {needed},"
    with pytest.raises(InputError, match=message):
        check(data, data[:1], listed, may_match_nothing=partial)


@pytest.mark.parametrize(
    ("data", "listed"),
    [
        (COCO, ["AMBER_1.jpg", "AMBER_2.jpg"]),
        (COCO, [f"{number}.jpg" for number in range(1, 301)]),
        (COCO, [str(number) for number in [*range(100, 4000, 130), *range(2_400_000, 2_400_470)]]),
        (COCO[:3], [f"{NUMBERS[1]}.jpg", "2405722.jpg", "2370799.jpg"]),
        (COCO, [f"COCO_val2014_{COCO[0]}"]),  # the first list leaves it out already
        (["val/1.jpg", "train/1.jpg", "train/2.jpg"], ["val/2.jpg"]),
        (["0.jpg", *(f"video{number}/0001.jpg" for number in range(3000))], ["other/0001.jpg"]),
    ],
)
def test_an_unrelated_list_passes(data, listed):
    assert check(data, data[:1], listed) == {data[0]}


def test_a_folder_that_the_data_lacks_is_suspect_unless_the_data_is_a_part():
    data, lists = ["0.jpg", "monday/0001.jpg"], (["0.jpg"], ["tuesday/0001.jpg"])
    assert check(data, *lists, may_match_nothing=True) == {"0.jpg"}
    with pytest.raises(InputError, match="If these are other images, take their ids out of --images"):
        check(data, *lists)


def test_matching_nothing_can_be_allowed(caplog):
    assert check(FOLDERS, ["x.jpg"], may_match_nothing=True) == check(FOLDERS, [], may_match_nothing=True) == set()
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    with pytest.raises(InputError, match=r"under --match-images stem, but not under exact: '2' is 'train/2\.jpg'"):
        check(FOLDERS, ["2"], may_match_nothing=True)


@pytest.mark.parametrize(
    ("data", "listed", "match"),
    [(FOLDERS, "val/1.jpg", "stem"), (FOLDERS, "1", "coco-id"), (["000000002345.jpg", "2345.jpg"], "2345", "coco-id")],
)
def test_an_id_that_matches_two_images_is_refused(data, listed, match):
    with pytest.raises(InputError, match=f"'{listed}' matches both '{data[0]}' and '{data[-1]}'"):
        check(data, [listed], match=match, may_match_nothing=True)


def test_a_loose_match_passes_where_it_does_no_harm():
    assert check(FOLDERS, ["2"], match="stem") == {"train/2.jpg"}
    assert check(FOLDERS, ["train/1.jpg", "val/1.jpg"], match="stem") == {"train/1.jpg", "val/1.jpg"}
    releases = ["val2014/COCO_val2014_000000001171.jpg", "train2017/000000001171.jpg"]
    assert check(releases, ["1171"], match="coco-id") == set(releases)


def test_gqas_list_passes_beside_coco_and_popes_does_not(shared):
    coco = pq.read_table(shared / "coco/trainval.parquet", columns=["image"])["image"].to_pylist()
    gqa, pope = (
        read_image_ids(shared / "pope" / name) for name in ("gqa_pope_seem_adversarial.json", "coco_pope_random.json")
    )
    assert check(coco, coco[:1], gqa) == {coco[0]}
    with pytest.raises(InputError, match="500 of its ids would match"):
        check(coco, coco[:1], pope)
