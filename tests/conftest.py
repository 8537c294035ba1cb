import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.services"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    """The public databases."""
    folder = os.environ.get("HEARTWARD_DATA")
    if not folder:
        pytest.skip("needs the public databases: set HEARTWARD_DATA (see `heartward data`)")
    return Path(folder).resolve()
