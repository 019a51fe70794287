"""Evidence that some images' annotations do not cover a name that other images' do.

If all were labelled alike, each image with a name would be as likely to be any of them. So the chance that all c such
images lie outside a part is about (1 - the part's fraction of the images) ** c.
"""

import math

#: The chance that healthy input raises an alarm about any name at all.
_FALSE_ALARMS = 0.001


def fewest_to_be_missed(images: int, other_images: int, comparisons: int) -> float:
    """Return from which count among `other_images` a name cannot be lacking by chance in a part with `images`.

    `comparisons` is the number of names, times that of the parts that are tested.

    >>> round(fewest_to_be_missed(1_000, 100_000, 80))  # so 11.3 were expected in the part
    1135
    """
    if not (images and other_images):
        return math.inf
    return math.log(comparisons / _FALSE_ALARMS) / math.log1p(images / other_images)


def fewest_to_be_renamed(new: int, images: int, other_images: int, names: int, rare_names: int) -> float:
    """Return from which count among `other_images` a name that a batch of `images` lacks may have become a new one.

    A small batch lacks many names by chance, so a new name, which `new` of its images have, is a further sign. The
    bound is where such a rename is `names` times as likely as an unseen name turning up that often. That is likelier
    the more `rare_names` the other images have.

    >>> round(fewest_to_be_renamed(4, 100, 100_000, 80, 0), 1)
    4.7
    """
    if not (new and other_images):
        return math.inf
    odds = math.log(names * (1 + rare_names)) + math.lgamma(new)
    return max(2, math.exp(odds / new) * other_images / (other_images + images))  # once is no evidence
