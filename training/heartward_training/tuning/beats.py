"""Tune the ECG model's beat network, for its beat classes or for its rhythm. The wave network stays."""

import logging
import math
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from heartward_analysis.ecg.analyser import BEAT_GRAPH
from heartward_analysis.ecg.layout import BEAT_LABELS, HISTORY_BEATS, MODEL_NAME, SHAPE_SAMPLES, Trait
from heartward_analysis.ecg.reader import WAVE_GRAPH
from heartward_analysis.model_folder import find_model, load_model, open_session
from heartward_training.ecg import beat_network, beat_training
from heartward_training.ecg.beat_training import Examples, train_beats
from heartward_training.ecg.training import BEAT_STEPS, QUICK_STEPS, export_beats
from heartward_training.export import write_model
from heartward_training.job import OWN_ARCHITECTURE, Figures
from heartward_training.optimisers.space import Choice, Real, Settings, Space, Whole
from heartward_training.recipes.catalogue import HYBRIDS
from heartward_training.tuning.beat_candidates import Candidate
from heartward_training.tuning.beat_examples import Split, all_examples, split_examples
from heartward_training.tuning.task import SCORE, Sources, cpu_ms, with_own

_LOG = logging.getLogger(__name__)

Part = Literal["beat", "rhythm"]

# What `heartward train ecg` uses.
SHIPPED_RECIPE: Settings = {
    "beat_architecture": OWN_ARCHITECTURE,
    "rhythm_architecture": OWN_ARCHITECTURE,
    "beat_sizes": {},
    "rhythm_sizes": {},
    "hidden": beat_network.HIDDEN,
    "shape_channels": beat_network.SHAPE_CHANNELS,
    "rhythm_channels": beat_network.RHYTHM_CHANNELS,
    "dropout": beat_network.DROPOUT,
    "ectopic_boost": beat_training.ECTOPIC_BOOST,
    "rate": beat_training.RATE,
    "decay": beat_training.DECAY,
    "jitter": beat_training.WAVE_JITTER,
    "rhythm_weight": beat_training.RHYTHM_WEIGHT,
}
# The papers' networks for one lead. Those for twelve are tried only when asked for.
ARCHITECTURE_NAMES = (OWN_ARCHITECTURE, "deep_cnn", "cnn_gru")
_SHARED: Space = {
    "architecture": Choice(ARCHITECTURE_NAMES),
    "rate": Real(0.002, 0.03, log=True),
    "decay": Real(0.01, 0.5, log=True),
    "jitter": Real(0.0, 1.0),
}
SPACES: dict[Part, Space] = {
    "beat": {
        **_SHARED,
        "hidden": Whole(48, 256, log=True),
        "shape_channels": Whole(24, 96, log=True),
        "dropout": Real(0.0, 0.35),
        "ectopic_boost": Real(1.0, 10.0, log=True),
    },
    "rhythm": {
        **_SHARED,
        "rhythm_channels": Whole(24, 64, log=True),
        "rhythm_weight": Real(0.15, 2.0, log=True),
    },
}
# One network does both jobs, so a gain in the one that is tuned must not cost the other more.
OTHER_PART_WEIGHT = 0.25
# About what the live monitor gives the network in one call.
SERVED_BATCH = 64
VALIDATION_BATCH = 2048
_N, _S, _V = (BEAT_LABELS.index(label) for label in "NSV")


