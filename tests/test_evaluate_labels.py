import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from line_spark import Embeddings, evaluate_labels
from line_spark.analysis.classification import curve_areas
from line_spark.errors import InputError


def test_the_areas_are_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    truth = random.random(500) < 0.1
    scores = np.round(random.normal(size=500) + truth, 1)
    expected = roc_auc_score(truth, scores), average_precision_score(truth, scores)
    assert curve_areas(truth, scores) == pytest.approx(expected)


def test_vectors_beat_the_baselines(cli, clubs):
    command = ["evaluate", clubs / "store", "--labels", clubs / "labels.parquet", "--shares", 0.5]
    (share,) = json.loads(cli(*command, "--json"))["shares"]
    model, *baselines = (each["micro_f1"]["value"] for each in share["scores"] + share["baselines"])
    assert model > 0.9 > 0.3 > max(baselines)
    assert "all 480 labelled" in cli(*command, "--max-labelled", 480)
    assert "a sample of 479 of the 480" in cli(*command, "--max-labelled", 479)
    assert "--leave-out has no effect" in cli(*command, "--leave-out", "true", expect=2)


def test_a_rare_label_shows_in_the_areas_and_not_in_f1(clubs):
    labels = pd.read_parquet(clubs / "labels.parquet")
    labels["label"] = np.where(labels.id.str.fullmatch(r"jazz-1?\d"), "fraud", "fine")
    labels.loc[len(labels)] = "nobody", "fraud"
    result = evaluate_labels(Embeddings.open(clubs / "store"), labels, shares=[0.5])
    assert (result.positive_label, result.labelled_vertices, result.vertices) == ("fraud", 481, 480)
    (model,), (_, chance) = result.shares[0].scores, result.shares[0].baselines
    assert model.micro_f1.value == pytest.approx(chance.micro_f1.value, abs=0.02)
    assert model.roc_auc.value > 0.9 > chance.roc_auc.value == 0.5
    assert model.average_precision.value > 0.25
    assert chance.average_precision.value == pytest.approx(20 / 480, abs=0.015)


def test_too_few_labels(clubs):
    model = Embeddings.open(clubs / "store")
    two = pd.DataFrame({"id": ["jazz-1", "chess-1"], "label": [0, 1]})
    assert evaluate_labels(model, two, shares=[0.5]).shares[0].scores[0].roc_auc is None
    for labels, sign in [
        (two.assign(label=1), "two labels"),
        (two.assign(id=[1, 2]), "None of the"),
        (two[["id"]], "needs the columns"),
    ]:
        with pytest.raises(InputError, match=sign):
            evaluate_labels(model, labels)
