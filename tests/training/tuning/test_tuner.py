"""The tuner's rules, on a task whose scores and latencies are known."""

import shutil

import pytest

pytest.importorskip("torch")

from heartward_analysis.model_folder import find_model, read_manifest
from heartward_shared.errors import HeartwardError
from heartward_training.job import Job
from heartward_training.loop import DivergedError
from heartward_training.optimisers.space import Choice, Real
from heartward_training.tuning.task import Sources
from heartward_training.tuning.tuner import Plan, Tuner
from tests.support.models import altered


class Toy:
    model_name, latency_per, shape, method = "risk", "call", ("architecture",), "Made up."

    def __init__(self, out, scores):
        self.out, self.scores, self.validated = out, scores, []
        self.efforts = []
        self.architectures = tuple(scores)
        self.space = {"architecture": Choice(self.architectures), "rate": Real(0, 1)}
        self.incumbent = {"architecture": "own", "rate": 0.5}

    def latency_ms(self, settings):
        return 10.0 if settings["architecture"] == "slow" else 1.0

    def validate(self, settings, seed, effort=1.0):
        self.efforts.append(effort)
        self.validated.append((settings["architecture"], seed))
        if (by_seed := self.scores[settings["architecture"]]) is None:
            raise DivergedError
        return {"score": by_seed[seed] - abs(settings["rate"] - 0.5)}

    def write(self, settings):
        shutil.rmtree(self.out, ignore_errors=True)
        altered("risk", self.out, {"recipe": settings})


@pytest.fixture
def tune(tmp_path):
    def run(scores, trials=8, on_trial=lambda study: None, **options):
        task = Toy(tmp_path / "out", {"own": [0.5] * 3} | scores)
        sources = Sources(Job(tmp_path, task.out, tmp_path))
        return task, Tuner(task, sources, Plan("toy", trials, "random", **options)).run(on_trial)

    return run


def test_the_best_within_the_budget_is_written_with_its_card(tune):
    task, verdict = tune({"better": [0.6] * 3, "slow": [0.9] * 3, "unstable": None}, trials=16)
    assert (
        verdict.winner
        == read_manifest(task.out / "risk").settings["recipe"]
        == {"architecture": "better", "rate": 0.5}
    )
    assert task.validated.count(("slow", 0)) == 1
    card = (task.out / "risk/card.md").read_text()
    assert all(words in card for words in ("score 0.9000, 10 ms, too slow", "diverged", "budget: 1.5 ms"))


def test_a_larger_budget_admits_the_slow_one(tune):
    assert tune({"slow": [0.9] * 3}, latency_ms=20)[1].winner["architecture"] == "slow"


def test_short_trials_are_followed_by_a_contest_at_full_length(tune):
    task, _ = tune({"better": [0.6] * 3}, trials=2, effort=0.25)
    assert task.efforts == [0.25, 0.25, 1, 1, 1, 1]


def test_a_lucky_trial_does_not_unseat_the_incumbent(tune):
    task, verdict = tune({"lucky": [0.7, 0.5, 0.501]})
    assert verdict.incumbent_won
    assert read_manifest(task.out / "risk") == read_manifest(find_model("risk"))


def test_an_architecture_that_is_asked_for_is_written_though_it_is_worse(tune):
    task, verdict = tune({"slow": [0.1] * 3}, architecture="slow")
    assert {name for name, _ in task.validated} == {"slow"}
    assert read_manifest(task.out / "risk").settings["recipe"] == verdict.winner


def test_an_interrupted_run_measures_nothing_twice(tune):
    def interrupt(study):
        if study.trials[0].value is not None:
            raise KeyboardInterrupt

    scores = {"better": [0.6] * 3}
    with pytest.raises(KeyboardInterrupt):
        tune(scores, trials=2, on_trial=interrupt)
    assert tune(scores, trials=2)[0].validated == [
        ("better", 0),
        ("own", 1),
        ("own", 2),
        ("better", 1),
        ("better", 2),
    ]
    assert tune(scores, trials=2)[0].validated == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"latency_ms": 0.1}, "raise --latency-ms"), ({"architecture": "x"}, "choose from own")],
)
def test_an_impossible_plan_is_explained(tune, options, cause):
    with pytest.raises(HeartwardError, match=cause):
        tune({}, **options)
