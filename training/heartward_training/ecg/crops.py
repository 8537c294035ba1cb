"""Cut labelled examples from strips, and give them the faults that real leads have."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.ecg.conditioning import CUTOFF_HZ, FLANK_SAMPLES, GAIN_QUANTILE
from heartward_analysis.ecg.layout import FRAME_RATE_HZ, LOOKAHEAD_S, RATE_HZ, Second, Times
from heartward_training.ecg import databases
from heartward_training.ecg.strips import STRIP_RATE_HZ, TICKS_PER_S, UNKNOWN, Strip, at_strip_rate

LABELLED_S = 10
CROP_S = LABELLED_S + LOOKAHEAD_S
TIMES_S = np.arange(CROP_S * RATE_HZ) / RATE_HZ
FRAMES_S = (np.arange(CROP_S * FRAME_RATE_HZ) + 0.5) / FRAME_RATE_HZ
# Added noise, against the QRS: surely enough to mislead, and surely not.
NOISY, CLEAN = 0.75, 0.35
# A second is at a standstill if it ends this long after a beat.
STANDSTILL_S = 3.0


@dataclass(slots=True)
class Crop:
    """CROP_S seconds of one lead at the analysis rate, labelled like a `Strip` but by second and by frame.

    `size_uv` is the typical QRS's before anything was added or taken away.
    """

    microvolts: Times
    size_uv: float
    beat_times_s: Times
    beat_classes: NDArray[np.str_]
    beats_known: NDArray[np.bool_]
    rhythm: NDArray[np.int8]
    waves: NDArray[np.int8]


def second_sizes(microvolts: Times) -> Times:
    """Each second's size, as the gain control measures it."""
    blocks = microvolts.reshape(-1, RATE_HZ)
    sizes: Times = np.fmax.reduce(
        np.abs(blocks[:, FLANK_SAMPLES:] - blocks[:, :-FLANK_SAMPLES]), 1, initial=0
    )
    return sizes


def typical_size(microvolts: Times) -> float:
    """The size on which the gain control would settle."""
    sizes = np.sort(second_sizes(microvolts))
    return float(sizes[int(GAIN_QUANTILE * len(sizes))])


def stretched(lead: NDArray[np.floating], start_s: float, speed: float, times_s: Times = TIMES_S) -> Times:
    """Play a strip's lead from `start_s` at a speed, with NaN beyond its ends."""
    positions = (start_s + times_s * speed) * STRIP_RATE_HZ
    first, last = max(int(positions[0]), 0), min(int(positions[-1]) + 2, len(lead))
    played: Times = np.interp(positions, np.arange(first, last), lead[first:last], np.nan, np.nan)
    return played


