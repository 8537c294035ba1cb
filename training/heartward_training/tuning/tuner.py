"""Search, hold the best challenger to a fresh contest with the incumbent, and write the winner."""

import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from optuna import Study, Trial, TrialPruned
from optuna.trial import FrozenTrial, TrialState

from heartward_analysis.model_folder import CARD_FILE, checksum, find_model, load_model
from heartward_shared.errors import HeartwardError
from heartward_training.export import write_card
from heartward_training.loop import DivergedError
from heartward_training.optimisers.search import finished, search
from heartward_training.optimisers.space import Choice, Settings
from heartward_training.tuning.report import Verdict, card
from heartward_training.tuning.task import SCORE, Sources, Task

_LOG = logging.getLogger(__name__)

# With no budget given, a candidate may be this many times as slow as the incumbent.
DEFAULT_SLOWDOWN = 1.5
# No width brings back an architecture that is this many times over the budget, and timing it takes seconds.
HOPELESS = 2.0
# The best of many noisy trials is partly lucky, so it meets the incumbent again on this many new seeds,
# and has to lead by this much: about the standard error of such a mean.
RERUNS = 2
MIN_GAIN = 0.002


@dataclass(frozen=True, slots=True)
class Plan:
    """How to search. An `architecture` keeps the search to that one, and its best is written regardless."""

    name: str
    trials: int
    optimiser: str | None = None
    published: bool = False
    latency_ms: float | None = None
    architecture: str | None = None
    storage: str | None = None
    seed: int = 0
    # The share of the training steps that a trial gets. The contest and the winner get them all.
    effort: float = 1.0


