"""Every strategy, input format, export format and metric.

`--help` lists them, so this imports nothing: it names modules, and the layer that owns a module imports it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

#: The staged columns that a strategy or an option can ask for. `kernels/staged_columns.py` says what each holds.
BOXES, FACTS, PARTS, SPLITS, SPLIT_KEYS, SIZES = "boxes", "facts", "parts", "splits", "split_keys", "sizes"


@dataclass(frozen=True)
class Strategy:
    """All that the code outside a strategy's own modules knows of it."""

    name: str
    #: Its module in `rules/` and in `pipeline/`. Both have the sampler, `sample(context)`. If the strategy asks about
    #: claims, the one in `pipeline/` also has its check for `verify`: `wrong_labels(probes, rows, name_counts)`.
    module: str
    #: The staged columns that the input must have, besides the labels.
    columns: frozenset[str] = frozenset()
    #: How many probes belong together. They are kept or dropped as a whole.
    group_size: int = 2
    #: Whether a group spans two images, and is numbered by `pair` within its `object`. If not, it is a `slot` of one.
    matches_images: bool = False
    #: What its questions assert, by the value of an entry. It is None if they ask whether an object is there, and
    #: empty if the input names the claims.
    claims: Mapping[int, str] | None = field(default=None, hash=False)
    #: The setting that holds the wording of its questions.
    template: str = "template"
    #: The options that have no effect unless it, or another strategy that lists them, is chosen.
    options: tuple[str, ...] = ("difficulty",)
    #: Whether a label becomes false if the image is shown turned.
    needs_upright_image: bool = False
    #: The lowest format version of the tables whose readers know it.
    format_version: int = 1

    @property
    def asks_existence(self) -> bool:
        return self.claims is None

    @property
    def is_appendable(self) -> bool:
        """Whether new images can be probed without the earlier ones."""
        return not self.matches_images


BALANCED = Strategy("balanced", "balanced", matches_images=True)
COUNT = Strategy(
    "count",
    "count",
    columns=frozenset({BOXES}),
    group_size=4,
    matches_images=True,
    claims={count: f"exactly {count}" for count in range(1, 31)},
    template="count_template",
    options=("max_count", "count_template", "claim_words"),
    format_version=2,
)
POSITION = Strategy(
    "position",
    "position",
    columns=frozenset({BOXES}),
    group_size=4,
    matches_images=True,
    # Images are matched when their values differ by one. So opposites are consecutive, and a gap parts the two axes.
    claims={1: "left of", 2: "right of", 4: "above", 5: "below"},
    template="position_template",
    options=("position_template", "claim_words"),
    needs_upright_image=True,
    format_version=2,
)
FACT = Strategy(
    "fact",
    "fact",
    columns=frozenset({FACTS}),
    group_size=4,
    matches_images=True,
    claims={},
    template="fact_template",
    options=("fact_template", "claim_words"),
    format_version=4,
)
#: POPE's three strategies, which one module samples together.
CLASSIC = ("random", "popular", "adversarial")
#: Tables and exports keep this order.
STRATEGIES = {
    each.name: each for each in (*(Strategy(name, "classic") for name in CLASSIC), BALANCED, COUNT, POSITION, FACT)
}

#: The names of the strategies of each kind.
PER_IMAGE = tuple(name for name, each in STRATEGIES.items() if not each.matches_images)
MATCHING = tuple(name for name, each in STRATEGIES.items() if each.matches_images)
ABOUT_EXISTENCE = tuple(name for name, each in STRATEGIES.items() if each.asks_existence)
ABOUT_CLAIMS = tuple(name for name, each in STRATEGIES.items() if not each.asks_existence)
NEEDING_UPRIGHT_IMAGES = tuple(name for name, each in STRATEGIES.items() if each.needs_upright_image)

#: Maps a format to `module.Class` in `annotations/formats/`. The first match wins, so plain tables come last.
INPUT_FORMATS = {
    "huggingface": "hugging_face.HuggingFace",
    "detections": "detections.Detections",
    "parquet": "parquet.Parquet",
    "delta": "delta.Delta",
    "xlsx": "text_tables.Xlsx",
    "cvat": "cvat.Cvat",
    "voc": "voc.Voc",
    "yolo": "yolo.Yolo",
    "coco": "coco.Coco",
    "coco-panoptic": "coco.Coco",
    "lvis": "coco.Coco",
    "coco-results": "coco_results.CocoResults",
    "labelme": "labelme.LabelMe",
    "visual-genome": "scene_graphs.VisualGenome",
    "gqa": "scene_graphs.Gqa",
    "open-images": "open_images.OpenImages",
    "jsonl": "text_tables.JsonLines",
    "json": "text_tables.JsonArray",
    "csv": "text_tables.Csv",
    "tsv": "text_tables.Csv",
}

#: Maps a format to `module.Class` in `exports/formats/`.
EXPORT_FORMATS = {
    "pope": "pope.PopeWriter",
    "llava": "llava.LlavaWriter",
    "lmms-eval": "lmms_eval.LmmsEvalWriter",
    "vlmevalkit": "vlmevalkit.VlmEvalKitWriter",
    "sft": "sft.SftWriter",
    "parquet": "parquet.ParquetWriter",
    "huggingface": "hugging_face.HuggingFaceWriter",
    "dpo": "trl.DpoWriter",
    "trl-sft": "trl.TrlSftWriter",
}

#: The metrics that a table can show, each with its column's title.
METRIC_TITLES = {
    "f1": "F1",
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "yes_ratio": "yes ratio",
    "false_yes_rate": "false yes",
    "pair_accuracy": "pairs right",
    "group_accuracy": "groups right",
    "auroc": "AUROC",
    "best_f1": "best F1",
    "calibration_error": "calibration error",
}

#: The numbers that `--by` cuts into thirds.
MEASURES = ("frequency", "context_score", "area")

#: The columns of our tables, exports and stored scores, which the user's own columns must not be named like.
OUR_COLUMNS = frozenset(
    """
    image strategy slot object label question anchor fallback batch pair context claim split context_score area template
    subset objects unfit absent unknown_objects instances question_id id index text answer category file_name images
    image_path conversations messages prompt completion chosen rejected frequency verdict correct row
    image_source counter key amount
    """.split()  # noqa: SIM905 (a list would take forty lines)
)