def cut(strip: Strip, start_s: float, speed: float, rng: np.random.Generator) -> Crop:
    """Take a crop of any lead, or of a direction between two leads, with either polarity and any gain."""
    lead = rng.integers(len(strip.leads))
    microvolts = stretched(strip.leads[lead], start_s, speed)
    if len(strip.leads) == 2 and rng.random() < 0.5:
        # The first lead is the one that was labelled, and is seldom the worse.
        microvolts = stretched(strip.leads[0], start_s, speed) + rng.normal(0, 0.5) * microvolts * lead
    microvolts *= rng.choice((-1, 1)) * np.exp(rng.normal(0, 0.5)) * (0.2 if rng.random() < 0.1 else 1)
    times_s = (strip.beat_times_s - start_s) / speed
    near = slice(*np.searchsorted(times_s, (-1, CROP_S + 1)))
    ticks = ((start_s + FRAMES_S * speed) * TICKS_PER_S).astype(int)
    by_frame = strip.rhythm.take(ticks, 1, mode="clip").reshape(len(Second), CROP_S, FRAME_RATE_HZ)
    rhythm = np.where(by_frame[..., 0] == by_frame[..., -1], by_frame[..., FRAME_RATE_HZ // 2], UNKNOWN)
    waves = np.full((2, len(TIMES_S)), UNKNOWN, np.int8)
    if strip.waves is not None:
        waves = strip.waves.take(
            ((start_s + TIMES_S * speed) * STRIP_RATE_HZ + 0.5).astype(int), 1, mode="clip"
        )
    known = strip.beats_known.take(ticks, mode="clip")
    size_uv = max(typical_size(microvolts), 1)
    return Crop(
        microvolts, size_uv, times_s[near], strip.beat_classes[near], known, rhythm.astype(np.int8), waves
    )


class Faults:
    """Draws the ways in which a real lead differs from a clean one."""

    def __init__(self, data_dir: Path, rng: np.random.Generator) -> None:
        self._rng = rng
        # Electrode motion is the noise that looks most like beats, so it is drawn most often.
        noises = {name: at_strip_rate(*databases.noise(data_dir, name)) for name in ("em", "ma", "bw")}
        self._noises = [lead / lead.std() for name in ("em", "em", "em", "ma", "bw") for lead in noises[name]]

    def noise(self, times_s: Times = TIMES_S) -> Times:
        """Recorded noise of about unit power, at another speed and sometimes from two sources."""
        rng, sources = self._rng, 1 + (self._rng.random() < 0.35)
        total = np.zeros(len(times_s))
        for _ in range(sources):
            lead, speed = self._noises[rng.integers(len(self._noises))], np.exp(rng.uniform(-0.3, 0.3))
            start_s = rng.uniform(0, len(lead) / STRIP_RATE_HZ - times_s[-1] * speed - 1)
            total += stretched(lead, start_s, speed, times_s) * rng.choice((-1, 1))
        return total / float(np.sqrt(sources))

    def apply(self, crop: Crop, *, gentle: bool = False) -> None:
        """Change a crop and its labels together. A gentle change leaves its rhythm as it is."""
        rng = self._rng
        ordinary = not gentle and crop.beats_known.mean() > 0.6 and len(crop.beat_times_s) > 2
        if ordinary and rng.random() < 0.08:
            self._raise_t_waves(crop)
        if ordinary and rng.random() < (0.3 if crop.waves[0].max() == 1 else 0.06):
            self._block_beats(crop)
            if rng.random() < 0.4:
                self._free_p_waves(crop)
        elif ordinary and rng.random() < 0.07:
            self._stop_heart(crop)
        if rng.random() < 0.08:
            self._pace(crop)
        if not gentle and rng.random() < 0.5:
            self._add_noise(crop)
        crop.microvolts += rng.standard_normal(len(TIMES_S)) * crop.size_uv * 0.03 * rng.random() ** 3
        if rng.random() < 0.05:
            level = np.nan_to_num(crop.microvolts).mean() + rng.uniform((-1, 0.25), (-0.25, 1)) * crop.size_uv
            crop.microvolts.clip(*level, out=crop.microvolts)
        if not gentle and rng.random() < 0.1:
            self._interrupt(crop)

    def _raise_t_waves(self, crop: Crop) -> None:
        rng, interval_s = self._rng, np.median(np.diff(crop.beat_times_s))
        pace = np.sqrt(min(interval_s, 1.2))
        offsets_s = TIMES_S - crop.beat_times_s[:, None] - rng.uniform(0.2, 0.33) * pace
        width_s = rng.uniform(0.03, 0.065) * pace * np.where(offsets_s < 0, rng.uniform(1, 1.4), 1)
        height = rng.choice((-1, 1)) * rng.uniform(0.4, 2.2) * crop.size_uv
        crop.microvolts += height * np.exp(-0.5 * np.minimum((offsets_s / width_s) ** 2, 50)).sum(0)
        crop.waves[0] = UNKNOWN

    def _block_beats(self, crop: Crop) -> None:
        """Take away some or all of the QRS complexes with their T waves, and leave the P waves."""
        rng, times_s = self._rng, crop.beat_times_s
        order, period = np.arange(len(times_s)), rng.integers(2, 5)
        blocked = (
            order % period == 0,
            order % period > 0,
            order >= rng.integers(-len(times_s), len(times_s)),
        )[rng.integers(3)]
        for time_s, interval_s in zip(
            times_s[blocked], np.diff(times_s, append=np.inf)[blocked], strict=True
        ):
            self._erase(
                crop, time_s - 0.085, time_s + max(min(0.5, interval_s - 0.24), 0.62 * min(interval_s, 0.6))
            )
        self._forget_beats(crop, blocked)

    def _free_p_waves(self, crop: Crop) -> None:
        """Replace the P waves with copies of one of them, at a rate of their own."""
        spans = np.flatnonzero(np.diff(crop.waves[0] == 1, prepend=False, append=False)).reshape(-1, 2)
        if not len(spans):
            return
        start, end = spans[np.diff(spans).argmax()]
        wave = crop.microvolts[max(start - 1, 0) : end + 1].copy()
        wave = np.nan_to_num(wave - np.linspace(wave[0], wave[-1], len(wave))) * self._rng.uniform(0.8, 1.6)
        for start, end in spans:
            self._erase(crop, (start - 2) / RATE_HZ, (end + 1) / RATE_HZ)
        interval = self._rng.uniform(0.5, 1.0) * RATE_HZ
        for start in np.arange(self._rng.uniform(0, interval), len(TIMES_S) - len(wave), interval).astype(
            int
        ):
            span = slice(start, start + len(wave))
            crop.microvolts[span] += wave
            crop.waves[0, span][1:-1] = UNKNOWN if crop.waves[1, span].any() else 1

    def _stop_heart(self, crop: Crop) -> None:
        rng = self._rng
        start, end = np.sort(rng.integers(-4, len(crop.beat_times_s) + 4, 2))
        edges_s = np.r_[-1, 0.35 * crop.beat_times_s[:-1] + 0.65 * crop.beat_times_s[1:], CROP_S + 2]
        start_s, end_s = edges_s.take([start, end], mode="clip")
        span = self._erase(crop, start_s, end_s)
        quiet = self.noise() * rng.uniform(0, 40) + rng.standard_normal(len(TIMES_S)) * rng.uniform(1, 15)
        if span.stop > span.start:
            crop.microvolts[span] += (quiet[span] - quiet[span.start]) * min(1, crop.size_uv / 500)
        self._forget_beats(crop, (crop.beat_times_s > start_s) & (crop.beat_times_s < end_s))

    def _erase(self, crop: Crop, start_s: float, end_s: float) -> slice:
        span = slice(*np.searchsorted(TIMES_S, (start_s, end_s)))
        if part := span.stop - span.start:
            first, last = crop.microvolts[span.start], crop.microvolts[span.stop - 1]
            first = last if span.start == 0 else first
            last = first if span.stop == len(TIMES_S) or np.isnan(last) else last
            crop.microvolts[span] = np.linspace(first, last, part) + 0 * crop.microvolts[span]
            crop.waves[:, span] = np.minimum(crop.waves[:, span], 0)
        return span

    def _forget_beats(self, crop: Crop, gone: NDArray[np.bool_]) -> None:
        crop.beat_times_s, crop.beat_classes = crop.beat_times_s[~gone], crop.beat_classes[~gone]
        for output in (Second.VENTRICULAR_RHYTHM, Second.ATRIAL_FIBRILLATION):
            crop.rhythm[output, crop.rhythm[output] == 1] = UNKNOWN
        ends_s, earlier_s = np.arange(1, CROP_S + 1), np.r_[-1, crop.beat_times_s]
        silence_s = ends_s - earlier_s[np.searchsorted(earlier_s, ends_s) - 1]
        crop.rhythm[Second.STANDSTILL] = np.where(
            silence_s > STANDSTILL_S, 1, np.where(silence_s > 1.5, UNKNOWN, 0)
        )

    def _pace(self, crop: Crop) -> None:
        """Add a pacemaker's spikes as the resampler passes them: before each beat, or failing to capture."""
        rng = self._rng
        interval_s = rng.uniform(0.6, 1.2)
        times_s = np.arange(rng.uniform(0, interval_s), CROP_S, interval_s)
        if len(crop.beat_times_s) and crop.rhythm[Second.STANDSTILL].max() < 1 and rng.random() < 0.7:
            times_s = crop.beat_times_s - rng.uniform(0.03, 0.08)
        if rng.random() < 0.3:
            times_s = np.r_[times_s, times_s - rng.uniform(0.12, 0.22)]
        offsets_s = (TIMES_S - times_s[:, None]).astype(np.float32)
        spikes = np.sinc(2 * CUTOFF_HZ * offsets_s) * np.exp(-np.minimum((offsets_s / 0.072) ** 2, 30))
        recharge = (offsets_s > 0) * np.exp(-np.minimum(np.abs(offsets_s) / rng.uniform(0.01, 0.08), 30))
        height = rng.choice((-1, 1)) * crop.size_uv * np.exp(rng.uniform(-1.6, 1.2))
        crop.microvolts += height * (spikes - 0.25 * rng.random() ** 2 * recharge).sum(0)

    def _add_noise(self, crop: Crop) -> None:
        rng = self._rng
        lethal = crop.rhythm[[Second.VENTRICULAR_RHYTHM, Second.STANDSTILL]].max() == 1
        noise = self.noise() * crop.size_uv * np.exp(rng.uniform(-3.2, -1.2 if lethal else 0.35))
        if rng.random() < 0.35:
            start_s, end_s = np.sort(rng.uniform(-3, CROP_S + 3, 2))
            noise *= np.interp(TIMES_S, (start_s - 0.2, start_s, end_s, end_s + 0.2), (0, 1.5, 1.5, 0))
        crop.microvolts += noise
        share = second_sizes(noise) / crop.size_uv
        crop.rhythm[Second.NOISE, (share > CLEAN) & (crop.rhythm[Second.NOISE] == 0)] = UNKNOWN
        crop.rhythm[Second.NOISE, share > NOISY] = 1
        crop.waves[:, (share > CLEAN).repeat(RATE_HZ)] = UNKNOWN

    def _interrupt(self, crop: Crop) -> None:
        """Lose the signal for a while: to missing samples, a held value, a rail, or noise alone."""
        rng = self._rng
        start_s = rng.uniform(-1, CROP_S - 1)
        end_s = start_s + np.exp(rng.uniform(-2, 2))
        span = slice(*np.searchsorted(TIMES_S, (start_s, end_s)))
        kind, held = rng.integers(4), crop.microvolts[span.start]
        if kind == 3:
            crop.microvolts[span] = held + self.noise()[span] * crop.size_uv * np.exp(rng.uniform(-1, 1.5))
        else:
            crop.microvolts[span] = (np.nan, held, held + rng.normal(0, 4) * crop.size_uv)[kind]
        crop.waves[:, span] = UNKNOWN
        seconds = slice(max(int(start_s), 0), max(int(end_s) + 1, 0))
        crop.rhythm[:, seconds] = np.where(crop.rhythm[:, seconds] == 1, UNKNOWN, crop.rhythm[:, seconds])
        crop.rhythm[Second.NOISE, seconds] = UNKNOWN
        if kind == 3:
            crop.rhythm[Second.NOISE, int(start_s + 1) : max(int(end_s), 0)] = 1
        else:
            crop.rhythm[Second.STANDSTILL, seconds] = UNKNOWN
        crop.beats_known[(start_s < FRAMES_S) & (end_s > FRAMES_S)] = True
        crop.beats_known[(np.abs(FRAMES_S - start_s) < 0.15) & (kind == 0)] = False
        kept = (crop.beat_times_s < start_s) | (crop.beat_times_s > end_s)
        crop.beat_times_s, crop.beat_classes = crop.beat_times_s[kept], crop.beat_classes[kept]
