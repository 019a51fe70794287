"""The summary of `chair`."""

from typing import Any

from pope_spark.commands.score.summary import describe_replaced
from pope_spark.commands.shared.text import counted, printable, table

_OBJECTS_SHOWN = 10
_ABSENT = {"verified": "Only a verified absence counts", "unannotated": "Any object that is not annotated counts"}


def summarize(result: dict[str, Any]) -> str:
    meanings = {
        "chair_s": ("CHAIRs", "{hallucinating_captions:,} of {captions:,} captions mention an absent object"),
        "chair_i": ("CHAIRi", "{hallucinated_mentions:,} of {mentions:,} mentions name an absent object"),
        "recall": ("recall", "of the images' objects are mentioned"),
    }
    rows = []
    for metric, (title, meaning) in meanings.items():
        bounds = result[f"{metric}_interval"]
        rows.append([title, result[metric], bounds and "{:.4f} to {:.4f}".format(*bounds), meaning.format(**result)])
    lines = [
        printable(
            f"{result['dataset']}: {counted(result['images'], 'image')}, read by the `{result['parser']}` parser."
        ),
        "",
        table(["metric", "value", "95% interval", ""], rows),
        "",
        f"A caption has {result['mean_length']:.1f} words on average. Shorter captions get a better CHAIR.",
    ]
    lines.append(f"{_ABSENT[result['negatives']]} as absent (--negatives {result['negatives']}).")
    if result["missing"]:
        lines.append(f"{counted(result['missing'], 'more image', 'have')} no caption, so this score is incomplete.")
    if "labelled_by" in result:
        lines.append(printable(f"The annotations are model-labelled, by {', '.join(result['labelled_by'])}."))
    if objects := result["hallucinated_objects"][:_OBJECTS_SHOWN]:
        listed = ", ".join(f"{each['object']} ({each['captions']:,})" for each in objects)
        lines.append(printable(f"Most hallucinated, in captions: {listed}"))
    if "score_id" in result:
        lines.append(
            printable(f"Stored as {result['score_id']}, for the model {result['model']}.{describe_replaced(result)}")
        )
    return "\n".join(lines)
