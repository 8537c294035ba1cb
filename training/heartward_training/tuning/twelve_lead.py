"""Tune the twelve-lead ensemble, by training one member for each trial."""

import logging
import math
from dataclasses import asdict
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from heartward_analysis.model_folder import load_model, open_session
from heartward_analysis.twelve_lead.classes import MODEL_NAME
from heartward_analysis.twelve_lead.reader import BEAT_GRAPH, WINDOW_GRAPH, cut_windows
from heartward_shared.errors import HeartwardError
from heartward_training.job import OWN_ARCHITECTURE, Figures
from heartward_training.optimisers.space import Choice, Real, Settings, Space, Whole
from heartward_training.recipes.catalogue import ARCHITECTURES
from heartward_training.tuning.own_records import OwnFolder, validation_patients
from heartward_training.tuning.task import SCORE, Sources, cpu_ms, with_own
from heartward_training.twelve_lead import training
from heartward_training.twelve_lead.datasets import Entry, Source, header_labels
from heartward_training.twelve_lead.training import MEMBERS, SHIPPED_RECIPE, Examples, Recipe

_LOG = logging.getLogger(__name__)

# The own networks were first drawn up on folds 7 to 9, where they would be favoured.
VALIDATION_FOLDS = (1, 2, 3)
_TRAINING_FOLD = 4
# Its features take several times as long as all the rest of a trial, so it is tried only when asked for.
SLOW_ARCHITECTURE = "stacked_autoencoder"
USABLE = "a `Dx:` comment in its header"


class TwelveLeadTask:
    """The twelve-lead model's `Task`."""

    model_name = MODEL_NAME
    architectures: tuple[str, ...] = (OWN_ARCHITECTURE, *ARCHITECTURES)
    latency_per = "record"
    shape: tuple[str, ...] = ("architecture", "filters")

    def __init__(self, sources: Sources) -> None:
        self._job = sources.job
        self._own = [] if sources.own is None else _own_entries(sources.own)
        self.space: Space = {
            "architecture": Choice(tuple(name for name in self.architectures if name != SLOW_ARCHITECTURE)),
            "filters": Choice((16, 32, 48)),
            "dropout": Real(0.0, 0.5),
            "beat_epochs": Whole(20, 70),
            "window_epochs": Whole(40, 130),
            "rate": Real(0.002, 0.02, log=True),
            "decay": Real(0.02, 0.6, log=True),
            "superclass_weight": Real(1.0, 10.0, log=True),
        }
        base = load_model(MODEL_NAME, sources.base_dir)
        recipe = asdict(SHIPPED_RECIPE) | base.settings.get("recipe", {})
        self._sizes = sources.sizes or recipe["sizes"]
        self.incumbent = {name: recipe[name] for name in self.space}
        self.method = (
            "One member of the ensemble is trained on folds 4 to 9. The score is the mean of the "
            "superclasses' and the scored classes' macro AUCs on folds 1 to 3."
        )
        if self._own:
            self.method += " A third of the user's own patients count for half, by their macro AUC."

    @cached_property
    def _examples(self) -> Examples:
        _LOG.info("finding the beats")
        return training.load_examples(self._job, self._own)

    def latency_ms(self, settings: Settings) -> float:
        examples = self._examples
        member = training.new_member(Recipe(**settings, sizes=self._sizes), len(examples.served))
        graphs = training.export_members([member], examples)
        beats = examples.beats[0]
        signals = {BEAT_GRAPH: beats.typical[None], WINDOW_GRAPH: cut_windows(beats.strip)}
        calls = [
            (
                open_session(graphs[name]),
                {"millivolts": each, "rhythm": np.tile(beats.rhythm, (len(each), 1))},
            )
            for name, each in signals.items()
        ]
        return MEMBERS * cpu_ms(lambda: [session.run(None, inputs) for session, inputs in calls])

    def validate(self, settings: Settings, seed: int, effort: float = 1.0) -> Figures:
        settings = settings | {
            name: math.ceil(effort * settings[name]) for name in ("beat_epochs", "window_epochs")
        }
        examples, served = self._examples, slice(len(self._examples.served))
        held_out = np.array([entry.fold in VALIDATION_FOLDS for entry in examples.entries])
        own = np.array([entry.source == Source.OWN for entry in examples.entries])[held_out, None]
        torch.manual_seed(seed)
        member = training.train_member(
            examples, Recipe(**settings, sizes=self._sizes), ~held_out, quick=self._job.quick
        )
        log_odds = training.log_odds_of(member, examples, held_out)
        present, asked = examples.present[held_out, served], examples.asked[held_out, served]
        superclass = examples.is_superclass[served]
        figures = {
            "superclass_auc": _macro_auc(present, log_odds, asked & ~own & superclass),
            "snomed_auc": _macro_auc(present, log_odds, asked & ~own & ~superclass),
        }
        figures[SCORE] = sum(figures.values()) / 2
        return with_own(figures, _macro_auc(present, log_odds, asked & own) if self._own else None)

    def write(self, settings: Settings) -> None:
        training.train_ensemble(self._job, self._examples, Recipe(**settings, sizes=self._sizes))


def _own_entries(folder: OwnFolder) -> list[Entry]:
    labelled = {}
    for record in folder.records:
        try:
            labels = header_labels(record.header)
        except ValueError as error:
            raise HeartwardError(f"{record.header}: {error}") from error
        if labels:
            labelled[record] = labels
        else:
            _LOG.warning("left out %s: it needs %s", record.header.name, USABLE)
    held_out = validation_patients(folder, list(labelled), USABLE)
    return [
        Entry(
            record.header,
            Source.OWN,
            record.patient,
            VALIDATION_FOLDS[0] if record.patient in held_out else _TRAINING_FOLD,
            labels,
        )
        for record, labels in labelled.items()
    ]


def _macro_auc(
    present: NDArray[np.bool_], log_odds: NDArray[np.float32], counted: NDArray[np.bool_]
) -> float:
    """The mean AUC of the classes that some of their counted records have and some have not."""
    aucs = [
        roc_auc_score(truth[rows], given[rows])
        for truth, given, rows in zip(present.T, log_odds.T, counted.T, strict=True)
        if 0 < truth[rows].sum() < rows.sum()
    ]
    if not aucs:
        raise HeartwardError("no served class is both present and absent among the validation patients")
    return float(np.mean(aucs))
