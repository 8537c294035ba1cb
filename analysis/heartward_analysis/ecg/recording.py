"""Analyse a whole recording, through the same code as a live stream."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.ecg.analyser import DEFAULT_LIMITS, EcgAnalyser
from heartward_analysis.ecg.results import EcgAlert, EcgLimits, EcgResult, EcgUpdate
from heartward_analysis.findings import AlertRaised
from heartward_shared.alerts import AlertKind

Microvolts = NDArray[np.number] | Iterable[NDArray[np.number]]
# The most samples that are copied at once.
CHUNK_SAMPLES = 1 << 18
_KEY = "recording"


def analyse_ecg(
    microvolts: Microvolts,
    sample_rate_hz: float,
    *,
    models_dir: Path | None = None,
    limits: EcgLimits = DEFAULT_LIMITS,
    analyser: EcgAnalyser | None = None,
) -> EcgResult:
    """Find the beats, episodes and alerts of one lead. Memory grows only with what is found.

    Args:
        microvolts: An array, or consecutive chunks of one, with NaN for missing samples.
        sample_rate_hz: From 50 to 10,000.
        models_dir: A folder of models to use in place of the shipped ones.
        limits: The heart rate limits.
        analyser: An idle analyser to use, which saves loading the model for each of many recordings.
    """
    analyser = analyser or EcgAnalyser(models_dir)
    analyser.open(_KEY, sample_rate_hz, limits=limits, keep_all=True)
    updates: list[EcgUpdate] = []
    samples = 0
    try:
        for chunk in _chunks(microvolts):
            analyser.feed(_KEY, chunk)
            samples += len(chunk)
            updates += analyser.step().values()
        updates.append(analyser.finish(_KEY))
        summary = analyser.summary(_KEY)
    finally:
        analyser.close(_KEY)
    return EcgResult(
        duration_s=samples / sample_rate_hz,
        mean_heart_rate_bpm=summary.heart_rate_bpm,
        variability=summary.variability,
        pr_interval_ms=summary.pr_interval_ms,
        qrs_width_ms=summary.qrs_width_ms,
        af_burden=summary.af_burden,
        pvc_burden=summary.pvc_burden,
        clean_share=summary.clean_share,
        beat_times_s=np.concatenate([update.beat_times_s for update in updates]),
        beat_labels="".join(update.beat_labels for update in updates),
        episodes=sorted((one for update in updates for one in update.episodes), key=lambda one: one.start_s),
        alerts=whole_alerts(updates),
        model_versions=summary.model_versions,
    )


def whole_alerts(updates: Iterable[EcgUpdate]) -> list[EcgAlert]:
    """Join each alert's raising to its ending."""
    alerts: list[EcgAlert] = []
    open_at: dict[AlertKind, int] = {}
    for change in (change for update in updates for change in update.alerts):
        kind = change.kind
        if isinstance(change, AlertRaised):
            open_at[kind] = len(alerts)
            alerts.append(
                EcgAlert(
                    kind,
                    kind.priority,
                    change.onset_s,
                    change.raised_s,
                    None,
                    change.reason,
                    change.beat_times_s,
                )
            )
        else:
            alerts[open_at[kind]] = replace(alerts[open_at[kind]], ended_s=change.ended_s)
    return alerts


def _chunks(microvolts: Microvolts) -> Iterator[NDArray[np.number]]:
    whole = isinstance(microvolts, np.ndarray) or (
        isinstance(microvolts, list) and np.ndim(microvolts[:1]) == 1
    )
    for part in [microvolts] if whole else microvolts:
        samples = np.atleast_1d(np.asarray(part))
        for start in range(0, len(samples), CHUNK_SAMPLES):
            yield samples[start : start + CHUNK_SAMPLES]
