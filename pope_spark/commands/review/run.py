"""The `review` command: list suspect labels and a random sample, and write a page for checking them."""

from collections import defaultdict
from collections.abc import Container, Sequence

from pope_spark.annotations.side_files.correction_files import read_original_labels
from pope_spark.annotations.side_files.readers import read_correction_rows, read_synonyms
from pope_spark.commands.review.options import ReviewOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.question_choice import load_questions
from pope_spark.commands.shared.text import counted
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.sources import existing
from pope_spark.images.orientation import ImageHeader, named
from pope_spark.progress import log, stage
from pope_spark.reports.page import html_file
from pope_spark.reports.page_images import describe_problems, read_page_images
from pope_spark.reports.review_page import Card, EarlierRounds, make_cards, write_review_page
from pope_spark.results import ReviewResult
from pope_spark.rules.claims import POSITION_CLAIMS
from pope_spark.rules.dataset_spellings import spoken_name
from pope_spark.rules.instances import SIDES
from pope_spark.rules.names import image_key, matching_advice, name_key
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.scoring.catalogue import set_names
from pope_spark.scoring.score_folder import StoredScore, require_scores
from pope_spark.scoring.suspects import Labels, Votes

#: What to say of the turned images whose annotated size does not show which way up their boxes are.
_FRAME_WARNINGS = {
    "either": "may have been annotated upright or on the stored pixels, and no annotated size tells which: %s. "
    "The page draws their boxes as given, so check that they lie on their objects.",
    "neither": "may have the wrong annotations, whose size fits neither the upright image nor the stored pixels: %s. "
    "The page draws their boxes as given. Check that these are the files that were annotated.",
}


@command(ReviewOptions)
def review(options: ReviewOptions) -> ReviewResult:
    target = None if options.output is None else html_file(options.output)
    earlier, match = _earlier_rounds(options), options.match_images
    result: ReviewResult = {"output": None, "models": [], "contradicted": 0, "suspects": [], "sample": []}
    if options.scores is None:
        labels = Labels.of_questions(load_questions(options), options.strategies)
    else:
        scores = _chosen_scores(require_scores(Location.parse(options.scores)), options)
        labels = votes = Votes(scores, options.strategies)
        result["models"], result["contradicted"] = votes.models, votes.contradicted
        result["suspects"] = votes.suspects(options.top, earlier.settled, match)
    if earlier.conflicts:
        result["suspects"] = labels.find(earlier.conflicts, match)
        if options.sample:
            log.warning("--sample has no effect until the conflicts in --corrections are settled.")
    elif options.sample:
        result["sample"] = labels.sample(options.sample, options.seed)
    if options.corrections is not None:
        result["settled"], result["conflicts"] = len(earlier.settled), len(earlier.conflicts)
    if target is None:
        return result
    if options.image_root is None:
        log.warning("No page was written, because that needs --image-root.")
        return result
    return _write_page(target, result, earlier, options)


def _write_page(target: Location, result: ReviewResult, earlier: EarlierRounds, options: ReviewOptions) -> ReviewResult:
    """Write the page, and return `result` with what it leaves out."""
    cards = make_cards(result["suspects"], result["sample"], earlier, options.seed, options.template)
    ids = list(dict.fromkeys(card["image"] for card in cards))
    with stage("Reading the images"):
        images, problems = read_page_images(
            ids, options.image_root, options.image_pattern, options.match_images, options.max_side
        )
    if problems:
        advice = "Check --image-root. If the ids are not file names, also check --match-images and --image-pattern."
        if not images:
            raise InputError(f"{describe_problems(problems, len(ids))}\n{advice}")
        log.warning("%s The page leaves out their questions. %s", describe_problems(problems, len(ids)), advice)
        result["missing_images"] = [image for image in ids if image in problems]
    cards = [card for card in cards if card["image"] in images]

    turned = {image: each.header for image, each in images.items() if each.header.is_turned}
    if doubtful := [card["image"] for card in cards if _is_doubtful(card, turned)]:
        result["turned_images"] = list(dict.fromkeys(doubtful))
        cards = [card for card in cards if not _is_doubtful(card, turned)]
    if options.annotations is not None:
        _add_boxes(cards, options)
        _turn_boxes([card for card in cards if card["boxes"] and card["image"] in turned], turned, options)
    urls = {card["image"]: images[card["image"]].url for card in cards}
    write_review_page(target, cards, urls, earlier, result["sample"])
    return result | {"output": str(target)}


