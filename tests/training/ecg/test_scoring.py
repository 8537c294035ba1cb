import numpy as np

from heartward_training.ecg.databases import DS2, Labels, records, training_records
from heartward_training.ecg.scoring import confusion, match_beats


def test_beats_pair_one_to_one_with_the_closest():
    assert match_beats(np.array([1.0, 2.0, 2.2, 4.0]), np.array([0.9, 1.05, 2.12, 4.16])) == [(0, 1), (2, 2)]


def test_the_learning_period_and_fibrillation_are_not_scored():
    labels = Labels(
        np.array([10.0, 400, 401, 402, 550]),
        np.array(list("NNVSN")),
        np.array([0.0, 500, 600]),
        np.array(["N", "VFL", "N"]),
    )
    counts = confusion(labels, np.array([20.0, 400, 401, 403, 560]), "NNSVV", 1800)
    assert counts == {("N", "N"): 1, ("V", "S"): 1, ("S", "-"): 1, ("-", "V"): 1}


def test_nothing_trains_on_ds2(data_dir):
    trained = {record.name for record in training_records(data_dir, "mitdb")}
    assert {record.name for record in records(data_dir, "mitdb")} - trained == DS2
    assert len(DS2) == 22
