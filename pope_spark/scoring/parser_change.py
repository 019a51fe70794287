"""Warn when stored scores come from different versions of the default parser."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.progress import log
from pope_spark.questions.coded import EncodedColumn
from pope_spark.scoring.parsers.column import default_verdicts, unfinished_reasoning_rows
from pope_spark.scoring.parsers.verdict import NAMES, UNPARSED
from pope_spark.scoring.parsers.versions import FIRST_VERSION, parser_version
from pope_spark.scoring.score_folder import StoredScore


def warn_of_parser_change(scores: Sequence[StoredScore]) -> None:
    """Among scores of one set and of several versions, warn of each whose answers today's parser reads differently."""
    versions = [score.result.get("parser_version", FIRST_VERSION) for score in scores]
    if len(set(versions)) < 2:
        return
    for score, version in zip(scores, versions, strict=True):
        if version != parser_version(score.parser) and (changed := _changed_verdicts(score)):
            log.warning(
                "%s (score %s) comes from another release, whose default parser read %s of its answers differently. "
                "Score it again for a fair comparison.",
                score.model,
                score.id,
                f"{changed:,}",
            )


def _changed_verdicts(score: StoredScore) -> int:
    changed = 0
    for batch in score.outcomes(["answer", "object", "claim", "question", "verdict"]):
        batch = batch.filter(pc.is_valid(batch["verdict"]))
        answers, objects, claims, questions, stored = map(EncodedColumn.of, batch.columns)
        verdicts = default_verdicts(answers, objects, claims, questions)
        verdicts[unfinished_reasoning_rows(answers)] = UNPARSED
        changed += int(np.count_nonzero(verdicts != stored.positions_in(pa.array(NAMES))))
    return changed
