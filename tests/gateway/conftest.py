import pytest

from tests.support.ward import Ward


@pytest.fixture
def ward(tmp_path):
    with Ward(tmp_path) as ward:
        yield ward
