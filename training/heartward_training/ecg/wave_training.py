"""Train the wave network."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from heartward_analysis.ecg.conditioning import CONDITIONER, GAIN_SECONDS, condition
from heartward_analysis.ecg.layout import (
    FRAME_RATE_HZ,
    FRAME_SAMPLES,
    LOOKAHEAD_S,
    RATE_HZ,
    Floats,
    Frame,
    Second,
)
from heartward_training.ecg.crops import CROP_S, FRAMES_S, LABELLED_S, Crop, Faults, cut, typical_size
from heartward_training.ecg.strips import ALARM_WINDOW_S, CONDUCTED, TICKS_PER_S, UNKNOWN, Strip
from heartward_training.ecg.wave_network import WaveNetwork
from heartward_training.job import Job
from heartward_training.loop import fit
from heartward_training.muon import Muon

BATCH = 48
# A frame this near a beat must report it, and one that is farther than the second must not.
NEAR_S, FAR_S = 0.045, 0.11
# Each database's share of the examples.
SHARES = {
    "mitdb": 22,
    "svdb": 16,
    "ptb-xl": 10,
    "chapman": 6,
    "cudb": 7,
    "vfdb": 9,
    "cinc2017": 13,
    "cinc2015": 11,
    "ludb": 6,
}
# The weight in the loss of each `Second` output.
SECOND_WEIGHTS = torch.tensor([0.35, 0.5, 0.25, 0.1, 0.15])
_VENTRICULAR = {"N": 0, "S": 0, CONDUCTED: 0, "V": 1}
_SUPRAVENTRICULAR = {"N": 0, "S": 1, "V": 0}


@dataclass(slots=True)
class Batch:
    """Inputs, and targets that are UNKNOWN where there is no label."""

    levelled: Floats
    frames: Floats
    seconds: NDArray[np.int8]
    somewhere: NDArray[np.bool_]


class Sampler:
    """Draws batches, with rare beats and rhythms more often than they occur."""

    def __init__(self, job: Job, strips: Mapping[str, list[Strip]], seed: int) -> None:
        self._seed, self._rng = seed, np.random.default_rng(seed)
        self._faults = Faults(job.data_dir, self._rng)
        self._strips = [(strip, _rare_times(strip)) for group in strips.values() for strip in group]
        weights = [SHARES[name] / len(group) for name, group in strips.items() for _ in group]
        self._odds = np.array(weights) / sum(weights)

    def batch(self, step: int) -> Batch:
        """Draw a step's BATCH crops. They follow from the step, so a run that resumes repeats none."""
        self._rng.bit_generator.state = np.random.PCG64([self._seed, step]).state
        crops, somewhere = [], np.zeros((BATCH, len(Second)), bool)
        for row, index in enumerate(self._rng.choice(len(self._strips), BATCH, p=self._odds)):
            strip, rare_s = self._strips[index]
            at_alarm = strip.record.database == "cinc2015" and self._rng.random() < 0.6
            crops.append(self._alarm_crop(strip) if at_alarm else self._crop(strip, rare_s))
            if at_alarm and strip.somewhere is not None:
                somewhere[row, strip.somewhere] = True
        seconds = np.stack([crop.rhythm.T for crop in crops])
        levelled = self._levelled(crops)
        seconds[(levelled == 0).mean(axis=2) > 0.6] = UNKNOWN
        frames = np.stack([_frame_targets(crop) for crop in crops])
        return Batch(levelled, frames[:, : LABELLED_S * FRAME_RATE_HZ], seconds[:, :LABELLED_S], somewhere)

    def _crop(self, strip: Strip, rare_s: NDArray[np.float64]) -> Crop:
        rng = self._rng
        speed = np.exp(rng.uniform(-0.2, 0.2))
        start_s = rng.uniform(-0.2, max(strip.duration_s - LABELLED_S * speed, 0.5))
        if len(rare_s) and rng.random() < min(0.5, len(rare_s) / 40):
            start_s = max(rng.choice(rare_s) - rng.uniform(1, LABELLED_S - 1), 0)
        crop = cut(strip, start_s, speed, rng)
        self._faults.apply(crop, gentle=strip.record.database == "cinc2017" and rng.random() < 0.6)
        return crop

    def _alarm_crop(self, strip: Strip) -> Crop:
        speed = np.exp(self._rng.uniform(-0.12, 0.12))
        crop = cut(
            strip, strip.duration_s - (ALARM_WINDOW_S + self._rng.uniform(-0.5, 1)) * speed, speed, self._rng
        )
        self._faults.apply(crop, gentle=strip.somewhere is not None or self._rng.random() < 0.6)
        return crop

    def _levelled(self, crops: list[Crop]) -> Floats:
        """Condition the crops as the analyser does: most in mid-stream, with a gain that is somewhat off."""
        rng, states = self._rng, np.zeros(len(crops), CONDITIONER)
        for state, crop in zip(states, crops, strict=True):
            if rng.random() < 0.75:
                size_uv = crop.size_uv if rng.random() < 0.5 else typical_size(crop.microvolts)
                state["sizes"] = size_uv * np.exp(rng.normal(0, 0.25 if rng.random() < 0.8 else 0.9))
                state["seconds"] = GAIN_SECONDS
        return levelled_input(np.stack([crop.microvolts for crop in crops]), states)


