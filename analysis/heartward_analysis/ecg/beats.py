"""Pick beats from the wave network's frames, measure them, and gather what the beat network needs."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from heartward_analysis.ecg.families import (
    FAMILIES,
    FAMILY,
    QRS_START,
    best_family,
    compare_with_usual,
    join_family,
    usual_family,
)
from heartward_analysis.ecg.layout import (
    FRAME_RATE_HZ,
    FRAME_SAMPLES,
    HISTORY_BEATS,
    LOOKAHEAD_S,
    MISSING_SHARE,
    NEWEST_BEAT_S,
    RATE_HZ,
    RESAMPLER_LAG_S,
    SHAPE_BEFORE,
    SHAPE_SAMPLES,
    Beat,
    Floats,
    Frame,
    Indices,
    Second,
    Times,
    Trait,
)

# A beat's frame outscores this many to each side: no heart beats twice within 190 ms.
REFRACTORY_FRAMES = 3
QRS_LOGIT = 0.0
MAX_BEATS_PER_S = FRAME_RATE_HZ // REFRACTORY_FRAMES + 2
# A beat is classed when the next one comes, or after this long without it.
MAX_WAIT_S = 2.0
# A beat must have real samples this far to each side.
GAP_MARGIN_SAMPLES = 3
# How far from a beat its QRS can reach, and its P wave can start: a PR interval of over half a second.
QRS_REACH_SAMPLES = 20
P_REACH_SAMPLES = 72
# A P wave lasts at least 40 ms, and two are at least 250 ms apart.
P_WAVE_SAMPLES = 5
P_SPACING_SAMPLES = 32
# Intervals are compared with the median of this many.
MEDIAN_BEATS = 15

RING_SAMPLES = 4 * RATE_HZ
RING_FRAMES = 4 * FRAME_RATE_HZ
TRAITS = len(Trait)
BEAT_COLUMNS = len(Beat)

TRACKER = np.dtype(
    [
        ("seconds", "i8"),
        ("beats", "i8"),
        ("waiting", "i8"),
        ("last_position", "f8"),
        ("last_missing", "i8"),
        ("p_run", "i8"),
        ("p_waves", "i8"),
        ("last_p_wave", "i8"),
        ("row", "f8", BEAT_COLUMNS),
        ("signal", "f4", RING_SAMPLES),
        ("frames", "f4", (RING_FRAMES, Frame.WIDTH)),
        ("history", "f4", (HISTORY_BEATS, TRAITS)),
        ("pair", "f4", (2, SHAPE_SAMPLES)),
    ],
    align=True,
)
FAMILY_ROW = np.dtype((FAMILY, FAMILIES))


@njit(cache=True)
def track_beats(
    trackers: NDArray[np.void],
    families: NDArray[np.void],
    slots: Indices,
    waves: tuple[Floats, Floats, Floats],
    seconds_out: Times,
    beats_out: tuple[Times, Floats, Floats],
    ends: Indices,
) -> None:
    """Advance each stream's tracker through its new seconds.

    Args:
        trackers: Every stream's state.
        families: Every stream's beat families.
        slots: The streams' places in those.
        waves: The conditioned signal, and the wave network's frames and seconds.
        seconds_out: Gets what the rules are told of each second.
        beats_out: Get each completed beat's row, pair of shapes and history, stream after stream.
        ends: Gets where each stream's beats end.
    """
    signal, frames, seconds = waves
    count = 0
    shape, traits = np.empty(SHAPE_SAMPLES, np.float32), np.empty(TRAITS, np.float32)
    for stream in range(len(slots)):
        tracker = trackers[slots[stream]]
        for index in range(signal.shape[1]):
            logits, told = seconds[stream, index], seconds_out[stream, index]
            first = (tracker["seconds"] - LOOKAHEAD_S) * FRAME_RATE_HZ
            told[MISSING_SHARE] = _store(tracker, signal[stream, index], frames[stream], index, first)
            for frame in range(max(first - REFRACTORY_FRAMES, 0), first + FRAME_RATE_HZ - REFRACTORY_FRAMES):
                _scan(tracker, frame)
                position = _beat_position(tracker, frame)
                overdue = frame * FRAME_SAMPLES - tracker["last_position"] > MAX_WAIT_S * RATE_HZ
                if position >= 0:
                    count = _add_beat(
                        tracker,
                        families[slots[stream]],
                        frame,
                        position,
                        logits,
                        shape,
                        traits,
                        beats_out,
                        count,
                    )
                elif tracker["waiting"] and overdue:
                    _describe_interval(tracker, frame * FRAME_SAMPLES, traits)
                    count = _complete(tracker, traits, beats_out, count)
            for output in range(len(logits)):
                told[output] = logits[output]
            told[NEWEST_BEAT_S] = tracker["row"][Beat.TIME_S.value] if tracker["beats"] else -math.inf
            tracker["seconds"] += 1
        ends[stream] = count


@njit(cache=True)
def _store(tracker: np.void, block: Floats, frames: Floats, index: int, first: int) -> float:
    """Keep a second's samples and frames, and give the missing share of the second that the frames describe."""
    signal, kept = tracker["signal"], tracker["frames"]
    missing = 0
    for sample in range(RATE_HZ):
        signal[(tracker["seconds"] * RATE_HZ + sample) % RING_SAMPLES] = block[sample]
        missing += math.isnan(signal[(first * FRAME_SAMPLES + sample) % RING_SAMPLES])
    for frame in range(FRAME_RATE_HZ):
        source, target = frames[index * FRAME_RATE_HZ + frame], kept[(first + frame) % RING_FRAMES]
        for output in range(len(source)):
            target[output] = source[output] if first >= 0 else -9
    return missing / RATE_HZ


