"""The names of every input format, export format and metric, and the module that holds each format.

This holds only names, so that `--help` can list them without heavy imports. The layer that owns a module imports it.
"""

#: Maps a strategy to its module in `rules/`, `kernels/` and `pipeline/`. Tables and exports keep this order.
STRATEGIES = {
    "random": "classic",
    "popular": "classic",
    "adversarial": "classic",
    "balanced": "balanced",
    "count": "count",
    "position": "position",
}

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
    "dpo": "dpo.DpoWriter",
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
