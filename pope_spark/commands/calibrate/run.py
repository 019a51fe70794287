"""The `calibrate` command: measure the error rate of a detector's labels at each threshold."""

from dataclasses import replace

from pope_spark.annotations.formats.detections import stored_detections
from pope_spark.annotations.inputs import reading_options, record_batches
from pope_spark.annotations.side_files.readers import read_synonyms
from pope_spark.annotations.tables.detections import thresholds
from pope_spark.commands.calibrate.options import CalibrateOptions
from pope_spark.commands.shared.public import command
from pope_spark.files.rows.sources import existing
from pope_spark.progress import stage
from pope_spark.results import CalibrateResult

_SCORES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.95, 0.98, 0.99)


@command(CalibrateOptions)
def calibrate(options: CalibrateOptions) -> CalibrateResult:
    from pope_spark.audits.label_matrices import read_label_matrices
    from pope_spark.audits.thresholds import ThresholdEvaluator

    unsure_score, min_score = thresholds(options.min_score, options.unsure_score)
    synonyms = {} if options.synonyms is None else read_synonyms(options.synonyms)
    reading = reading_options(replace(options, min_score=None, unsure_score=None))
    with stage("Reading the annotations and the detections"):
        truth = record_batches(existing(options.annotations, "--annotations"), reading)
        matrices = read_label_matrices(truth, options.match_images, synonyms)
        (detections,) = existing(options.detections, "--detections")
        evaluator = ThresholdEvaluator(stored_detections(detections), matrices, synonyms)
    with stage("Trying the thresholds"):
        return {
            "images": len(evaluator.rows),
            "unmatched_names": evaluator.unmatched_names,
            "by_min_score": [
                evaluator.evaluate(unsure_score, score)
                for score in sorted({*_SCORES, min_score})
                if score >= unsure_score
            ],
            "by_unsure_score": [
                evaluator.evaluate(score, min_score) for score in sorted({*_SCORES, unsure_score}) if score <= min_score
            ],
        }
