"""The `fact` strategy."""

import json
import random
from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark import InputError
from pope_spark.commands.build.options import BuildOptions
from pope_spark.commands.shared.run_settings import settings_from
from pope_spark.rules import fact
from pope_spark.rules.facts import FACT_TEMPLATE, FactWording
from pope_spark.rules.oracle import build_probes, build_subsets
from tests.support import probes_of, records_of, rows_of, write_csv

COLUMNS = ("image", "object", "predicate", "anchor", "label")
SCHEMA = pa.schema(dict.fromkeys((*COLUMNS, "site"), pa.string()))


def facts_of(*rows):
    """Each row is the values of `COLUMNS`, separated by commas."""
    return [dict(zip(COLUMNS, (value or None for value in row.split(",")), strict=True)) for row in rows]


HORSES = facts_of(
    "a,person,riding,horse,yes",
    "a,person,feeding,horse,no",
    "b,person,riding,horse,no",
    "b,person,feeding,horse,yes",
)


def case_of(seed):
    chance, rows = random.Random(seed), []
    for number in range(chance.choice([30, 60, 90])):
        site = chance.choice(["north", "south"])
        for _ in range(chance.randint(1, 3)):
            name, anchor = chance.choice(["person", "person", "Dog", "hound"]), chance.choice([None, "horse", "dog"])
            for predicate in chance.choices(["riding", "Riding", "feeding", "near", "left of", "wet"], k=4):
                label = chance.choice(["yes", "yes", "no", "no", "no", "unknown"])
                rows.append(dict(zip(SCHEMA.names, (f"i{number}", name, predicate, anchor, label, site), strict=True)))
    chance.shuffle(rows)
    options = {"strategies": "fact", "seed": seed, "pairs_per_object": chance.choice([2, 7, "all", "all"])}
    corrections = [("i1", "horse", "", "", "no"), ("i2", "dog", "", "", "yes")]
    corrections += [
        (f"i{n}", "person", "horse", "riding", chance.choice(["yes", "no", "unknown"])) for n in range(3, 10)
    ]
    header = ("image", "object", "anchor", "claim", "label")
    optional = {
        "splits": "train=0.6,test=0.4",
        "stats_by": "site",
        "synonyms": {"hound": "dog"},
        "exclude_objects": ["hound"],
        "exclude_images": ["i0"],
        "corrections": [dict(zip(header, row, strict=True)) for row in corrections],
    }
    return rows, options | {name: value for name, value in optional.items() if chance.random() < 0.35}


def check_case(engine, folder, seed, monkeypatch):
    rows, options = case_of(seed)
    monkeypatch.setattr(fact, "SHARD_FACTS", 60 if seed % 2 else 200_000)
    monkeypatch.setattr(fact, "MAX_TRUE_FACTS", 1 if seed % 3 == 0 else 16)
    monkeypatch.setattr(fact, "_FACTS_PER_GROUP", 10)
    settings = settings_from(BuildOptions(output=folder, **options))
    records = [{"image": row["image"], "objects": [], "facts": [row], "part": [row["site"]]} for row in rows]
    results = build_subsets(records, settings).values() if settings.stats_by else [build_probes(records, settings)]
    frame = engine.from_arrow(pa.Table.from_pylist(rows, SCHEMA)).repartition(3)
    if not (expected := [probe for result in results for probe in result.probes]):
        with pytest.raises(InputError, match="opposite answers"):
            pope_spark.build(frame, folder, **options)
        return False
    pope_spark.build(frame, folder, **options)
    assert probes_of(folder) == sorted(expected, key=str)
    return seed % 4 or pope_spark.verify(tables=folder, annotations=frame)["passed"] or pytest.fail("verify failed")


def test_sail_writes_what_the_rules_give(sail, tmp_path, monkeypatch):
    assert sum(bool(check_case(sail, tmp_path / str(seed), seed, monkeypatch)) for seed in range(12)) >= 8


@pytest.mark.spark
def test_spark_writes_what_the_rules_give(spark_engine, tmp_path, monkeypatch):
    assert check_case(spark_engine, tmp_path, 5, monkeypatch)


def test_a_group_and_a_fact_that_is_both_true_and_false(build, tmp_path):
    umbrellas = facts_of("a,umbrella,green,,yes", "a,umbrella,open,,no", "b,umbrella,green,,no", "b,umbrella,open,,yes")
    disputed = [row | {"image": "c"} for row in HORSES]
    result = build(HORSES + umbrellas + disputed, tmp_path, strategies="fact")
    assert set(rows_of(tmp_path, "probes", "image", "question", "claim", "label")) == {
        (image, question, claim, "yes" if (image == "a") == is_of_a else "no")
        for image in "ab"
        for question, claim, is_of_a in (
            ("Is there a person riding a horse?", "riding", True),
            ("Is there a person feeding a horse?", "feeding", False),
            ("Is there an umbrella that is green?", "green", True),
            ("Is there an umbrella that is open?", "open", False),
        )
    }
    assert result["counts"]["fact"] == {"couples": 2, "objects_covered": 2, "disputed_facts": 2}


def test_a_name_is_spelt_as_in_most_images(build, tmp_path):
    build([HORSES[0] | {"object": "PERSON", "anchor": "Horse"}, *HORSES[1:]], tmp_path, strategies="fact")
    assert set(rows_of(tmp_path, "probes", "question")) == {
        ("Is there a person riding a horse?",),
        ("Is there a person feeding a horse?",),
    }


