"""`--encoding`, through the commands. `test_text.py` has the decoding of a single file."""

import json

import pytest

import pope_spark
from pope_spark import InputError
from pope_spark.annotations.tables import table_source
from pope_spark.files.encoding import using_encoding
from pope_spark.files.folders import for_each
from pope_spark.files.location import Location
from pope_spark.files.text import read_whole
from tests.support import records_of, rows_of

#: Dog, cat, table, and another word for a dog.
NAMES = {
    "gbk": ("狗", "猫", "桌子", "小狗"),
    "shift_jis": ("犬", "猫", "表", "いぬ"),  # the second byte of the third is a backslash
    "windows-1251": ("собака", "кошка", "стол", "пёс"),
}


def write(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    return path


def frequencies(folder):
    return dict(map(tuple, rows_of(folder, "frequencies", "object", "image_count")))


@pytest.mark.parametrize(("encoding", "of_synonyms"), [("gbk", "utf-8-sig"), ("shift_jis", "shift_jis")])
def test_the_option_covers_side_files_without_a_byte_order_mark(sail, tmp_path, encoding, of_synonyms):
    dog, cat, table, alias = NAMES[encoding]
    source = write(tmp_path / "in.csv", f"image,object\na,{dog}\nb,{alias}\nc,{cat}\nd,{table}\n", encoding)
    synonyms = write(tmp_path / "synonyms.csv", f"alias,name\n{alias},{dog}\n", of_synonyms)
    pope_spark.stats(source, tmp_path / "out", synonyms=synonyms, encoding=encoding, spark=sail.spark)
    assert frequencies(tmp_path / "out") == {dog: 2, cat: 1, table: 1}


@pytest.mark.parametrize("encoding", NAMES)
def test_score_joins_legacy_answers_to_marked_utf8_questions(tmp_path, encoding):
    dog, cat, table, _ = NAMES[encoding]
    rows = [(dog, "yes", "Yes"), (cat, "no", "Yes"), (table, "no", "No")]
    questions = [{"image": "a", "text": f"Is there a {name} in the image?", "label": label} for name, label, _ in rows]
    answers = [f"a,Is there a {name} in the image?,{answer}\n" for name, _, answer in reversed(rows)]
    result = pope_spark.score(
        questions=write(tmp_path / "q.json", json.dumps(questions, ensure_ascii=False), "utf-8-sig"),
        answers=write(tmp_path / "a.csv", "image,question,answer\n" + "".join(answers), encoding),
        encoding=encoding,
    )
    assert [result["pooled"][count] for count in ("tp", "fp", "tn", "fn")] == [1, 1, 1, 0]


def test_an_export_is_utf8_whatever_the_option_says(sail, tmp_path):
    pope_spark.build(
        records_of(a="狗", b="猫"), tmp_path / "t", strategies="random", pairs_per_image=1, spark=sail.spark
    )
    pope_spark.export(tmp_path / "t", "pope", tmp_path / "q")
    answers = write(tmp_path / "random.csv", "question_id,answer\n1,Yes\n2,Yes\n3,Yes\n4,Yes\n", "utf-16")
    pooled = pope_spark.score(questions=tmp_path / "q", answers=answers, encoding="utf-16", trust_ids=True)["pooled"]
    assert (pooled["tp"], pooled["fp"]) == (2, 2)


def test_without_the_option_a_legacy_file_is_refused(cli, tmp_path):
    source = write(tmp_path / "in.csv", "image,object\na,собака\nb,кошка\n", "cp1251")
    outcome = cli("stats", "--input", source, "--output", tmp_path / "out")
    assert outcome.status == 2
    assert f"{source}, line 2: this is not UTF-8 text" in outcome.err
    assert "--encoding" in outcome.err


def test_gbk_that_is_also_valid_utf8_is_kept_from_the_engine(sail, tmp_path, monkeypatch):
    monkeypatch.setattr(table_source, "PARALLEL_BYTES", 0)
    source = write(tmp_path / "in.csv", "image,object\na,猫\nb,鞋\n", "gbk")
    assert source.read_text("utf-8") == "image,object\na,\xe8\nb,\u042c\n"
    pope_spark.stats(source, tmp_path / "out", encoding="gbk", spark=sail.spark)
    assert frequencies(tmp_path / "out") == {"猫": 1, "鞋": 1}


def test_the_threads_that_read_an_object_store_use_the_option(tmp_path, monkeypatch):
    files = [Location.parse(write(tmp_path / f"{number}.txt", "狗\n", "gbk")) for number in range(3)]
    monkeypatch.setattr(Location, "is_local", False)
    with using_encoding("gbk"):
        assert for_each(read_whole, files) == ["狗\n"] * 3


@pytest.mark.parametrize(("key", "flags"), [('encoding = "GBK"', []), ("", ["--encoding", "gbk"])])
def test_a_config_file_is_always_utf8(cli, tmp_path, key, flags):
    write(tmp_path / "标签.csv", "image,object\na,狗\n", "gbk")
    text = f'[stats]\ninput = "标签.csv"\noutput = "out"\n{key}\n'
    assert cli("stats", "--config", write(tmp_path / "job.toml", text, "utf-8"), *flags).status == 0
    assert frequencies(tmp_path / "out") == {"狗": 1}
    refused = cli("stats", "--config", write(tmp_path / "job.toml", text, "gbk"), *flags)
    assert "job.toml, line 2: this is not UTF-8 text. This kind of file must be" in refused.err


@pytest.mark.parametrize("name", ["klingon", "base64", "", 936])
def test_an_unknown_codec_is_an_option_error(tmp_path, name):
    with pytest.raises(InputError, match="`encoding` must be the name of a text encoding"):
        pope_spark.build("in.csv", tmp_path / "out", encoding=name)
