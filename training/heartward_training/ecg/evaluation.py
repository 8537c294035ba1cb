"""Run the analyser over patients that its model never saw, and gather the figures."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

from heartward_analysis.ecg import EcgAnalyser, EcgResult, analyse_ecg
from heartward_analysis.ecg.layout import MODEL_NAME, Times
from heartward_analysis.model_folder import MANIFEST_FILE, find_model, load_model
from heartward_shared.errors import HeartwardError
from heartward_training.ecg import scoring
from heartward_training.ecg.card import card
from heartward_training.ecg.databases import CROSS_VALIDATED, DS2, FOLDS, Record, few_of, records
from heartward_training.ecg.noise_stress import with_electrode_motion
from heartward_training.ecg.training import train_fold
from heartward_training.export import write_card
from heartward_training.job import Figures, Job

_LOG = logging.getLogger(__name__)

_NOISY = "noisy_ds2"
# Each group of figures: its name, the sets that are pooled for it, and its scorer.
_TASKS: tuple[tuple[str, tuple[str, ...], Callable[[scoring.Scored], Figures]], ...] = (
    ("ds2", ("ds2",), scoring.score_beats),
    ("ds2", ("ds2",), scoring.score_af_duration),
    (_NOISY, (_NOISY,), scoring.score_beats),
    ("svdb", ("svdb",), scoring.score_beats),
    ("holter", ("ds2", "svdb"), scoring.score_false_alerts),
    ("lethal", ("cudb", "vfdb"), scoring.score_lethal),
    ("cinc2017", ("cinc2017",), scoring.score_af_records),
    ("icu", ("cinc2015",), scoring.score_icu_alarms),
    ("ludb", ("ludb",), scoring.score_pr_intervals),
)


def evaluate_model(job: Job) -> Figures:
    """Score a fold's model on that fold, or a full model on DS2 with the folds' models on the rest.

    Only the whole of the second writes the card.
    """
    model = load_model(MODEL_NAME, job.models_dir)
    held_out = model.settings["held_out_fold"]
    if job.fold is not None and job.fold != held_out:
        raise HeartwardError(
            f"the ECG model in {job.models_dir} was trained on fold {job.fold}, so cannot be scored on it"
        )
    if held_out is not None:
        return _figures(_cross_validated(job, {held_out: job.models_dir}))
    scored = _cross_validated(job, {fold: _fold_models(job, fold) for fold in range(FOLDS)})
    analyser = EcgAnalyser(job.models_dir)
    test = [record for record in records(job.data_dir, "mitdb") if record.name in DS2]
    test = few_of(test) if job.quick else test
    scored["ds2"] = [(record, _analysed(analyser, *record.leads())) for record in test]
    scored[_NOISY] = [
        (record, _analysed(analyser, *with_electrode_motion(record, job.data_dir))) for record in test
    ]
    figures = _figures(scored)
    if not job.quick:
        counts = {name: len(results) for name, results in scored.items()}
        write_card(find_model(MODEL_NAME, job.models_dir), card(model.version, figures, counts))
    return figures


def _fold_models(job: Job, fold: int) -> Path:
    models_dir = job.work_dir / f"{'quick-' if job.quick else ''}fold-{fold}"
    if not (models_dir / MODEL_NAME / MANIFEST_FILE).exists():
        _LOG.info("training the model that holds out fold %d, in %s", fold, models_dir)
        train_fold(job, fold, models_dir)
    return models_dir


def _cross_validated(job: Job, models_dirs: Mapping[int, Path]) -> dict[str, scoring.Scored]:
    analysers = {fold: EcgAnalyser(models_dir) for fold, models_dir in models_dirs.items()}
    scored: dict[str, scoring.Scored] = {}
    for database in CROSS_VALIDATED:
        _LOG.info("analysing %s", database)
        held_out: list[Record] = records(job.data_dir, database)
        scored[database] = [
            (record, _analysed(analysers[record.fold], *record.leads()))
            for record in (few_of(held_out) if job.quick else held_out)
            if record.fold is not None and record.fold in analysers
        ]
    return scored


def _analysed(analyser: EcgAnalyser, microvolts: Times, rate_hz: float) -> EcgResult:
    return analyse_ecg(microvolts[0] if microvolts.ndim > 1 else microvolts, rate_hz, analyser=analyser)


def _figures(scored: Mapping[str, scoring.Scored]) -> Figures:
    figures: Figures = {}
    for group, sets, score in _TASKS:
        if pooled := [one for name in sets for one in scored.get(name, ())]:
            figures |= {f"{group}_{name}": value for name, value in score(pooled).items()}
    return figures
