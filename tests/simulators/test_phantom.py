import pytest

from heartward_shared.errors import HeartwardError
from heartward_shared.formats.echo import read_echo
from heartward_simulators.phantom import phantom_study


def test_the_seed_fixes_the_files():
    assert phantom_study(55, seed=1) == phantom_study(55, seed=1) != phantom_study(55, seed=2)


def test_each_file_is_marked_whatever_its_name():
    clips = [read_echo(content, "real.dcm") for [(_, content)] in phantom_study(55, seed=1).values()]
    assert [clip.simulated for clip in clips] == [True, True]


def test_an_impossible_heart_is_refused():
    with pytest.raises(HeartwardError, match="10 to 80"):
        phantom_study(0.6, seed=1)
