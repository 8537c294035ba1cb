"""Bring a lead at any rate and gain to the analysis rate and a steady size."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.ecg.compiled import helper, kernel, summing_helper
from heartward_analysis.ecg.layout import RATE_HZ, RESAMPLER_LAG_S, Floats, Indices, Times

# The monitoring band ends here. With this window, 50 and 60 Hz hum fall in the stop band.
CUTOFF_HZ = 41.0
KAISER_BETA = 5.5
# Fractional delays for which the resampling kernel is tabulated.
PHASES = 64
# A gap this short cannot hide a QRS, and is bridged by a straight line.
BRIDGED_GAP_S = 0.03
# A second with this share of its samples on its own extremes is railed, if those are this far apart.
# A quiet baseline that toggles between two codes is not.
RAILED_SHARE = 0.9
RAILED_SPAN_UV = 500.0
# Beyond any electrode's offset: such a value is no measurement, and would overflow the filters.
MAX_MICROVOLTS = 1e8

# Two poles at this frequency take out baseline wander.
BASELINE_HZ = 0.5
# After a gap this long the electrode's offset may have changed.
NEW_BASELINE_SAMPLES = RATE_HZ // 4
# Size is the largest change over this many samples: about a QRS's flank, and little of a T wave's.
FLANK_SAMPLES = 6
# The gain follows this quantile of the last seconds' sizes, so neither a pause nor an artefact moves it.
GAIN_SECONDS = 32
GAIN_QUANTILE = 0.65
# Anything smaller is not enlarged further, so a quiet baseline stays quiet.
MIN_SIZE_UV = 150.0

CONDITIONER = np.dtype(
    [
        ("baselines", "f8", 2),
        ("present", "i8"),
        ("absent", "i8"),
        ("sizes", "f4", GAIN_SECONDS),
        ("seconds", "i8"),
    ]
)


@lru_cache(maxsize=64)
def resampling_kernel(sample_rate_hz: float) -> Floats:
    """A windowed sinc for each fractional delay, whose last tap is the newest sample."""
    taps = math.ceil(2 * RESAMPLER_LAG_S * sample_rate_hz)
    age_s = (np.arange(taps)[::-1] + (np.arange(PHASES)[:, None] + 0.5) / PHASES) / sample_rate_hz
    offset_s = age_s - RESAMPLER_LAG_S
    window = np.i0(KAISER_BETA * np.sqrt(np.clip(1 - (offset_s / RESAMPLER_LAG_S) ** 2, 0, 1)))
    weights = np.sinc(2 * min(CUTOFF_HZ, 0.42 * sample_rate_hz) * offset_s) * window
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


@kernel
def resample(
    raw: Times, origins: Indices, first_seconds: Indices, sample_rate_hz: float, weights: Floats, out: Floats
) -> None:
    """Fill `out[stream, second, sample]`, with NaN where the lead is missing, constant or railed.

    Stream i's sample n is `raw[origins[i] + n]`, and must be there from a kernel's length before the first
    second. Each second is made from its own samples alone, so the cut of the input does not matter.
    """
    taps = weights.shape[1]
    window = np.empty(taps + int(sample_rate_hz) + 2, np.float32)
    lost = np.empty(len(window), np.bool_)
    for stream in range(out.shape[0]):
        for index in range(out.shape[1]):
            second = first_seconds[stream] + index
            first = int(second * sample_rate_hz) - taps + 1
            count = int((second + (RATE_HZ - 1) / RATE_HZ) * sample_rate_hz) + 1 - first
            source = raw[origins[stream] + first : origins[stream] + first + count]
            level = _bridge_gaps(source, int(BRIDGED_GAP_S * sample_rate_hz), window, lost)
            dead = _is_dead(window[taps // 2 : count - taps // 2 + 1])
            for sample in range(RATE_HZ):
                position = (second + sample / RATE_HZ) * sample_rate_hz
                start = int(position) - taps + 1 - first
                if dead or lost[start + taps // 2]:
                    out[stream, index, sample] = np.nan
                else:
                    phase = int((position - int(position)) * PHASES)
                    out[stream, index, sample] = level + dot(weights[phase], window[start : start + taps])


@summing_helper
def dot(first: Floats, second: Floats) -> float:
    """The inner product, vectorised in place of a call to BLAS."""
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return float(total)


@helper
def _bridge_gaps(source: Times, longest: int, window: Floats, lost: NDArray[np.bool_]) -> float:
    """Copy samples less their first value, which is returned; draw lines over gaps and mark the long ones."""
    level, previous = 0.0, -1
    for index in range(len(source)):
        if not abs(source[index]) < MAX_MICROVOLTS:
            continue
        if previous < 0:
            level = source[index]
        window[index], lost[index] = source[index] - level, False
        for gap in range(previous + 1, index):
            before = window[previous] if previous >= 0 else np.float32(0)
            window[gap] = before + (window[index] - before) * (gap - previous) / (index - previous)
            lost[gap] = index - previous - 1 > longest
        previous = index
    for gap in range(previous + 1, len(source)):
        window[gap], lost[gap] = window[previous] if previous >= 0 else np.float32(0), True
    return level


@helper
def _is_dead(samples: Floats) -> bool:
    low = high = samples[0]
    for index in range(len(samples)):
        low, high = min(low, samples[index]), max(high, samples[index])
    on_rail = 0
    for index in range(len(samples)):
        on_rail += (samples[index] == low) | (samples[index] == high)
    return bool(low == high or (high - low > RAILED_SPAN_UV and on_rail > RAILED_SHARE * len(samples)))


@kernel
def condition(signal: Floats, states: NDArray[np.void], slots: Indices, levelled: Floats) -> None:
    """Take the baseline out of `signal[stream, second, sample]` in place, and fill the network's input.

    `levelled` is scaled by the lead's recent size and softly compressed, with 0 for a missing sample.
    """
    for stream in range(signal.shape[0]):
        state = states[slots[stream]]
        for second in range(signal.shape[1]):
            block = signal[stream, second]
            _remove_baseline(block, state)
            gain = np.float32(2 / _update_size(block, state))
            for sample in range(RATE_HZ):
                value = block[sample] * gain
                levelled[stream, second, sample] = value / math.sqrt(1 + abs(value)) if value == value else 0


@helper
def _remove_baseline(block: Floats, state: np.void) -> None:
    slow, slower = state["baselines"][0], state["baselines"][1]
    present, absent = state["present"], state["absent"]
    for sample in range(RATE_HZ):
        if math.isnan(block[sample]):
            absent += 1
            continue
        if absent > NEW_BASELINE_SAMPLES or present == 0:
            slow, slower, present = float(block[sample]), 0.0, 0
        present, absent = present + 1, 0
        once = block[sample] - slow
        block[sample] = once - slower
        slow += 2 * math.pi * BASELINE_HZ / RATE_HZ * once
        slower += 2 * math.pi * BASELINE_HZ / RATE_HZ * block[sample]
    state["baselines"][0], state["baselines"][1] = slow, slower
    state["present"], state["absent"] = present, absent


@helper
def _update_size(block: Floats, state: np.void) -> float:
    size, sizes = np.float32(0), state["sizes"]
    for sample in range(FLANK_SAMPLES, RATE_HZ):
        change = abs(block[sample] - block[sample - FLANK_SAMPLES])
        size = change if change > size else size
    if size > 0:
        sizes[state["seconds"] % GAIN_SECONDS] = size
        state["seconds"] += 1
    count = min(state["seconds"], GAIN_SECONDS)
    quantile = 0.0
    for candidate in range(count):
        smaller = 0
        for other in range(count):
            smaller += sizes[other] < sizes[candidate]
        if smaller <= GAIN_QUANTILE * count:
            quantile = max(quantile, sizes[candidate])
    return max(quantile, MIN_SIZE_UV)
