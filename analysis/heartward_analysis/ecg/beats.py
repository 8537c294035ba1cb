"""Pick beats from the wave network's frames, measure them, and gather what the beat network needs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.ecg.compiled import helper, inlined, kernel
from heartward_analysis.ecg.conditioning import GAIN_SECONDS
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
    TYPICAL_INTERVAL_S,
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
# After a longer interval than this, a beat needs the higher logit: one invented beat would hide a standstill.
LONGEST_INTERVAL_S = 3.0
LONE_QRS_LOGIT = 1.5
# From lowest to highest sample within this reach, a QRS spans more than an amplifier's own noise.
MIN_QRS_UV = 30.0
PEAK_REACH_SAMPLES = 10
# In a standstill the gain rises until P waves look like beats, and a lone escape beat does not bring it down.
# P waves have no steep flank, and are under this share of the last beats' span. Where no beat was taller
# than a P wave either, the network must be very sure.
P_WAVE_SHARE, P_WAVE_UV, SMALL_QRS_LOGIT = 0.3, 250.0, 7.0
BLUNT_STEP_SHARE = 0.36
# The baseline's own ripples may be steep, so whatever is small needs this logit. Small is under these
# microvolts in a standstill, under the P waves' share once a beat is overdue, and under this share always.
RIPPLE_LOGIT, RIPPLE_UV, RIPPLE_SHARE = 4.0, 60.0, 0.12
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
# The long-term interval follows about this many beats.
LONG_TERM_BEATS = 300
# The least spread of intervals, as a share: about what timing a beat can resolve.
MIN_SPREAD = 0.02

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
        ("long_term_interval", "f8"),
        ("log_span_uv", "f8"),
        ("last_missing", "i8"),
        ("gain_high_until", "i8"),
        ("p_run", "i8"),
        ("p_waves", "i8"),
        ("last_p_wave", "i8"),
        ("row", "f8", BEAT_COLUMNS),
        ("signal", "f4", RING_SAMPLES),
        ("frames", "f4", (RING_FRAMES, Frame.WIDTH)),
        ("history", "f4", (HISTORY_BEATS, TRAITS)),
        ("pair", "f4", (2, SHAPE_SAMPLES)),
        ("sorted", "f4", MEDIAN_BEATS),
    ],
    align=True,
)
FAMILY_ROW = np.dtype((FAMILY, FAMILIES))


@kernel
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
    count: Any = np.int64(0)  # A plain 0 would have each callee compiled twice.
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
                    _describe_interval(tracker, float(frame * FRAME_SAMPLES), traits)
                    count = _complete(tracker, traits, beats_out, count)
            for output in range(len(logits)):
                told[output] = logits[output]
            told[NEWEST_BEAT_S] = tracker["row"][Beat.FOUND_S.value] if tracker["beats"] else -math.inf
            tracker["seconds"] += 1
        ends[stream] = count


@helper
def _store(tracker: np.void, block: Floats, frames: Floats, index: int, first: int) -> float:
    """Keep a second's samples and frames, and give the missing share of the frames' second."""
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


@helper
def _wave_logit(tracker: np.void, wave: int, sample: int) -> float:
    return float(tracker["frames"][sample // FRAME_SAMPLES % RING_FRAMES, wave + sample % FRAME_SAMPLES])


@helper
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


@helper
def _beat_position(tracker: np.void, frame: int) -> float:
    """The sample at which the frame has a beat, or -1."""
    frames = tracker["frames"]
    logit = frames[frame % RING_FRAMES, Frame.QRS.value]
    lone = (
        frame * FRAME_SAMPLES - max(tracker["last_position"], tracker["last_missing"])
        > LONGEST_INTERVAL_S * RATE_HZ
    )
    if lone:
        tracker["gain_high_until"] = frame + GAIN_SECONDS * FRAME_RATE_HZ
    if not logit > (LONE_QRS_LOGIT if lone else QRS_LOGIT):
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
    spaced = position - tracker["last_position"] > REFRACTORY_FRAMES * FRAME_SAMPLES or tracker["beats"] == 0
    span_uv, step_uv = _span_and_step(tracker["signal"], int(position))
    if not spaced or span_uv < MIN_QRS_UV:
        return -1.0
    beats_uv = math.exp(tracker["log_span_uv"])
    gain_high = frame < tracker["gain_high_until"]
    dwarfed = gain_high and span_uv < P_WAVE_SHARE * beats_uv
    doubtful = max(span_uv, beats_uv) < P_WAVE_UV and logit < SMALL_QRS_LOGIT
    if step_uv < BLUNT_STEP_SHARE * span_uv and (dwarfed or doubtful):
        return -1.0
    overdue = position - tracker["last_position"] > MAX_WAIT_S * RATE_HZ
    ripple = span_uv < (P_WAVE_SHARE if overdue else RIPPLE_SHARE) * beats_uv or (
        gain_high and span_uv < RIPPLE_UV
    )
    if (dwarfed or ripple) and logit < RIPPLE_LOGIT:
        return -1.0
    tracker["log_span_uv"] += math.log(span_uv / beats_uv) / min(tracker["beats"] + 1, MEDIAN_BEATS)
    return position


@helper
def _span_and_step(signal: Floats, sample: int) -> tuple[float, float]:
    """The signal's height about a sample and its steepest step there; nothing at the edge of a gap."""
    low = high = signal[sample % RING_SAMPLES]
    step = 0.0
    for other in range(sample - PEAK_REACH_SAMPLES, sample + PEAK_REACH_SAMPLES + 1):
        value = signal[other % RING_SAMPLES]
        change = abs(value - signal[(other - 1) % RING_SAMPLES])
        if not math.isnan(change):
            low, high, step = min(low, value), max(high, value), max(step, change)
        elif abs(other - sample) <= GAP_MARGIN_SAMPLES:
            return 0.0, 0.0
    return float(high - low), step