class Tuner:
    """One tuning run. All that it has measured is in the study, so the same run again goes on from there."""

    def __init__(self, task: Task, sources: Sources, plan: Plan) -> None:
        self._task, self._sources, self._plan = task, sources, plan
        self._latencies_ms: dict[tuple[object, ...], float] = {}
        choice = task.space["architecture"]
        assert isinstance(choice, Choice)
        if plan.architecture not in (None, *task.architectures):
            options = ", ".join(task.architectures)
            raise HeartwardError(
                f"{plan.name} has no architecture {plan.architecture}: choose from {options}"
            )
        names = choice.options if plan.architecture is None else (plan.architecture,)
        self._space = {**task.space, "architecture": Choice(names)}
        entries = [task.incumbent | {"architecture": name} for name in names]
        self._first = sorted(entries, key=lambda settings: settings != task.incumbent)
        self._base_dir = find_model(task.model_name, sources.base_dir)
        self._out_dir = sources.job.models_dir / task.model_name

    def run(self, on_trial: Callable[[Study], None]) -> Verdict:
        """Tune, and write the model's folder with its card."""
        plan = self._plan
        study = search(
            self._objective,
            self._space,
            trials=plan.trials,
            optimiser=plan.optimiser,
            published=plan.published,
            seed=plan.seed,
            maximise=True,
            first=self._first,
            storage=plan.storage or self._sources.job.work_dir / "tune" / "studies.db",
            name=self._study_name(),
            on_trial=on_trial,
        )
        verdict = self._contest(study)
        if verdict.winner != self._task.incumbent or self._sources.own:
            _LOG.info("training the winner on all the patients")
            self._task.write(verdict.winner)
            version = load_model(self._task.model_name, self._out_dir.parent).version
            write_card(self._out_dir, card(self._task, plan.name, version, verdict))
        elif self._out_dir.resolve() != self._base_dir.resolve():
            (self._out_dir / CARD_FILE).unlink(missing_ok=True)
            shutil.copytree(self._base_dir, self._out_dir, dirs_exist_ok=True)
        return verdict

    def _study_name(self) -> str:
        """What makes trials incomparable makes a new study. More trials or another optimiser do not."""
        task, sources, plan = self._task, self._sources, self._plan
        own = sources.own and sources.own.digest
        facts = (
            self._space,
            task.incumbent,
            task.method,
            own,
            sources.sizes,
            sources.job.quick,
            plan.latency_ms,
            plan.seed,
        )
        shortened = f"-effort-{plan.effort:g}" if plan.effort < 1 else ""
        return f"{plan.name}-{checksum(repr(facts).encode())[:8]}{shortened}"

    def _latency_ms(self, settings: Settings) -> float:
        shape = tuple(settings.get(name) for name in self._task.shape)
        if shape not in self._latencies_ms:
            _LOG.info("timing the graphs")
            self._latencies_ms[shape] = self._task.latency_ms(settings)
        return self._latencies_ms[shape]

    def _budget_ms(self, study: Study) -> float | None:
        if "budget_ms" not in study.user_attrs:
            budget_ms = self._plan.latency_ms
            if budget_ms is None and self._plan.architecture is None:
                budget_ms = DEFAULT_SLOWDOWN * self._latency_ms(self._task.incumbent)
            study.set_user_attr("budget_ms", budget_ms)
        kept_ms: float | None = study.user_attrs["budget_ms"]
        return kept_ms

    def _hopeless_ms(self, settings: Settings, study: Study, budget_ms: float | None) -> float | None:
        """The least latency of an architecture that has been far over the budget in every trial so far."""
        same = [each for each in finished(study) if each.params["architecture"] == settings["architecture"]]
        least_ms: float = min((each.user_attrs["latency_ms"] for each in same), default=0.0)
        return least_ms if budget_ms is not None and least_ms > HOPELESS * budget_ms else None

    def _objective(self, settings: Settings, trial: Trial) -> float:
        budget_ms = self._budget_ms(trial.study)
        latency_ms = self._hopeless_ms(settings, trial.study, budget_ms) or self._latency_ms(settings)
        trial.set_user_attr("latency_ms", latency_ms)
        too_slow = budget_ms is not None and latency_ms > budget_ms
        # Each architecture is scored once even so, to show what a larger budget would buy.
        if not too_slow or settings in self._first:
            try:
                trial.set_user_attr(
                    "figures", self._task.validate(settings, self._plan.seed, self._plan.effort)
                )
            except DivergedError:
                trial.set_user_attr("dropped", "diverged")
                raise TrialPruned from None
        if too_slow:
            trial.set_user_attr("dropped", "too slow")
            raise TrialPruned
        return float(trial.user_attrs["figures"][SCORE])

    def _ranked(self, study: Study) -> list[FrozenTrial]:
        """The trials within the budget, best first."""
        if trials := study.get_trials(states=(TrialState.COMPLETE,)):
            return sorted(trials, key=lambda trial: -trial.values[0])
        raise HeartwardError(
            f"no candidate trained within the budget of {study.user_attrs['budget_ms'] or 0:.3g} ms "
            f"per {self._task.latency_per}: raise --latency-ms, or --trials"
        )

    def _contest(self, study: Study) -> Verdict:
        ranked = self._ranked(study)
        incumbent = next((trial for trial in ranked if trial.params == self._task.incumbent), None)
        contest: dict[str, list[float]] = {}
        if incumbent is not None and incumbent is not ranked[0]:
            contest = {
                role: [self._rerun(study, trial, seed) for seed in range(1, RERUNS + 1)]
                for role, trial in {"incumbent": incumbent, "challenger": ranked[0]}.items()
            }
        holds = contest and fmean(contest["challenger"]) - fmean(contest["incumbent"]) < MIN_GAIN
        winner = self._task.incumbent if holds else ranked[0].params
        return Verdict(
            winner, winner == self._task.incumbent, contest, self._budget_ms(study), finished(study)
        )

    def _rerun(self, study: Study, trial: FrozenTrial, seed: int) -> float:
        key = f"trial {trial.number}, seed {seed}"
        if key not in study.user_attrs:
            _LOG.info("running trial %d again with a new seed", trial.number)
            study.set_user_attr(key, self._task.validate(trial.params, self._plan.seed + seed)[SCORE])
        return float(study.user_attrs[key])
