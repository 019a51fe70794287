"""Which rows of `--corrections` cannot both stand."""

import pytest

from pope_spark.rules.corrections import Correction, contradicting_rows


@pytest.mark.parametrize(
    ("first", "second", "contradict"),
    [
        ("dog,,,yes", "Dog,,,no", True),
        ("dog,,,yes", "dog,,,yes", False),
        ("dog,cat,left of,yes", "dog,cat,right of,yes", True),
        ("dog,cat,left of,yes", "cat,dog,left of,yes", True),
        ("dog,cat,above,yes", "cat,dog,below,no", True),
        ("dog,cat,left of,yes", "cat,dog,right of,yes", False),
        ("dog,cat,left of,no", "dog,cat,right of,no", False),
        ("dog,cat,left of,yes", "dog,cat,right of,unknown", False),
        ("dog,cat,left of,yes", "dog,cat,below,yes", False),
        ("dog,cat,left of,yes", "dog,cow,right of,yes", False),
        ("dog,,exactly 1,yes", "dog,,exactly 3,yes", True),
        ("dog,,exactly 1,yes", "dog,,exactly 2,no", False),
        ("dog,,exactly 1,yes", "dog,,,yes", False),
        ("person,horse,riding,yes", "person,horse,feeding,yes", False),
        ("person,horse,riding,yes", "person,horse,riding,no", True),
    ],
)
def test_two_rows(first, second, contradict):
    rows = [Correction("a.jpg", *first.split(",")), Correction("a.png", *second.split(","))]
    assert list(contradicting_rows(rows, "stem")) == ([(0, 1)] if contradict else [])
    assert list(contradicting_rows(rows, "exact")) == []
