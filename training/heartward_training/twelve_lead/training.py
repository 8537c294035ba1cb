"""Train the twelve-lead ensemble."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field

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
from heartward_training.job import OWN_ARCHITECTURE, Job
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
from heartward_training.twelve_lead.networks import (
    AcrossLeads,
    Average,
    Classifier,
    FromPaper,
    LeadByLead,
    Trunk,
)
from heartward_training.twelve_lead.targets import choose_labels, label_table

_LOG = logging.getLogger(__name__)

# Each member is blind to one sixth of the patients, on whom the ensemble is calibrated.
MEMBERS = 6
BATCH = 64
QUICK_EPOCHS = 2
# Adam moves a parameter by about the learning rate a step, too slowly for an offset of several log odds.
SOURCE_OFFSET_GAIN = 10.0
# A missed infarct costs more than a needless reading, so its threshold weighs recall twice.
INFARCT_F_BETA = 2.0
# A user's own records get no offset, since theirs are the lines that the served model should draw.
_SOURCE_SIDES = {Source.PTB_XL: -0.5, Source.CHAPMAN: 0.5, Source.OWN: 0.0}


@dataclass(frozen=True, slots=True)
class Recipe:
    """What `heartward tune` varies. `architecture` names the network that reads the windows."""

    architecture: str = OWN_ARCHITECTURE
    filters: int = 32
    dropout: float = 0.2
    # The beat networks overfit sooner, as they see the same beat each time.
    beat_epochs: int = 40
    window_epochs: int = 90
    rate: float = 5e-3
    decay: float = 0.1
    # The five superclasses would otherwise be a twentieth of the loss.
    superclass_weight: float = 4.0
    # Hyperparameters for a paper's network.
    sizes: dict[str, float] = field(default_factory=dict)


SHIPPED_RECIPE = Recipe()
Loaded = list[tuple[Entry, Beats]]


class Examples:
    """Records as tensors. The labels are the classes that are served, then those that only teach."""

    def __init__(self, loaded: Loaded) -> None:
        self.entries, self.beats = [entry for entry, _ in loaded], [each for _, each in loaded]
        self.served, teaching = choose_labels(self.entries)
        self.present, self.asked = label_table(self.entries, self.served + teaching)
        self.is_superclass = np.isin(self.served + teaching, list(SUPERCLASSES))
        self.rhythm, self.typical, self.strip = (
            torch.tensor(np.stack([getattr(each, part) for each in self.beats]))
            for part in ("rhythm", "typical", "strip")
        )


def train(job: Job) -> None:
    """Train on every fold but the test fold (and `job.fold`), calibrate, and write the model's folder."""
    if job.fold is not None and not 1 <= job.fold <= FOLDS:
        raise HeartwardError(f"the twelve-lead folds are 1 to {FOLDS}")
    train_ensemble(job, load_examples(job), SHIPPED_RECIPE)


def load_examples(job: Job, own: Sequence[Entry] = ()) -> Examples:
    """The public records outside the test fold and `job.fold`, and a user's own."""
    listed = [e for e in list_records(job.data_dir, quick=job.quick) if e.fold not in (TEST_FOLD, job.fold)]
    loaded = load_beats([*listed, *own])
    return Examples([pair for pair in loaded if pair[1].strip.shape[1] == STRIP_S * RATE_HZ])


