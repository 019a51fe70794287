"""`curate`: its guarantees, checked on the stored rows, and its agreement with the plain rule."""

from collections import Counter

import pytest

import pope_spark
from pope_spark.errors import InputError
from pope_spark.pipeline import curation_groups
from pope_spark.rules import curation as rule
from tests.curation.scenes import NAMES, TEMPLATES, by_the_rule, groups_in, rows_in, scenes, skews_in
from tests.support import files_in, probes_of, records_of, rows_of


@pytest.fixture
def small_tasks(monkeypatch):
    """Make a small table take the ways of a large one."""
    for name, value in {"ROWS_PER_TASK": 900, "BROADCAST_GROUPS": 0, "HISTOGRAM_BITS": 4}.items():
        monkeypatch.setattr(curation_groups, name, value)


@pytest.mark.parametrize(
    "options",
    [
        {"mix": {"random": 0.25, "adversarial": 0.25, "balanced": 0.3, "count": 0.1, "position": 0.1}, "size": 250},
        {"mix": {"random": 0.7, "popular": 0.3}, "size": {"train": 90, "test": 30}, "exclude_images": ("3.jpg",)},
        {"mix": {"random": 0.5, "popular": 0.5}, "max_per_object": 30, "seed": 7},
        {"mix": {"adversarial": 0.7, "balanced": 0.3}, "hardest": 0.2},
        {"balance": True, "max_per_object": 60},
    ],
)
def test_many_small_tasks_choose_what_the_rule_does(curate, source, tmp_path, small_tasks, options):
    curate(**options)
    assert probes_of(tmp_path / "set") == by_the_rule(source, **options)


def test_too_many_cells_are_sampled(curate, source, tmp_path, monkeypatch):
    monkeypatch.setattr(rule, "MAX_CELLS", 120)
    options = {"mix": {"random": 1}, "max_per_object": 20}
    assert "only a sample" in curate(**options)["warnings"][0]
    assert probes_of(tmp_path / "set") == by_the_rule(source, **options)


def test_without_a_size_or_a_mix_only_repeats_are_left_out(curate, source, tmp_path):
    def question(row):
        return row["image"], row["object"], row["claim"], row["claim"] and row["anchor"]

    curate()
    chosen, asked = groups_in(tmp_path / "set"), Counter(map(question, rows_in(tmp_path / "set")))
    assert set(asked.values()) == {1}
    assert all(any(question(row) in asked for row in group) for group in groups_in(source).values())
    assert {strategy for strategy, *_ in chosen} == {strategy for strategy, *_ in groups_in(source)}


def test_without_a_mix_the_other_strategies_make_up_for_a_scarce_one(curate):
    result = curate(size=600, where="strategy <> 'count' OR pair = 0 AND object = 'dog'")
    assert result["questions"] == 600
    assert result["strategies"]["count"] <= 4


def test_balance_leaves_nothing_to_learn_from_the_name(cli, curate, tmp_path):
    result = curate(size="train=160,test=100", mix="random=0.5,adversarial=0.3,balanced=0.2", balance=True)
    assert result["splits"] == {
        "train": {"random": 80, "adversarial": 48, "balanced": 32},
        "test": {"random": 50, "adversarial": 30, "balanced": 20},
    }
    assert not skews_in(tmp_path / "set")
    assert {len(group) for group in groups_in(tmp_path / "set").values()} == {2}
    assert cli("audit", "--tables", tmp_path / "set", "--max-ceiling", 0.5).status == 0


def test_where_keeps_a_group_only_if_all_its_questions_pass(curate, source, tmp_path):
    curate(mix="random=1", where="object <> 'dog' AND split = 'train'")
    assert groups_in(tmp_path / "set").keys() == {
        key
        for key, group in groups_in(source).items()
        if key[0] == "random" and all(row["object"] != "dog" and row["split"] == "train" for row in group)
    }


def test_the_set_keeps_every_guarantee(curate, source, tmp_path):
    mix = "adversarial=0.4,random=0.3,balanced=0.2,count=0.1"
    result = curate(size=400, mix=mix, max_per_object=40, templates=TEMPLATES, exclude_images=["0.jpg", "1.jpg"])
    rows = rows_in(tmp_path / "set")

    assert result["strategies"] == {"random": 120, "adversarial": 160, "balanced": 80, "count": 40}
    assert result["splits"]["test"] == {"random": 48, "adversarial": 64, "balanced": 32, "count": 16}
    assert Counter(row["strategy"] for row in rows if row["split"] == "test") == result["splits"]["test"]
    assert len({(row["image"], row["object"], row["claim"]) for row in rows}) == 400
    assert {row["image"] for row in rows}.isdisjoint(["0.jpg", "1.jpg"])
    objects = Counter(row["object"] for row in rows)
    assert max(objects.values()) == 40
    assert list(result["commonest_objects"].values()) == [count for _, count in objects.most_common(10)]
    labels = Counter((row["object"], row["label"]) for row in rows)
    assert result["name_only_ceiling"]["all"] == sum(max(labels[n, "yes"], labels[n, "no"]) for n in NAMES) / 400
    assert result["name_only_ceiling"]["balanced"] == 0.5

    whole = groups_in(source)
    for key, group in groups_in(tmp_path / "set").items():
        assert len(group) == len(whole[key])
        assert len({(row["split"], row["template"]) for row in group}) == 1
    assert {row["question"] for row in rows if row["object"] in ("apple", "broccoli") and not row["claim"]} == {
        "Does the picture show an apple?",
        "Is there an apple here?",
        "Does the picture show any broccoli?",
        "Is there any broccoli here?",
    }
    assert {(row["template"], row["question"][-13:]) for row in rows if row["claim"]} == {(None, "in the image?")}


