import pytest

from heartward_analysis.ecg import EcgAnalyser, analyse_ecg
from heartward_training.ecg.databases import Record


@pytest.fixture(scope="session")
def analyse():
    """`analyse_ecg`, with the model loaded once."""
    analyser = EcgAnalyser()
    return lambda microvolts, rate_hz=250, **options: analyse_ecg(
        microvolts, rate_hz, analyser=analyser, **options
    )


@pytest.fixture(scope="session")
def record(data_dir):
    return lambda database, name: Record(database, data_dir / database / f"{name}.hea")