def test_verify_sees_a_fact_that_has_changed(build, sail, tmp_path):
    build(HORSES, tmp_path, strategies="fact")
    for changed in (
        HORSES[1:],
        [HORSES[0] | {"label": "no"}, *HORSES[1:]],
        [HORSES[0] | {"anchor": "cow"}, *HORSES[1:]],
    ):
        check = pope_spark.verify(tables=tmp_path, annotations=changed, spark=sail.spark)["checks"]["labels"]
        assert [(each["image"], each["claim"]) for each in check["examples"]] == [("a", "riding")]


def test_what_facts_cannot_prove(build, sail, tmp_path):
    with pytest.raises(InputError, match="has no false facts"):
        build([row for row in HORSES if row["label"] == "yes"], tmp_path, strategies="fact")
    with pytest.raises(InputError, match="has no false facts"):
        build(records_of(a="dog"), tmp_path, strategies="fact")
    with pytest.raises(InputError, match="has only facts"):
        build(HORSES, tmp_path)
    with pytest.raises(InputError, match="does not store"):
        pope_spark.ingest(HORSES, tmp_path / "table", spark=sail.spark)
    with pytest.raises(InputError, match=r"must hold \{anchor\}"):
        build(HORSES, tmp_path, strategies="fact", fact_template="Is a {object} {predicate}?")


def test_facts_beside_other_annotations(build, sail, tmp_path):
    """The image a has a horse that its annotations miss, and b has only facts."""
    objects = records_of(a="person", c="horse", d="horse", e="person", f="kite")
    inputs = [
        write_csv(tmp_path / "facts.csv", COLUMNS, [row.values() for row in HORSES]),
        pa.Table.from_pylist(objects),
    ]
    build(inputs, tmp_path / "out", strategies="popular,balanced,fact", pairs_per_image=1)
    denied = {(p.image, p.object) for p in probes_of(tmp_path / "out") if p.label == "no" and p.strategy != "fact"}
    assert {("a", "kite"), ("e", "horse")} <= denied
    assert not {each for each in denied if each[0] == "b" or each == ("a", "horse")}
    assert pope_spark.verify(tables=tmp_path / "out", annotations=inputs, spark=sail.spark)["passed"]


@pytest.mark.parametrize(
    ("template", "words", "asked", "question"),
    [
        (FACT_TEMPLATE, {}, (0, 1, "eating"), "Is there a person eating any broccoli?"),
        (FACT_TEMPLATE, {}, (0, 0, "hugging"), "Is there a person hugging another person?"),
        (FACT_TEMPLATE, {}, (1, -1, "raw"), "Is there any broccoli that is raw?"),
        (FACT_TEMPLATE, {}, (2, -1, "red"), "Is there a pair of skis that is red?"),
        (FACT_TEMPLATE, {}, (3, 0, "behind"), "Are there any trees behind a person?"),
        ("Is the {object} {predicate} the {anchor}?", {}, (3, 0, "near"), "Are the trees near the person?"),
        ("Is the {object} {predicate} a {anchor}?", {}, (0, -1, "tall"), "Is the person tall?"),
        (
            "{predicate} {object} {anchor}?",
            {"person": "jemand", "eating": "Isst"},
            (0, 1, "eating"),
            "Isst jemand broccoli?",
        ),
    ],
)
def test_wording(template, words, asked, question):
    phrases = ["a person", "any broccoli", "a pair of skis", "any trees"]
    assert FactWording(phrases, template, words).question(*asked) == question


def test_a_whole_job(build, sail, tmp_path):
    rows, _ = case_of(5)
    tables, engine = tmp_path / "tables", {"spark": sail.spark}
    build(rows, tables, strategies="fact", pairs_per_object="all")
    pope_spark.remove(tables=tables, images=[probes_of(tables)[0].image], **engine)
    pope_spark.curate(tables=tables, output=tmp_path / "set", size=16, **engine)
    assert pope_spark.verify(tables=tmp_path / "set", annotations=rows, **engine)["passed"]
    pope_spark.export(tmp_path / "set", "llava", tmp_path / "export")
    (file,) = (tmp_path / "export").glob("*.jsonl")
    answers = map(json.loads, file.read_text().splitlines())
    answers = [{"image": each["image"], "question": each["text"], "answer": "Yes"} for each in answers]
    metrics = pope_spark.score(tables=tmp_path / "set", answers=answers)["strategies"]["fact"]
    assert (metrics["accuracy"], metrics["group_accuracy"]) == (0.5, 0)


def test_hico(build, shared, tmp_path):
    source = shared / "facts" / "hico.parquet"
    build(source, tmp_path / "all", strategies="fact", pairs_per_object="all")
    columns = ("image", "object", "claim", "anchor", "label", "question")
    probes = rows_of(tmp_path / "all", "probes", *columns)
    recorded = {tuple(row.values()) for row in pq.read_table(source, columns=list(COLUMNS)).to_pylist()}
    assert {probe[:5] for probe in probes} <= recorded
    assert len({probe[:4] for probe in probes}) == len(probes) >= 4 * 12_000
    assert len({probe[5] for probe in probes}) >= 500
    for place in (0, 5):  # neither the image nor the question tells the answer
        assert Counter(p[place] for p in probes if p[4] == "yes") == Counter(p[place] for p in probes if p[4] == "no")

    build(source, tmp_path / "few", strategies="fact", pairs_per_object=10)
    claims = defaultdict(list)
    for anchor, claim in rows_of(tmp_path / "few", "probes", "anchor", "claim"):
        claims[anchor].append(claim)
    assert max(map(len, claims.values())) == len(claims["horse"]) == 40
    assert len(set(claims["horse"])) >= 6
