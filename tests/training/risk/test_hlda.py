import shutil

import numpy as np
import pytest

pytest.importorskip("torch")

from heartward_analysis.model_folder import find_model
from heartward_analysis.risk import DEFAULT_ERROR_RATE, RiskModel
from heartward_training.job import Job
from heartward_training.risk import evaluate, train
from heartward_training.risk.cohorts import Cohort, read_cohort
from heartward_training.risk.evaluation import nested_scores
from heartward_training.risk.hlda import ERROR_RATES, fill_from_similar, informative_features

COLUMN = ERROR_RATES.index(DEFAULT_ERROR_RATE)


def test_nested_figures_keep_their_floors(data_dir):
    scores = nested_scores(read_cohort(data_dir, "cleveland"), repeats=2)
    full, bedside = scores["cleveland"].figures(COLUMN), scores["cleveland_bedside"].figures(COLUMN)
    assert full["auc"] > 0.9
    assert bedside["auc"] > 0.82
    assert full["decided_share"] > 0.55
    assert full["decided_accuracy"] > 0.92


def test_nothing_leaks_from_the_test_folds(data_dir):
    cohort = read_cohort(data_dir, "cleveland")
    shuffled = Cohort(cohort.records, np.random.default_rng(0).permutation(cohort.diseased))
    figures = nested_scores(shuffled, repeats=1)["cleveland"].figures(COLUMN)
    assert figures["auc"] < 0.58
    assert figures["decided_share"] < 0.02


def test_a_fold_trains_exports_and_is_served(data_dir, tmp_path):
    job = Job(data_dir, tmp_path, tmp_path / "work", fold=0)
    train(job)
    assert RiskModel(tmp_path).version != RiskModel().version
    assert evaluate(job)["auc"] > 0.8


def test_a_quick_evaluation_leaves_the_card(data_dir, tmp_path):
    card = shutil.copytree(find_model("risk"), tmp_path / "risk") / "card.md"
    card.write_text("kept")
    assert evaluate(Job(data_dir, tmp_path, tmp_path, quick=True))["cleveland_auc"] > 0.8
    assert card.read_text() == "kept"


def test_a_gap_is_filled_from_the_same_chest_pain_group():
    features = np.zeros((12, 16))
    features[6:, 4] = 1
    features[6:, 6] = 5
    features[[0, 6], 6] = np.nan
    assert fill_from_similar(features)[[0, 6], 6].tolist() == [0, 5]


def test_constant_and_repeated_features_are_dropped():
    first, second = np.random.default_rng(0).normal(size=(2, 50))
    features = np.c_[first, np.ones(50), -2 * first, second]
    assert informative_features(features).tolist() == [True, False, False, True]
