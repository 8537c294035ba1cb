"""Read a twelve-lead ECG with the trained ensemble."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from heartward_analysis.model_folder import ModelSource, load_model
from heartward_analysis.twelve_lead.beats import (
    HOP_SAMPLES,
    WINDOW_SAMPLES,
    Beats,
    UnreadableEcgError,
    find_beats,
)
from heartward_analysis.twelve_lead.classes import (
    MODEL_NAME,
    NORMAL,
    SAME_AS,
    SINUS_RHYTHM,
    SNOMED,
    SUPERCLASSES,
    finding_name,
)
from heartward_analysis.twelve_lead.explain import Explanation, Floats, explain, measure_effects
from heartward_analysis.twelve_lead.strips import Strip, strips
from heartward_shared.formats import Recording

BEAT_GRAPH = "beat"
WINDOW_GRAPH = "window"


@dataclass(frozen=True, slots=True)
class Finding:
    """An abnormality whose probability passed its threshold."""

    code: str
    name: str
    probability: float
    explanation: Explanation


@dataclass(frozen=True, slots=True)
class Reading:
    """Calibrated probabilities by class. The `unsupported` had too few examples to learn."""

    superclasses: dict[str, float]
    snomed: dict[str, float]
    unsupported: tuple[str, ...]
    findings: tuple[Finding, ...]
    model_version: str
    strip: Strip
    beats: Beats

    def summary(self) -> dict[str, Any]:
        """Give everything but the signal, ready for JSON."""
        return {
            "superclasses": self.superclasses,
            "snomed": self.snomed,
            "unsupported": list(self.unsupported),
            "findings": [asdict(each) | {"driven_by": str(each.explanation)} for each in self.findings],
            "start_s": self.strip.start_s,
            "flat_leads": list(self.strip.flat_leads),
            "model_version": self.model_version,
        }


def cut_windows(strip: Floats) -> Floats:
    """Cut leads by samples into windows by leads by samples."""
    windows = np.lib.stride_tricks.sliding_window_view(strip, WINDOW_SAMPLES, axis=1)[:, ::HOP_SAMPLES]
    return np.ascontiguousarray(windows.transpose(1, 0, 2))


class TwelveLeadReader:
    """Averages networks that read the typical beat with networks that read two-second windows."""

    def __init__(self, models: ModelSource = None) -> None:
        self._model = load_model(MODEL_NAME, models)
        settings = self._model.settings
        self.thresholds: dict[str, float] = {each["code"]: each["threshold"] for each in settings["classes"]}
        self._slope, self._offset = (
            np.array([each[name] for each in settings["classes"]], np.float32) for name in ("slope", "offset")
        )
        self._normal_beat = np.array(settings["normal_beat_uv"], np.float32) / np.float32(1000)
        self._normal_rhythm = np.array(settings["normal_rhythm"], np.float32)

    def read(self, strip: Strip) -> Reading:
        """Classify a strip and explain its findings, or raise `UnreadableEcgError`."""
        beats = find_beats(strip.resampled())
        probabilities, by_window = self._classify(beats)
        found = [
            (index, code)
            for index, (code, threshold) in enumerate(self.thresholds.items())
            if probabilities[code] >= threshold and code not in (NORMAL, SINUS_RHYTHM)
        ]
        findings = []
        if found:
            effects = measure_effects(beats, self._normal_beat, self._normal_rhythm, self._score_beats)
            for index, code in found:
                explanation = explain(effects[:, index], by_window[:, index], beats, strip.start_s)
                findings.append(
                    Finding(code, finding_name(code, probabilities[code]), probabilities[code], explanation)
                )
        snomed = {code: probabilities.get(SAME_AS.get(code, code)) for code in SNOMED}
        return Reading(
            superclasses={code: probabilities[code] for code in SUPERCLASSES},
            snomed={code: value for code, value in snomed.items() if value is not None},
            unsupported=tuple(code for code, value in snomed.items() if value is None),
            findings=tuple(findings),
            model_version=self._model.version,
            strip=strip,
            beats=beats,
        )

    def probabilities(self, beats: Beats) -> dict[str, float]:
        """Give each supported class's probability, without explaining any."""
        return self._classify(beats)[0]

    def _classify(self, beats: Beats) -> tuple[dict[str, float], Floats]:
        windows = cut_windows(beats.strip)
        by_window = self._score(WINDOW_GRAPH, windows, np.tile(beats.rhythm, (len(windows), 1)))
        by_beat = self._score_beats(beats.typical[None], beats.rhythm[None])[0]
        chances = expit((by_beat + by_window.mean(axis=0)) / 2)
        return {
            code: float(f"{chance:.5g}") for code, chance in zip(self.thresholds, chances, strict=True)
        }, by_window

    def _score_beats(self, typical: Floats, rhythm: Floats) -> Floats:
        return self._score(BEAT_GRAPH, typical, rhythm)

    def _score(self, graph: str, millivolts: Floats, rhythm: Floats) -> Floats:
        log_odds: Floats = self._model.run({"millivolts": millivolts, "rhythm": rhythm}, graph)[0]
        return log_odds * self._slope + self._offset


def first_readable(leads: Sequence[Recording]) -> Strip:
    """Find the first ten seconds of a recording that can be read, or raise `UnreadableEcgError`."""
    refusals = []
    for strip in strips(leads):
        try:
            find_beats(strip.resampled())
        except UnreadableEcgError as error:
            refusals.append(error)
        else:
            return strip
    raise refusals[0]
