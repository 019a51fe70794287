import pope_spark
from tests.support import records_of


def test_the_audit_applies_the_runs_synonyms_and_corrections(sail, tmp_path):
    records = records_of(a="puppy cat", b="dog owl", c="cow ant", d="bee elk")
    corrections = [("c", "owl", "yes"), ("b", "owl", "no")]
    options = {"synonyms": {"puppy": "dog"}, "corrections": corrections, "min_objects": 1}
    pope_spark.build(records, tmp_path, spark=sail.spark, **options)
    audited = pope_spark.audit(tables=tmp_path, annotations=records)["strategies"]
    assert [(each["wrong_labels"], each["unchecked"]) for each in audited.values()] == [(0, 0)] * 3
