"""One analysed recording, and the figures that the summary and the report share."""

from collections import defaultdict
from dataclasses import dataclass

from heartward_analysis.ecg.results import EcgResult, Episode
from heartward_shared.alerts import AlertKind, Priority
from heartward_shared.formats import Recording

UNKNOWN = "unknown"
_NAMES = {
    AlertKind.HIGH_GRADE_AV_BLOCK: "High-grade AV block",
    AlertKind.FIRST_DEGREE_AV_BLOCK: "First-degree AV block",
    AlertKind.FREQUENT_PVCS: "Frequent PVCs",
}
_BEAT_CLASSES = {
    "N": "normal",
    "S": "supraventricular",
    "V": "ventricular",
    "F": "fusion",
    "Q": "paced or other",
}


@dataclass(frozen=True, slots=True)
class Study:
    """A file, named as the user gave it, with what was found in it."""

    file: str
    recording: Recording
    result: EcgResult

    def description(self) -> str:
        """The lead, its rate, its length and its start."""
        recording, start = self.recording, self.recording.start_at
        began = f", {start:%Y-%m-%d %H:%M:%S %Z}".rstrip() if start else ""
        shape = f"Lead {recording.lead}, {recording.sample_rate_hz:g} Hz, {span(recording.duration_s)}"
        return f"{shape}. Times count from its start{began}."

    def measurements(self) -> list[tuple[str, str]]:
        """The main figures, each with its name."""
        result, spread = self.result, self.result.variability
        return [
            ("Mean heart rate", _figure(result.mean_heart_rate_bpm, "/min")),
            ("PR interval", _figure(result.pr_interval_ms, " ms")),
            ("QRS width", _figure(result.qrs_width_ms, " ms")),
            (
                "Variability",
                f"SDNN {spread.sdnn_ms:.0f} ms, RMSSD {spread.rmssd_ms:.0f} ms" if spread else UNKNOWN,
            ),
            ("AF burden", percent(result.af_burden)),
            ("PVC burden", percent(result.pvc_burden)),
            ("Clean signal", percent(result.clean_share)),
        ]

    def beat_counts(self) -> list[tuple[str, int]]:
        """How many beats there are of each class."""
        return [(name, self.result.beat_labels.count(label)) for label, name in _BEAT_CLASSES.items()]

    def episodes_by_kind(self) -> dict[AlertKind, list[Episode]]:
        """The episodes, with the most urgent kind first."""
        grouped = defaultdict(list)
        for episode in self.result.episodes:
            grouped[episode.kind].append(episode)
        return {kind: grouped[kind] for kind in AlertKind if kind in grouped}

    def burdens(self) -> list[tuple[AlertKind, tuple[str, ...]]]:
        """For each kind: the episodes' number, total time and share of the recording, and the longest."""
        rows: list[tuple[AlertKind, tuple[str, ...]]] = []
        for kind, episodes in self.episodes_by_kind().items():
            longest, total_s = max(episodes, key=length_s), sum(map(length_s, episodes))
            share = percent(total_s / self.result.duration_s)
            rows.append(
                (
                    kind,
                    (
                        f"{len(episodes):,}",
                        span(total_s),
                        share,
                        span(length_s(longest)),
                        clock(longest.start_s),
                    ),
                )
            )
        return rows


BURDEN_HEADINGS = ("Number", "In all", "Share", "Longest", "At")


def urgency(kind: AlertKind) -> int:
    """Sorts the most urgent first."""
    return list(Priority).index(kind.priority)


def length_s(episode: Episode) -> float:
    """How long an episode lasted."""
    return episode.end_s - episode.start_s


def name_of(kind: AlertKind) -> str:
    """A kind as a clinician writes it."""
    return _NAMES.get(kind) or kind.replace("_", " ").capitalize()


def clock(time_s: float) -> str:
    """A time from the start, as `1:02:03`."""
    minutes, seconds = divmod(int(time_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def span(duration_s: float) -> str:
    """A duration in its two largest units."""
    if duration_s < 59.95:
        return f"{duration_s:.1f} s"
    minutes, seconds = divmod(round(duration_s), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def percent(share: float | None) -> str:
    """A share, never rounded to nothing."""
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _figure(value: float | None, unit: str) -> str:
    return UNKNOWN if value is None else f"{value:.0f}{unit}"
