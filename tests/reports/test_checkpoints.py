"""Which scores a report joins with a line, and in which order."""

import pytest

from pope_spark.reports.candidates import Candidate
from pope_spark.reports.checkpoints import checkpoint_series


def series_of(labels):
    candidates = []
    for label in labels:
        model, *tags = label.split()
        candidates.append(Candidate(model, dict(tag.split("=") for tag in tags), {}, {}))
    return checkpoint_series(candidates)


@pytest.mark.parametrize(
    "expected",
    [
        [["ckpt-900", "ckpt-1000", "ckpt-2k"]],
        [["run/checkpoint-500", "run/checkpoint-final"]],
        [["m-epoch0.25", "m-epoch0.5"]],
        [["v1.5-step5", "v1.5-step10"], ["v1.6-step7", "v1.6-step12"]],
        [["run1/step_5", "run1/step_10"], ["run2/step_5", "run2/step_10"]],
        [["m step=90", "m step=100", "m step=1e3"]],
        [["a step=1", "a step=2"], ["b step=1", "b step=2"]],
        [["m epoch=1 step=50", "m epoch=1 step=100", "m epoch=2 step=150"]],
        [["m lr=1 step=1", "m lr=1 step=2"], ["m lr=2 step=1", "m lr=2 step=2"]],
        [["m-90 step=90", "m-100 step=100"]],
        [["llama-3 epoch=2", "llama-3 epoch=3"]],
        [["m-epoch1-step50", "m-epoch2-step10", "m-epoch2-step50"]],
        [["m checkpoint=out/ckpt-9", "m checkpoint=out/ckpt-10"]],
        [["from-ckpt5 step=1", "from-ckpt5 step=2"], ["from-ckpt9 step=1", "from-ckpt9 step=2"]],
        [["m step=1", "m step=2", "m step=final"]],
        [["m step=1", "m rerun=1 step=2", "m step=3"]],
        [["m step=1", "m step=2", "m rerun=1 step=2", "m step=3"]],
        [["m step=1", "m step=2", "m resumed=yes step=3", "m resumed=yes step=4"]],
        [["m step=1", "m step=2"], ["m bits=4 step=1", "m bits=4 step=2"]],
    ],
)
def test_order(expected):
    found = series_of(label for labels in expected for label in reversed(labels))
    assert [[member.label for member in series.members] for series in found] == expected
    assert all(series.is_one_model for series in found)


@pytest.mark.parametrize(
    "labels",
    [
        ["llava", "qwen"],
        ["llava-1.5-7b", "llava-1.5-13b", "qwen2.5-vl-7b"],
        ["SmolVLM-256M", "SmolVLM-500M"],
        ["m seed=1", "m seed=2"],
        ["m-seed1", "m-seed2"],
        ["m-lr1e-5", "m-lr2e-5"],
        ["m step=nan", "m step=last"],
        ["llava-v1.5-7b", "llava-v1.6-7b"],
        ["m-int4", "m-int8"],
        ["m temperature=0", "m temperature=1"],
        ["m step=5 temperature=0", "m step=5 temperature=1"],
        ["night-2026-12-31", "night-2027-01-01"],
    ],
)
def test_unrelated_models_are_no_series(labels):
    assert series_of(labels) == []


def test_models_that_share_only_a_step_are_ordered_but_not_joined():
    (series,) = series_of(["llava-v1.5-7b step=20", "llava-v1.6-7b step=3"])
    assert (series.ticks, series.is_one_model) == (["3", "20"], False)
