import numpy as np
import pytest

pytest.importorskip("torch")

from heartward_analysis.model_folder import load_model
from heartward_shared.errors import HeartwardError
from heartward_training.job import Job
from heartward_training.tuning import beat_examples
from heartward_training.tuning.task import Sources


def test_a_wave_network_that_finds_no_beats_is_refused(data_dir, tmp_path, monkeypatch):
    read = beat_examples.read_examples

    def read_nothing(reader, strip, microvolts, speed):
        return read(reader, strip, np.zeros_like(microvolts), speed)

    monkeypatch.setattr(beat_examples, "read_examples", read_nothing)
    sources = Sources(Job(data_dir, tmp_path, tmp_path, quick=True))
    with pytest.raises(HeartwardError, match="finds no beats"):
        beat_examples.split_examples(sources, load_model("ecg"), fold=0)