def _is_doubtful(card: Card, turned: Container[str]) -> bool:
    """Return whether the card asks for a position in an image whose boxes may have been drawn another way up."""
    return card["image"] in turned and name_key(card.get("claim")) in POSITION_CLAIMS.values()


def _chosen_scores(scores: Sequence[StoredScore], options: ReviewOptions) -> Sequence[StoredScore]:
    if options.dataset is not None:
        names = set_names(scores)
        wanted = options.dataset.strip()
        sets = {each.comparison_key for each in scores if wanted in (each.dataset, names[each.comparison_key])}
        if not sets:
            known = ", ".join(sorted(set(names.values())))
            raise InputError(f"--dataset: no score is of {wanted!r}. The data sets are: {known}")
        scores = [score for score in scores if score.comparison_key in sets]
    if options.models is not None:
        models = {score.model for score in scores}
        if unknown := [model for model in options.models if model not in models]:
            raise InputError(f"--models: {unknown[0]!r} has no score here. The models are: {', '.join(sorted(models))}")
        scores = [score for score in scores if score.model in options.models]
    return scores


def _earlier_rounds(options: ReviewOptions) -> EarlierRounds:
    if options.corrections is None:
        return EarlierRounds([], {}, options.match_images)
    match, limit = options.match_images, options.max_record_bytes
    rows = [row for _, row in read_correction_rows(options.corrections, options.template, limit)]
    return EarlierRounds(rows, read_original_labels(options.corrections, match, limit), match)


def _add_boxes(cards: list[Card], options: ReviewOptions) -> None:
    """Add to each card the annotated boxes of the objects that it asks about."""
    from pope_spark.annotations.inputs import instances_in

    cards_by_image = defaultdict(list)
    for card in cards:
        cards_by_image[image_key(card["image"], options.match_images)].append(card)
    found = 0
    synonyms = {} if options.synonyms is None else read_synonyms(options.synonyms, options.max_record_bytes)
    taxonomy = Taxonomy(synonyms, ())
    for image, box in instances_in(existing(options.annotations, "--annotations"), options):
        for card in cards_by_image.get(image_key(image, options.match_images), ()):
            found += 1
            asked = {name_key(card["object"]), name_key(card.get("anchor"))}
            sides = [box[side] for side in SIDES]
            name = taxonomy.spelling(box["object"])
            if None not in sides and asked & {name_key(each) for each in (box["object"], name, spoken_name(name))}:
                card["boxes"].append({"name": box["object"], "sides": sides})
    if cards and not found:
        raise InputError(
            f"--annotations has no box in any of the images to review. {matching_advice(options.match_images)} "
            "A table may also need --box-format."
        )


def _turn_boxes(cards: list[Card], turned: dict[str, ImageHeader], options: ReviewOptions) -> None:
    """Compare the annotated size of the cards' images with their files, and turn boxes drawn on the stored pixels."""
    from pope_spark.annotations.inputs import image_sizes_in

    if not cards:
        return
    keys = {card["image"]: image_key(card["image"], options.match_images) for card in cards}
    sizes: dict[str, list[float] | None] = dict.fromkeys(keys.values())
    for image, annotated in image_sizes_in(existing(options.annotations, "--annotations"), options):
        if (key := image_key(image, options.match_images)) in sizes:
            sizes[key] = annotated
    frames = {}
    for image, key in keys.items():
        size = sizes[key]
        frames[image] = turned[image].annotated_frame(size) if size else "either"
    for card in cards:
        if frames[card["image"]] == "stored":
            for box in card["boxes"]:
                box["sides"] = turned[card["image"]].upright_box(box["sides"])
    for frame, finding in _FRAME_WARNINGS.items():
        if images := [image for image in frames if frames[image] == frame]:
            log.warning("%s with an EXIF orientation %s", counted(len(images), "image"), finding % named(images))