def levelled_input(microvolts: NDArray[np.floating], states: NDArray[np.void]) -> Floats:
    """The network's input for `[stream, sample]` at the analysis rate."""
    signal = microvolts.astype(np.float32).reshape(len(states), -1, RATE_HZ)
    levelled = np.empty_like(signal)
    condition(signal, states, np.arange(len(states)), levelled)
    return levelled


def train_waves(
    network: WaveNetwork, job: Job, strips: Mapping[str, list[Strip]], *, name: str, steps: int, rate: float
) -> None:
    """Train on the strips, with a checkpoint under the given name."""
    sampler = Sampler(job, strips, seed=sum(name.encode()))
    fit(
        network,
        lambda step: _loss(network, sampler.batch(step)),
        steps=steps,
        optimiser=muon(network, rate),
        bfloat16=True,
        checkpoint=job.work_dir / f"{name}.checkpoint",
    )


def muon(network: torch.nn.Module, rate: float, decay: float = 0.02) -> Muon:
    """The optimiser of all the ECG networks."""
    return Muon(network.parameters(), is_hidden=_is_hidden, rate=rate, adam_rate=rate / 5, decay=decay)


def _is_hidden(weight: Tensor) -> bool:
    return weight.dim() == 2 and len(weight) > Frame.WIDTH


