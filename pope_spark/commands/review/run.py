"""The `review` command: list the labels that models contradict, and write a page for checking them."""

from collections import defaultdict
from collections.abc import Sequence

from pope_spark.annotations.side_files.readers import read_correction_rows, read_synonyms
from pope_spark.commands.review.options import ReviewOptions
from pope_spark.commands.shared.public import command
from pope_spark.errors import InputError
from pope_spark.external_errors import require_modules
from pope_spark.files.location import Location
from pope_spark.files.rows.sources import existing
from pope_spark.images.orientation import ImageHeader, named, warn_of_turned_images
from pope_spark.progress import log, stage
from pope_spark.reports.page import html_file
from pope_spark.reports.review_images import read_page_images
from pope_spark.reports.review_page import Card, EarlierRounds, make_cards, write_review_page
from pope_spark.results import ReviewResult
from pope_spark.rules.claims import POSITION_CLAIMS
from pope_spark.rules.dataset_spellings import spoken_name
from pope_spark.rules.instances import SIDES
from pope_spark.rules.names import image_key, matching_advice, name_key
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.scoring.catalogue import set_names
from pope_spark.scoring.score_folder import StoredScore, require_scores
from pope_spark.scoring.suspects import Votes

#: What to say of the turned images whose annotated size fits each frame. Those that fit the upright one are fine.
_FRAME_WARNINGS = {
    "stored": "were annotated on the stored pixels, as their annotated size shows: %s. The page turns their boxes. "
    "Position labels from these boxes do not describe the upright image that models are shown.",
    "either": "may have been annotated upright or on the stored pixels, and no annotated size tells which: %s. "
    "The page draws their boxes as given, so check that they lie on their objects.",
    "neither": "have an annotated size that fits neither the upright image nor the stored pixels: %s. "
    "The page draws their boxes as given. Check that these are the files that were annotated.",
}


@command(ReviewOptions)
def review(options: ReviewOptions) -> ReviewResult:
    votes = Votes(_chosen_scores(require_scores(Location.parse(options.scores)), options))
    earlier, match = _earlier_rounds(options), options.match_images
    if earlier.conflicts:
        suspects, sample = votes.find(earlier.conflicts, match), []
        if options.sample:
            log.warning("--sample has no effect until the conflicts in --corrections are settled.")
    else:
        suspects = votes.suspects(options.top, earlier.settled, match)
        sample = votes.sample(options.sample, options.seed) if options.sample else []
    result: ReviewResult = {
        "output": None,
        "models": votes.models,
        "contradicted": votes.contradicted,
        "suspects": suspects,
        "sample": sample,
    }
    if options.corrections is not None:
        result["settled"], result["conflicts"] = len(earlier.settled), len(earlier.conflicts)
    if options.output is None or options.image_root is None:
        if options.output is not None:
            log.warning("No page was written, because that needs --image-root.")
        return result

    require_modules("PIL")
    target = html_file(options.output)
    cards = make_cards(suspects, sample, earlier, options.seed, options.template)
    with stage("Reading the images"):
        ids = list(dict.fromkeys(card["image"] for card in cards))
        images = read_page_images(ids, options.image_root, options.image_pattern, match, options.max_side)
    if missing := [image for image in ids if image not in images]:
        result["missing_images"] = missing
    cards = [card for card in cards if card["image"] in images]
    _add_boxes_and_check_orientation(cards, {image: each.header for image, each in images.items()}, options)
    write_review_page(target, cards, {image: each.url for image, each in images.items()}, earlier, sample)
    return result | {"output": str(target)}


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
        return EarlierRounds([], options.match_images)
    rows = read_correction_rows(options.corrections, options.template, options.max_record_bytes)
    return EarlierRounds([row for _, row in rows], options.match_images)


def _add_boxes_and_check_orientation(
    cards: list[Card], headers: dict[str, ImageHeader], options: ReviewOptions
) -> None:
    if options.annotations is not None:
        _add_boxes(cards, options)
    with_positions = {card["image"] for card in cards if card.get("claim") in POSITION_CLAIMS.values()}
    warn_of_turned_images({image: header for image, header in headers.items() if image in with_positions})
    boxed = {card["image"] for card in cards if card["boxes"]}
    if turned := {image: header for image, header in headers.items() if header.is_turned and image in boxed}:
        _turn_boxes(cards, turned, options)


def _add_boxes(cards: list[Card], options: ReviewOptions) -> None:
    """Add to each card the annotated boxes of the objects that it asks about."""
    from pope_spark.annotations.inputs import instances_in

    cards_by_image = defaultdict(list)
    for card in cards:
        cards_by_image[image_key(card["image"], options.match_images)].append(card)
    found = 0
    synonyms = {} if options.synonyms is None else read_synonyms(options.synonyms, options.max_record_bytes)
    taxonomy = Taxonomy(synonyms, ())
    reading = options
    for image, box in instances_in(existing(options.annotations, "--annotations"), reading):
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
    """Compare the annotated size of each turned image with its file, and turn the boxes drawn on the stored pixels."""
    from pope_spark.annotations.inputs import image_sizes_in

    keys = {image: image_key(image, options.match_images) for image in turned}
    sizes: dict[str, list[float] | None] = dict.fromkeys(keys.values())
    reading = options
    for image, annotated in image_sizes_in(existing(options.annotations, "--annotations"), reading):
        if (key := image_key(image, options.match_images)) in sizes:
            sizes[key] = annotated
    frames = {}
    for image, header in turned.items():
        size = sizes[keys[image]]
        frames[image] = header.annotated_frame(size) if size else "either"
    for card in cards:
        if frames.get(card["image"]) == "stored":
            for box in card["boxes"]:
                box["sides"] = turned[card["image"]].upright_box(box["sides"])
    for frame, finding in _FRAME_WARNINGS.items():
        if images := [image for image in frames if frames[image] == frame]:
            log.warning("%d image(s) with an EXIF orientation %s", len(images), finding % named(images))
