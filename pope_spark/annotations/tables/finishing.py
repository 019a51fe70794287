"""Turn a table's decoded rows into records: apply its verdicts and scores, and what `--where` left out.

Every way of reading a table ends here, on the engine or on the driver.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.records import FACT, LIST_COLUMNS, record_type
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.lists import chosen_items, joined_lists, lists_of, null_where, shape_of
from pope_spark.annotations.tables.verdict_columns import VERDICT_TYPES
from pope_spark.annotations.tables.verdicts import ABSENT, PRESENT, UNKNOWN, Verdicts, decide, survey
from pope_spark.arrays.batches import Batches, batch_of
from pope_spark.arrays.ragged import Array, list_lengths
from pope_spark.external_errors import is_external
from pope_spark.kernels.image_ids import image_keys
from pope_spark.options.groups.reading import ReadOptions

#: The decoded columns that are no part of the records. Rows with a `predicate` are facts.
WORKING_TYPES = {**VERDICT_TYPES, "predicate": pa.string(), "anchor": pa.string()}
_SURVEYS = pa.schema({"surveys": pa.binary()})
_FACT_LABELS = pa.array(["yes", "no", "unknown", "unknown"])


def finished(source: Source, titles: Mapping[str, str], options: ReadOptions) -> Source:
    """Finish a source whose `records` are decoded rows. If they have verdicts or scores, this reads them once.

    `titles` are those of `VerdictColumns`.
    """
    rows, surveys = source.records, survey(())
    if VERDICT_TYPES.keys() & set(rows.schema.names):
        try:
            parts = [each.to_arrow() for each in rows.map_batches(_survey_task, _SURVEYS).branches]
        except Exception as error:
            if is_external(error):
                source.diagnose()
            raise
        for part in pa.concat_tables(parts)["surveys"].to_pylist():
            for role, found in pickle.loads(part).items():
                surveys[role].add(found)
    are_facts = "predicate" in rows.schema.names
    verdicts = decide(surveys, titles, options, source.name, are_facts)
    if {*WORKING_TYPES, "left_out"}.intersection(rows.schema.names):
        schema = _record_schema(rows.schema, verdicts)
        rows = rows.map_batches(to_records, schema, verdicts=verdicts, schema=schema)
    notes = (*source.notes, *verdicts.notes)
    return replace(source, records=rows, notes=notes, format="facts" if are_facts else source.format)


def finished_batches(
    read: Callable[[], Iterable[pa.RecordBatch]],
    has_verdicts: bool,
    titles: Mapping[str, str],
    options: ReadOptions,
    place: str,
) -> Iterator[pa.RecordBatch]:
    """Do the same on the driver, but for facts, which are passed over. With `has_verdicts`, `read` is called twice."""

    def labels() -> Iterator[pa.RecordBatch]:
        return (batch for batch in read() if "predicate" not in batch.schema.names)

    verdicts = decide(survey(labels() if has_verdicts else ()), titles, options, place)
    for batch in labels():
        yield from to_records([batch], verdicts, _record_schema(batch.schema, verdicts))


def _survey_task(batches: Batches) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch([[pickle.dumps(survey(batches))]], schema=_SURVEYS)


def _record_schema(decoded: pa.Schema, verdicts: Verdicts) -> pa.Schema:
    fields = {item.name: item.type for item in decoded if item.name not in WORKING_TYPES}
    added = ["unknown"] if "left_out" in fields else []
    if "predicate" in decoded.names:
        added = ["facts", "problem"]
    elif verdicts.titles:
        added = ["unknown", "problem", *(["absent"] if verdicts.titles.keys() - {"score"} else [])]
    return pa.schema(fields | {name: record_type(name) for name in added})


def to_records(batches: Batches, verdicts: Verdicts, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Read decoded rows, and yield records in `schema`."""
    for batch in batches:
        for role in verdicts.titles.keys() - set(batch.schema.names):  # it is empty, or only other files have it
            batch = batch.append_column(role, pa.nulls(len(batch), VERDICT_TYPES[role]))
        records = {name: batch[name] for name in schema.names if name in batch.schema.names}
        is_left_out = np.asarray(batch["left_out"].fill_null(False)) if "left_out" in records else np.zeros(0, bool)
        if verdicts.titles:
            states = verdicts.states(batch)
            problems = verdicts.problems(batch)
            records["problem"] = pc.coalesce(records.get("problem", problems), problems)
            records |= (
                _facts(batch, states, records["problem"]) if "facts" in schema.names else _sorted_names(batch, states)
            )
        if not is_left_out.any():
            yield batch_of(schema, records)
            continue
        names = joined_lists([batch[column] for column in LIST_COLUMNS if column in batch.schema.names])
        selected = {name: null_where(column, is_left_out) for name, column in records.items()}
        selected["unknown"] = pc.if_else(is_left_out, names, records.get("unknown", pa.nulls(len(batch), names.type)))
        marked = batch_of(schema, selected | {"image": batch["image"], "left_out": is_left_out})
        has_id = np.asarray(pc.not_equal(image_keys(batch["image"]), "").fill_null(False))
        yield marked if has_id.all() else marked.filter(has_id | ~is_left_out)


def _sorted_names(batch: pa.RecordBatch, states: Array) -> dict[str, pa.Array]:
    """Move each name of `objects` to the list of its state, and keep the instances of the present ones."""
    objects, is_present = batch["objects"], states == PRESENT
    records = {"objects": chosen_items(objects, is_present)}
    for column, state in (("absent", ABSENT), ("unknown", UNKNOWN)):
        if (states == state).any():
            given = [batch[column]] if column in batch.schema.names else []
            records[column] = joined_lists([*given, chosen_items(objects, states == state)])
    if "instances" in batch.schema.names and not is_present.all():
        names, boxes = shape_of(objects), shape_of(batch["instances"])
        # In a column `instances`, a name may have any number of them, so they go by their own names.
        fits = (boxes.lengths == names.lengths)[boxes.rows]
        is_kept = (list_lengths(records["objects"]) > 0)[boxes.rows]
        own_name = pc.struct_field(batch["instances"].flatten(), "object")
        places = np.where(fits, names.offsets[boxes.rows] + boxes.positions, 0)
        fits &= np.asarray(pc.equal(objects.flatten().take(places), own_name).fill_null(False))
        is_kept[fits] = is_present[places[fits]]
        records["instances"] = chosen_items(batch["instances"], is_kept)
    return records


def _facts(batch: pa.RecordBatch, states: Array, problems: pa.Array) -> dict[str, pa.Array]:
    names = shape_of(batch["objects"])
    anchors = batch["anchor"] if "anchor" in batch.schema.names else pa.nulls(len(batch), pa.string())
    values = [batch["objects"].flatten(), batch["predicate"].take(names.rows), anchors.take(names.rows)]
    facts = lists_of(names.lengths, pa.StructArray.from_arrays([*values, _FACT_LABELS.take(states)], fields=list(FACT)))
    has_name = np.asarray(pc.not_equal(pc.utf8_trim_whitespace(values[0]), "").fill_null(False))
    is_bad = (
        np.asarray(batch["predicate"].is_null())
        | (names.lengths == 0)
        | (names.where(has_name).lengths < names.lengths)
    )
    return {
        "objects": pa.nulls(len(batch), record_type("objects")),
        "facts": null_where(facts, is_bad),
        "problem": pc.coalesce(problems, pc.if_else(is_bad, "has a fact without an object or a predicate", None)),
    }
