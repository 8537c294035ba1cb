"""Draw a reading: the twelve leads, and what drove each finding."""

from io import BytesIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from heartward_analysis.twelve_lead.beats import BEAT_SAMPLES, BEFORE_QRS, LEADS, RATE_HZ
from heartward_analysis.twelve_lead.explain import WAVES_MS
from heartward_analysis.twelve_lead.reader import Finding, Reading

_LEAD_SPACING_MV = 2.0
# ECG paper's large squares.
_SQUARE_S, _SQUARE_MV = 0.2, 0.5
_WIDTH_IN, _STRIP_HEIGHT_IN, _FINDING_HEIGHT_IN = 13, 12, 1.5
_GRID, _HIGHLIGHT = "#f0c4c4", "#e8960c"


def draw(reading: Reading) -> bytes:
    """Give a PNG of the strip on ECG paper, then each finding's typical beats with its drivers shaded."""
    heights = [_STRIP_HEIGHT_IN, *[_FINDING_HEIGHT_IN] * len(reading.findings)]
    figure = Figure(figsize=(_WIDTH_IN, sum(heights)), layout="constrained")
    strip_axes, *finding_axes = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    _draw_strip(strip_axes, reading)
    for axes, finding in zip(finding_axes, reading.findings, strict=True):
        _draw_finding(axes, reading, finding)
    picture = BytesIO()
    figure.savefig(picture, format="png", metadata={"Software": None})
    return picture.getvalue()


def _draw_strip(axes: Axes, reading: Reading) -> None:
    strip = reading.strip
    times_s = strip.start_s + np.arange(strip.millivolts.shape[1]) / strip.sample_rate_hz
    levels_mv = -_LEAD_SPACING_MV * np.arange(len(LEADS))
    bottom, top = levels_mv[-1] - _LEAD_SPACING_MV, _LEAD_SPACING_MV
    axes.vlines(np.arange(times_s[0], times_s[-1], _SQUARE_S), bottom, top, _GRID, linewidth=0.5)
    axes.hlines(np.arange(bottom, top, _SQUARE_MV), times_s[0], times_s[-1], _GRID, linewidth=0.5)
    centred = strip.millivolts - np.nanmedian(strip.millivolts, axis=1, keepdims=True)
    axes.plot(times_s, centred.T + levels_mv, color="black", linewidth=0.7)
    for start_s, end_s in {moment for each in reading.findings for moment in each.explanation.moments_s}:
        axes.axvspan(start_s, end_s, color=_HIGHLIGHT, alpha=0.1, linewidth=0)
    axes.set_yticks(levels_mv, LEADS)
    axes.set(xlim=(times_s[0], times_s[-1]), ylim=(bottom, top))
    axes.set_xlabel(
        f"Seconds. A square is {_SQUARE_S} s by {_SQUARE_MV} mV. Shading marks what drove a finding."
    )


def _draw_finding(axes: Axes, reading: Reading, finding: Finding) -> None:
    beat_ms = BEAT_SAMPLES * 1000 / RATE_HZ
    qrs_ms = beat_ms * (np.arange(len(LEADS)) + BEFORE_QRS / BEAT_SAMPLES)
    around_ms = (np.arange(BEAT_SAMPLES) - BEFORE_QRS) * 1000 / RATE_HZ
    axes.plot(around_ms[:-2, None] + qrs_ms, reading.beats.typical.T[:-2], color="black", linewidth=0.9)
    drivers = finding.explanation.drivers
    for driver in drivers:
        start_ms, end_ms = qrs_ms[LEADS.index(driver.lead)] + np.array(WAVES_MS[driver.wave])
        strength = driver.log_odds / drivers[0].log_odds
        axes.axvspan(start_ms, end_ms, color=_HIGHLIGHT, alpha=0.6 * strength, linewidth=0)
    axes.set_xticks(qrs_ms, LEADS)
    axes.set(xlim=(0, beat_ms * len(LEADS)), ylabel="mV")
    axes.set_title(
        f"{finding.name}, {finding.probability:.0%}: {finding.explanation}", loc="left", fontsize=11
    )
