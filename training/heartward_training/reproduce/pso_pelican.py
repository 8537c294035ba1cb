"""PSO-Pelican's choice among four hybrid networks, on Chapman, on PTB-XL, and from each to the other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from optuna import Study

from heartward_analysis.twelve_lead.classes import SAME_AS, SNOMED
from heartward_training.optimisers.search import finished
from heartward_training.optimisers.space import Settings
from heartward_training.recipes.catalogue import HYBRIDS
from heartward_training.recipes.examples import Examples, joined
from heartward_training.recipes.training import Recipe
from heartward_training.reproduce import plots, resting
from heartward_training.reproduce.baselines import MAJORITY, majority, score_baselines
from heartward_training.reproduce.experiment import Experiment, Fit
from heartward_training.reproduce.image_baselines import paint_leads, transferred
from heartward_training.reproduce.run import Run
from heartward_training.reproduce.scoring import Learner, Row, Table, claim, score
from heartward_training.reproduce.splits import Split
from heartward_training.twelve_lead.datasets import Source

RECIPE = Recipe(HYBRIDS, resting.REGIME)
TITLES = {
    "res_incept": "ResIncept",
    "vgg_res": "VGGRes",
    "incept_vgg": "InceptVGG",
    "lenet_alex_lstm": "LenetAlexLSTM",
}
# Both claims are for InceptVGG.
CLAIMED_ARCHITECTURE = "incept_vgg"
CHAPMAN_CLAIM, PTB_XL_CLAIM = (97.12, 91.45, 47.89), (96.13, 75.39, 89.67)
BASELINES = dict.fromkeys(("Neural network", "LeNet-5, 1-D", "AlexNet, 1-D", "Inception, 1-D"))
LARGE_BASELINES = ("vgg16", "resnet50", "inception_v3")
CLASSES = {code: name for code, name in SNOMED.items() if code not in SAME_AS}
# With fewer examples than this a class is seldom in both the training and the test set.
FEWEST_EXAMPLES = 10
QUICK_FEWEST_EXAMPLES = 3
HIDDEN_UNITS = (4, 8, 16, 32, 64, 128)
EPOCHS = 64
STEPS, TRIALS, TRIAL_STEPS = 3500, 28, 600


@dataclass(frozen=True, slots=True)
class _Searched:
    """A database with its common classes, its splits, and the search on its validation split."""

    name: str
    examples: Examples
    at_random: Split
    by_patient: Split
    validation: Split
    study: Study
    steps: int


def reproduce(run: Run) -> Iterator[Table]:
    """Give the paper's tables, and draw its sensitivity to hidden units."""
    images = {name: transferred(name, paint_leads) for name in run.image_networks(LARGE_BASELINES)}
    experiment = Experiment(run, RECIPE, "pso-pelican")
    chapman = _search(experiment, "Chapman", Source.CHAPMAN)
    yield _chapman(experiment, chapman, images)
    yield _hidden_units(experiment, chapman)
    ptb_xl = _search(experiment, "PTB-XL", Source.PTB_XL)
    yield _ptb_xl(experiment, ptb_xl)
    yield _across(experiment, chapman, ptb_xl)


def _search(experiment: Experiment, name: str, source: Source) -> _Searched:
    run = experiment.run
    database = resting.read_database(run, source, CLASSES)
    common = database.examples.labels.sum(0) >= (QUICK_FEWEST_EXAMPLES if run.quick else FEWEST_EXAMPLES)
    examples = database.examples.with_classes(tuple(np.array(database.examples.classes)[common].tolist()))
    at_random, by_patient, validation = database.splits(examples, run.seed)
    study = experiment.tune(name, validation, run.trials(TRIALS), run.trial_steps(TRIAL_STEPS))
    steps = run.steps(STEPS, EPOCHS * by_patient.trained_on.sum() / RECIPE.regime.batch)
    return _Searched(name, examples, at_random, by_patient, validation, study, steps)


def _each_architecture(experiment: Experiment, data: _Searched, claimed: float) -> list[Fit]:
    """Fit each architecture with its best trial's settings, in the order of their validation errors."""
    best: dict[str, Settings] = {}
    for trial in sorted(finished(data.study), key=lambda trial: trial.values[0]):
        best.setdefault(trial.params["architecture"], trial.params)
    return [
        experiment.fit(
            TITLES[name] + ("" if place else ", chosen"),
            settings,
            data.at_random,
            data.steps,
            claimed if name == CLAIMED_ARCHITECTURE else None,
            curve=None if place else f"{data.name}, {data.at_random.label}",
        )
        for place, (name, settings) in enumerate(best.items())
    ]