def test_hardest_keeps_the_top_fraction(curate, source, tmp_path):
    def scores(folder):
        rows = rows_of(folder, "probes", "strategy", "label", "context_score")
        return sorted((score for strategy, label, score in rows if (strategy, label) == ("random", "no")), reverse=True)

    curate(mix="random=1", hardest=0.25)
    every = scores(source)
    first_dropped = every[len(every) // 4]
    assert scores(tmp_path / "set") == [score for score in every if score > first_dropped]


def test_a_size_that_cannot_be_met_names_one_that_can(cli, curate, source, tmp_path):
    # Each of the 120 images has three pairs.
    failed = cli("curate", "--tables", source, "--output", tmp_path / "set", "--size", 800, "--mix", "random=1")
    assert failed.status == 2
    assert "asks for 800 questions, but these options allow 720" in failed.err
    with pytest.raises(
        InputError, match=r"allow (\d+)\.\n.*repeat a question.*left over under `max_per_object`"
    ) as refusal:
        curate(size=700, mix="random=0.5,popular=0.5", max_per_object=50)
    assert not (tmp_path / "set" / "probes").exists()
    allowed = int(str(refusal.value).split("allow ")[1].split(".")[0])
    assert curate(size=allowed, mix="random=0.5,popular=0.5", max_per_object=50)["questions"] == allowed


def test_a_repeat_writes_nothing_and_another_seed_replaces_the_set(curate, source, tmp_path):
    first = curate(size=60)
    before = files_in(tmp_path / "set")
    assert curate(size=60) == first | {"unchanged": True}
    assert files_in(tmp_path / "set") == before
    assert curate(size=60, seed=1)["probes_fingerprint"] != first["probes_fingerprint"]
    record = pope_spark.open_run(tmp_path / "set").record
    assert (record["command"], record["format_version"], len(rows_in(tmp_path / "set"))) == ("curate", 3, 60)
    assert record["input"]["curated_from"]["run_id"] == pope_spark.open_run(source).id


def test_the_other_commands_take_a_curated_run(sail, curate, tmp_path):
    tables, engine = tmp_path / "set", {"spark": sail.spark}
    curate(size=120, templates=TEMPLATES)
    assert pope_spark.verify(tables=tables, annotations=scenes(), **engine)["passed"]
    assert sum(each["questions"] for each in pope_spark.audit(tables=tables)["strategies"].values()) == 120
    assert pope_spark.export(tables, "parquet", tmp_path / "questions")["questions"] == 120
    pope_spark.report(output=tmp_path / "report.html", tables=tables)
    assert "120 questions" in (tmp_path / "report.html").read_text()

    rows = rows_in(tables)
    answers = [{"image": row["image"], "question": row["question"], "answer": row["label"]} for row in rows]
    scored = pope_spark.score(tables=tables, answers=answers)
    assert {each["accuracy"] for each in scored["strategies"].values()} == {1}

    assert pope_spark.remove(tables=tables, images=[rows[0]["image"]], **engine)["images_removed"] == 1
    pope_spark.vacuum(tables=tables, keep_days=0)
    assert pope_spark.verify(tables=tables, annotations=scenes(), **engine)["passed"]
    with pytest.raises(InputError, match="holds a curated run"):
        pope_spark.build(scenes(), tables, append=True, **engine)


def test_a_source_with_appends_and_a_trimmed_namesake(sail, tmp_path):
    first = records_of(a="pan_(for_cooking) dog", b="pan_(for_cooking) cat", c="pan_(metal_container) dog cat")
    second = records_of(d="dog pan_(for_cooking) pan_(metal_container)")
    options = {"strategies": "random", "pairs_per_image": 1, "min_frequency": 2, "spark": sail.spark}
    pope_spark.build(first, tmp_path / "all", **options)
    pope_spark.build(second, tmp_path / "all", append=True, **options)
    default = ["Is there a {object} in the image?"]
    result = pope_spark.curate(tables=tmp_path / "all", output=tmp_path / "set", templates=default, spark=sail.spark)
    assert result["splits"] == {}
    columns = "probes", "image", "object", "question"
    assert rows_of(tmp_path / "set", *columns) == rows_of(tmp_path / "all", *columns)
    assert pope_spark.verify(tables=tmp_path / "set", annotations=first + second, spark=sail.spark)["passed"]
    with pytest.raises(InputError, match="built without `difficulty`"):
        pope_spark.curate(tables=tmp_path / "all", output=tmp_path / "set", hardest=0.5, spark=sail.spark)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mix": "random=0.5,popular=0.4"}, "add up to 1"),
        ({"mix": "random=0.5,random=0.5"}, "add up to 1"),
        ({"mix": "rondom=1"}, "add up to 1"),
        ({"size": 10, "mix": "random=0.1,popular=0.9"}, "leaves random less than one group"),
        ({"hardest": 0}, "would keep no pair"),
        ({"hardest": 0.5, "mix": "balanced=1"}, "the mix has none of them"),
        ({"templates": ["Is there a {object}?", "", "Is it there?"]}, "line 3: 'Is it there\\?' must hold"),
        ({"templates": ["{object}" + "?" * 1000]}, "1,008 characters, and the limit is 1,000"),
        ({"max_per_object": 1, "mix": "random=0.5,balanced=0.5"}, "no set with every strategy"),
        ({"size": "train=10,train=20"}, "one for each split"),
        ({"size": "tain=10"}, "has no split 'tain'. It has"),
        ({"size": "train=100,test=900", "mix": "random=1"}, r"(?s)900 questions in test.*test=\d+,train=100"),
        ({"subsets": "a=1"}, "has no subset 'a'. Build it with"),
        ({"where": "licence = 'cc'"}, "cannot be evaluated"),
        ({"where": "slot > 9"}, r"(?s)no set with any question.*dropped by `where`"),
        ({"exclude_images": ["images/0"]}, "none of its ids"),
    ],
)
def test_bad_requests(curate, options, message):
    with pytest.raises(InputError, match=message):
        curate(**options)