def train_ensemble(job: Job, examples: Examples, recipe: Recipe) -> None:
    """Train the members, calibrate each record's log odds from the member that never saw it, and write."""
    entries, served = examples.entries, examples.served
    count = 2 if job.quick else MEMBERS
    blind_to = np.array([deal(f"member of {entry.patient}", count) for entry in entries])
    held_out = np.empty((len(entries), len(served)), np.float32)
    members = []
    for index in range(count):
        _LOG.info("member %d of %d", index + 1, count)
        torch.manual_seed(index)
        members.append(train_member(examples, recipe, blind_to != index, quick=job.quick))
        held_out[blind_to == index] = log_odds_of(members[-1], examples, blind_to == index)
    normal = [each for entry, each in zip(entries, examples.beats, strict=True) if NORMAL in entry.labels]
    present, asked = examples.present, examples.asked
    settings = {
        "recipe": asdict(recipe),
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
    write_model(job.models_dir / MODEL_NAME, export_members(members, examples), settings)


def new_member(recipe: Recipe, outputs: int) -> list[Classifier]:
    """Two networks for the typical beat, and one for the windows."""
    own = recipe.architecture == OWN_ARCHITECTURE
    trunks: list[Trunk] = [
        AcrossLeads(recipe.filters),
        LeadByLead(),
        AcrossLeads(recipe.filters)
        if own
        else FromPaper(recipe.architecture, {"filters": recipe.filters} | recipe.sizes),
    ]
    return [Classifier(trunk, outputs, recipe.dropout) for trunk in trunks]


def train_member(
    examples: Examples, recipe: Recipe, chosen: NDArray[np.bool_], *, quick: bool = False
) -> list[Classifier]:
    """Train one member of the ensemble on the chosen records."""
    member, rows = new_member(recipe, examples.present.shape[1]), torch.tensor(np.flatnonzero(chosen))
    by_beat = (examples.typical, vary_beats, recipe.beat_epochs)
    lessons = [by_beat, by_beat, (examples.strip, vary_windows, recipe.window_epochs)]
    for network, (signals, vary, epochs) in zip(member, lessons, strict=True):
        _fit(network, signals, vary, examples, recipe, rows, QUICK_EPOCHS if quick else epochs)
        network.keep_outputs(len(examples.served))
    return member


def log_odds_of(
    member: list[Classifier], examples: Examples, chosen: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """A member's log odds for the chosen records, joined as the reader joins them."""
    by_beat, by_window = Average(member[:2], examples.rhythm), Average(member[2:], examples.rhythm)
    rows = np.flatnonzero(chosen)
    rhythm = examples.rhythm[rows]
    windows = torch.tensor(np.stack([cut_windows(examples.beats[row].strip) for row in rows], axis=1))
    with torch.no_grad():
        from_windows = torch.stack([by_window(window, rhythm) for window in windows]).mean(0)
        log_odds: NDArray[np.float32] = ((by_beat(examples.typical[rows], rhythm) + from_windows) / 2).numpy()
    return log_odds


def export_members(members: list[list[Classifier]], examples: Examples) -> dict[str, bytes]:
    """The ensemble's two graphs."""
    by_beat = Average([network for member in members for network in member[:2]], examples.rhythm)
    by_window = Average([member[2] for member in members], examples.rhythm)
    inputs = {"millivolts": examples.typical[:3], "rhythm": examples.rhythm[:3]}
    windows = inputs | {"millivolts": torch.tensor(cut_windows(examples.beats[0].strip)[:3])}
    return {
        BEAT_GRAPH: export_graph(by_beat, inputs, ["log_odds"]),
        WINDOW_GRAPH: export_graph(by_window, windows, ["log_odds"]),
    }


def _fit(
    network: Classifier,
    signals: Tensor,
    vary: Callable[[Tensor], Tensor],
    examples: Examples,
    recipe: Recipe,
    rows: Tensor,
    epochs: int,
) -> None:
    rhythm = (examples.rhythm - examples.rhythm.mean(0)) / examples.rhythm.std(0)
    present = torch.tensor(examples.present).float()
    weight = torch.tensor(
        examples.asked * np.where(examples.is_superclass, recipe.superclass_weight, 1)
    ).float()
    source = torch.tensor([_SOURCE_SIDES[entry.source] for entry in examples.entries])
    # The databases draw lines in different places, such as bradycardia under 50 or under 60. An offset for
    # one of them takes that up, so that the network gains nothing by telling their recorders apart.
    source_offset = nn.Parameter(torch.zeros(present.shape[1]))
    in_use = weight[rows] > 0
    network.head.bias.data = torch.logit(((present[rows] * in_use).sum(0) + 1) / (in_use.sum(0) + 2))
    order = torch.split(torch.cat([rows[torch.randperm(len(rows))] for _ in range(epochs)]), BATCH)[:-1]

    def batch_loss(step: int) -> Tensor:
        batch = order[step]
        log_odds = network(vary(signals[batch]), rhythm[batch]).float()
        log_odds = log_odds + SOURCE_OFFSET_GAIN * source_offset * source[batch, None]
        return nn.functional.binary_cross_entropy_with_logits(log_odds, present[batch], weight[batch])

    learnt = nn.ModuleList([network, nn.ParameterList([source_offset])])
    fit(
        learnt,
        batch_loss,
        steps=len(order),
        learning_rate=recipe.rate,
        weight_decay=recipe.decay,
        bfloat16=True,
    )


def _calibrate(code: str, log_odds: NDArray[np.float32], present: NDArray[np.bool_]) -> dict[str, float]:
    """Fit Platt's scaling, and the probability from which the class is reported."""
    platt = LogisticRegression().fit(log_odds[:, None], present)
    slope, offset = float(platt.coef_[0, 0]), float(platt.intercept_[0])
    precision, recall, thresholds = precision_recall_curve(present, expit(slope * log_odds + offset))
    beta = INFARCT_F_BETA if code == INFARCT else 1
    score = precision * recall / np.maximum(beta**2 * precision + recall, math.ulp(1))
    return {"slope": slope, "offset": offset, "threshold": float(thresholds[score[:-1].argmax()])}
