import gzip

import pytest

from pope_spark.errors import InputError
from pope_spark.files.encoding import using_encoding
from pope_spark.files.text import open_text

TEXT = "name\ncafé \u201cau lait\u201d\n"
#: Longer than what is read at once.
PADDING = ("x" * 99 + "\n") * 6000


def read(tmp_path, content, encoding=None):
    (tmp_path / "a").write_bytes(content)
    with using_encoding(encoding), open_text(tmp_path / "a") as text:
        return text.read()


@pytest.mark.parametrize(
    ("saved_as", "requested"),
    [("utf-8", None), ("utf-8-sig", None), ("utf-16", "utf-16"), ("utf-16-be", "utf-16-be"), ("cp1252", "cp1252")],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, saved_as, requested, line_end):
    content = (PADDING + TEXT).replace("\n", line_end).encode(saved_as)
    assert read(tmp_path, content, requested) == read(tmp_path, gzip.compress(content), requested) == PADDING + TEXT


@pytest.mark.parametrize(
    ("saved_as", "requested"), [("utf-8", "utf-8"), ("utf-8", "cp1251"), ("utf-8", "utf-16"), ("utf-16-le",) * 2]
)
def test_a_byte_order_mark_is_dropped_and_that_of_utf8_overrides_the_option(tmp_path, saved_as, requested):
    assert read(tmp_path, f"\ufeff{TEXT}".encode(saved_as), requested) == TEXT


def test_an_encoding_of_seven_bits(tmp_path):
    assert read(tmp_path, "name\n犬\n".encode("iso2022_jp"), "iso2022_jp") == "name\n犬\n"


@pytest.mark.parametrize("shift", range(3))
def test_a_character_across_two_reads(tmp_path, shift):
    text = "x" * shift + "\u72d7" * 200_000
    assert read(tmp_path, text.encode()) == text


UNDECODABLE = {
    "windows-1251": (b"name\n" + "собака".encode("cp1251"), None, 2),
    "a late accent": ((TEXT + PADDING).encode() + TEXT.encode("cp1252"), None, 6004),
    "a cut character": ("name\n狗".encode()[:-1], None, 2),
    "utf-16": (TEXT.encode("utf-16"), None, 1),
    "utf-16 that is valid utf-8": ("a.jpg\n".encode("utf-16-le"), None, 1),
    "utf-32": ("a.jpg\n".encode("utf-32-be"), None, 1),
    "a picture": (b"\x89PNG\r\n\x1a\n\x00\x00", None, 1),
    "utf-16 as windows-1252": (TEXT.encode("utf-16"), "cp1252", 1),
    "utf-8 as utf-16": (b"a.jpg\n", "utf-16", 1),
    "windows-1252 as gbk": (b"name\ncaf\xe9\n", "gbk", 2),
}


@pytest.mark.parametrize(("content", "requested", "line"), UNDECODABLE.values(), ids=UNDECODABLE)
def test_bytes_that_do_not_decode(tmp_path, content, requested, line):
    expected = rf"a, line {line}: this is not {(requested or 'utf-8').upper()} text.*--encoding.*cp1252.*utf-16"
    with pytest.raises(InputError, match=expected):
        read(tmp_path, content, requested)


def test_a_compressed_file_that_is_cut_short(tmp_path):
    with pytest.raises(InputError, match="the data is damaged"):
        read(tmp_path, gzip.compress(PADDING.encode())[:-30])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("fence", ["```", "~~~"])
def test_a_fence_around_a_file_becomes_empty_lines(tmp_path, encoding, fence):
    content = f"{fence}json\r\n{PADDING}{TEXT}{fence}\r\n"
    assert read(tmp_path, content.encode(encoding), encoding) == f"\n{PADDING}{TEXT}\n"


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        open_text(tmp_path / "nothing")
    with pytest.raises(InputError, match="is a folder"):
        open_text(tmp_path)
