import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pope_spark.errors import InputError
from pope_spark.files import tabular
from pope_spark.files.tabular import csv_batches, read_rows

WANTED = ("image_id", "answer")


def both_ways(path):
    rows = [row for _, row in read_rows(path, WANTED)]
    assert [row for batch in csv_batches(path, WANTED) for row in batch.to_pylist()] == rows
    return [(row["image_id"], row["answer"]) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        'image_id,answer\n007,"yes, a dog"\n1e5,no',
        "sep=;\r\nImage ID ; ANSWER\r\n007;yes, a dog\r\n;\r\n \r\n1e5;no\r\n",
        "Answers, of Monday\n\nanswer\timage-id\t\nyes, a dog\t007\t\nno\t1e5\n",
        'image_id, answer\n007, "yes, a dog"\n1e5, no,,\n',
        'image_id,answer\n007,"yes, a dog"\n\ufeffimage_id,answer\n1e5,no\n',
    ],
    ids=["plain", "semicolons", "title", "padded", "joined"],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "a").write_bytes(text.encode())
    assert both_ways(tmp_path / "a") == [("007", "yes, a dog"), ("1e5", "no")]


def test_a_row_has_the_line_on_which_it_starts(tmp_path):
    (tmp_path / "a").write_text('Title\nimage_id,answer\n\na,"two\nlines"\nb,no\n')
    assert [line for line, _ in read_rows(tmp_path / "a", WANTED)] == [4, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image_id,answer\na,no\nb,yes, a dog\n", "line 3: 3 cells"),
        ('image_id,answer\na,"no\nb,yes\n', "line 2: a double quote"),
        ("image_id,answer,Answer\n", "two columns are named 'answer'"),
        ("a,b\n", "no header row"),
    ],
)
@pytest.mark.parametrize("read", [read_rows, csv_batches])
def test_bad_tables(tmp_path, read, text, message):
    (tmp_path / "a").write_text(text)
    with pytest.raises(InputError, match=message):
        list(read(tmp_path / "a", WANTED))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(*[st.text('aé,;" \n', max_size=4)] * 2), max_size=12),
    block_bytes=st.integers(1, 60),
    title=st.sampled_from(["", "A title\n\n"]),
)
def test_what_csv_writes_comes_back_whatever_the_block_size(tmp_path_factory, rows, block_bytes, title):
    text = io.StringIO()
    csv.writer(text).writerows([WANTED, *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes((title + text.getvalue()).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tabular, "_BLOCK_BYTES", block_bytes)
        assert both_ways(path) == [row for row in rows if "".join(row).strip()]