@inlined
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
    family = join_family(families, family, shape, traits, width)
    usual = usual_family(families)
    # The beat before leaves with its own shapes, and with this beat's traits as the last of its history.
    _, pairs, _ = beats_out
    compare_with_usual(families[usual], shape, traits, width, pairs[count + 1])
    spare = count + 1
    if tracker["waiting"]:
        count = _complete(tracker, traits, beats_out, count)
    for side in range(2):
        _copy(pairs[spare, side], tracker["pair"][side])
    _copy(traits, tracker["history"][tracker["beats"] % HISTORY_BEATS])
    row = tracker["row"]
    row[Beat.TIME_S.value] = max(position / RATE_HZ - RESAMPLER_LAG_S, 0.0)
    row[Beat.FOUND_S.value] = max((position - shift) / RATE_HZ - RESAMPLER_LAG_S, 0.0)
    row[Beat.QRS.value] = outputs[Frame.QRS.value]
    row[Beat.PR_INTERVAL_MS.value] = (onset - p_onset) * 1000 / RATE_HZ
    row[Beat.QRS_WIDTH_MS.value] = width * 1000 / RATE_HZ
    row[Beat.P_WAVES.value] = tracker["p_waves"]
    row[Beat.FAMILY.value], row[Beat.USUAL_FAMILY.value] = family, usual
    tracker["beats"] += 1
    tracker["waiting"], tracker["last_position"], tracker["p_waves"] = 1, position, 0
    return count


@helper
def _complete(
    tracker: np.void, following: Floats, beats_out: tuple[Times, Floats, Floats], count: int
) -> int:
    rows, pairs, histories = beats_out
    for column in range(BEAT_COLUMNS):
        rows[count, column] = tracker["row"][column]
    rows[count, Beat.SECOND.value] = tracker["seconds"]
    for side in range(2):
        _copy(tracker["pair"][side], pairs[count, side])
    for age in range(HISTORY_BEATS - 1):
        _copy(tracker["history"][(tracker["beats"] + 1 + age) % HISTORY_BEATS], histories[count, age])
    _copy(following, histories[count, HISTORY_BEATS - 1])
    tracker["waiting"] = 0
    return count + 1


@helper
def _copy(source: Floats, target: Floats) -> None:
    """Numba's own slice assignment takes seconds to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@helper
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


@helper
def _describe_interval(tracker: np.void, position: float, traits: Floats) -> None:
    """Clear the traits, then fill in those of the interval that ends here, unless a gap may hide a beat."""
    for trait in range(TRAITS):
        traits[trait] = 0
    if tracker["beats"] == 0 or tracker["last_missing"] > tracker["last_position"]:
        return
    history, newest = tracker["history"], tracker["beats"] - 1
    interval = math.log(
        min((position - tracker["last_position"]) / RATE_HZ, LONGEST_INTERVAL_S) / TYPICAL_INTERVAL_S
    )
    known, count = tracker["sorted"], 0
    for age in range(MEDIAN_BEATS):
        earlier = history[(newest - age) % HISTORY_BEATS]
        if earlier[Trait.INTERVAL_KNOWN.value]:
            place = count
            while place and known[place - 1] > earlier[Trait.INTERVAL.value]:
                known[place], place = known[place - 1], place - 1
            known[place], count = earlier[Trait.INTERVAL.value], count + 1
    traits[Trait.INTERVAL_KNOWN.value], traits[Trait.INTERVAL.value] = 1, interval
    tracker["long_term_interval"] += (interval - tracker["long_term_interval"]) / min(
        tracker["beats"], LONG_TERM_BEATS
    )
    traits[Trait.INTERVAL_TO_LONG_TERM.value] = 3 * (interval - tracker["long_term_interval"])
    if count:
        excess = interval - (known[count // 2] + known[(count - 1) // 2]) / 2
        spread = known[3 * count // 4] - known[count // 4] + MIN_SPREAD
        traits[Trait.INTERVAL_TO_MEDIAN.value] = 3 * excess
        traits[Trait.INTERVAL_SURPRISE.value] = math.asinh(excess / spread) / 2
    previous = history[newest % HISTORY_BEATS]
    if previous[Trait.INTERVAL_KNOWN.value]:
        traits[Trait.INTERVAL_TO_PREVIOUS.value] = 3 * (interval - previous[Trait.INTERVAL.value])


@helper
def _extent(tracker: np.void, wave: int, start: int, stop: int) -> float:
    """How many samples a wave lasts from `start` towards `stop`, counting each by its probability."""
    extent = 0.0
    for sample in range(start, stop, 1 if stop > start else -1):
        share = 1 / (1 + math.exp(-_wave_logit(tracker, wave, sample)))
        extent += share
        if share < 0.05:
            break
    return extent


@helper
def _measure_qrs(tracker: np.void, sample: int) -> tuple[float, float]:
    """The onset and width, in samples, of the QRS about a sample."""
    before = _extent(tracker, Frame.IN_QRS.value, sample - 1, sample - 1 - QRS_REACH_SAMPLES)
    return sample - before, before + _extent(
        tracker, Frame.IN_QRS.value, sample, sample + QRS_REACH_SAMPLES - 4
    )


@helper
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
    return peak + 1 - _extent(tracker, wave, peak, peak - QRS_REACH_SAMPLES) / probability, probability
