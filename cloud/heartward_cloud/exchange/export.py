"""Writing a patient's record, and the alerts marked false, into a folder."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from heartward_cloud.errors import InvalidError
from heartward_cloud.history import VITAL_KINDS, History
from heartward_cloud.services import Services
from heartward_cloud.store.alerts import Alert
from heartward_shared.clock import US_PER_S, to_datetime
from heartward_shared.formats.export import EcgSegment, write_csv, write_edf, write_wfdb
from heartward_shared.frames import kind_of

Format = Literal["edf", "wfdb", "csv"]

_HOUR_US = 3600 * US_PER_S
# What is held in memory at once.
WINDOW_US = _HOUR_US // 2
# Each keeps the temporary files of a 250 Hz patch under a gigabyte.
MAX_HOURS: dict[Format, int] = {"edf": 168, "wfdb": 168, "csv": 24}
# As in the 2015 PhysioNet challenge on false alarms: five minutes before, and half a minute after.
BEFORE_ALERT_US = 300 * US_PER_S
AFTER_ALERT_US = 30 * US_PER_S

_WRITERS = {"edf": write_edf, "wfdb": write_wfdb, "csv": write_csv}
_READING_FIELDS = (
    "spo2_percent",
    "pulse_bpm",
    "systolic_mmhg",
    "diastolic_mmhg",
    "mean_mmhg",
    "temperature_c",
    "site",
    "heart_rate_bpm",
)
_ALERT_TIMES = ("onset", "raised", "ended", "acknowledged", "marked_false")


def _windows(history: History, kinds: Sequence[str], start_us: int, end_us: int) -> Iterator[tuple[int, int]]:
    while start_us < end_us and (extent := history.extent(kinds, start_us, end_us)):
        stop_us = min(extent[0] + WINDOW_US, end_us)
        yield start_us, stop_us
        start_us = stop_us


def _segments(history: History, start_us: int, end_us: int) -> Iterator[EcgSegment]:
    for window in _windows(history, ["ecg"], start_us, end_us):
        for run in history.ecg(*window):
            yield EcgSegment(
                run.time_us, run.sample_rate_hz, run.count_array(), run.microvolts_per_count, run.zero_count
            )


def _stamp(time_us: int | None) -> str:
    return "" if time_us is None else f"{to_datetime(time_us):%Y-%m-%dT%H:%M:%S.%fZ}"


def _write_table(path: Path, titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Nothing that a user typed goes in, so no cell can be a formula."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(titles)
        writer.writerows(rows)


def write_patient(
    history: History, alerts: Iterable[Alert], span_us: tuple[int, int], form: Format, folder: Path
) -> None:
    """Write a span's ECG in a format, and its beats, vital signs and alerts as CSV."""
    extent = history.extent(["ecg", *VITAL_KINDS], *span_us)
    if extent is not None and extent[1] - extent[0] > MAX_HOURS[form] * _HOUR_US:
        raise InvalidError(f"one {form} export holds {MAX_HOURS[form]} hours at most: give start and end")
    _WRITERS[form](_segments(history, *span_us), folder / "ecg")
    _write_table(
        folder / "beats.csv",
        ("time", "label"),
        (
            (_stamp(time_us), label)
            for window in _windows(history, ["ecg"], *span_us)
            for time_us, label in history.beats(*window)
        ),
    )
    _write_table(
        folder / "vitals.csv",
        ("time", "kind", "device", *_READING_FIELDS),
        (
            (
                _stamp(frame.time_us),
                kind_of(frame),
                frame.device,
                *(getattr(frame, name, None) for name in _READING_FIELDS),
            )
            for window in _windows(history, VITAL_KINDS, *span_us)
            for frame in history.frames(VITAL_KINDS, *window)
        ),
    )
    _write_table(
        folder / "alerts.csv",
        ("id", "kind", "priority", *(f"{name}_at" for name in _ALERT_TIMES), "late", "reason"),
        (
            (
                alert.id,
                alert.kind,
                alert.priority,
                *(_stamp(getattr(alert, f"{name}_us")) for name in _ALERT_TIMES),
                alert.late,
                alert.reason,
            )
            for alert in sorted(alerts, key=lambda alert: alert.onset_us)
        ),
    )


def write_false_alerts(services: Services, alerts: Iterable[Alert], folder: Path) -> None:
    """Write each alert's ECG as a WFDB record with no name or date, and a table of them."""
    rows = []
    for alert in alerts:
        # A late alert was raised long after its signal.
        seen_us = min(max(alert.raised_us, alert.onset_us), alert.onset_us + BEFORE_ALERT_US)
        span_us = alert.onset_us - BEFORE_ALERT_US, seen_us + AFTER_ALERT_US
        segments = list(_segments(History(services, alert.subject), *span_us))
        if not segments:
            continue
        # One record has one sensor: the one that was worn at the onset.
        worn = next((each for each in segments if each.end_us > alert.onset_us), segments[-1])
        same = [each for each in segments if _scale(each) == _scale(worn)]
        origin_us = same[0].start_us
        paths = write_wfdb(
            (replace(each, start_us=each.start_us - origin_us) for each in same), folder / alert.id
        )
        with paths[0].open("a", encoding="ascii") as header:
            header.write(f"# {alert.kind}\n# False alarm\n")
        raised_s = None if alert.late else (alert.raised_us - origin_us) / US_PER_S
        rows.append(
            (alert.id, alert.subject, alert.kind, (alert.onset_us - origin_us) / US_PER_S, raised_s, "false")
        )
    _write_table(folder / "alerts.csv", ("record", "patient", "kind", "onset_s", "raised_s", "label"), rows)
    (folder / "RECORDS").write_text("".join(f"{row[0]}\n" for row in rows), encoding="ascii")


def _scale(segment: EcgSegment) -> tuple[float, ...]:
    return round(segment.sample_rate_hz, -1), segment.microvolts_per_count, segment.zero_count