@njit(cache=True)
def _wave_logit(tracker: np.void, wave: int, sample: int) -> float:
    return float(tracker["frames"][sample // FRAME_SAMPLES % RING_FRAMES, wave + sample % FRAME_SAMPLES])


@njit(cache=True)
def _scan(tracker: np.void, frame: int) -> None:
    """Count P waves and note gaps."""
    for sample in range(frame * FRAME_SAMPLES, (frame + 1) * FRAME_SAMPLES):
        if math.isnan(tracker["signal"][sample % RING_SAMPLES]):
            tracker["last_missing"] = sample
        in_p_wave = _wave_logit(tracker, Frame.IN_P_WAVE.value, sample) > 0
        tracker["p_run"] = tracker["p_run"] + 1 if in_p_wave else 0
        if tracker["p_run"] == P_WAVE_SAMPLES and sample - tracker["last_p_wave"] > P_SPACING_SAMPLES:
            tracker["p_waves"] += 1
            tracker["last_p_wave"] = sample


@njit(cache=True)
def _beat_position(tracker: np.void, frame: int) -> float:
    """The sample at which the frame has a beat, or -1."""
    frames = tracker["frames"]
    logit = frames[frame % RING_FRAMES, Frame.QRS.value]
    if not logit > QRS_LOGIT:
        return -1.0
    total = weighted = 0.0
    for other in range(frame - REFRACTORY_FRAMES, frame + REFRACTORY_FRAMES + 1):
        outputs = frames[other % RING_FRAMES]
        if outputs[Frame.QRS.value] > logit:
            return -1.0
        if abs(other - frame) <= 1:
            weight = 1 / (1 + math.exp(-outputs[Frame.QRS.value]))
            total += weight
            weighted += weight * (other + 0.5 + min(max(outputs[Frame.OFFSET.value], -2), 2))
    position = weighted / total * FRAME_SAMPLES
    for sample in range(int(position) - GAP_MARGIN_SAMPLES, int(position) + GAP_MARGIN_SAMPLES + 1):
        if math.isnan(tracker["signal"][sample % RING_SAMPLES]):
            return -1.0
    return position if position - tracker["last_position"] > REFRACTORY_FRAMES * FRAME_SAMPLES else -1.0


@njit(cache=True)
def _add_beat(
    tracker: np.void,
    families: NDArray[np.void],
    frame: int,
    position: float,
    logits: Floats,
    shape: Floats,
    traits: Floats,
    beats_out: tuple[Times, Floats, Floats],
    count: int,
) -> int:
    _cut_shape(tracker["signal"], position, shape)
    family, shift = best_family(families, shape)
    position += shift
    _cut_shape(tracker["signal"], position, shape)
    onset, width = _measure_qrs(tracker, int(position))
    p_onset, p_wave = _measure_p_wave(tracker, int(onset))
    outputs = tracker["frames"][frame % RING_FRAMES]
    _describe_interval(tracker, position, traits)
    traits[Trait.PRESENT.value] = 1
    traits[Trait.QRS.value] = min(outputs[Frame.QRS.value], 8) / 4
    traits[Trait.VENTRICULAR.value] = min(max(outputs[Frame.VENTRICULAR.value], -8), 8) / 4
    traits[Trait.SUPRAVENTRICULAR.value] = min(max(outputs[Frame.SUPRAVENTRICULAR.value], -8), 8) / 4
    traits[Trait.ATRIAL_FIBRILLATION.value] = min(max(logits[Second.ATRIAL_FIBRILLATION.value], -8), 8) / 4
    traits[Trait.NOISE.value] = min(max(logits[Second.NOISE.value], -8), 8) / 4
    traits[Trait.P_WAVE.value] = p_wave
    join_family(families, family, shape, traits, width)
    # The beat before leaves with its own shapes, and with this beat's traits as the last of its history.
    _, pairs, _ = beats_out
    compare_with_usual(families[usual_family(families)], shape, traits, width, pairs[count + 1])
    spare = count + 1
    if tracker["waiting"]:
        count = _complete(tracker, traits, beats_out, count)
    _copy(pairs[spare].reshape(-1), tracker["pair"].reshape(-1))
    _copy(traits, tracker["history"][tracker["beats"] % HISTORY_BEATS])
    row = tracker["row"]
    row[Beat.TIME_S.value] = max(position / RATE_HZ - RESAMPLER_LAG_S, 0.0)
    row[Beat.QRS.value] = outputs[Frame.QRS.value]
    row[Beat.PR_INTERVAL_MS.value] = (onset - p_onset) * 1000 / RATE_HZ
    row[Beat.QRS_WIDTH_MS.value] = width * 1000 / RATE_HZ
    row[Beat.P_WAVES.value] = tracker["p_waves"]
    tracker["beats"] += 1
    tracker["waiting"], tracker["last_position"], tracker["p_waves"] = 1, position, 0
    return count


@njit(cache=True)
def _complete(
    tracker: np.void, following: Floats, beats_out: tuple[Times, Floats, Floats], count: int
) -> int:
    rows, pairs, histories = beats_out
    for column in range(BEAT_COLUMNS):
        rows[count, column] = tracker["row"][column]
    rows[count, Beat.SECOND.value] = tracker["seconds"]
    _copy(tracker["pair"].reshape(-1), pairs[count].reshape(-1))
    for age in range(HISTORY_BEATS - 1):
        _copy(tracker["history"][(tracker["beats"] + 1 + age) % HISTORY_BEATS], histories[count, age])
    _copy(following, histories[count, HISTORY_BEATS - 1])
    tracker["waiting"] = 0
    return count + 1


@njit(cache=True)
def _copy(source: Floats, target: Floats) -> None:
    """Numba's own slice assignment takes seconds to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@njit(cache=True)
def _cut_shape(signal: Floats, position: float, shape: Floats) -> None:
    """Interpolate a shape by Catmull-Rom splines, level with the stretch before its QRS."""
    whole = math.floor(position)
    part = position - whole
    weights = (
        part * (part * (2 - part) - 1) / 2,
        (part * part * (3 * part - 5) + 2) / 2,
        part * (part * (4 - 3 * part) + 1) / 2,
        part * part * (part - 1) / 2,
    )
    level = 0.0
    for index in range(SHAPE_SAMPLES):
        value = 0.0
        for tap in range(4):
            value += weights[tap] * signal[(whole - SHAPE_BEFORE + index + tap - 1) % RING_SAMPLES]
        shape[index] = 0 if math.isnan(value) else value
        level += shape[index] / 8 if QRS_START - 8 <= index < QRS_START else 0
    for index in range(SHAPE_SAMPLES):
        shape[index] -= level


@njit(cache=True)
def _describe_interval(tracker: np.void, position: float, traits: Floats) -> None:
    """Clear the traits, then fill in those of the interval that ends here, unless a gap may hide a beat."""
    for trait in range(TRAITS):
        traits[trait] = 0
    if tracker["beats"] == 0 or tracker["last_missing"] > tracker["last_position"]:
        return
    history, newest = tracker["history"], tracker["beats"] - 1
    interval = math.log(min((position - tracker["last_position"]) / RATE_HZ, 3.0) / 0.8)
    known, count = np.empty(MEDIAN_BEATS, np.float32), 0
    for age in range(MEDIAN_BEATS):
        earlier = history[(newest - age) % HISTORY_BEATS]
        if earlier[Trait.INTERVAL_KNOWN.value]:
            place = count
            while place and known[place - 1] > earlier[Trait.INTERVAL.value]:
                known[place], place = known[place - 1], place - 1
            known[place], count = earlier[Trait.INTERVAL.value], count + 1
    traits[Trait.INTERVAL_KNOWN.value], traits[Trait.INTERVAL.value] = 1, interval
    if count:
        traits[Trait.INTERVAL_TO_MEDIAN.value] = 3 * (
            interval - (known[count // 2] + known[(count - 1) // 2]) / 2
        )
    previous = history[newest % HISTORY_BEATS]
    if previous[Trait.INTERVAL_KNOWN.value]:
        traits[Trait.INTERVAL_TO_PREVIOUS.value] = 3 * (interval - previous[Trait.INTERVAL.value])


@njit(cache=True)
def _extent(tracker: np.void, wave: int, start: int, step: int, limit: int) -> float:
    """How many samples a wave lasts from `start` in one direction, counting each by its probability."""
    extent = 0.0
    for distance in range(limit):
        share = 1 / (1 + math.exp(-_wave_logit(tracker, wave, start + step * distance)))
        extent += share
        if share < 0.05:
            break
    return extent


@njit(cache=True)
def _measure_qrs(tracker: np.void, sample: int) -> tuple[float, float]:
    """The onset and width, in samples, of the QRS about a sample."""
    before = _extent(tracker, Frame.IN_QRS.value, sample - 1, -1, QRS_REACH_SAMPLES)
    return sample - before, before + _extent(tracker, Frame.IN_QRS.value, sample, 1, QRS_REACH_SAMPLES - 4)


@njit(cache=True)
def _measure_p_wave(tracker: np.void, qrs_onset: int) -> tuple[float, float]:
    """The onset of the P wave before a QRS, or NaN, and the probability that there is one."""
    wave, peak, peak_logit = Frame.IN_P_WAVE.value, 0, -99.0
    earliest = max(qrs_onset - P_REACH_SAMPLES, int(tracker["last_position"]) + QRS_REACH_SAMPLES)
    for sample in range(qrs_onset, earliest, -1):
        logit = _wave_logit(tracker, wave, sample)
        if logit > peak_logit:
            peak, peak_logit = sample, logit
        elif logit < -2 and peak_logit > 0:
            break
    probability = 1 / (1 + math.exp(-peak_logit))
    if peak_logit < 0:
        return math.nan, probability
    return peak + 1 - _extent(tracker, wave, peak, -1, QRS_REACH_SAMPLES) / probability, probability
