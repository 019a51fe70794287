import pytest

import pope_spark
from tests.curation.scenes import SPLITS, STRATEGIES, scenes


@pytest.fixture(scope="session")
def source(sail, tmp_path_factory):
    folder = tmp_path_factory.mktemp("curation") / "all"
    pope_spark.build(scenes(), folder, strategies=STRATEGIES, splits=SPLITS, difficulty=True, spark=sail.spark)
    return folder


@pytest.fixture
def curate(sail, source, tmp_path):
    defaults = {"tables": source, "output": tmp_path / "set", "spark": sail.spark}
    return lambda **options: pope_spark.curate(**defaults | options)
