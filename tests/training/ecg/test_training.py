from dataclasses import replace

import pytest

from heartward_shared.errors import HeartwardError
from heartward_training import ecg
from heartward_training.job import Job

pytest.importorskip("torch")


def test_a_quick_fold_model_is_scored_on_its_own_fold_alone(data_dir, tmp_path):
    job = Job(data_dir, tmp_path / "models", tmp_path / "work", fold=1, quick=True)
    ecg.train(job)
    assert {"svdb_qrs_errors", "lethal_caught", "icu_score"} <= set(ecg.evaluate(job))
    with pytest.raises(HeartwardError, match="was trained on fold 0"):
        ecg.evaluate(replace(job, fold=0))
