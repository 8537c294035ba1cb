"""Streaming analysis of one ECG lead: beats, rhythms, intervals, signal quality and alerts."""

from heartward_analysis.ecg.analyser import EcgAnalyser
from heartward_analysis.ecg.recording import analyse_ecg
from heartward_analysis.ecg.results import (
    EcgAlert,
    EcgError,
    EcgLimits,
    EcgResult,
    EcgSummary,
    EcgUpdate,
    Episode,
    SignalQuality,
    Variability,
)

__all__ = [
    "EcgAlert",
    "EcgAnalyser",
    "EcgError",
    "EcgLimits",
    "EcgResult",
    "EcgSummary",
    "EcgUpdate",
    "Episode",
    "SignalQuality",
    "Variability",
    "analyse_ecg",
]
