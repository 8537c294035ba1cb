"""Train the risk model on the Cleveland patients."""

import numpy as np

from heartward_analysis.model_folder import MAIN_GRAPH
from heartward_analysis.risk.model import MODEL_NAME
from heartward_analysis.risk.record import FEATURE_ITEMS, MEASURED_ITEMS, PATTERN_COUNT
from heartward_training.export import write_model
from heartward_training.job import Job
from heartward_training.risk.cohorts import read_cohort
from heartward_training.risk.evaluation import split_fold
from heartward_training.risk.graph import export_discriminants
from heartward_training.risk.hlda import ERROR_RATES, fit_discriminants


def train(job: Job) -> None:
    """Fit every pattern of known items and write the model's folder. A full run is already quick."""
    cohort = read_cohort(job.data_dir, "cleveland")
    if job.fold is not None:
        cohort, _ = split_fold(cohort, job.fold)
    discriminants = fit_discriminants(cohort, range(PATTERN_COUNT))
    measured = {
        item: np.array([getattr(record, item) for record in cohort.records], float) for item in MEASURED_ITEMS
    }
    settings = {
        "error_rates": ERROR_RATES,
        "ranges": {item: [float(np.nanmin(row)), float(np.nanmax(row))] for item, row in measured.items()},
        "selected": {
            item: round(float(discriminants.selected[item == FEATURE_ITEMS].max()), 2)
            for item in FEATURE_ITEMS.tolist()
        },
    }
    graph = export_discriminants(discriminants, cohort)
    write_model(job.models_dir / MODEL_NAME, {MAIN_GRAPH: graph}, settings)
