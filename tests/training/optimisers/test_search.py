import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("optuna")

import optuna

from heartward_shared.errors import HeartwardError
from heartward_training.optimisers.comparison import error_vs_random
from heartward_training.optimisers.methods import METHODS, minimise
from heartward_training.optimisers.search import OPTIMISERS, finished, make_sampler, search
from heartward_training.optimisers.space import Choice, Real, Whole, point_of, settings_at

BOX = {"x": Real(-1, 1), "y": Real(-1, 1)}
MIXED = {"rate": Real(1e-4, 1, log=True), "units": Whole(1, 64, log=True), "kind": Choice(("a", "b", "c"))}
SEEDS = range(3)
KILLED_RUN = """
import os, signal, sys
from pathlib import Path
from heartward_training.optimisers.search import search
from heartward_training.optimisers.space import Real

def objective(settings, trial):
    if trial.number == 9:
        os.kill(os.getpid(), signal.SIGKILL)
    return (settings["x"] - 0.4) ** 2 + (settings["y"] + 0.7) ** 2

search(objective, {"x": Real(-1, 1), "y": Real(-1, 1)}, trials=16, optimiser="pso", storage=Path(sys.argv[1]))
"""


def bowl(settings, _trial=None):
    return (settings["x"] - 0.4) ** 2 + (settings["y"] + 0.7) ** 2


def mixed_cost(settings, _trial):
    return abs(np.log(settings["rate"] / 0.01)) + abs(settings["units"] - 9) + (settings["kind"] != "b")


@given(st.lists(st.floats(-1, 1), min_size=3, max_size=3))
def test_every_point_of_the_box_has_settings_that_map_back_to_themselves(point):
    settings = settings_at(MIXED, np.array(point))
    assert 1e-4 <= settings["rate"] <= 1
    assert 1 <= settings["units"] <= 64
    assert settings_at(MIXED, point_of(MIXED, settings)) == pytest.approx(settings)


@pytest.mark.parametrize("method", METHODS)
def test_each_default_halves_the_error_of_random_search_off_the_origin(method):
    assert error_vs_random(method, SEEDS) < 0.5


@pytest.mark.parametrize("method", ["mud-ring", "flamingo", "pelican"])
def test_the_published_rule_favours_the_origin_and_the_default_does_not(method):
    def gain_at_origin(published):
        shifted, centred = (
            error_vs_random(method, SEEDS, published=published, shifted=each) for each in (True, False)
        )
        return shifted / centred

    assert gain_at_origin(published=True) > 10
    assert gain_at_origin(published=False) < 3


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_the_sampler_follows_the_plain_run(method, published):
    study = search(bowl, BOX, trials=30, optimiser=method, published=published, seed=3)
    plain = minimise(
        lambda point: bowl(settings_at(BOX, point)),
        2,
        optimiser=method,
        evaluations=30,
        published=published,
        seed=3,
    )
    assert np.minimum.accumulate([trial.value for trial in study.trials]) == pytest.approx(plain.convergence)


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_a_mixed_space_is_searched_from_given_settings_and_past_pruned_trials(optimiser):
    def objective(settings, trial):
        if settings["kind"] == "c":
            raise optuna.TrialPruned
        return -mixed_cost(settings, trial)

    first = {"rate": 1.0, "units": 64, "kind": "a"}
    study = search(objective, MIXED, trials=25, optimiser=optimiser, maximise=True, first=[first])
    assert (len(study.trials), study.trials[0].params) == (25, first)
    assert study.best_value > study.trials[0].value / 5


def test_a_killed_search_resumes_as_if_it_had_not_stopped(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, tmp_path / "study.db"]).returncode == -9
    resumed = search(bowl, BOX, trials=16, optimiser="pso", storage=tmp_path / "study.db")
    unbroken = search(bowl, BOX, trials=16, optimiser="pso")
    assert [trial.params for trial in finished(resumed)] == [trial.params for trial in unbroken.trials]
    assert len(resumed.trials) == 17


def test_a_resumed_search_repeats_no_random_draw(tmp_path):
    for trials in (3, 6):
        study = search(bowl, BOX, trials=trials, optimiser="tpe", storage=tmp_path / "study.db")
    assert len({trial.value for trial in study.trials}) == 6


def test_workers_share_one_population_without_waiting_for_each_other():
    storage = optuna.storages.InMemoryStorage()
    workers = [
        optuna.create_study(
            storage=storage,
            study_name="shared",
            load_if_exists=True,
            sampler=make_sampler("pso", BOX, trials=90),
        )
        for _ in range(3)
    ]
    running = []
    for turn in range(90):
        trial = workers[turn % 3].ask()
        running.append((trial, bowl({name: axis.suggest(trial, name) for name, axis in BOX.items()})))
        if len(running) == 3:
            workers[0].tell(*running.pop(0))
    assert len({tuple(trial.params.values()) for trial in workers[0].trials[:6]}) == 6
    assert workers[0].best_value < 1e-3


@pytest.mark.parametrize(
    ("options", "cause"), [({"optimiser": "bees"}, "choose from"), ({"storage": "x"}, "storage")]
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(HeartwardError, match=cause):
        search(bowl, BOX, trials=1, **options)
