"""Streaming analysis of one ECG lead: beats, rhythms, intervals, signal quality and alerts."""

from importlib import import_module
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from heartward_analysis.ecg.analyser import EcgAnalyser
    from heartward_analysis.ecg.recording import analyse_ecg
else:

    def __getattr__(name: str) -> object:
        """Import the analysis on first use: its compiler costs 80 MB where results are only read."""
        if (module := {"EcgAnalyser": "analyser", "analyse_ecg": "recording"}.get(name)) is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{module}"), name)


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
