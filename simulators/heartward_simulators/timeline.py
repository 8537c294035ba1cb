"""A scenario's episodes laid over its baseline, with each sign's effect on the others."""

import numpy as np
from msgspec.structs import asdict
from numpy.typing import ArrayLike, NDArray

from heartward_simulators.scenario import MAX_SECONDS, Condition, Episode, Rhythm, Scenario

Floats = NDArray[np.float64]

RHYTHM_CODES = {rhythm: code for code, rhythm in enumerate(Rhythm)}

_HEALTHY = Condition(
    rhythm=Rhythm.SINUS,
    heart_rate_bpm=72,
    pvc_percent=0,
    pac_percent=0,
    pr_interval_ms=160,
    spo2_percent=97,
    systolic_mmhg=114,
    diastolic_mmhg=72,
    temperature_c=36.8,
    motion=False,
    lead_off=False,
)
_SWITCHES = ("rhythm", "motion", "lead_off")
# Typical ventricular rates, for a condition that names a rhythm and no rate.
_USUAL_RATE_BPM = {
    Rhythm.ATRIAL_FIBRILLATION: 96.0,
    Rhythm.COMPLETE_HEART_BLOCK: 36.0,
    Rhythm.VENTRICULAR_TACHYCARDIA: 170.0,
}
# Fever adds about eight beats a minute per degree, and hypoxia about one per point under 92%.
_FEVER_FROM_C, _BPM_PER_C = 37.0, 8.0
_HYPOXIA_BELOW_PERCENT, _BPM_PER_PERCENT = 92.0, 1.0
# A ventricle that races without its atria fills badly.
_PRESSURE_SHARE_IN_VT = 0.82
_RAMP_STEPS = 32


class Timeline:
    """Each field of `Condition` as a step function of time, which may be read at any time in any order."""

    def __init__(self, scenario: Scenario) -> None:
        self._period_s = scenario.repeat_every_s
        edges = np.concatenate([[0.0], *map(_edges_s, scenario.episodes)])
        end_s = self._period_s or 100.0 * MAX_SECONDS
        self._edges_s = np.append(np.unique(edges[edges < end_s]), end_s)
        self._fields = _overlay(scenario, (self._edges_s[:-1] + self._edges_s[1:]) / 2)
        beats_per_step = np.diff(self._edges_s) * self._fields["heart_rate_bpm"] / 60
        self._edge_beats = np.append(0.0, np.cumsum(beats_per_step))

    def at(self, field: str, times_s: ArrayLike) -> Floats:
        """A field's values. A rhythm is its entry in `RHYTHM_CODES`, and a switch is 0 or 1."""
        within_s = np.mod(times_s, self._period_s) if self._period_s else np.asarray(times_s)
        return self._fields[field][np.searchsorted(self._edges_s[1:-1], within_s, "right")]

    def beats_by(self, times_s: ArrayLike) -> Floats:
        """How many beats, with the fraction, a perfectly even heart would have made."""
        return self._follow(times_s, self._edges_s, self._edge_beats)

    def time_of(self, beats: ArrayLike) -> Floats:
        """The inverse of `beats_by`."""
        return self._follow(beats, self._edge_beats, self._edges_s)

    def _follow(self, values: ArrayLike, xs: Floats, ys: Floats) -> Floats:
        values = np.asarray(values, np.float64)
        if self._period_s:
            cycles, within = np.divmod(values, xs[-1])
            return np.asarray(cycles * ys[-1] + np.interp(within, xs, ys))
        return np.asarray(np.interp(values, xs, ys) + np.minimum(values, 0) * ys[1] / xs[1])


def _edges_s(episode: Episode) -> Floats:
    ramp_s = np.linspace(0, episode.ramp_s, _RAMP_STEPS + 1)
    return np.concatenate([episode.start_s + ramp_s, episode.end_s + ramp_s])


def _stated(condition: Condition) -> dict[str, float]:
    values = asdict(condition)
    if condition.rhythm:
        values["rhythm"] = RHYTHM_CODES[condition.rhythm]
        values["heart_rate_bpm"] = condition.heart_rate_bpm or _USUAL_RATE_BPM.get(condition.rhythm)
    return {name: float(values[name]) for name in Condition.__struct_fields__ if values[name] is not None}


def _overlay(scenario: Scenario, times_s: Floats) -> dict[str, Floats]:
    baseline = _stated(_HEALTHY) | _stated(scenario.baseline)
    fields = {name: np.full(len(times_s), value) for name, value in baseline.items()}
    # How far each of these is the baseline's, and so free to answer to the other signs.
    free = {name: np.ones(len(times_s)) for name in ("heart_rate_bpm", "systolic_mmhg", "diastolic_mmhg")}
    for episode in scenario.episodes:
        span = slice(*np.searchsorted(times_s, [episode.start_s, episode.end_s + episode.ramp_s]))
        on = (times_s[span] < episode.end_s).astype(np.float64)
        glide = _glide(episode, times_s[span]) if episode.ramp_s else on
        for name, value in _stated(episode).items():
            sudden = name in _SWITCHES or (name == "heart_rate_bpm" and episode.rhythm in _USUAL_RATE_BPM)
            weight = on if sudden else glide
            fields[name][span] += weight * (value - fields[name][span])
            if name in free:
                free[name][span] *= 1 - weight

    strain_bpm = _strain_bpm(fields["temperature_c"], fields["spo2_percent"])
    strain_bpm -= _strain_bpm(baseline["temperature_c"], baseline["spo2_percent"])
    fields["heart_rate_bpm"] += free["heart_rate_bpm"] * np.maximum(strain_bpm, 0)
    in_vt = fields["rhythm"] == RHYTHM_CODES[Rhythm.VENTRICULAR_TACHYCARDIA]
    for name in ("systolic_mmhg", "diastolic_mmhg"):
        fields[name] *= 1 - in_vt * free[name] * (1 - _PRESSURE_SHARE_IN_VT)
    return fields


def _glide(episode: Episode, times_s: Floats) -> Floats:
    risen_s = np.minimum(times_s - episode.start_s, episode.ramp_s)
    return np.asarray((risen_s - np.maximum(times_s - episode.end_s, 0)) / episode.ramp_s)


def _strain_bpm(temperature_c: Floats | float, spo2_percent: Floats | float) -> Floats:
    fever_bpm = _BPM_PER_C * np.maximum(temperature_c - _FEVER_FROM_C, 0)
    return np.asarray(fever_bpm + _BPM_PER_PERCENT * np.maximum(_HYPOXIA_BELOW_PERCENT - spo2_percent, 0))
