"""The names of the counters that kernels report and the driver reads.

A name's comment tells how to read it from `Counters`: "by ..." with `by_id`, a digest with `digest`, an example with
`example`, and a plain number with `count`.
"""

# Staging the input (`kernels/staging.py`).

#: The rows that the readers gave.
INPUT_ROWS = "rows"
#: The rows that remain once neighbouring rows of one image are joined.
STAGED_ROWS = "staged rows"
#: The rows that cannot be used. The example is an image id and its problem, on two lines.
BAD_ROWS = "bad rows"
#: The labels in the input: one for each name in each row, repeats included.
LABELS = "labels"
#: Not a count: each of its rows holds a label code as the key, and the name behind it as the text.
NAMES = "names"
#: The images that are spread over several input rows, with an example. One may count twice.
SPLIT_IMAGES = "split images"
#: The image ids that occur in more than one `--input`, with an example.
SHARED_IDS = "shared ids"
#: The staged rows whose id hash repeats that of another row. If there is none, nothing needs merging.
REPEATED_IDS = "repeats"
#: The instances that have no box and are not crowds.
INSTANCES_WITHOUT_BOX = "instances without a box"
#: The rows that `--where` did not select, and that only make names unknown.
LEFT_OUT_ROWS = "left-out rows"
#: The images with an id like those of Roboflow's augmented copies.
COPIES = "copies"
#: The images that have two values where they may have one, with an example.
CONFLICTING_IMAGES = "conflicting images"
#: Each row holds a set of values as its key, their hashes as its text, and its number of images.
COMBINATIONS = "combinations"
#: The integers in the optional staged columns.
STAGED_VALUES = "staged values"

# Counting names (`kernels/vocabulary.py`). Sampling uses `IMAGES` and `PRESENT` too, for its candidate images.

#: The images that were counted.
IMAGES = "images"
#: By part: the images that were counted, those of them that are not blank, and those that list absences.
IMAGES_BY_PART, LABELLED_BY_PART, CHECKED_BY_PART = "images by part", "labelled by part", "checked by part"
#: The images in which nothing is or may be present.
BLANK_IMAGES = "blank images"
#: The images that list a verified absence.
IMAGES_WITH_ABSENCES = "images with absences"
#: The names that an image's annotations call unknown, and not present.
UNKNOWN_LABELS = "unknown"
#: By object id: the images in which the object is present.
PRESENT = "present"
#: By object id: the images from which the object is verified absent.
ABSENT = "absent"
#: By spelling id: the images that use the spelling.
SPELLINGS = "spellings"
#: The sum of each image's squared number of objects, which measures the work of counting pairs.
PAIR_MENTIONS = "pair mentions"
#: The images that are skipped, because of a bad row or because they have too many objects.
BAD_IMAGES = "bad images"
#: The images that are skipped only because they have too many objects, with an example.
CROWDED_IMAGES = "crowded images"
#: The images that `--exclude-images` matches.
EXCLUDED_IMAGES = "excluded"
#: The images that `--corrections` matches.
CORRECTED_IMAGES = "corrected"
#: The images that were merged from several input rows.
MERGED_IMAGES = "merged"
#: The images that have an object but no box, if boxes are read.
IMAGES_WITHOUT_BOXES = "images without boxes"
#: The labels of objects that are present, but must not be asked about as a "yes".
UNFIT_LABELS = "unfit"
#: The digest of every image's id and resolved labels, for the annotations' fingerprint.
LABEL_DIGEST = "label digest"

# Sampling. `kernels/classic.py` also counts skipped images under their reason, and negatives under their strategy.

#: The images that got probes from the classic strategies.
PROBED_IMAGES = "probed"
#: The images with fewer possible negatives than slots, with an example.
EXHAUSTED_IMAGES = "exhausted"
#: The images that need a second pass with longer co-occurrence rankings, with an example.
PENDING_IMAGES = "pending"
#: By object id: the "yes" probes that each classic strategy has about the object.
YES_PROBES = "yes"
#: The adversarial negatives, or the matched groups, that are fallbacks.
FALLBACKS = "fallbacks"
#: By object id: how much the object says about a scene, for the `balanced` strategy.
CLUE_STRENGTHS = "strength"
#: By `object * VALUES + value`: the entries that `count` or `position` can match.
ENTRIES = "entries"
#: By shard: the matched groups that `count` or `position` keeps.
MATCHED_GROUPS = "matched groups"
#: Facts that are both true and false.
DISPUTED_FACTS = "disputed_facts"
#: The digest of the probes, which is a run's fingerprint.
PROBE_DIGEST = "probes"

# Appending (`kernels/revisions.py`).

#: The stored rows whose image may be in the new input.
ROWS_OF_IMAGES = "rows of images"


def usable_in(column: str) -> str:
    """Return the name under which staging counts the usable items of a staged column."""
    return f"usable {column}"


def digest_of(column: str) -> str:
    """Return the name of a staged column's digest. The annotations' fingerprint does not cover such columns."""
    return f"digest {column}"


def values_of(column: str) -> str:
    """Return the name of the rows that hold a hash in a staged column as their key, and its value as their text."""
    return f"values {column}"


def conflicts_in(kept_column: str) -> str:
    """Return the name under which the images with two values of one of the user's columns are counted."""
    return f"conflicts {kept_column}"


def probes_of(strategy: str) -> str:
    """Return the name under which `kernels.revisions.count_probes` counts a strategy's probes."""
    return f"probes {strategy}"


def probes_in(split: str) -> str:
    """Return the name under which `kernels.texts.digest_new_probes` counts a split's probes."""
    return f"probes in {split}"


def fallbacks_of(strategy: str) -> str:
    """Return the name under which `kernels.revisions.count_probes` counts a strategy's fallback probes."""
    return f"fallbacks {strategy}"
