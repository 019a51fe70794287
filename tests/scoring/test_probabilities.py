import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, roc_auc_score

import pope_spark
from pope_spark import InputError

QUESTIONS = [
    {"question_id": n, "image": f"{n // 2}.jpg", "text": f"Is there a dog{n} in the image?", "label": n % 2}
    for n in range(200)
]
LABELS = np.arange(200) % 2


def score(p_yes, field="p_yes", **options):
    answers = [{"question_id": n, "response": "Yes", field: value} for n, value in enumerate(p_yes)]
    return pope_spark.score(questions=QUESTIONS, answers=answers, **options)["pooled"]


def test_against_scikit_learn(tmp_path):
    p_yes = (0.3 * LABELS + 0.7 * np.random.default_rng(0).random(200)).round(2)
    found = score(p_yes, "conf", probability_field="conf", model="a", scores=tmp_path)
    precision, recall, _ = precision_recall_curve(LABELS, p_yes)
    assert found["auroc"] == pytest.approx(roc_auc_score(LABELS, p_yes))
    assert found["auroc_interval"][0] < found["auroc"] < found["auroc_interval"][1]
    assert found["best_f1"] == pytest.approx(np.max(2 * precision * recall / (precision + recall)))

    assert score(0.25 + LABELS / 2, model="b", scores=tmp_path)["calibration_error"] == 0.25
    change = pope_spark.compare("a", "b", scores=tmp_path)["sets"][0]["pooled"]["auroc"]
    assert 0 < change["interval"][0] < change["difference"] == pytest.approx(1 - found["auroc"])
    assert "auroc" not in score([None] * 200, model="c", scores=tmp_path)
    assert "auroc" not in pope_spark.compare("a", "c", scores=tmp_path)["sets"][0]["pooled"]


def test_a_probability_out_of_range_is_refused():
    with pytest.raises(InputError, match="item 1: the probability is '85'"):
        score([85] * 200)
    assert "auroc" not in score([85] * 200, probability_field="none")


def test_clip(shared):
    folder = shared / "answers/llava-1.6-7b"
    result = pope_spark.score(
        questions=folder / "questions.jsonl", labels=shared / "pope", answers=list(folder.glob("clip-*"))
    )
    assert [round(each["auroc"], 4) for each in result["strategies"].values()] == [0.3999, 0.3816, 0.4522]
