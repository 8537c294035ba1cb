"""PTB-XL's and Chapman's twelve-lead records as examples."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.twelve_lead.beats import LEADS, RATE_HZ, UnreadableEcgError
from heartward_analysis.twelve_lead.strips import STRIP_S, strips
from heartward_shared.errors import HeartwardError
from heartward_shared.formats import read_leads
from heartward_training.loop import training_device
from heartward_training.recipes.examples import Examples
from heartward_training.recipes.lead_features import LeadFeatures
from heartward_training.recipes.training import Regime, outputs
from heartward_training.reproduce.run import Run
from heartward_training.reproduce.splits import Split
from heartward_training.twelve_lead.datasets import TEST_FOLD, Source, list_records

_LOG = logging.getLogger(__name__)

SAMPLES = STRIP_S * RATE_HZ
INPUT = f"[record, 12, {SAMPLES}]: {STRIP_S} s of leads {', '.join(LEADS)}, in mV at {RATE_HZ} Hz"
# Four seconds hold enough beats to tell a rhythm, and cutting them anywhere multiplies the few records.
REGIME = Regime(batch=32, window=4 * RATE_HZ, gain_spread=0.15)
# A fifth of the patients, like the random split. They include all that the shipped model is tested on.
TEST_FOLDS = (TEST_FOLD - 1, TEST_FOLD)
TRAINING_PERCENT = 80
VALIDATION_PARTS = 4
QUICK_RECORDS = 60


@dataclass(frozen=True, slots=True)
class Database:
    """A database's records, and which of them are of test patients."""

    examples: Examples
    held_out: NDArray[np.bool_]

    def splits(self, examples: Examples, seed: int) -> tuple[Split, Split, Split]:
        """Split some form of the records at random, by patient, and for validation outside both test sets."""
        at_random = Split.at_random(examples, TRAINING_PERCENT, seed)
        by_patient = Split.holding_out("by patient", examples, self.held_out)
        # Where no patient has two records a random split is one by patient, and a second would add nothing.
        if len(set(examples.patients)) == len(examples):
            at_random = by_patient
        free = examples.take(at_random.trained_on & by_patient.trained_on)
        return at_random, by_patient, Split.by_patient(free, VALIDATION_PARTS, seed).first_fold()


def read_database(run: Run, source: Source, classes: Mapping[str, str], limit: int | None = None) -> Database:
    """Read the records that have any of `classes`, which are names by code. The table is `LeadFeatures`."""
    entries = [entry for entry in list_records(run.data_dir, quick=run.quick) if entry.source == source]
    kept, signals = [], []
    for entry in entries[: QUICK_RECORDS if run.quick else limit]:
        try:
            millivolts = next(strips(read_leads(entry.path))).resampled().astype(np.float32)
        except UnreadableEcgError as error:
            _LOG.info("left out %s: %s", entry.path.name, error)
            continue
        if millivolts.shape[1] == SAMPLES and entry.labels & classes.keys():
            kept.append(entry)
            signals.append(millivolts)
    if not kept:
        raise HeartwardError(f"{run.data_dir} holds no {source} records: fetch them with `heartward data`")
    _LOG.info("read %d %s records", len(kept), source)
    stacked = np.array(signals)
    examples = Examples(
        stacked,
        outputs(lead_features(), stacked, batch=1).reshape(len(kept), -1),
        np.array([[code in entry.labels for code in classes] for entry in kept]),
        np.array([f"{source} {entry.patient}" for entry in kept]),
        tuple(classes.values()),
    )
    return Database(examples, np.isin([entry.fold for entry in kept], TEST_FOLDS))


def lead_features() -> LeadFeatures:
    """The Mud Ring paper's features for these records, on the training device."""
    return LeadFeatures(SAMPLES, RATE_HZ).to(training_device())
