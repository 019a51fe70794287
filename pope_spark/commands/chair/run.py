"""`chair`: measure how often captions mention objects that are not in the image."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

import pyarrow as pa

from pope_spark.annotations.inputs import reading_options, record_batches
from pope_spark.annotations.labellers import labelling_models
from pope_spark.annotations.side_files.readers import read_hierarchy, read_synonyms
from pope_spark.captions.caption_files import MODEL_CAPTIONS, REFERENCE_CAPTIONS, Captions, read_captions
from pope_spark.captions.coverage import caption_coverage
from pope_spark.captions.default_matcher import MATCHER_VERSION, DefaultMatcher
from pope_spark.captions.metrics import Judgement, judge, summarize
from pope_spark.captions.original_matcher import OriginalMatcher
from pope_spark.captions.phrases import parse_word_list, tokens_of
from pope_spark.captions.stored import StoredChairScore, caption_columns, warn_of_few_images
from pope_spark.captions.truth import Annotations, read_annotations
from pope_spark.captions.vocabulary import phrases_for
from pope_spark.commands.chair.options import ChairOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.question_choice import load_questions, name_of_input
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.sources import existing, names_of
from pope_spark.files.text import numbered_lines
from pope_spark.progress import log, stage
from pope_spark.questions.coded import EncodedColumn
from pope_spark.results import ChairResult
from pope_spark.rules.labels import Image, default_negatives
from pope_spark.rules.names import matching_advice
from pope_spark.scoring.made_with import made_with
from pope_spark.scoring.parsers.versions import FIRST_VERSION
from pope_spark.scoring.store import unnamed_dataset
from pope_spark.storage.stored_settings import digest

Matcher = DefaultMatcher | OriginalMatcher
_MIN_CAPTIONS_FOR_A_MENTION = 10


@command(ChairOptions)
def chair(options: ChairOptions) -> ChairResult:
    folder = None if options.scores is None else Location.parse(options.scores)
    earlier = [] if folder is None else StoredChairScore.read_all(folder)  # fails early on a newer release's folder
    limit = options.max_record_bytes
    inputs = existing(options.annotations, "--annotations")
    synonyms = {} if options.synonyms is None else read_synonyms(options.synonyms, limit)
    hierarchy = [] if options.hierarchy is None else read_hierarchy(options.hierarchy, options.categories, limit)
    words = _read_words(options)
    fields = {role: name for role, name in (("text", options.caption_field), ("image", options.image_field)) if name}
    captions = read_captions(
        options.captions, MODEL_CAPTIONS, options.match_images, limit, fields, options.given_columns
    )
    model = "" if options.scores is None else options.model or captions.answers.recorded_model()
    coverage = caption_coverage(captions, _images_to_describe(options), options.match_images, options.allow_missing)

    with stage("Reading the annotations"):
        batches = record_batches(inputs, reading_options(options))
        annotations = read_annotations(batches, coverage.images, options.match_images, synonyms, hierarchy)
    _check_all_annotated(captions, coverage.rows, annotations, options)
    if options.negatives == "verified" and not annotations.images_with_absences:
        raise InputError("--negatives verified needs verified absences, and the annotations have none.")
    negatives = options.negatives or default_negatives(annotations.images_with_absences, annotations.images)

    with stage("Finding the mentions"):
        phrases = phrases_for(annotations, synonyms, words)
        matcher: Matcher = OriginalMatcher(phrases) if options.parser == "chair" else DefaultMatcher(phrases)
        referenced = _referenced_objects(options, annotations, matcher)
        labels = {image: annotations.labels(image, referenced.get(image, ())) for image in annotations.records}
        verified, names, taxonomy = negatives == "verified", annotations.names, annotations.taxonomy
        scored = [(captions.images[row], captions.texts[row]) for row in coverage.rows]
        judgements = [
            judge(text, matcher.mentions(tokens_of(text)), labels[image], verified, names, taxonomy)
            for image, text in scored
        ]
    _check_mentions(judgements)

    fingerprint = _fingerprint(labels, negatives, matcher)
    in_order = EncodedColumn.of(pa.array([text for _, text in sorted(scored)]))
    dataset = options.dataset or name_of_input(options.annotations) or unnamed_dataset(fingerprint)
    described = {
        **summarize(judgements),
        "missing": coverage.missing,
        "parser": options.parser,
        "parser_version": MATCHER_VERSION if options.parser == "default" else FIRST_VERSION,
        "made_with": made_with(captions.answers, in_order, captions.prompt),
        "negatives": negatives,
        "fingerprint": fingerprint,
        "dataset": dataset.strip(),
        "tags": options.tags,
    }
    result = cast(ChairResult, described)
    if models := labelling_models(inputs):
        result["labelled_by"] = models
    warn_of_few_images(result["dataset"], result["images"])
    if folder is None:
        return result
    return StoredChairScore.store(folder, earlier, model.strip(), result, [caption_columns(judgements)])


def _read_words(options: ChairOptions) -> dict[str, str] | None:
    if options.words is None:
        return None
    (file,) = existing(options.words, "--words")
    if file.is_dir():
        raise InputError(f"{file} is a folder, but --words needs a file.")
    lines = numbered_lines(file, options.max_record_bytes)
    if words := parse_word_list((f"{file}, line {number}", line) for number, line in lines):
        return words
    raise InputError(f"--words {file} is empty. Give each class a line: its name, and then its other words.")


def _images_to_describe(options: ChairOptions) -> list[str] | None:
    if options.questions is None and options.tables is None:
        return None
    return list(load_questions(options, needs_labels=False, for_evaluation=True).image.values.to_pylist())


def _check_all_annotated(captions: Captions, rows: list[int], annotations: Annotations, options: ChairOptions) -> None:
    lacking = [row for row in rows if captions.images[row] not in annotations.records]
    if not lacking:
        return
    message = (
        f"{len(lacking):,} of the {len(rows):,} captions are about images that "
        f"{names_of(options.annotations, '--annotations')} lacks, such as {captions.answers.image[lacking[0]]!r} "
        f"({captions.answers.place(lacking[0])})."
    )
    if annotations.example is None:
        message += "\nThe annotations have no images."
    elif len(lacking) == len(rows):
        message += (
            f"\nThe annotations have ids such as {annotations.example!r}, and none matches under --match-images "
            f"{options.match_images}. {matching_advice(options.match_images)}"
        )
    raise InputError(message)


def _referenced_objects(options: ChairOptions, annotations: Annotations, matcher: Matcher) -> dict[str, list[str]]:
    """Return the objects that `--reference-captions` mention, for each captioned image."""
    if options.reference_captions is None:
        return {}
    flag, match, limit = REFERENCE_CAPTIONS.flag, options.match_images, options.max_record_bytes
    references = read_captions(
        options.reference_captions, REFERENCE_CAPTIONS, match, limit, {}, (), annotations.records
    )
    objects: dict[str, list[str]] = defaultdict(list)
    for image, text in zip(references.images, references.texts, strict=True):
        if image in annotations.records:
            mentioned = (str(mention.object) for mention in matcher.mentions(tokens_of(text)))
            objects[image] += filter(annotations.names.__contains__, mentioned)
    if not objects:
        raise InputError(f"{flag} has no caption about any image of --captions. Its first is {references.images[0]!r}.")
    if len(objects) < len(annotations.records):
        log.warning("%s covers only %d of the %d images.", flag, len(objects), len(annotations.records))
    return objects


def _check_mentions(judgements: Sequence[Judgement]) -> None:
    """Refuse captions in which nothing is found, since they would get the best CHAIR."""
    if any(each.mentions for each in judgements):
        return
    message = (
        "No caption mentions any object of the annotations. Check --caption-field. If the captions use other words, or "
        "another language, give --synonyms or --words."
    )
    if len(judgements) >= _MIN_CAPTIONS_FOR_A_MENTION:
        raise InputError(message)
    log.warning(message)


def _fingerprint(labels: Mapping[str, Image], negatives: str, matcher: Matcher) -> str:
    images = [
        (image, sorted(each.askable), sorted(each.absent if negatives == "verified" else each.barred))
        for image, each in sorted(labels.items())
    ]
    return digest(images, negatives, matcher.phrases.entries())