def test_a_build_is_never_replaced(sail, source):
    with pytest.raises(InputError, match="holds the source run"):
        pope_spark.curate(tables=source, output=source, spark=sail.spark)


SMALL_SET = {"mix": {"adversarial": 0.6, "balanced": 0.2, "count": 0.2}, "size": 60, "hardest": 0.8}
SMALL_SET["balance"] = True


@pytest.fixture(scope="module")
def on_sail(sail, source):
    """The small set as Sail curates it."""
    result = pope_spark.curate(
        tables=source, output=source.parent / "on-sail", templates=TEMPLATES, spark=sail.spark, **SMALL_SET
    )
    assert probes_of(result["output"]) == by_the_rule(source, **SMALL_SET)
    return result


@pytest.mark.spark
def test_spark_writes_the_same_rows(spark_engine, source, on_sail, tmp_path):
    result = pope_spark.curate(
        tables=source, output=tmp_path / "set", templates=TEMPLATES, spark=spark_engine.spark, **SMALL_SET
    )
    assert result["probes_fingerprint"] == on_sail["probes_fingerprint"]
    assert probes_of(tmp_path / "set") == probes_of(on_sail["output"])


@pytest.mark.spark
@pytest.mark.cluster
@pytest.mark.thorough
def test_into_a_catalog_and_out_of_it(spark_engine, source, on_sail, tmp_path):
    spark = spark_engine.spark
    spark.sql(f"CREATE SCHEMA curated LOCATION '{tmp_path / 'schema'}'")
    try:
        result = pope_spark.curate(
            tables=source, output="catalog:curated", templates=TEMPLATES, spark=spark, **SMALL_SET
        )
        assert result["probes_fingerprint"] == on_sail["probes_fingerprint"]
        pope_spark.curate(tables="catalog:curated", output=tmp_path / "again", spark=spark)
        columns = "probes", "image", "question", "label", "split", "template"
        assert rows_of(tmp_path / "again", *columns) == rows_of(on_sail["output"], *columns)
    finally:
        spark.sql("DROP SCHEMA curated CASCADE")


def test_facts_are_curated_in_whole_groups_and_stay_unguessable(sail, tmp_path):
    # Two predicates with opposite answers in each two images, about the same subject and three different anchors.
    facts = [
        {"image": f"{n}.jpg", "object": "person", "predicate": predicate, "anchor": anchor, "label": label}
        for n in range(12)
        for anchor in ("horse", "camel", "elephant")
        for predicate, label in zip(("riding", "feeding"), ("yes", "no") if n % 2 else ("no", "yes"), strict=True)
    ]
    pope_spark.build(facts, tmp_path / "all", strategies="fact", spark=sail.spark)
    options = {"tables": tmp_path / "all", "output": tmp_path / "set", "balance": True, "spark": sail.spark}
    assert pope_spark.curate(size=42, **options)["strategies"] == {"fact": 40}
    assert probes_of(tmp_path / "set") == by_the_rule(tmp_path / "all", size=42, balance=True)
    assert pope_spark.curate(extend=tmp_path / "set", **options)["questions"] == len(facts)
    audit = pope_spark.audit(tables=tmp_path / "set")["strategies"]["fact"]
    assert (audit["question_only_ceiling"], audit["image_only_ceiling"], audit["duplicates"]) == (0.5, 0.5, 0)
