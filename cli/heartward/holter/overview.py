"""A report's first page: the figures, the burdens, and the heart rate with each episode under it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heartward.holter.page import INK, LEFT_MM, MUTED, PRIORITY_COLOURS, RIGHT_MM, RULE, Page
from heartward.holter.study import BURDEN_HEADINGS, Study, clock, name_of, span
from heartward_analysis.ecg.results import EcgResult
from heartward_shared.alerts import AlertKind

NOTICE = (
    "Made by research software, not a medical device, and not reviewed by a clinician. "
    "One lead is analysed, and it is not watched for ST or QT changes."
)
# An interval across one of these is not known to lie between two beats.
_UNCOUNTED = {AlertKind.LEAD_OFF, AlertKind.POOR_SIGNAL, AlertKind.VENTRICULAR_FIBRILLATION}
_ROUND_TIMES_S = (2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800)
_MAX_POINTS, _MAX_TIME_LABELS = 1500, 13
# A rate over less time than this follows single beats.
_SHORTEST_MEAN_S = 5
_PLOT_LEFT_MM, _PLOT_END_MM, _ROW_MM, _LANE_MM = 52, 188, 4.4, 3.2
_TREND_COLOUR = "#1f5fa8"


@dataclass(frozen=True, slots=True)
class Trend:
    """The mean heart rate in each `step_s` from the start, or NaN where no interval was counted."""

    step_s: int
    rates_bpm: NDArray[np.float64]

    @property
    def times_s(self) -> NDArray[np.float64]:
        """The middle of each step."""
        return (np.arange(len(self.rates_bpm)) + 0.5) * self.step_s

    def extremes(self) -> dict[str, tuple[float, float]]:
        """The time and rate of the lowest and the highest step."""
        if np.isnan(self.rates_bpm).all():
            return {}
        places = {"Lowest": np.nanargmin(self.rates_bpm), "Highest": np.nanargmax(self.rates_bpm)}
        return {name: (float(self.times_s[at]), float(self.rates_bpm[at])) for name, at in places.items()}


def trend_of(result: EcgResult) -> Trend:
    """Average the intervals between beats on usable signal."""
    step_s = _round_time_s(max(result.duration_s / _MAX_POINTS, _SHORTEST_MEAN_S))
    starts_s, ends_s = result.beat_times_s[:-1], result.beat_times_s[1:]
    counted = np.ones(len(starts_s), bool)
    for episode in result.episodes:
        if episode.kind in _UNCOUNTED:
            counted[np.searchsorted(ends_s, episode.start_s) : np.searchsorted(starts_s, episode.end_s)] = (
                False
            )
    # A last, shorter step joins the one before it.
    length = max(1, int(result.duration_s // step_s))
    steps = np.minimum((starts_s + ends_s)[counted] / 2 // step_s, length - 1).astype(np.int64).clip(0)
    seconds = np.bincount(steps, (ends_s - starts_s)[counted], length)
    return Trend(step_s, 60 * np.bincount(steps, minlength=length) / np.where(seconds > 0, seconds, np.nan))


def draw_overview(page: Page, study: Study, trend: Trend) -> None:
    """Draw the page."""
    page.text(LEFT_MM, 19, "Holter report", 19, weight="bold")
    page.text(LEFT_MM, 26, study.description(), 10, MUTED)
    bottom = max(_figures(page, study, trend), _burdens(page, study))
    lanes_top = _PLOT_END_MM - _LANE_MM * len(study.burdens())
    _trend(page, study, trend, bottom + 12, lanes_top - 2)
    _lanes(page, study, lanes_top)
    page.text(LEFT_MM, 199, NOTICE, 7.5, MUTED)


def _heading(page: Page, left: float, right: float, title: str) -> float:
    page.text(left, 37, title, 10, weight="bold")
    page.curve([left, right], [38.8, 38.8], RULE, 0.8)
    return 43.5


def _figures(page: Page, study: Study, trend: Trend) -> float:
    mean, *others = study.measurements()
    extremes = [
        (f"{name} heart rate", f"{bpm:.0f}/min at {clock(at)}")
        for name, (at, bpm) in trend.extremes().items()
    ]
    beats = [(f"{name.capitalize()} beats", f"{count:,}") for name, count in study.beat_counts()]
    rows = [mean, *extremes, *others, *beats]
    top = _heading(page, LEFT_MM, 112, "Measurements")
    for index, (name, value) in enumerate(rows):
        page.text(LEFT_MM, top + index * _ROW_MM, name, 8.5, MUTED)
        page.text(112, top + index * _ROW_MM, value, 8.5, ha="right")
    return top + (len(rows) - 1) * _ROW_MM


def _burdens(page: Page, study: Study) -> float:
    left, places = 124, np.linspace(192, RIGHT_MM, len(BURDEN_HEADINGS))
    y = _heading(page, left, RIGHT_MM, "Episodes")
    if not study.burdens():
        page.text(left, y, "None found", 8.5, MUTED)
        return y
    for x, heading in zip(places, BURDEN_HEADINGS, strict=True):
        page.text(x, 37, heading, 8.5, MUTED, ha="right")
    for kind, cells in study.burdens():
        page.text(left, y, name_of(kind), 8.5, PRIORITY_COLOURS[kind.priority])
        for x, cell in zip(places, cells, strict=True):
            page.text(x, y, cell, 8.5, ha="right")
        y += _ROW_MM
    return y - _ROW_MM


def _across(study: Study, time_s: float | NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.interp(time_s, [0, study.result.duration_s], [_PLOT_LEFT_MM, RIGHT_MM]))


def _round_time_s(at_least_s: float) -> int:
    return next(time_s for time_s in _ROUND_TIMES_S if time_s >= at_least_s)


def _trend(page: Page, study: Study, trend: Trend, top: float, bottom: float) -> None:
    page.text(LEFT_MM, top - 2, "Heart rate", 10, weight="bold")
    page.text(LEFT_MM, top + 2.5, "Beats a minute,", 7.5, MUTED)
    page.text(
        LEFT_MM, top + 6, f"over {span(trend.step_s).replace('.0', '').removesuffix(' 0 s')}", 7.5, MUTED
    )
    highest = max([120, *(bpm for _, bpm in trend.extremes().values())])
    step_bpm = 20 if highest <= 160 else 40
    levels = np.arange(math.ceil(highest / step_bpm) + 1) * step_bpm
    heights = np.linspace(bottom, top - 4, len(levels))
    duration_s = study.result.duration_s
    ticks_s = np.arange(0, duration_s + 1e-6, _round_time_s(duration_s / (_MAX_TIME_LABELS - 1)))
    page.grid([], heights, (_PLOT_LEFT_MM, 0, RIGHT_MM, 0), RULE, 0.4)
    page.grid(_across(study, ticks_s), [], (0, top - 4, 0, _PLOT_END_MM), RULE, 0.4)
    for level, y in zip(levels, heights, strict=True):
        page.text(_PLOT_LEFT_MM - 1.5, y, str(level), 7, MUTED, ha="right", va="center")
    for time_s in ticks_s:
        page.text(float(_across(study, time_s)), _PLOT_END_MM + 4, clock(time_s), 7, MUTED, ha="center")
    y = np.interp(trend.rates_bpm, levels, heights)
    page.curve(_across(study, trend.times_s), y, _TREND_COLOUR, 0.8, marker=".", markersize=1)


def _lanes(page: Page, study: Study, top: float) -> None:
    for index, (kind, episodes) in enumerate(study.episodes_by_kind().items()):
        y = top + index * _LANE_MM
        page.text(_PLOT_LEFT_MM - 1.5, y + 2.3, name_of(kind), 7, INK, ha="right")
        edges = (_across(study, np.array([episode.start_s, episode.end_s])) for episode in episodes)
        boxes = [(left, y + 0.4, max(right, left + 0.3), y + _LANE_MM - 0.4) for left, right in edges]
        page.bars(boxes, PRIORITY_COLOURS[kind.priority])
