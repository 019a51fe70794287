"""The `score` command."""

from typing import Any

from pope_spark.cli.command import Command, Option
from pope_spark.cli.common_options import MATCH_IMAGES
from pope_spark.cli.text import printable, table
from pope_spark.scoring.parsers.verdict import PARSERS

_RATIOS = {"accuracy": "accuracy", "precision": "precision", "recall": "recall", "yes_ratio": "yes ratio"}
_LISTED = 5


def _render(result: dict[str, Any]) -> str:
    scopes = [*result["strategies"].items(), ("pooled", result["pooled"])]
    columns = {**_RATIOS, "n": "n", "unparsed": "unparsed", "missing": "missing"}
    if result["pooled"]["pair_accuracy"] is not None:
        columns["pair_accuracy"] = "pairs right"
    rows = [[name, m["f1"], _interval(m["f1_interval"]), *(m[column] for column in columns)] for name, m in scopes]
    mean = (
        "undefined"
        if result["mean_f1"] is None
        else f"{result['mean_f1']:.4f} ({_interval(result['mean_f1_interval'])})"
    )
    blocks = [
        table(["strategy", "F1", "95% interval", *columns.values()], rows),
        f"Mean F1 over strategies: {mean}. Parser: {result['parser']}.",
        _listing("Most hallucinated objects", ["object", "false yes", "asked", "rate"], result["hallucinated_objects"]),
        _listing(
            "Most hallucinated pairs", ["anchor", "object", "false yes", "asked", "rate"], result["hallucinated_pairs"]
        ),
        _listing(
            "Commonest unparsed answers",
            ["count", "answer"],
            [{"count": row["count"], "answer": repr(row["answer"][:100])} for row in result["unparsed_answers"]],
        ),
        f"Stored as {printable(result['model'])} (score {result['score_id']})." if "score_id" in result else "",
    ]
    return "\n\n".join(filter(None, blocks))


def _interval(ends: list[float] | None) -> str | None:
    return None if ends is None else f"{ends[0]:.4f} to {ends[1]:.4f}"


def _listing(title: str, header: list[str], rows: list[dict[str, Any]]) -> str:
    return f"{title}:\n{table(header, [list(row.values()) for row in rows[:_LISTED]])}" if rows else ""


COMMANDS = (
    Command(
        "score",
        "score a model's answers",
        (
            Option("questions", "an export, or question files", "path", "PATH", repeatable=True, required=True),
            Option(
                "answers", "the model's answers: a file or a folder", "path", "PATH", repeatable=True, required=True
            ),
            Option("labels", "POPE label files, for LLaVA's question file", "path", "DIR", repeatable=True),
            Option("parser", "read and count answers as another evaluator does", choices=PARSERS),
            Option("allow-missing", "score the answered questions, and report the rest as missing", "switch"),
            Option("allow-extra", "ignore answers to questions that were dropped, as RePOPE's were", "switch"),
            MATCH_IMAGES,
            Option("template", "the questions' wording, to find the object where there is no manifest", metavar="TEXT"),
            Option("model", "store the score under this name", metavar="NAME"),
            Option("scores", "the folder that stores scores", "path", "DIR"),
        ),
        _render,
    ),
)
