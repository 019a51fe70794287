"""Which files `report` and `review` replace."""

import pytest
from PIL import Image

from pope_spark import InputError, report, review, score
from tests.scoring.samples import write_case

START = '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
#: How the pages of the earlier releases begin.
EARLIER_PAGES = [
    f'{START}<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; {rest}">\n<title>{title}</title>'
    for rest, title in [
        ("script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:", "POPE report"),
        ("img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'", "Review of labels"),
    ]
]


@pytest.mark.parametrize("command", [report, review])
def test_only_a_page_of_ours_is_replaced(command, tmp_path):
    score(**write_case(tmp_path, ["no"], ["yes"]), model="m", scores=tmp_path / "scores")
    Image.new("RGB", (8, 8)).save(tmp_path / "0.jpg")
    page, theirs = tmp_path / "index.html", f"{START}<title>POPE report</title><p>Our findings"
    options = {"scores": tmp_path / "scores", "image_root": tmp_path, "output": page}
    page.write_text(theirs)
    with pytest.raises(InputError, match=r"index\.html is not a page that pope-spark wrote"):
        command(**options)
    assert page.read_text() == theirs

    for earlier in ["", *EARLIER_PAGES]:
        page.write_text(earlier)
        command(**options)
        assert page.read_text().rstrip().endswith("</html>")
    assert command(**options)["output"] == str(page)
