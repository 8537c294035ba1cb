"""Make runs of fast beats from single ones, which the databases have from many more patients."""

from dataclasses import replace

import numpy as np

from heartward_analysis.ecg.layout import Second, Times
from heartward_training.ecg.strips import CONDUCTED, STRIP_RATE_HZ, TICKS_PER_S, UNKNOWN, VT_BEATS, Strip

# How many runs a record gets from each class of beat. Conducted runs teach that fast is not ventricular.
RUNS = {"V": 16, "S": 4, "N": 4}
RUN_BEATS = (2, 12)
INTERVAL_S = (0.29, 0.58)
# A repeated beat keeps its own pace from this long before its peak to as long after.
QRS_HALF_S = 0.11
# Its T wave, which ends about here, is squeezed into the rest of the interval.
T_END_S = 0.42


def with_runs(strip: Strip, rng: np.random.Generator) -> Strip:
    """A copy of a Holter strip in which some beats are repeated quickly before themselves."""
    times_s, classes = strip.beat_times_s, strip.beat_classes
    spaced = (np.diff(times_s, append=0) > T_END_S + 0.1) & (times_s > 1)
    chosen = [
        rng.permutation(np.flatnonzero(spaced & (classes == label)))[:count] for label, count in RUNS.items()
    ]
    leads, sources_s, beats_s, beat_classes, runs_s = [], [], [], [], []
    done, done_beats, added_s = 0, 0, 0.0
    for beat in np.sort(np.concatenate(chosen)):
        start = round((float(times_s[beat]) - QRS_HALF_S) * STRIP_RATE_HZ)
        leads.append(strip.leads[:, done:start])
        sources_s.append(np.arange(done, start) / STRIP_RATE_HZ)
        beats_s += list(times_s[done_beats:beat] + added_s)
        beat_classes += list(classes[done_beats:beat])
        count, interval_s, first_s = (
            rng.integers(*RUN_BEATS),
            rng.uniform(*INTERVAL_S),
            times_s[beat] + added_s,
        )
        for _ in range(count):
            cycle = _cycle(strip, start, interval_s * rng.uniform(0.93, 1.07)) * rng.uniform(0.85, 1.15)
            leads.append((strip.leads[:, start, None] + cycle).astype(np.float16))
            sources_s.append(np.full(cycle.shape[1], times_s[beat]))
            beats_s.append(times_s[beat] + added_s)
            # Whether a hurried normal beat is supraventricular depends on the rhythm around it.
            beat_classes.append(CONDUCTED if classes[beat] == "N" else classes[beat])
            added_s += cycle.shape[1] / STRIP_RATE_HZ
        runs_s.append((first_s, times_s[beat] + added_s, count + 1, classes[beat]))
        done, done_beats = start, beat
    joined = np.concatenate([*leads, strip.leads[:, done:]], axis=1)
    source_s = np.concatenate([*sources_s, np.arange(done, strip.leads.shape[1]) / STRIP_RATE_HZ])
    ticks = (source_s[:: STRIP_RATE_HZ // TICKS_PER_S] * TICKS_PER_S).astype(int)
    rhythm = strip.rhythm[:, ticks]
    for first_s, last_s, count, label in runs_s:
        if label == "V":
            span = slice(int(first_s * TICKS_PER_S), int(last_s * TICKS_PER_S) + 1)
            rhythm[Second.VENTRICULAR_RHYTHM, span] = 1 if count >= VT_BEATS else UNKNOWN
    return replace(
        strip,
        leads=joined,
        rhythm=rhythm,
        beats_known=strip.beats_known[ticks],
        beat_times_s=np.r_[beats_s, times_s[done_beats:] + added_s],
        beat_classes=np.array([*beat_classes, *classes[done_beats:]]),
    )


def _cycle(strip: Strip, start: int, interval_s: float) -> Times:
    """One repeat, as `[lead, sample]`, tilted to start and end at zero."""
    times_s = np.arange(round(interval_s * STRIP_RATE_HZ)) / STRIP_RATE_HZ
    source_s = np.interp(times_s, (0, 2 * QRS_HALF_S, interval_s), (0, 2 * QRS_HALF_S, QRS_HALF_S + T_END_S))
    cycle = strip.leads.take(start + np.round(source_s * STRIP_RATE_HZ).astype(int), 1, mode="clip").astype(
        float
    )
    tilted: Times = cycle - np.linspace(cycle[:, 0], cycle[:, -1], len(times_s), axis=1)
    return tilted
