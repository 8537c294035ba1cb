from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

from heartward_training.recipes.examples import Examples
from heartward_training.reproduce.baselines import majority
from heartward_training.reproduce.resting import Database
from heartward_training.reproduce.run import Run
from heartward_training.reproduce.scoring import Answers, score
from heartward_training.reproduce.single_lead import de_chazal
from heartward_training.reproduce.splits import Split


def examples_of(patients):
    numbers = np.arange(len(patients), dtype=np.float32)[:, None]
    return Examples(numbers[:, None], numbers, numbers % 5 == 0, np.array(patients, str), ("rare",))


BEATS = examples_of(np.arange(200) // 10)


def test_figures_match_a_count_by_hand():
    labels = np.array([[1, 1, 1, 0, 0, 0, 0, 0]], bool).T
    given = np.array([[0.9, 0.8, 0.3, 0.7, 0.6, 0.2, 0.1, 0.1]]).T
    shares = {"accuracy": 5 / 8, "sensitivity": 2 / 3, "specificity": 3 / 5, "precision": 2 / 4}
    shares |= {"f1": 4 / 7, "auc": 13 / 15}
    assert Answers(labels, given, ("a",)).figures() == pytest.approx({k: 100 * v for k, v in shares.items()})


def test_a_class_never_named_lowers_precision_and_an_absent_one_does_not():
    labels = np.array([[1, 1, 0], [0, 0, 0]], bool)
    figures = Answers(labels, np.array([[0.9, 0.1, 0.1], [0.1, 0.1, 0.1]]), tuple("abc")).figures()
    assert (figures["precision"], figures["sensitivity"]) == (50, 50)


def test_the_majority_finds_nothing():
    figures = score("majority", majority, Split.by_patient(BEATS, 4, 0)).figures
    assert (figures["accuracy"], figures["sensitivity"], figures["auc"]) == (80, 0, 50)


def test_a_split_is_labelled_when_it_leaks_and_only_then():
    assert Split.at_random(BEATS, 80, 0).label == "random 80% (leaks patients)"
    assert Split.at_random(examples_of(range(50)), 80, 0).label == "random 80%"
    assert Split.by_patient(BEATS, 4, 0).label == "by patient, 4 folds"


def test_a_larger_random_share_tests_on_none_of_a_smaller_ones_training_set():
    small, large = (Split.at_random(BEATS, percent, 3).trained_on for percent in (40, 80))
    assert (small.sum(), large.sum()) == (80, 160)
    assert large[small].all()


def test_folds_by_patient_test_everyone_once():
    tested = np.concatenate([test.table[:, 0] for _, test in Split.by_patient(BEATS, 3, 0)])
    assert sorted(tested) == list(range(200))


def test_de_chazals_split_leaves_out_the_paced():
    ((train, test),) = de_chazal(examples_of(["100", "101", "102", "202"]))
    assert (list(train.patients), list(test.patients)) == (["101"], ["100", "202"])


def test_a_search_on_resting_records_sees_neither_test_set():
    at_random, by_patient, validation = Database(BEATS, np.arange(200) >= 160).splits(BEATS, 0)
    tested = {number for split in (at_random, by_patient) for _, test in split for number in test.table[:, 0]}
    assert not tested & set(validation.examples.table[:, 0])
    assert not validation.leaks


def test_the_work_follows_the_budget_and_a_full_run_reaches_the_papers_epochs():
    quarter, full = Run(Path(), Path(), budget=0.25), Run(Path(), Path(), full=True)
    assert quarter.steps(1000, in_paper=50_000) == 250
    assert quarter.trials(40) * quarter.trial_steps(600) == 40 * 600 / 4
    assert (full.steps(1000), full.steps(1000, in_paper=50_000)) == (10_000, 50_000)
