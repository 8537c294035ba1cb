"""Train the twelve-lead ensemble."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from torch import Tensor, nn

from heartward_analysis.twelve_lead.beats import RATE_HZ, Beats
from heartward_analysis.twelve_lead.classes import INFARCT, MODEL_NAME, NAMES, NORMAL, SAME_AS, SUPERCLASSES
from heartward_analysis.twelve_lead.reader import BEAT_GRAPH, WINDOW_GRAPH, cut_windows
from heartward_analysis.twelve_lead.strips import STRIP_S
from heartward_shared.errors import HeartwardError
from heartward_training.export import export_graph, write_model
from heartward_training.job import Job
from heartward_training.loop import fit
from heartward_training.twelve_lead.augment import vary_beats, vary_windows
from heartward_training.twelve_lead.datasets import (
    FOLDS,
    TEST_FOLD,
    Entry,
    Source,
    deal,
    list_records,
    load_beats,
)
from heartward_training.twelve_lead.networks import AcrossLeads, Average, Classifier, LeadByLead
from heartward_training.twelve_lead.targets import choose_labels, label_table

_LOG = logging.getLogger(__name__)

# Each member is blind to one sixth of the patients, on whom the ensemble is calibrated.
MEMBERS = 6
BATCH = 64
# Chosen on folds 7 to 9: the beat networks overfit sooner, as they see the same beat each time.
BEAT_EPOCHS = 40
WINDOW_EPOCHS = 90
LEARNING_RATE = 5e-3
WEIGHT_DECAY = 0.1
# The five superclasses would otherwise be a twentieth of the loss.
SUPERCLASS_WEIGHT = 4.0
# Adam moves a parameter by about the learning rate a step, too slowly for an offset of several log odds.
SOURCE_OFFSET_GAIN = 10.0
# A missed infarct costs more than a needless reading, so its threshold weighs recall twice.
INFARCT_F_BETA = 2.0


@dataclass(frozen=True, slots=True)
class _Examples:
    rhythm: Tensor
    present: Tensor
    weight: Tensor
    source: Tensor


def train(job: Job) -> None:
    """Train on every fold but the test fold (and `job.fold`), calibrate, and write the model's folder."""
    if job.fold is not None and not 1 <= job.fold <= FOLDS:
        raise HeartwardError(f"the twelve-lead folds are 1 to {FOLDS}")
    listed = [e for e in list_records(job.data_dir, quick=job.quick) if e.fold not in (TEST_FOLD, job.fold)]
    loaded = [pair for pair in load_beats(listed) if pair[1].strip.shape[1] == STRIP_S * RATE_HZ]
    entries, beats = [entry for entry, _ in loaded], [each for _, each in loaded]
    served, teaching = choose_labels(entries)
    present, asked = label_table(entries, served + teaching)
    beat_networks, window_networks, held_out = _train_members(job, entries, beats, served, teaching)
    inputs = {"millivolts": _stack(beats[:3], "typical"), "rhythm": _stack(beats[:3], "rhythm")}
    windows = inputs | {"millivolts": torch.tensor(cut_windows(beats[0].strip)[:3])}
    graphs = {
        BEAT_GRAPH: export_graph(beat_networks, inputs, ["log_odds"]),
        WINDOW_GRAPH: export_graph(window_networks, windows, ["log_odds"]),
    }
    normal = [each for entry, each in loaded if NORMAL in entry.labels]
    settings = {
        "classes": [
            {"code": code, **_calibrate(code, held_out[asked[:, i], i], present[asked[:, i], i])}
            for i, code in enumerate(served)
        ],
        "examples": {
            code: sum(SAME_AS.get(code, code) in entry.labels for entry in entries) for code in NAMES
        },
        "records": {source.value: sum(entry.source == source for entry in entries) for source in Source},
        "normal_beat_uv": np.median([each.typical * 1000 for each in normal], axis=0).astype(int).tolist(),
        "normal_rhythm": np.median([each.rhythm for each in normal], axis=0).astype(float).round(3).tolist(),
    }
    write_model(job.models_dir / MODEL_NAME, graphs, settings)


