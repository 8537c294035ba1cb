"""The two-stage paper: HLDA-MALO on clinical tables, and Faster R-CNN on echo frames."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit

from heartward_analysis.echo.detector import MODEL_NAME, detect
from heartward_analysis.echo.results import PRESERVED_PERCENT
from heartward_analysis.echo.sector import find_sector
from heartward_analysis.model_folder import MAIN_GRAPH, load_model
from heartward_training import risk
from heartward_training.echo.camus import load_patients
from heartward_training.export import export_graph, write_model
from heartward_training.job import Job
from heartward_training.recipes.examples import Examples, Probabilities
from heartward_training.reproduce.baselines import MAJORITY, majority, score_baselines
from heartward_training.reproduce.echo_table import COLUMNS, GIVEAWAYS, Discriminant, read_echo_table
from heartward_training.reproduce.image_baselines import paint_echo, transferred
from heartward_training.reproduce.run import Run
from heartward_training.reproduce.scoring import Learner, Table, claim, score
from heartward_training.reproduce.splits import Split
from heartward_training.risk.cohorts import read_cohort
from heartward_training.risk.hlda import fit_discriminants

METHOD = "HLDA-MALO"
# The paper's figures for Cleveland's abnormal class, and for its echo images.
CLEVELAND_CLAIM = (97.48, 98.02, 96.80, 95.59, 97.01)
ECHO_CLAIM = (99.15, 98.95, 96.32, 98.06, 99.02)
# The paper compares its first stage with nothing, so these two stand in.
TABLE_BASELINES = dict.fromkeys(("Logistic regression", "Random forest"))
LARGE_BASELINES = {
    "vgg19": 95.23,
    "resnext101_32x8d": 96.15,
    "inception_resnet_v2": 96.48,
    "legacy_seresnet101": 97.94,
}
FOLDS, QUICK_FOLDS = 10, 2
QUICK_PATIENTS = 12
MODELS_FOLDER = "models"


def reproduce(run: Run) -> Iterator[Table]:
    """Give the paper's tables. They are the same at every budget."""
    images = {name: transferred(name, paint_echo) for name in run.image_networks(tuple(LARGE_BASELINES))}
    folds = QUICK_FOLDS if run.quick else FOLDS
    yield _cleveland(run, folds)
    yield _echo_table(run, folds)
    yield _camus(run, images)


def _cleveland(run: Run, folds: int) -> Table:
    cohort = read_cohort(run.data_dir, "cleveland")
    table, numbers = cohort.features.astype(np.float32), np.arange(len(cohort.records))
    patients = Examples(table, table, cohort.diseased[:, None], numbers.astype(str), ("heart disease",))

    def learn(train: Examples, test: Examples) -> Probabilities:
        known, asked = (cohort.take(part.patients.astype(np.intp)) for part in (train, test))
        patterns, rows = np.unique(asked.patterns, return_inverse=True)
        log_odds, _ = fit_discriminants(known, patterns.tolist(), run.seed).predict(asked.features, rows)
        return expit(log_odds)[:, None]

    everyone = np.ones(len(patients), bool)
    theirs = score(METHOD, learn, Split("training set", patients, [(everyone, everyone)]), CLEVELAND_CLAIM[0])
    by_patient = Split.by_patient(patients, folds, run.seed)
    honest = score(METHOD, learn, by_patient)
    rows = [
        claim("training set", *CLEVELAND_CLAIM),
        theirs,
        honest,
        *score_baselines(TABLE_BASELINES, by_patient),
    ]
    risk.train(Job(run.data_dir, run.out_dir / MODELS_FOLDER, run.out_dir))
    notes = [
        f"{len(patients)} patients. The paper trains on all of them, and reports on them too.",
        f"The model of all the patients is in `{MODELS_FOLDER}/risk`; its ONNX graph matches torch.",
    ]
    return Table(
        "cleveland", "Cleveland: heart disease or not", rows, notes, {row.split: row for row in rows[1:3]}
    )


def _echo_table(run: Run, folds: int) -> Table:
    def learn(train: Examples, test: Examples) -> Probabilities:
        probabilities: Probabilities = (
            Discriminant(train, run.seed)(torch.tensor(test.table)).sigmoid().numpy()
        )
        return probabilities

    patients = read_echo_table(run.data_dir)
    split = Split.by_patient(patients, folds, run.seed)
    given_away = Split.by_patient(read_echo_table(run.data_dir, with_survival=True), folds, run.seed)
    honest = score(METHOD, learn, split)
    # Any learner shows the giveaway, and this one needs no search.
    (cheat, _) = score_baselines({"Logistic regression": None}, given_away)
    rows = [
        claim("not stated", *ECHO_CLAIM),
        honest,
        *score_baselines(TABLE_BASELINES, split),
        replace(cheat, method=f"{cheat.method}, given survival"),
    ]
    graph = export_graph(
        Discriminant(patients, run.seed), {"table": torch.tensor(patients.table)}, ["log_odds"]
    )
    write_model(
        run.out_dir / MODELS_FOLDER / "echo_table", {MAIN_GRAPH: graph}, {"columns": COLUMNS[GIVEAWAYS:]}
    )
    notes = [
        f"{len(patients)} patients have a label. It is derived from the two survival columns, which only the "
        "last row is given.",
        f"The model of all the patients is in `{MODELS_FOLDER}/echo_table`; its ONNX graph matches torch.",
    ]
    return Table("echo-table", "UCI echocardiogram table: alive-at-1", rows, notes, {honest.split: honest})


def _camus(run: Run, images: Mapping[str, Learner]) -> Table:
    model = load_model(MODEL_NAME, run.models_dir)
    limit = QUICK_PATIENTS if run.quick else None
    known, asked = (load_patients(run.data_dir, part, limit) for part in ("train", "val"))
    everyone = [*known, *asked]
    patients = Examples(
        np.array([patient.frames for patient in everyone], np.float32),
        np.empty((len(everyone), 0), np.float32),
        np.array([[patient.ejection_fraction < PRESERVED_PERCENT] for patient in everyone]),
        np.array([patient.name for patient in everyone]),
        ("reduced",),
    )
    split = Split.holding_out("by patient", patients, np.arange(len(patients)) >= len(known))

    def detector(train: Examples, test: Examples) -> Probabilities:
        views = [
            [detect(model, find_sector(pair).crop(pair)).abnormal_probability for pair in frames]
            for frames in test.signals.astype(np.uint8)
        ]
        probabilities: Probabilities = np.mean(views, axis=1, keepdims=True)
        return probabilities

    ours = score("Faster R-CNN", detector, split, ECHO_CLAIM[0])
    rows = [
        claim("not stated", *ECHO_CLAIM),
        ours,
        *(
            score(f"{name}, pretrained", each, split, LARGE_BASELINES.get(name))
            for name, each in images.items()
        ),
        score(MAJORITY, majority, split),
    ]
    note = (
        f"{len(asked)} patients of `val`. Faster R-CNN is model {model.version}, as "
        "`heartward train echo_rcnn` wrote it, so its time is for answering alone."
    )
    title = f"CAMUS: ejection fraction under {PRESERVED_PERCENT:g}% or not"
    return Table("camus", title, rows, [note], {ours.method: ours})
