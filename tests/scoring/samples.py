"""Small question sets and answer files, made up for these tests."""

import json

from pope_spark import score

INSTRUCTION = "\nAnswer the question using a single word or phrase."
#: Each image's present object, and its absent one under random, popular and adversarial.
OBJECTS_BY_IMAGE = {
    "a.jpg": ("dog", "kite", "person", "leash"),
    "b.jpg": ("fork", "boat", "person", "knife"),
    "c.jpg": ("apple", "tie", "car", "car"),
}
STRATEGIES = ("random", "popular", "adversarial")


def ask(name):
    return f"Is there {'an' if name[0] in 'aeiou' else 'a'} {name} in the image?"


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def numbered(triples):
    """Return POPE's records for (image, object, label) triples."""
    return [
        {"question_id": number, "image": image, "text": ask(name), "label": label}
        for number, (image, name, label) in enumerate(triples, 1)
    ]


def pope_questions(strategy):
    """Return one strategy's questions. As in the published files, the strategies share ids and yes questions."""
    column = 1 + STRATEGIES.index(strategy)
    return numbered(
        triple
        for image, names in OBJECTS_BY_IMAGE.items()
        for triple in ((image, names[0], "yes"), (image, names[column], "no"))
    )


def write_pope_folder(folder):
    for strategy in STRATEGIES:
        write_lines(folder / f"toy_pope_{strategy}.json", pope_questions(strategy))
    return folder


def counts(metrics):
    return metrics["tp"], metrics["fp"], metrics["tn"], metrics["fn"]


def write_case(folder, labels, answers, name="dog"):
    """Write one question for each image, with these labels and answers. Return the keywords for `score`."""
    questions = numbered((f"{number}.jpg", name, label) for number, label in enumerate(labels))
    records = [{"question_id": number, "answer": answer} for number, answer in enumerate(answers, 1)]
    return {
        "questions": write_lines(folder / "questions.jsonl", questions),
        "answers": write_lines(folder / "answers.jsonl", records),
    }


FOUR_QUESTIONS = numbered(
    [("p1.jpg", "dog", "yes"), ("p2.jpg", "kite", "no"), ("p3.jpg", "cup", "yes"), ("p4.jpg", "boat", "no")]
)


def score_each(fields, **options):
    """Score the answers that `fields` makes, one record from each of the four questions."""
    return score(questions=FOUR_QUESTIONS, answers=[fields(question) for question in FOUR_QUESTIONS], **options)


def by_id(question, /, **fields):
    return {"question_id": question["question_id"], **fields}