def _train_members(
    job: Job, entries: list[Entry], beats: list[Beats], served: list[str], teaching: list[str]
) -> tuple[Average, Average, NDArray[np.float32]]:
    """Give the ensemble's two halves, and each record's log odds from the member that never saw it."""
    present, asked = label_table(entries, served + teaching)
    rhythm, typical, strip = (_stack(beats, part) for part in ("rhythm", "typical", "strip"))
    emphasis = np.where(np.isin(served + teaching, list(SUPERCLASSES)), SUPERCLASS_WEIGHT, 1)
    examples = _Examples(
        (rhythm - rhythm.mean(0)) / rhythm.std(0),
        torch.tensor(present).float(),
        torch.tensor(asked * emphasis).float(),
        torch.tensor([entry.source == Source.CHAPMAN for entry in entries]).float(),
    )
    members = 2 if job.quick else MEMBERS
    blind_to = np.array([deal(f"member of {entry.patient}", members) for entry in entries])
    held_out = np.empty((len(entries), len(served)), np.float32)
    beat_networks: list[Classifier] = []
    window_networks: list[Classifier] = []
    for member in range(members):
        _LOG.info("member %d of %d", member + 1, members)
        torch.manual_seed(member)
        rows, unseen = torch.tensor(np.flatnonzero(blind_to != member)), np.flatnonzero(blind_to == member)
        recipes: list[tuple[AcrossLeads | LeadByLead, Tensor, Callable[[Tensor], Tensor], int]] = [
            (AcrossLeads(), typical, vary_beats, BEAT_EPOCHS),
            (LeadByLead(), typical, vary_beats, BEAT_EPOCHS),
            (AcrossLeads(), strip, vary_windows, WINDOW_EPOCHS),
        ]
        networks = []
        for trunk, signals, vary, epochs in recipes:
            networks.append(Classifier(trunk, present.shape[1]))
            _fit(networks[-1], signals, vary, examples, rows, 2 if job.quick else epochs)
            networks[-1].keep_outputs(len(served))
        beat_networks += networks[:2]
        window_networks += networks[2:]
        by_beat, by_window = Average(networks[:2], rhythm), Average(networks[2:], rhythm)
        with torch.no_grad():
            for row in unseen:
                windows = torch.tensor(cut_windows(beats[row].strip))
                from_windows = by_window(windows, rhythm[row].expand(len(windows), -1)).mean(0)
                held_out[row] = (
                    (by_beat(typical[row, None], rhythm[row, None])[0] + from_windows) / 2
                ).numpy()
    return Average(beat_networks, rhythm), Average(window_networks, rhythm), held_out


def _fit(
    network: Classifier,
    signals: Tensor,
    vary: Callable[[Tensor], Tensor],
    examples: _Examples,
    rows: Tensor,
    epochs: int,
) -> None:
    # The databases draw lines in different places, such as bradycardia under 50 or under 60. An offset for
    # one of them takes that up, so that the network gains nothing by telling their recorders apart.
    source_offset = nn.Parameter(torch.zeros(examples.present.shape[1]))
    in_use = examples.weight[rows] > 0
    network.head.bias.data = torch.logit(((examples.present[rows] * in_use).sum(0) + 1) / (in_use.sum(0) + 2))
    order = torch.split(torch.cat([rows[torch.randperm(len(rows))] for _ in range(epochs)]), BATCH)[:-1]

    def batch_loss(step: int) -> Tensor:
        batch = order[step]
        log_odds = network(vary(signals[batch]), examples.rhythm[batch]).float()
        log_odds = log_odds + SOURCE_OFFSET_GAIN * source_offset * (examples.source[batch, None] - 0.5)
        return nn.functional.binary_cross_entropy_with_logits(
            log_odds, examples.present[batch], examples.weight[batch]
        )

    learnt = nn.ModuleList([network, nn.ParameterList([source_offset])])
    fit(
        learnt,
        batch_loss,
        steps=len(order),
        learning_rate=LEARNING_RATE,
        weight_decay=WEIGHT_DECAY,
        bfloat16=True,
    )


def _stack(beats: list[Beats], part: str) -> Tensor:
    return torch.tensor(np.stack([getattr(each, part) for each in beats]))


def _calibrate(code: str, log_odds: NDArray[np.float32], present: NDArray[np.bool_]) -> dict[str, float]:
    """Fit Platt's scaling, and the probability from which the class is reported."""
    platt = LogisticRegression().fit(log_odds[:, None], present)
    slope, offset = float(platt.coef_[0, 0]), float(platt.intercept_[0])
    precision, recall, thresholds = precision_recall_curve(present, expit(slope * log_odds + offset))
    beta = INFARCT_F_BETA if code == INFARCT else 1
    score = precision * recall / np.maximum(beta**2 * precision + recall, math.ulp(1))
    return {"slope": slope, "offset": offset, "threshold": float(thresholds[score[:-1].argmax()])}