class BeatTask:
    """The `Task` of either part."""

    model_name = MODEL_NAME
    architectures: tuple[str, ...] = (*ARCHITECTURE_NAMES, *HYBRIDS)
    latency_per = "1,000 beats"
    shape: tuple[str, ...] = ("architecture", "hidden", "shape_channels", "rhythm_channels")

    def __init__(self, part: Part, sources: Sources) -> None:
        self._part, self._sources = part, sources
        self._base = load_model(MODEL_NAME, sources.base_dir)
        self._validator = load_model(MODEL_NAME, sources.validation_dir or sources.base_dir)
        self._recipe: Settings = SHIPPED_RECIPE | self._base.settings.get("recipe", {})
        if sources.sizes:
            self._recipe[f"{part}_sizes"] = sources.sizes
        self.space = SPACES[part]
        named = self._recipe | {"architecture": self._recipe[f"{part}_architecture"]}
        self.incumbent = {name: named[name] for name in self.space}
        fold = self._validator.settings["held_out_fold"]
        self._fold: int = fold or 0
        self.method = (
            f"The beat score is the mean of V and S F1 over the beats in fold {self._fold} of svdb. The "
            "rhythm score is the AF F1 over those in the same fold of the 2017 challenge. "
            f"The {part} score weighs {1 - OTHER_PART_WEIGHT:.0%}. The beats are found by the wave network "
            f"of model {self._validator.version}, which {'was trained on' if fold is None else 'never saw'} "
            "those patients."
        )
        if fold is None:
            _LOG.warning(
                "the wave network was trained on the public validation patients, so their figures flatter: "
                "give --validate-with a model from `heartward train ecg --fold 0`"
            )
        if sources.own:
            self.method += (
                " A third of the user's own patients count for half, by their mean recall of each label."
            )

    @cached_property
    def _split(self) -> Split:
        return split_examples(self._sources, self._validator, self._fold)

    def latency_ms(self, settings: Settings) -> float:
        session = open_session(export_beats(Candidate(self._whole(settings))))
        inputs = {
            "pairs": np.ones((SERVED_BATCH, 2, SHAPE_SAMPLES), np.float32),
            "histories": np.ones((SERVED_BATCH, HISTORY_BEATS, len(Trait)), np.float32),
        }
        return cpu_ms(lambda: session.run(None, inputs)) * 1000 / SERVED_BATCH

    def validate(self, settings: Settings, seed: int, effort: float = 1.0) -> Figures:
        split = self._split
        network = self._trained(split.training, settings, seed, effort)
        allowed, _, labels, _ = _answers(network, split.beats)
        sure = allowed.sum(axis=1) == 1
        # A fusion or paced beat counts neither for nor against a class, as in the AAMI's rules.
        scored = ~sure | allowed[:, [_N, _S, _V]].any(axis=1)
        figures = {
            f"{BEAT_LABELS[index].lower()}_f1": _f1(
                (sure & allowed[:, index])[scored], labels[scored] == index
            )
            for index in (_V, _S)
        }
        _, fibrillating, _, called = _answers(network, split.rhythms)
        scores = {"beat": sum(figures.values()) / 2, "rhythm": _f1(fibrillating > 0.5, called)}
        figures["af_f1"] = scores["rhythm"]
        figures[SCORE] = sum(
            score * (1 - OTHER_PART_WEIGHT if part == self._part else OTHER_PART_WEIGHT)
            for part, score in scores.items()
        )
        return with_own(figures, None if split.own is None else _mean_recall(network, split.own))

    def write(self, settings: Settings) -> None:
        network = self._trained(all_examples(self._sources, self._base), settings, 0, 1.0)
        waves = (find_model(MODEL_NAME, self._sources.base_dir) / f"{WAVE_GRAPH}.onnx").read_bytes()
        write_model(
            self._sources.job.models_dir / MODEL_NAME,
            {WAVE_GRAPH: waves, BEAT_GRAPH: export_beats(network)},
            self._base.settings | {"recipe": self._whole(settings)},
        )

    def _whole(self, settings: Settings) -> Settings:
        renamed = {
            f"{self._part}_{name}" if name == "architecture" else name: settings[name] for name in settings
        }
        return self._recipe | renamed

    def _trained(
        self, examples: Examples, settings: Settings, seed: int, effort: float
    ) -> beat_network.BeatNetwork:
        recipe = self._whole(settings)
        boost = np.where(examples.allowed[:, _N], 1, recipe["ectopic_boost"] / beat_training.ECTOPIC_BOOST)
        torch.manual_seed(seed)
        return train_beats(
            replace(examples, odds=examples.odds * boost),
            QUICK_STEPS if self._sources.job.quick else math.ceil(effort * BEAT_STEPS),
            Candidate(recipe),
            **{name: recipe[name] for name in ("rate", "decay", "jitter", "rhythm_weight")},
        )


def _answers(
    network: beat_network.BeatNetwork, examples: Examples
) -> tuple[NDArray[np.bool_], NDArray[np.float32], NDArray[np.int64], NDArray[np.bool_]]:
    """For each labelled beat: the classes allowed, its share of AF, the class given, and if AF is called."""
    labelled = np.flatnonzero(examples.odds)
    labels, called = [], []
    for rows in np.array_split(labelled, len(labelled) // VALIDATION_BATCH + 1):
        with torch.no_grad():
            classes, rhythm = network(*examples.inputs(rows))
        labels.append(classes.argmax(1).numpy())
        called.append(rhythm[:, 0].numpy() > 0)
    return (
        examples.allowed[labelled],
        examples.fibrillating[labelled],
        np.concatenate(labels),
        np.concatenate(called),
    )


def _f1(truth: NDArray[np.bool_], given: NDArray[np.bool_]) -> float:
    return float(f1_score(truth, given, zero_division=0))


def _mean_recall(network: beat_network.BeatNetwork, examples: Examples) -> float:
    """Unlike F1, this means something where every label says what a beat was not."""
    allowed, fibrillating, labels, called = _answers(network, examples)
    right = allowed[np.arange(len(labels)), labels]
    groups = [right[(allowed == kind).all(axis=1)] for kind in np.unique(allowed, axis=0) if not kind.all()]
    groups += [called[fibrillating == 1], ~called[fibrillating == 0]]
    return float(np.mean([group.mean() for group in groups if len(group)] or [0.0]))
