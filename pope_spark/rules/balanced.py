"""The `balanced` strategy: for each object, pairs of a "yes" image and a "no" image whose other objects are alike.

A model cannot then guess the answer from the rest of the scene. The pairs come from stratified matching:

1. Every object gets a strength, which measures how much it says about a scene (`clue_strengths`).
2. An image's *clues* are its objects other than the asked one, strongest first. The first is its *context*.
3. Images with the same best clues and about as many objects form a *stratum*.
4. Within a stratum, "yes" images are paired with "no" images. A "yes" image has a seeded random *priority* for each
   object, and the lowest goes first. Images that are left over try again at a coarser *level* of strata.

A "no" image lacks the asked object, so its clues are the same for every question. That lets `kernels/balanced.py` match
all objects at once, in time that is linear in the number of labels.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pope_spark.registry import BALANCED
from pope_spark.rules.classic import possible_negatives
from pope_spark.rules.draws import Purpose, draw, mix, text_hash
from pope_spark.rules.labels import Image
from pope_spark.rules.pairs import count_pairs
from pope_spark.rules.probes import Probe, SamplingContext
from pope_spark.rules.settings import Settings

#: How many of the best clues must agree at each level. A pair from any level but the first is a fallback.
#: At every level the numbers of other objects must lie in one class: 0, 1, 2 to 3, 4 to 7, and so on.
LEVELS = (2, 1, 0)
#: Images are matched within shards of about this size, so that no task grows with the data.
SHARD_IMAGES = 50_000
#: The strengths of clues are estimated on a seeded sample of about this many images.
SAMPLE_IMAGES = 200_000
#: Smoothing: each object is given this many more images that share nothing, so that a few coincidences make no clue.
_SMOOTHING = 50
#: Probabilities are fixed-point numbers on this scale, so that their sums are exact in any order.
_SCALE = 2**12


class Pair(NamedTuple):
    """The ids of two matched images. Pairs sort best first: by level, then by the priority of the "yes" image."""

    level: int
    priority: int
    yes: str
    no: str
    context: str | None


def sample(context: SamplingContext) -> Iterator[Probe]:
    """Yield a "yes" and a "no" probe for each pair of each object."""
    for name, pairs in match_pairs(context.candidates, context.frequencies, context.settings).items():
        for number, pair in enumerate(pairs):
            for image, label in ((pair.yes, "yes"), (pair.no, "no")):
                yield Probe(image, BALANCED.name, None, name, label, None, pair.level > 0, number, pair.context)


def match_pairs(images: Sequence[Image], vocabulary: Collection[str], settings: Settings) -> dict[str, list[Pair]]:
    """Return each object's pairs, best first, and at most `settings.pairs_per_object` of them."""
    counts = Counter(name for image in images for name in image.present)
    strengths = clue_strengths(images, settings.seed)
    shuffled = sorted(images, key=lambda image: (draw(settings.seed, image.id, Purpose.BALANCED_NO), image.id))
    negatives = {image.id: possible_negatives(image, vocabulary, settings) for image in images}

    def stratum(image: Image, asked: str, level: int) -> tuple[object, ...] | None:
        """Return (shard, size class, *best clues), or None if the image has no clue and this level needs one."""
        others = sorted(image.present - {asked}, key=lambda name: (-strengths[name], counts[name], name))
        clues = LEVELS[level]
        if clues and not others:
            return None
        shard = _shard(image, others[0] if others else None, counts, len(images), settings.seed)
        return shard, len(others).bit_length(), *others[:clues]

    matched = {}
    for name in sorted(counts):
        priority = {
            image.id: mix(draw(settings.seed, image.id, Purpose.BALANCED_YES) ^ text_hash(name)) >> 1
            for image in images
        }
        threshold = yes_priority_threshold(counts[name], settings)
        yes_images = [image for image in images if name in image.askable and priority[image.id] <= threshold]
        yes_images.sort(key=lambda image: (priority[image.id], image.id))
        no_images = [image for image in shuffled if name in negatives[image.id]]
        pairs: list[Pair] = []
        for level, clues in enumerate(LEVELS):
            strata: dict[tuple[object, ...] | None, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
            for side, candidates in enumerate((yes_images, no_images)):
                for image in candidates:
                    strata[stratum(image, name, level)][side].append(image.id)
            for key, (yes_ids, no_ids) in strata.items():
                if key and yes_ids and no_ids:
                    # Each object starts at another "no" image, so that a few do not get all the "no" questions.
                    start = priority[yes_ids[0]] % len(no_ids)
                    for yes, no in zip(yes_ids, no_ids[start:] + no_ids[:start], strict=False):
                        pairs.append(Pair(level, priority[yes], yes, no, str(key[2]) if clues else None))
            used = {image for pair in pairs for image in (pair.yes, pair.no)}
            yes_images, no_images = (
                [image for image in side if image.id not in used] for side in (yes_images, no_images)
            )
        matched[name] = sorted(pairs)[: settings.pairs_per_object]
    return matched


def clue_strengths(images: Sequence[Image], seed: int) -> Counter[str]:
    """Return how much each object says about a scene.

    An object is a strong clue if it is rare, and if two images that contain it tend to share other rare objects. Rarity
    alone would do for a small vocabulary. In a large one, an image's rarest object is often there by chance.
    """
    counts = Counter(name for image in images for name in image.present)
    stride = sample_stride(len(images))
    sampled = [image for image in images if draw(seed, image.id, Purpose.BALANCED_CLUES) % stride == 0]
    rarities = {name: rarity(count, len(images)) for name, count in counts.items()}
    strengths: Counter[str] = Counter()
    for name, partners in count_pairs(sampled).items():
        for other, both in partners.items():
            strengths[name] += rarities[name] * rarities[other] * sharing_probability(both, counts[name] // stride)
    return strengths


def sample_stride(images: int) -> int:
    """Return n such that sampling one image in n gives at most about `SAMPLE_IMAGES`."""
    return max(1, -(-images // SAMPLE_IMAGES))


def rarity(images_with_object: int, images: int) -> int:
    """Return the object's inverse document frequency, in whole bits."""
    return (images // max(images_with_object, 1)).bit_length()


def sharing_probability(images_with_both: Any, images_with_object: Any) -> Any:
    """Return the probability that two images with an object both contain a given other object.

    The result is a fixed-point number on the scale `_SCALE ** 2`. The arguments are integers or arrays of them.
    """
    smoothed_images = images_with_object + _SMOOTHING
    return (_SCALE * images_with_both // smoothed_images) * (_SCALE * (images_with_both - 1) // smoothed_images)


def yes_priority_threshold(images_with_object: int, settings: Settings) -> int:
    """Return the highest priority at which an image is still tried as a "yes".

    Priorities are uniform, so this keeps a random sample. It holds a few times the number of pairs that are wanted,
    since some images will find no match. Verified negatives are scarce, so with them every image is tried.
    """
    max_priority = 2**63 - 1
    if settings.pairs_per_object is None or settings.verified:
        return max_priority
    return min(max_priority, max_priority * (3 * settings.pairs_per_object + 50) // max(images_with_object, 1))


def shard_count(images: int) -> int:
    """Return how many shards this many images need."""
    return -(-images // SHARD_IMAGES)


def _shard(image: Image, context: str | None, counts: Mapping[str, int], images: int, seed: int) -> int:
    """Return the image's shard. Images with one context share a shard, or a few if that context is common."""
    if context is None:
        first, parts = 0, shard_count(images)
    else:
        first, parts = text_hash(context), shard_count(2 * counts[context])
    return (first + draw(seed, image.id, Purpose.BALANCED_SHARD) % parts) % shard_count(images)
