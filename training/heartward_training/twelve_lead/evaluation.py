"""Score the twelve-lead model on the test fold, through the code that serves it, and write its card."""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from heartward_analysis.model_folder import find_model, load_model
from heartward_analysis.twelve_lead.classes import (
    INFARCT,
    LIKELY,
    MODEL_NAME,
    NAMES,
    SAME_AS,
    SNOMED,
    SUPERCLASSES,
)
from heartward_analysis.twelve_lead.reader import TwelveLeadReader
from heartward_training.export import write_card
from heartward_training.job import Figures, Job
from heartward_training.twelve_lead.datasets import TEST_FOLD, list_records, load_beats
from heartward_training.twelve_lead.targets import MIN_EXAMPLES, label_table

# An AUC from fewer positives than this says next to nothing.
MIN_TEST_EXAMPLES = 5
BOOTSTRAPS = 300

_CARD = """\
# Twelve-lead model {version}

Gives calibrated probabilities for PTB-XL's five superclasses and the 2020 PhysioNet challenge's scored
classes, from ten seconds of a resting ECG.

Trained by `heartward train twelve_lead` on {ptb_xl:,} PTB-XL records (Wagner 2020; CC BY 4.0) and {chapman:,}
Chapman records (Zheng 2020; CC BY 4.0), labelled by those databases' authors. Fold 10 is never trained on.
The networks were chosen on folds 7 to 9; calibration and thresholds come from training patients whom the
scoring member had not seen. `heartward evaluate twelve_lead` writes this card.

## Figures on fold {fold}

Of the fold's {listed} records in both databases, {refused} were refused as unreadable.

The superclasses' macro AUC is **{superclass_macro_auc:.3f}** (95% interval {low:.3f} to {high:.3f}),
on the {scored} PTB-XL records that have a superclass. Where these are only a part of the official fold, the
figure compares roughly at best with the 0.930 published for all of PTB-XL.

The {snomed_count} scored classes with {min_test} or more test examples have a macro AUC of
**{snomed_macro_auc:.3f}**, each on the databases that use it.

| Class | Code | Trained on | Tested on | AUC | Reported from | Sensitivity | Specificity |
| --- | --- | --- | --- | --- | --- | --- | --- |
{rows}

An infarct pattern alerts from {likely:.0%}, with sensitivity {infarct_sensitivity:.0%} and specificity
{infarct_specificity:.0%}.

Unsupported, with fewer than {min_examples} training examples: {unsupported}.

## Known failures

- The infarct class is mostly old infarcts. The model is not a detector of acute ST elevation, and a low
  probability does not exclude one.
- Paced and children's ECGs are too rare in the training sets for any output to be trusted on them.
- Swapped electrodes are not noticed, and can mimic an infarct or an axis deviation.
- The two databases draw some lines in different places, such as the rate below which a sinus rhythm is a
  bradycardia. Probabilities are calibrated on their mixture, and will be off where prevalence differs.
- PTB-XL states the axis for only some records; the others count as having no deviation.
- The signal is read at 100 Hz, which blurs notches and pacing spikes.
"""


def evaluate(job: Job) -> Figures:
    """Score the test fold, or `job.fold` for a model trained without it. A quick run writes no card."""
    fold = TEST_FOLD if job.fold is None else job.fold
    reader, model = TwelveLeadReader(job.models_dir), load_model(MODEL_NAME, job.models_dir)
    codes = list(reader.thresholds)
    everything = list_records(job.data_dir, quick=job.quick)
    listed = [entry for entry in everything if entry.fold == fold]
    loaded = load_beats(listed)
    present, asked = (
        table[: len(loaded)] for table in label_table([e for e, _ in loaded] + everything, codes)
    )
    chances = np.array([list(reader.probabilities(beats).values()) for _, beats in loaded])
    aucs, rows = {}, []
    for index, code in enumerate(codes):
        truth, chance = present[asked[:, index], index], chances[asked[:, index], index]
        reported, cells = chance >= reader.thresholds[code], ["", "", ""]
        if truth.sum() >= MIN_TEST_EXAMPLES:
            aucs[code] = float(roc_auc_score(truth, chance))
            cells = [
                f"{aucs[code]:.3f}",
                f"{reported[truth].mean():.0%}",
                f"{1 - reported[~truth].mean():.0%}",
            ]
        counts = [str(model.settings["examples"][code]), str(truth.sum())]
        row = [NAMES[code], code, *counts, cells[0], f"{reader.thresholds[code]:.2f}", *cells[1:]]
        rows.append(f"| {' | '.join(row)} |")
    infarct = asked[:, 0], codes.index(INFARCT)
    alerted, had_infarct = chances[infarct] >= max(LIKELY, reader.thresholds[INFARCT]), present[infarct]
    figures = {
        "infarct_sensitivity": (alerted & had_infarct).sum() / max(had_infarct.sum(), 1),
        "infarct_specificity": (~alerted & ~had_infarct).sum() / max((~had_infarct).sum(), 1),
        "superclass_macro_auc": _mean_of(aucs, SUPERCLASSES),
        "snomed_macro_auc": _mean_of(aucs, SNOMED),
    }
    scored = asked[:, 0], slice(len(SUPERCLASSES))
    low, high = _bootstrap_macro_auc(present[scored], chances[scored])
    card = _CARD.format(
        version=model.version,
        fold=fold,
        likely=LIKELY,
        listed=len(listed),
        refused=len(listed) - len(loaded),
        low=low,
        high=high,
        scored=asked[:, 0].sum(),
        snomed_count=len(aucs.keys() & SNOMED.keys()),
        min_test=MIN_TEST_EXAMPLES,
        min_examples=MIN_EXAMPLES,
        rows="\n".join(rows),
        unsupported=", ".join(
            f"{name} ({code})" for code, name in SNOMED.items() if SAME_AS.get(code, code) not in codes
        ),
        **model.settings["records"],
        **figures,
    )
    if not job.quick:
        write_card(find_model(MODEL_NAME, job.models_dir), card)
    return figures | {f"auc_{code}": auc for code, auc in aucs.items() if code in SUPERCLASSES}


def _mean_of(aucs: Figures, classes: dict[str, str]) -> float:
    chosen = [auc for code, auc in aucs.items() if code in classes]
    return sum(chosen) / len(chosen) if chosen else np.nan


def _bootstrap_macro_auc(present: NDArray[np.bool_], chances: NDArray[np.float64]) -> tuple[float, float]:
    draws = np.random.default_rng(0).integers(len(present), size=(BOOTSTRAPS, len(present)))
    aucs = [
        roc_auc_score(present[rows], chances[rows])
        for rows in draws
        if np.ptp(present[rows] * 1, axis=0).all()
    ]
    low, high = np.quantile(aucs or [np.nan], [0.025, 0.975])
    return float(low), float(high)
