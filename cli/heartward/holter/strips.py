"""Choosing a report's strips, cutting them from the recording, and drawing them on ECG paper."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heartward.holter.overview import Trend
from heartward.holter.page import INK, LEFT_MM, MUTED, PRIORITY_COLOURS, RIGHT_MM, Page
from heartward.holter.study import Study, clock, length_s, name_of, span
from heartward_analysis.ecg.results import EcgAlert, Episode
from heartward_shared.formats import Recording

STRIP_S = 10
MM_PER_S = 25
# Twenty-five pages of one finding. Beyond that the longest episodes stand for the rest.
MAX_STRIPS_OF_A_KIND = 100
STRIP_PITCH_MM = 46
_PAPER_MM = 35
_PULSE_MM = 15
# The standard gain, then the halves and quarters that ECG machines fall back on.
_MM_PER_MV = (10, 5, 2.5, 1)
# Shows the rhythm that an episode broke into.
_LEAD_IN_S = 2.5
_FINE, _BOLD = "#f9dedd", "#eeaaa8"


@dataclass(frozen=True, slots=True)
class Strip:
    """Ten seconds that show something."""

    start_s: float
    title: str
    episode: Episode | None = None
    alert: EcgAlert | None = None


def choose_strips(study: Study, trend: Trend) -> tuple[list[Strip], list[str]]:
    """Give the strips in time order, and a note for each kind that has too many to show."""
    last_start_s = max(study.result.duration_s - STRIP_S, 0)
    strips, notes = [Strip(0, "Start of the recording")], []
    if study.result.duration_s > 6 * STRIP_S:
        for name, (time_s, _) in trend.extremes().items():
            strips.append(Strip(min(max(time_s - STRIP_S / 2, 0), last_start_s), f"{name} heart rate"))
    else:
        strips += [
            Strip(start_s, "Continued") for start_s in range(STRIP_S, int(study.result.duration_s), STRIP_S)
        ]
    for kind, episodes in study.episodes_by_kind().items():
        alerts = [alert for alert in study.result.alerts if alert.kind is kind]
        if len(episodes) > MAX_STRIPS_OF_A_KIND:
            notes.append(
                f"{name_of(kind)}: the {MAX_STRIPS_OF_A_KIND} longest of {len(episodes):,} are shown"
            )
        for episode in sorted(episodes, key=length_s)[-MAX_STRIPS_OF_A_KIND:]:
            alert = next((alert for alert in alerts if _raised_by(alert, episode)), None)
            start_s = min(max(episode.start_s - _LEAD_IN_S, 0), last_start_s)
            strips.append(Strip(start_s, f"{name_of(kind)}, {span(length_s(episode))}", episode, alert))
    return sorted(strips, key=lambda strip: strip.start_s), notes


def _raised_by(alert: EcgAlert, episode: Episode) -> bool:
    return alert.onset_s <= episode.end_s and episode.start_s <= alert.raised_s


def cut_strips(recording: Recording, strips: list[Strip]) -> Iterator[tuple[Strip, NDArray[np.float64]]]:
    """Give each strip, in time order, with its microvolts, in one pass over the recording."""
    waiting, held, held_from = deque(strips), np.zeros(0), 0
    length = round(STRIP_S * recording.sample_rate_hz)
    for chunk in recording.microvolt_chunks():
        kept = held[-length:]
        held, held_from = np.concatenate([kept, chunk]), held_from + len(held) - len(kept)
        while waiting:
            first = round(waiting[0].start_s * recording.sample_rate_hz)
            if min(first + length, recording.sample_count) > held_from + len(held):
                break
            yield waiting.popleft(), held[first - held_from : first - held_from + length]
        if not waiting:
            return


def draw_strip(page: Page, top: float, study: Study, strip: Strip, microvolts: NDArray[np.float64]) -> None:
    """Draw the caption, the paper, a 1 mV pulse, the signal as recorded, and the beats' labels."""
    paper, left = top + 5.5, LEFT_MM + _PULSE_MM
    bottom, middle = paper + _PAPER_MM, paper + 4 + (_PAPER_MM - 4) / 2
    present = microvolts[np.isfinite(microvolts)] / 1000
    low, high = np.quantile(present, [0.001, 0.999]) if len(present) else (0, 0)
    gain = next((gain for gain in _MM_PER_MV if (high - low) * gain <= _PAPER_MM - 4), _MM_PER_MV[-1])

    colour = PRIORITY_COLOURS[strip.episode.kind.priority] if strip.episode else INK
    page.text(LEFT_MM, top + 4, clock(strip.episode.start_s if strip.episode else strip.start_s), 8.5)
    page.text(left + 2, top + 4, strip.title, 8.5, colour, weight="bold")
    if strip.alert:
        page.text(left + 77, top + 4, f"Alert, {strip.alert.priority}: {strip.alert.reason}", 8)
    page.text(
        RIGHT_MM,
        bottom + 3,
        f"From {clock(strip.start_s)}, {MM_PER_S} mm/s, {gain:g} mm/mV",
        6.5,
        MUTED,
        ha="right",
    )
    for step, line_colour, width in ((1, _FINE, 0.3), (5, _BOLD, 0.5)):
        xs, ys = np.arange(LEFT_MM, RIGHT_MM + 1, step), paper + np.arange(0, _PAPER_MM + 1, step)
        page.grid(xs, ys, (LEFT_MM, paper, RIGHT_MM, bottom), line_colour, width)
    if strip.episode:
        edges_s = np.clip(np.array([strip.episode.start_s, strip.episode.end_s]) - strip.start_s, 0, STRIP_S)
        page.bars(
            [(left + edges_s[0] * MM_PER_S, bottom, left + edges_s[1] * MM_PER_S, bottom + 0.7)], colour
        )

    page.curve(
        LEFT_MM + np.array([2, 5, 5, 10, 10, 13]), paper + 25 - gain * np.array([0, 0, 1, 1, 0, 0]), INK, 0.7
    )
    x = left + np.arange(len(microvolts)) * MM_PER_S / study.recording.sample_rate_hz
    page.curve(x, np.clip(middle - (microvolts / 1000 - (low + high) / 2) * gain, paper, bottom), INK, 0.6)
    if not len(present):
        page.text(left + STRIP_S * MM_PER_S / 2, middle, "No signal was recorded", 9, MUTED, ha="center")

    times_s, behind = study.result.beat_times_s, strip.alert.beat_times_s if strip.alert else ()
    for beat in range(*np.searchsorted(times_s, [strip.start_s, strip.start_s + STRIP_S])):
        marked = bool(np.isclose(behind, times_s[beat], rtol=0, atol=0.01).any())
        place, label = left + (times_s[beat] - strip.start_s) * MM_PER_S, study.result.beat_labels[beat]
        page.text(
            place,
            paper + 3.4,
            label,
            7.5,
            colour if marked else MUTED,
            ha="center",
            weight="bold" if marked else "normal",
        )
