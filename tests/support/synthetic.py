"""Synthetic patients in one line."""

from heartward_simulators.scenario import Condition, Episode, PatientDetails, Scenario
from heartward_simulators.synthetic import SyntheticPatient


def scenario(*episodes, seed=1, baseline=None, **settings):
    return Scenario(
        patient=PatientDetails(name="Test", record_number="T-1"),
        seed=seed,
        baseline=Condition(**baseline or {}),
        episodes=tuple(Episode(**episode) for episode in episodes),
        **settings,
    )


def synthetic(*episodes, **settings):
    return SyntheticPatient(scenario(*episodes, **settings))
