"""`chair`: measure how often captions mention objects that are not in the image."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import cast

from pope_spark.annotations.inputs import reading_options, record_batches
from pope_spark.annotations.labellers import labelling_models
from pope_spark.annotations.side_files.readers import read_hierarchy, read_synonyms
from pope_spark.captions.caption_files import Captions, read_captions
from pope_spark.captions.default_matcher import DefaultMatcher
from pope_spark.captions.metrics import judge, summarize
from pope_spark.captions.original_matcher import OriginalMatcher
from pope_spark.captions.phrases import parse_word_list, tokens_of
from pope_spark.captions.stored import StoredChairScore, caption_columns, warn_of_few_images
from pope_spark.captions.truth import Annotations, read_annotations
from pope_spark.captions.vocabulary import phrases_for
from pope_spark.commands.chair.options import ChairOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.question_choice import name_of_input
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.sources import existing, names_of
from pope_spark.files.text import numbered_lines
from pope_spark.progress import log, stage
from pope_spark.results import ChairResult
from pope_spark.rules.labels import Image
from pope_spark.rules.names import matching_advice
from pope_spark.scoring.store import unnamed_dataset
from pope_spark.storage.stored_settings import digest

Matcher = DefaultMatcher | OriginalMatcher


@command(ChairOptions)
def chair(options: ChairOptions) -> ChairResult:
    folder = None if options.scores is None else Location.parse(options.scores)
    if folder is not None:
        StoredChairScore.read_all(folder)  # fail early if a newer release wrote this folder
    limit = options.max_record_bytes
    inputs = existing(options.annotations, "--annotations")
    synonyms = {} if options.synonyms is None else read_synonyms(options.synonyms, limit)
    hierarchy = [] if options.hierarchy is None else read_hierarchy(options.hierarchy, options.categories, limit)
    words = _read_words(options)
    fields = {role: name for role, name in (("text", options.caption_field), ("image", options.image_field)) if name}
    captions = read_captions(options.captions, "--captions", options.match_images, limit, fields, options.given_columns)
    model = "" if options.scores is None else options.model or captions.answers.recorded_model()

    with stage("Reading the annotations"):
        batches = record_batches(inputs, reading_options(options))
        annotations = read_annotations(batches, set(captions.images), options.match_images, synonyms, hierarchy)
    _check_all_annotated(captions, annotations, options)
    if options.negatives == "verified" and not annotations.has_absences:
        raise InputError("--negatives verified needs verified absences, and the annotations have none.")
    negatives = options.negatives or _default_negatives(annotations)

    with stage("Finding the mentions"):
        phrases = phrases_for(annotations, synonyms, words)
        matcher: Matcher = OriginalMatcher(phrases) if options.parser == "chair" else DefaultMatcher(phrases)
        referenced = _referenced_objects(options, annotations, matcher)
        labels = {image: annotations.labels(image, referenced.get(image, ())) for image in annotations.records}
        verified, names, taxonomy = negatives == "verified", annotations.names, annotations.taxonomy
        judgements = [
            judge(text, matcher.mentions(tokens_of(text)), labels[image], verified, names, taxonomy)
            for image, text in zip(captions.images, captions.texts, strict=True)
        ]
    _warn_of_odd_captions(captions)

    fingerprint = _fingerprint(labels, negatives, matcher)
    dataset = options.dataset or name_of_input(options.annotations) or unnamed_dataset(fingerprint)
    described = {
        **summarize(judgements),
        "parser": options.parser,
        "negatives": negatives,
        "fingerprint": fingerprint,
        "dataset": dataset.strip(),
        "tags": options.tags,
    }
    result = cast(ChairResult, described)
    if models := labelling_models(inputs):
        result["labelled_by"] = models
    if not result["mentions"]:
        log.warning("No caption mentions any object of the annotations. Check --caption-field, --words and --synonyms.")
    warn_of_few_images(result["dataset"], result["images"])
    if folder is None:
        return result
    return StoredChairScore.store(folder, model.strip(), result, [caption_columns(judgements)])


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


def _check_all_annotated(captions: Captions, annotations: Annotations, options: ChairOptions) -> None:
    lacking = [row for row, image in enumerate(captions.images) if image not in annotations.records]
    if not lacking:
        return
    message = (
        f"{len(lacking):,} of the {len(captions.images):,} captions are about images that "
        f"{names_of(options.annotations, '--annotations')} lacks, such as {captions.answers.image[lacking[0]]!r} "
        f"({captions.answers.place(lacking[0])})."
    )
    if annotations.example is None:
        message += "\nThe annotations have no images."
    elif len(lacking) == len(captions.images):
        message += (
            f"\nThe annotations have ids such as {annotations.example!r}, and none matches under --match-images "
            f"{options.match_images}. {matching_advice(options.match_images)}"
        )
    raise InputError(message)


def _default_negatives(annotations: Annotations) -> str:
    if not annotations.has_absences:
        return "unannotated"
    unverified = sum(not any(record["absent"] for record in records) for records in annotations.records.values())
    if 2 * unverified > len(annotations.records):
        log.warning(
            "Only verified absences count, but %d of the %d images have none. If the annotations list every object, "
            "give --negatives unannotated.",
            unverified,
            len(annotations.records),
        )
    return "verified"


def _referenced_objects(options: ChairOptions, annotations: Annotations, matcher: Matcher) -> dict[str, list[str]]:
    """Return the objects that `--reference-captions` mention, for each captioned image."""
    if options.reference_captions is None:
        return {}
    flag = "--reference-captions"
    references = read_captions(options.reference_captions, flag, options.match_images, options.max_record_bytes, {})
    objects: dict[str, list[str]] = defaultdict(list)
    for image, text in zip(references.images, references.texts, strict=True):
        if image in annotations.records:
            objects[image] += [str(mention.object) for mention in matcher.mentions(tokens_of(text))]
    if not objects:
        raise InputError(f"{flag} has no caption about any image of --captions. Its first is {references.images[0]!r}.")
    if len(objects) < len(annotations.records):
        log.warning("%s covers only %d of the %d images.", flag, len(objects), len(annotations.records))
    return objects


def _warn_of_odd_captions(captions: Captions) -> None:
    if empty := [row for row, text in enumerate(captions.texts) if not text.strip()]:
        place = captions.answers.place(empty[0])
        log.warning("%d captions are empty, such as %s. They count, and lower CHAIRs.", len(empty), place)
    if repeated := [image for image, count in Counter(captions.images).items() if count > 1]:
        log.warning("%d images have several captions, such as %r. Each of them counts.", len(repeated), repeated[0])


def _fingerprint(labels: Mapping[str, Image], negatives: str, matcher: Matcher) -> str:
    images = [
        (image, sorted(each.askable), sorted(each.absent if negatives == "verified" else each.barred))
        for image, each in sorted(labels.items())
    ]
    return digest(images, negatives, matcher.phrases.entries())
