"""Mud Ring with a stacked autoencoder for each lead, on PTB-XL's five superclasses."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from heartward_analysis.twelve_lead.beats import LEADS
from heartward_analysis.twelve_lead.classes import SUPERCLASSES
from heartward_training.loop import training_device
from heartward_training.recipes.autoencoder import LeadAutoencoders, structural_loss
from heartward_training.recipes.catalogue import ARCHITECTURES
from heartward_training.recipes.examples import Examples
from heartward_training.recipes.training import AutoencoderRecipe, Regime, outputs
from heartward_training.reproduce import plots, resting
from heartward_training.reproduce.baselines import score_baselines
from heartward_training.reproduce.experiment import Experiment, Fit
from heartward_training.reproduce.run import Run
from heartward_training.reproduce.scoring import Row, Table, claim
from heartward_training.reproduce.splits import Split
from heartward_training.twelve_lead.datasets import Source

RECIPE = AutoencoderRecipe(
    {"stacked_autoencoder": ARCHITECTURES["stacked_autoencoder"]}, Regime(batch=64, noise=0.2)
)
METHOD = "Stacked autoencoder"
RECORDS = 3000
CLAIM = (88.97, 93.94, 62.33, 88.18, 90.11)
CLAIMS_BY_CLASS = {"CD": 91.47, "HYP": 95.38, "MI": 91.45, "NORM": 78.87, "STTC": 87.71}
CLAIMS_BY_EPOCHS = {500: 88.75, 1000: 88.32, 1500: 88.97, 2000: 87.50}
BASELINES = {
    "Gradient-boosted trees": 84.98,
    "Random forest": 79.83,
    "CNN, untuned": 73.00,
    "Logistic regression": 37.38,
    "Decision tree": 27.90,
    "Nearest neighbours": 66.89,
}
# The network learns all it can in these epochs, so the budget goes to more trials and not longer ones.
EPOCHS = 40
TRIALS = 240
CNN_STEPS = 6000
# Ranks cost the square of the records.
STRUCTURE_RECORDS = 400


def reproduce(run: Run) -> Iterator[Table]:
    """Give the paper's tables, and draw its map."""
    database = resting.read_database(run, Source.PTB_XL, {code: code for code in SUPERCLASSES}, RECORDS)
    records = database.examples
    features = replace(records, signals=records.table.reshape(len(records), len(LEADS), -1))
    at_random, by_patient, validation = database.splits(features, run.seed)
    experiment = Experiment(run, RECIPE, "mud-ring")

    def steps(split: Split, epochs: float = 2 if run.quick else EPOCHS) -> int:
        return max(1, round(epochs * split.trained_on.sum() / RECIPE.regime.batch))

    def baselines(split: Split, claims: dict[str, float] | dict[str, None]) -> list[Row]:
        raw = replace(split, examples=records)
        return score_baselines(claims, raw, regime=resting.REGIME, steps=run.steps(CNN_STEPS), seed=run.seed)

    trials = run.trials(round(TRIALS * run.scale**0.5))
    settings = experiment.tune("PTB-XL", validation, trials, steps(validation)).best_params
    theirs = experiment.fit(METHOD, settings, at_random, steps(at_random), CLAIM[0], curve=at_random.label)
    honest = experiment.fit(METHOD, settings, by_patient, steps(by_patient), curve=by_patient.label)
    plain = replace(experiment, recipe=replace(RECIPE, pretrains=False))
    unprepared = plain.fit(f"{METHOD}, not pretrained", settings, by_patient, steps(by_patient))
    ((_, test),) = by_patient
    _draw_map(honest, test, run)
    structure = (
        f"The structural loss between the test patients' features and their codes is "
        f"{_structure(honest, test):.2f}, and {_structure(unprepared, test):.2f} without pretraining."
    )
    experiment.export(
        honest, by_patient, resting.INPUT, "twelve_lead", (resting.lead_features(), records.signals)
    )
    rows = [
        claim("not stated", *CLAIM),
        theirs.row,
        *baselines(at_random, BASELINES),
        honest.row,
        unprepared.row,
        *baselines(by_patient, dict.fromkeys(BASELINES)),
    ]
    notes = experiment.notes(
        f"{len(records):,} records. Each figure is the mean over five yes-or-no answers. The autoencoder has "
        f"{steps(by_patient):,} steps of {RECIPE.regime.batch} records, and the CNN "
        f"{run.steps(CNN_STEPS):,} of {resting.REGIME.batch}.",
        structure,
    )
    drawn = {fit.row.split: fit.row for fit in (theirs, honest)}
    yield Table("ptb-xl", "PTB-XL: five superclasses", rows, notes, drawn)

    longer = []
    for papers_epochs, claimed in CLAIMS_BY_EPOCHS.items():
        epochs = max(1, round(papers_epochs * min(1, run.scale)))
        length = steps(at_random, epochs)
        same = claimed if epochs == papers_epochs else None
        longer.append(experiment.fit(f"{epochs} epochs", settings, at_random, length, same).row)
    yield Table("classes", "The autoencoder by class and by epochs", [*_by_class(theirs.row), *longer])


def _by_class(row: Row) -> list[Row]:
    assert row.answers is not None
    each = {name: row.answers.of_class(name) for name in CLAIMS_BY_CLASS}
    return [
        Row(name, row.split, own.figures(), CLAIMS_BY_CLASS[name], None, own) for name, own in each.items()
    ]


def _draw_map(fit: Fit, test: Examples, run: Run) -> None:
    """A lead's output has no sign of its own, so each is shown by what it adds to the class's logit."""
    assert isinstance(fit.network, LeadAutoencoders)
    leads = outputs(fit.network.lead_outputs, test.signals)
    weights = fit.network.join.weight.numpy(force=True)
    differences = {
        name: weight * (leads[present].mean(0) - leads[~present].mean(0))
        for name, present, weight in zip(test.classes, test.labels.T, weights, strict=True)
        if present.any() and not present.all()
    }
    plots.draw_lead_map(differences, run.out_dir / "lead-map.png")


def _structure(fit: Fit, test: Examples) -> float:
    assert isinstance(fit.network, LeadAutoencoders)
    features = torch.as_tensor(test.signals[:STRUCTURE_RECORDS], device=training_device())
    with torch.no_grad():
        return float(structural_loss(fit.network.codes(features, 0), fit.network.codes(features)))
