"""Read `--metadata`, a table with a row for each image, and look up each question's image in it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pope_spark.errors import InputError
from pope_spark.files.rows.cells import text_table
from pope_spark.files.rows.sources import columns_hint, existing, open_rows
from pope_spark.files.rows.table import FieldSelection, ReadHints, Rows
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, EncodedColumn, Ints, trimmed
from pope_spark.rules.names import image_key, matching_advice
from pope_spark.scoring.shared_stems import refuse_shared_stems

_IMAGE_COLUMNS = ("image", "image_id", "file_name", "image_path")


def read_metadata(
    given: Any, names: Sequence[str], images: EncodedColumn, match: str, max_record_bytes: int, columns: tuple[str, ...]
) -> dict[str, EncodedColumn]:
    """Return those of `names` that the table has, with a value for each of `images`, or null if it is not listed.

    `match` and `columns` are the values of `--match-images` and `--columns`.
    """
    table, *others = existing(given, "--metadata")
    if others:
        raise InputError("--metadata takes one table. Join them first.")
    hints = ReadHints((*_IMAGE_COLUMNS, *names), max_record_bytes, given_columns=columns)
    rows = open_rows(table, hints, "--metadata")
    fields = {name: path for name in names if (path := rows.find_path(name))}
    image_field = rows.find(*_IMAGE_COLUMNS)
    if not image_field or not fields:
        wanted = " or ".join(map(repr, names)) if image_field else "`image`"
        found = ", ".join(rows.columns)
        raise InputError(f"{rows.name} has no column {wanted}. Its columns are: {found:.300}{columns_hint(rows)}")
    # The fields are numbered, since a user's column may have any name.
    selection = FieldSelection({"image": image_field, **{str(at): path for at, path in enumerate(fields.values())}})
    blocks = list(map(text_table, rows.blocks(selection)))
    if not blocks:
        raise InputError(f"{rows.name} lists no image.")
    whole = pa.concat_tables(blocks)
    spelled = EncodedColumn.of(trimmed(whole["image"]))
    listed = spelled.map(lambda image: image_key(image, match))
    asked = images.values.to_pylist()
    refuse_shared_stems(asked, match, set(listed.values.to_pylist()), "The questions")
    refuse_shared_stems(spelled.values.to_pylist(), match, {image_key(image, match) for image in asked}, rows.name)
    if not listed.present.all():
        raise InputError(f"{rows.where} {whole['number'][int(listed.present.argmin())]}: the image is empty.")
    first_rows = np.unique(listed.codes, return_index=True)[1]
    found_at = _find_images(rows, images, listed, match)
    metadata = {}
    for at, name in enumerate(fields):
        column = EncodedColumn.of(trimmed(whole[str(at)]))
        by_image = column.codes[first_rows]
        if len(conflicts := np.flatnonzero(column.codes != by_image[listed.codes])):
            row, earlier = int(conflicts[0]), int(first_rows[listed.codes[conflicts[0]]])
            raise InputError(
                f"{rows.where} {whole['number'][row]}: the image {listed[row]} has {name} {column[row]!r:.60}, but "
                f"{rows.unit} {whole['number'][earlier]} gives {column[earlier]!r:.60}. Keep one."
            )
        metadata[name] = EncodedColumn(np.append(by_image, NONE)[found_at], column.values)
    return metadata


def _find_images(rows: Rows, images: EncodedColumn, listed: EncodedColumn, match: str) -> Ints:
    """Return the code in `listed` of each of `images`, or NONE."""
    found_at = images.map(lambda image: image_key(image, match)).positions_in(listed.values)
    if (found_at == NONE).all():
        raise InputError(
            f"{rows.name} lists none of the questions' images.\nThe questions have ids like {images[0]!r}, and it has "
            f"ids like {listed[0]!r}. {matching_advice(match)}"
        )
    if unlisted := len(np.unique(images.codes[found_at == NONE])):
        log.warning("%s does not list %s of the images. Their slice has no value.", rows.name, f"{unlisted:,}")
    return found_at
