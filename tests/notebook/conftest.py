import pytest

import pope_spark
from tests.support import records_of

#: dog is in 4 images, cat in 3, kite in 2, and each of the others in 1.
RECORDS = records_of(a="dog cat", b="dog cat kite", c="dog kite", d="dog cow", e="cat owl", f="ant bee", g="elk")


@pytest.fixture(scope="package")
def built(sail):
    return pope_spark.build(RECORDS, pairs_per_image=2, min_objects=2, positives="first", spark=sail.spark)


@pytest.fixture(scope="package")
def run(built):
    return pope_spark.open_run(built)
