"""The MIT-BIH experiment that the Farmland and Flamingo papers share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from torch import nn

from heartward_training.recipes.examples import Examples
from heartward_training.recipes.training import Regime
from heartward_training.reproduce.baselines import score_baselines
from heartward_training.reproduce.experiment import Experiment
from heartward_training.reproduce.scoring import Row, Table, claim
from heartward_training.reproduce.single_lead import BEAT_INPUT, de_chazal, read_beats
from heartward_training.reproduce.splits import Split

TRAINING_PERCENTS = (40, 50, 60, 70, 80)
REGIME = Regime(batch=128, gain_spread=0.1, mines=True)
TRIALS, TRIAL_STEPS = 16, 600
# A search validates on one in this many of its beats, or of its patients.
VALIDATION_PARTS = 4


@dataclass(frozen=True, slots=True)
class Paper:
    """A paper's method, and its claims in percent.

    Attributes:
        method: The recipe's name in the table.
        accuracies: At each of `TRAINING_PERCENTS`.
        best: The accuracy, sensitivity and specificity at the last of them.
        baselines: Each one's accuracies.
        epochs: How long the paper trains.
        steps: How long a final fit is at the default budget.
    """

    method: str
    accuracies: Sequence[float]
    best: tuple[float, float, float]
    baselines: Mapping[str, Sequence[float]]
    epochs: int
    steps: int


def beat_table(
    experiment: Experiment,
    paper: Paper,
    finish: Callable[[nn.Module, Examples], None] = lambda network, train: None,
) -> Table:
    """Tune and score under the paper's protocol and, apart from that, by patient."""
    run, beats = experiment.run, read_beats(experiment.run.data_dir, quick=experiment.run.quick)
    at_random = [Split.at_random(beats, percent, run.seed) for percent in TRAINING_PERCENTS]
    by_patient = de_chazal(beats)
    steps = run.steps(paper.steps, paper.epochs * at_random[-1].trained_on.sum() / REGIME.batch)
    # The smallest training set lies within all the others, so one search serves them all.
    validations = (
        Split.at_random(beats.take(at_random[0].trained_on), 100 - 100 // VALIDATION_PARTS, run.seed),
        Split.by_patient(beats.take(by_patient.trained_on), VALIDATION_PARTS, run.seed).first_fold(),
    )
    leaky_settings, settings = (
        experiment.tune("MIT-BIH", split, run.trials(TRIALS), run.trial_steps(TRIAL_STEPS)).best_params
        for split in validations
    )

    def baselines(split: Split, index: int | None) -> list[Row]:
        claims = {name: None if index is None else each[index] for name, each in paper.baselines.items()}
        return score_baselines(claims, split, regime=REGIME, steps=steps, seed=run.seed)

    ours, others = [], []
    for index, (split, claimed) in enumerate(zip(at_random, paper.accuracies, strict=True)):
        curve = split.label if split is at_random[-1] else None
        ours.append(
            experiment.fit(paper.method, leaky_settings, split, steps, claimed, curve=curve, finish=finish)
        )
        if curve or run.scale >= 1:
            others += baselines(split, index)
    honest = experiment.fit(paper.method, settings, by_patient, steps, curve=by_patient.label, finish=finish)
    experiment.export(honest, by_patient, BEAT_INPUT, "beat")
    rows = [
        claim(at_random[-1].name, *paper.best),
        *(fit.row for fit in ours),
        *others,
        honest.row,
        *baselines(by_patient, None),
    ]
    notes = experiment.notes(
        f"{len(beats):,} beats, {beats.labels.mean():.1%} of them arrhythmic. Each network has {steps:,} "
        f"steps of {REGIME.batch} beats. By patient, DS1 less record 201 is trained on, and DS2 is tested."
    )
    drawn = {row.split: row for row in (ours[-1].row, honest.row)}
    return Table("mitdb", "MIT-BIH: arrhythmic beat or not", rows, notes, drawn)