def _baselines(experiment: Experiment, data: _Searched) -> list[Row]:
    seed = experiment.run.seed
    return score_baselines(BASELINES, data.by_patient, regime=RECIPE.regime, steps=data.steps, seed=seed)


def _about(data: _Searched) -> str:
    return (
        f"{len(data.examples):,} records. Each figure is the mean over the yes-or-no answers of the "
        f"{len(data.examples.classes)} classes that have enough examples. Each network has "
        f"{data.steps:,} steps of {RECIPE.regime.batch} records."
    )


def _chapman(experiment: Experiment, data: _Searched, images: Mapping[str, Learner]) -> Table:
    run = experiment.run
    fits = _each_architecture(experiment, data, CHAPMAN_CLAIM[0])
    experiment.export(fits[0], data.at_random, resting.INPUT, "twelve_lead")
    rival = experiment.tune(
        data.name, data.validation, run.trials(TRIALS), run.trial_steps(TRIAL_STEPS), "tpe"
    ).best_params
    rows = [
        claim("trained elsewhere", *CHAPMAN_CLAIM),
        *(fit.row for fit in fits),
        experiment.fit(
            f"{TITLES[rival['architecture']]}, chosen by TPE", rival, data.by_patient, data.steps
        ).row,
        *(score(f"{name}, pretrained", learner, data.by_patient) for name, learner in images.items()),
        *_baselines(experiment, data),
    ]
    return Table(
        "chapman", data.name, rows, experiment.notes(_about(data)), {fits[0].row.method: fits[0].row}
    )


def _hidden_units(experiment: Experiment, data: _Searched) -> Table:
    run, best = experiment.run, data.study.best_params
    steps = run.trial_steps(TRIAL_STEPS)
    rows = {
        units: experiment.fit(f"{units} hidden units", best | {"hidden": units}, data.validation, steps).row
        for units in HIDDEN_UNITS
    }
    floor = score(MAJORITY, majority, data.validation)
    accuracy = {units: row.figures["accuracy"] for units, row in rows.items()}
    plots.draw_sensitivity(accuracy, floor.figures["accuracy"], run.out_dir / "hidden-units.png")
    note = f"{TITLES[best['architecture']]} on the search's validation patients, for {steps} steps."
    return Table("hidden-units", f"{data.name}: sensitivity to hidden units", [*rows.values(), floor], [note])


def _ptb_xl(experiment: Experiment, data: _Searched) -> Table:
    fits = _each_architecture(experiment, data, PTB_XL_CLAIM[0])
    honest = experiment.fit(fits[0].row.method, fits[0].settings, data.by_patient, data.steps).row
    rows = [
        claim("not stated", *PTB_XL_CLAIM),
        *(fit.row for fit in fits),
        honest,
        *_baselines(experiment, data),
    ]
    drawn = {row.split: row for row in (fits[0].row, honest)}
    return Table("ptb-xl", data.name, rows, experiment.notes(_about(data)), drawn)


def _across(experiment: Experiment, chapman: _Searched, ptb_xl: _Searched) -> Table:
    shared = tuple(name for name in chapman.examples.classes if name in ptb_xl.examples.classes)
    rows, drawn = [], {}
    for source, target, claimed in ((ptb_xl, chapman, CHAPMAN_CLAIM[0]), (chapman, ptb_xl, None)):
        both = joined([data.examples.with_classes(shared) for data in (source, target)])
        tested = np.arange(len(both)) >= len(source.examples)
        split = Split.holding_out(f"{source.name} to {target.name}", both, tested)
        best = source.study.best_params
        drawn[split.name] = experiment.fit(
            TITLES[best["architecture"]], best, split, source.steps, claimed
        ).row
        rows += [drawn[split.name], score(MAJORITY, majority, split)]
    note = (
        f"The {len(shared)} classes common to both. The settings are those chosen on the training database."
    )
    return Table("across", "Trained on one database, tested on the other", rows, [note], drawn)
