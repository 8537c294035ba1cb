import json
import math

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from heartward.commands.simulate import app
from heartward_shared.errors import HeartwardError
from heartward_simulators.network.field import send_j_per_bit
from heartward_simulators.network.lifetime import compare


def milestones(**settings):
    return {result.strategy: result.milestones() for result in compare(**settings)}


def test_the_radio_model_by_hand():
    assert send_j_per_bit(np.array([0, 50, 100])) == pytest.approx([50e-9, 75e-9, 180e-9])


@pytest.mark.parametrize(
    ("fuse", "head_nj_per_bit"), [(True, 9 * 50 + 10 * 5 + 1350), (False, 9 * 50 + 13_500)]
)
def test_lifetimes_by_hand(fuse, head_nj_per_bit):
    # Ten nodes in one spot, from which a bit to the base costs 1,350 nJ.
    found = milestones(nodes=10, heads=1, side_m=1, base_x_m=0.5, base_y_m=0.5 + 1e9**0.25, fuse=fuse)
    assert found["direct"]["half_dead"] == pytest.approx(0.5 / (4000 * 1350e-9), abs=1)
    assert found["fixed"]["first_death"] == pytest.approx(math.ceil(0.5 / (4000e-9 * head_nj_per_bit)), abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_rotation_outlasts_fixed_heads_and_direct_sending(seed):
    first = {name: found["first_death"] for name, found in milestones(energy_j=0.1, seed=seed).items()}
    assert first["heartward_elected"] > first["leach"] > 3 * max(first["direct"], first["fixed"])


def test_the_rule_spares_a_gateway_whose_battery_runs_low():
    found = milestones(energy_j=0.1, head_energy_j=20, fuse=False, rounds=500)
    assert found["heartward_fixed"]["first_death"] > 1.1 * found["fixed"]["first_death"]
    assert found["fixed"]["last_death"] is None


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"heads": 100}, "fewer heads"), ({"energy_j": math.nan}, "energy_j"), ({"rounds": 10**6}, "at most")],
)
def test_an_impossible_plan_is_explained(settings, cause):
    with pytest.raises(HeartwardError, match=cause):
        compare(**settings)


def test_the_command_prints_each_strategy_and_draws_them(tmp_path):
    path = tmp_path / "alive.png"
    command = ["simulate", "network", "--nodes", "20", "--energy-j", "0.02", "--plot", str(path)]
    lines = [json.loads(line) for line in CliRunner().invoke(app, [*command, "--json"]).stdout.splitlines()]
    assert [(line["alive"][0], line["alive"][-1]) for line in lines] == [(20, 0)] * 5
    assert "heartward_elected" in CliRunner().invoke(app, command).stdout
    with Image.open(path) as picture:
        assert len(picture.convert("RGB").getcolors(10**6)) > 5
