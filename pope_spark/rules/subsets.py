"""Subsets: images that are counted and sampled as if they were alone, because their source labels other names.

Each row of the input can have values, such as its source. The images with the same set of values are a *part*. Under
`--stats-by` the parts are the subsets. Otherwise they are only compared, by `rules/lost_names.py`.
"""

from collections.abc import Iterable

#: The most subsets of a run. Every task holds a table of subsets by names.
MAX_SUBSETS = 1_000
#: The values of `--stats-by` that name no column.
BY_INPUT, POOLED = "input", "none"
NO_VALUE = "(none)"


def subset_name(values: Iterable[str]) -> str:
    """Return the name of the subset of an image whose rows have these values.

    >>> subset_name(["voc", "coco", "voc"]), subset_name([])
    ('coco+voc', '(none)')
    """
    return "+".join(sorted(set(values))) or NO_VALUE