def label_waves(network: WaveNetwork, strips: list[Strip]) -> None:
    """Give 12-lead strips the P waves and QRS complexes that the network is sure of in lead II.

    Only lead II has reference boundaries, and this carries them over to the other leads and to more patients.
    """
    for strip in strips:
        microvolts = np.full((1, CROP_S * RATE_HZ), np.nan)
        lead = strip.leads[1, : 2 * LABELLED_S * RATE_HZ : 2]
        microvolts[0, : len(lead)] = lead
        levelled = torch.from_numpy(levelled_input(microvolts, np.zeros(1, CONDITIONER)))
        with torch.no_grad():
            frames = network(levelled, *network.start(1))[0][0, LOOKAHEAD_S * FRAME_RATE_HZ :]
        odds = frames[:, Frame.IN_P_WAVE :].reshape(-1, 2, FRAME_SAMPLES).transpose(0, 1).flatten(1).numpy()
        waves = np.where(np.abs(odds) > 0.7, odds > 0, UNKNOWN).astype(np.int8)
        if strip.rhythm[Second.ATRIAL_FIBRILLATION, 0] == 1:
            waves[0] = 0
        waves[:, : RATE_HZ // 2] = waves[:, -RATE_HZ // 2 :] = UNKNOWN
        strip.waves = waves.repeat(2, axis=1)


def _rare_times(strip: Strip) -> NDArray[np.float64]:
    if strip.duration_s < 10 * CROP_S:
        return np.zeros(0)
    lethal_s = np.flatnonzero(strip.rhythm[Second.VENTRICULAR_RHYTHM] == 1) / TICKS_PER_S
    return np.concatenate([strip.beat_times_s[np.isin(strip.beat_classes, ["S", "V"])], lethal_s])


def _frame_targets(crop: Crop) -> Floats:
    targets = np.full((len(FRAMES_S), Frame.WIDTH), UNKNOWN, np.float32)
    beats_s = np.r_[-np.inf, crop.beat_times_s, np.inf]
    nearest = np.searchsorted((beats_s[:-1].clip(-99) + beats_s[1:].clip(max=99)) / 2, FRAMES_S)
    offset_s = beats_s[nearest] - FRAMES_S
    missing = np.isnan(crop.microvolts[FRAME_SAMPLES // 2 :: FRAME_SAMPLES])
    near, known = np.abs(offset_s) < NEAR_S, crop.beats_known & ~missing
    targets[known & near, Frame.QRS] = 1
    targets[known & (np.abs(offset_s) > FAR_S), Frame.QRS] = 0
    about = known & (np.abs(offset_s) < FAR_S)
    targets[:, Frame.OFFSET] = np.where(about, offset_s * FRAME_RATE_HZ, np.nan)
    for output, meaning in ((Frame.VENTRICULAR, _VENTRICULAR), (Frame.SUPRAVENTRICULAR, _SUPRAVENTRICULAR)):
        by_beat = np.array([meaning.get(label, UNKNOWN) for label in ["", *crop.beat_classes.tolist(), ""]])
        targets[about, output] = by_beat[nearest[about]]
    waves = crop.waves.reshape(2, -1, FRAME_SAMPLES)
    targets[:, Frame.IN_P_WAVE : Frame.IN_QRS], targets[:, Frame.IN_QRS :] = waves
    targets[missing, Frame.IN_P_WAVE :] = UNKNOWN
    return targets


def known_loss(logits: Tensor, targets: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """The mean cross-entropy over the targets that are not UNKNOWN."""
    known = targets >= 0
    losses = functional.binary_cross_entropy_with_logits(logits.float(), targets.float(), reduction="none")
    return (losses * known * weight).sum() / (known.sum() + 10)


def _loss(network: WaveNetwork, batch: Batch) -> Tensor:
    frames, seconds = network(torch.from_numpy(batch.levelled), *network.start(BATCH))[:2]
    frames, seconds = frames[:, LOOKAHEAD_S * FRAME_RATE_HZ :].float(), seconds[:, LOOKAHEAD_S:].float()
    qrs, offset, ventricular, early, waves = frames.split([1, 1, 1, 1, 2 * FRAME_SAMPLES], 2)
    wanted = torch.split(torch.from_numpy(batch.frames), [1, 1, 1, 1, 2 * FRAME_SAMPLES], 2)
    placed = ~wanted[1].isnan()
    offset_loss = functional.smooth_l1_loss(offset[placed], wanted[1][placed], beta=0.2, reduction="sum")
    somewhere = torch.from_numpy(batch.somewhere)
    alarm_loss = functional.softplus(-seconds.amax(1)[somewhere]).sum() / BATCH
    loss: Tensor = (
        3 * known_loss(qrs, wanted[0])
        + 0.25 * offset_loss / (placed.sum() + 10)
        + 0.7 * known_loss(ventricular, wanted[2])
        + 0.3 * known_loss(early, wanted[3])
        + 1.2 * known_loss(waves, wanted[4])
        + len(Second) * known_loss(seconds, torch.from_numpy(batch.seconds), SECOND_WEIGHTS)
        + 0.3 * alarm_loss
    )
    return loss
