"""Write the original POPE builder's files: a question file for each strategy, and two statistics files."""

import json
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.exports.disk_sort import KEY, external_sort
from pope_spark.exports.formats.json_lines import write_json_lines
from pope_spark.exports.formats.writer import Writer
from pope_spark.files.json_writer import Column, joined, json_parts, write_texts


def pope_fields(questions: pa.Table) -> dict[str, Column]:
    """Return the four fields of the original POPE's lines."""
    return {
        "question_id": questions["question_id"],
        "image": questions["image_path"],
        "text": questions["question"],
        "label": questions["label"],
    }


class PopeWriter(Writer):
    restarts_ids_per_strategy = for_harness = True

    def write(self, strategy: str, questions: pa.Table) -> None:
        file = self.question_file(f"{self.dataset}_pope_{strategy}.json", strategy)
        write_json_lines(file, pope_fields(questions) | self.optional_columns(questions))

    def finish(self, strategies: list[str]) -> None:
        frequencies = self.run.arrow("frequencies").sort_by("rank")
        if self.run.metadata.subsets:
            frequencies = _pooled(frequencies, [])
        counts = dict(zip(frequencies["object"].to_pylist(), frequencies["image_count"].to_pylist(), strict=True))
        present = {name: count for name, count in counts.items() if count}
        self.file(f"{self.dataset}_ground_truth_objects.json").write(json.dumps(present).encode())
        self._write_rankings(self.file(f"{self.dataset}_co_occur.json"), frequencies["object"].combine_chunks())

    def _write_rankings(self, file: BinaryIO, names: pa.Array) -> None:
        """Stream the co-occurrence rankings as `{anchor: [object, ...]}`, with the anchors in the order of `names`."""
        quoted = joined(*json_parts(names))
        # The external sort needs keys that span the 64-bit range, so each anchor's index is scaled up.
        step = np.uint64((2**64 - 1) // max(1, len(names)))

        def keyed_pairs() -> Iterator[pa.Table]:
            for pairs in self.run.batches("cooccurrence", columns=["anchor", "object", "rank", "image_count"]):
                anchors = pc.index_in(pairs["anchor"], names).to_numpy().astype(np.uint64)
                ranking = {name: pairs[name] for name in ("rank", "image_count")}
                yield pa.table({KEY: anchors * step, "object": pc.index_in(pairs["object"], names), **ranking})

        file.write(b"{")
        for number, pairs in enumerate(external_sort(keyed_pairs(), [("rank", "ascending")], self.scratch)):
            if self.run.metadata.subsets:
                pairs = _pooled(pairs, [KEY])
            keys, starts = np.unique(pairs[KEY].to_numpy(), return_index=True)
            offsets = pa.array(np.append(starts, pairs.num_rows), pa.int32())
            rankings = pa.ListArray.from_arrays(offsets, quoted.take(pairs["object"].combine_chunks()))
            commas = pa.array([", " if number else "", *[", "] * (len(keys) - 1)])
            write_texts(file, joined(commas, quoted.take(keys // step), ": [", pc.binary_join(rankings, ", "), "]"))
        file.write(b"}")


def _pooled(counts: pa.Table, groups: list[str]) -> pa.Table:
    """Add up the subsets' counts of each object, and rank them within `groups`. POPE's files have no subsets."""
    sums = counts.group_by([*groups, "object"], use_threads=False).aggregate([("image_count", "sum")])
    sums = sums.select([*groups, "object", "image_count_sum"]).rename_columns([*groups, "object", "image_count"])
    return sums.sort_by(
        [*((name, "ascending") for name in groups), ("image_count", "descending"), ("object", "ascending")]
    )
