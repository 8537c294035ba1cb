"""Frames in, findings out: the one bridge to the analysers, for live signal and late signal alike."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from heartward_analysis.ecg import EcgAnalyser, EcgLimits, EcgSummary, EcgUpdate
from heartward_analysis.findings import AlertChange, AlertRaised
from heartward_analysis.vitals import VitalLimits, VitalsWatch
from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.buffer.contents import Rhythm
from heartward_cloud.store.alerts import Source
from heartward_cloud.store.codec import Beats
from heartward_cloud.store.senders import DeviceKind
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import (
    EcgFrame,
    Frame,
    HeartRateFrame,
    PressureFrame,
    Spo2Frame,
    TemperatureFrame,
)

logger = logging.getLogger(__name__)

# A node trims its sensor's clock by less than these; neither changes what the analysis finds.
MAX_TIME_STEP_US = 100_000
MAX_RATE_CHANGE = 0.005
# A gap up to this long is passed on as missing samples, which keeps what was learnt of the patient.
MAX_BRIDGED_US = 2 * US_PER_S
# An analysis may not yet have judged the last seconds that it was given.
UNJUDGED_US = 3 * US_PER_S
# Only one sensor may judge the heart rate, or each would end the other's alerts. The best comes first.
RATE_SOURCES: tuple[DeviceKind, ...] = ("ecg", "heart_rate", "spo2")


def rate_source(worn: Collection[DeviceKind]) -> DeviceKind | None:
    """Choose the sensor whose heart rate is judged."""
    return next((kind for kind in RATE_SOURCES if kind in worn), None)


class Recovery(NamedTuple):
    """An episode's end."""

    kind: AlertKind
    ended_us: int


@dataclass(slots=True)
class Outcome:
    """What the tracker has found since it was last asked, by patient."""

    changes: list[tuple[str, Finding | Recovery]] = field(default_factory=list)
    beats: list[tuple[str, Beats]] = field(default_factory=list)
    rhythms: dict[str, Rhythm] = field(default_factory=dict)


@dataclass(slots=True)
class _Stream:
    device: str
    sample_rate_hz: float
    end_us: int
    samples: int = 0
    told_until_us: int = 0

    @property
    def origin_us(self) -> float:
        return self.end_us - self.samples * US_PER_S / self.sample_rate_hz


@dataclass(slots=True)
class Track:
    """One patient under analysis. `active` holds the kinds of alert that their signal has open."""

    limits: VitalLimits
    rate_from: DeviceKind | None
    active: set[AlertKind]
    vitals: VitalsWatch
    stream: _Stream | None = None


@lru_cache(maxsize=256)
def _ecg_limits(limits: VitalLimits) -> EcgLimits:
    return EcgLimits(**{each.name: getattr(limits, each.name) for each in fields(EcgLimits)})


class Tracker:
    """Follows many patients, and advances all their ECG in one step."""

    def __init__(self, analyser: EcgAnalyser) -> None:
        self.tracks: dict[str, Track] = {}
        self.analyser = analyser
        self._outcome = Outcome()

    def follow(
        self,
        patient_id: str,
        limits: VitalLimits,
        rate_from: DeviceKind | None,
        active: Collection[AlertKind] = (),
    ) -> None:
        """Begin with a patient, whose `active` alerts stay open until their signal shows recovery."""
        self.tracks[patient_id] = Track(limits, rate_from, set(active), VitalsWatch(limits, active))

    def set_active(self, patient_id: str, active: Collection[AlertKind]) -> None:
        """Take these as a patient's open alerts, and keep all else that is known of them."""
        track = self.tracks[patient_id]
        track.active = set(active)
        track.vitals.set_active(active)
        if track.stream is not None:
            self.analyser.set_active(patient_id, active)

    def set_limits(self, patient_id: str, limits: VitalLimits) -> None:
        """Judge what follows by new limits."""
        track = self.tracks[patient_id]
        track.limits = limits
        track.vitals.set_limits(limits)
        if track.stream is not None:
            self.analyser.set_limits(patient_id, _ecg_limits(limits))

    def forget(self, patient_id: str) -> None:
        """Stop following a patient."""
        self.end_ecg(patient_id)
        del self.tracks[patient_id]

    def feed(self, patient_id: str, frame: Frame, *, told: bool = False) -> bool:
        """Take a patient's next frame. One that cannot be analysed harms no other, and gives False.

        ECG is `told` if an earlier analysis, which knew the patient better, has raised what it shows.
        """
        track = self.tracks[patient_id]
        try:
            if isinstance(frame, EcgFrame):
                self._feed_ecg(patient_id, track, frame, told)
            else:
                self._feed_vitals(patient_id, track, frame)
        except Exception:
            logger.exception("frame %d of device %s could not be analysed", frame.seq, frame.device)
            return False
        return True

    def _feed_vitals(self, patient_id: str, track: Track, frame: Frame) -> None:
        if isinstance(frame, (Spo2Frame, PressureFrame, TemperatureFrame)) or (
            isinstance(frame, HeartRateFrame) and track.rate_from == "heart_rate"
        ):
            self._note_changes(patient_id, track.vitals.observe(frame), 0)
        if isinstance(frame, Spo2Frame) and frame.pulse_bpm and track.rate_from == "spo2":
            pulse = HeartRateFrame(frame.device, frame.boot, frame.seq, frame.time_us, frame.pulse_bpm)
            self._note_changes(patient_id, track.vitals.observe(pulse), 0)

    def _feed_ecg(self, patient_id: str, track: Track, frame: EcgFrame, told: bool) -> None:
        stream = track.stream
        if stream is None or not _belongs(stream, frame):
            self.end_ecg(patient_id)
            self.analyser.open(
                patient_id,
                frame.sample_rate_hz,
                limits=_ecg_limits(track.limits),
                active=frozenset(track.active),
            )
            stream = track.stream = _Stream(frame.device, frame.sample_rate_hz, frame.time_us)
        microvolts = frame.microvolts()
        if (gap_us := frame.time_us - stream.end_us) > MAX_TIME_STEP_US:
            missing = np.full(round(gap_us * stream.sample_rate_hz / US_PER_S), np.nan)
            microvolts = np.concatenate([missing, microvolts])
        self.analyser.feed(patient_id, microvolts)
        stream.samples += len(microvolts)
        stream.end_us = frame.end_us
        if told:
            stream.told_until_us = stream.end_us - UNJUDGED_US

    def pause_ecg(self, patient_id: str) -> None:
        """Give the last beats of ECG that has stopped, but may go on. If they raise an alert, finish it."""
        stream = self.tracks[patient_id].stream
        if stream is not None:
            update = self.analyser.peek(patient_id)
            if any(isinstance(change, AlertRaised) for change in update.alerts):
                self.end_ecg(patient_id)
            else:
                self._note_beats(patient_id, stream, update)

    def end_ecg(self, patient_id: str) -> None:
        """Finish a patient's ECG, which gives its last beats."""
        track = self.tracks[patient_id]
        if track.stream is not None:
            try:
                self._note_update(patient_id, self.analyser.close(patient_id))
            finally:
                track.stream = None

    def advance(self) -> None:
        """Analyse all that was fed."""
        for patient_id, update in self.analyser.step().items():
            self._note_update(patient_id, update)

    def step(self) -> Outcome:
        """Advance, and hand over all that has been found since the last step."""
        self.advance()
        outcome, self._outcome = self._outcome, Outcome()
        return outcome

    def summary(self, patient_id: str) -> tuple[int, EcgSummary] | None:
        """Sum up a patient's recent ECG, with the time that it reaches to."""
        stream = self.tracks[patient_id].stream
        return None if stream is None else (stream.end_us, self.analyser.summary(patient_id))

    def _note_update(self, patient_id: str, update: EcgUpdate) -> None:
        stream = self.tracks[patient_id].stream
        assert stream is not None
        self._note_beats(patient_id, stream, update)
        self._outcome.rhythms[patient_id] = Rhythm(stream.end_us, update.heart_rate_bpm, update.quality)
        if update.alerts:
            self._note_changes(patient_id, update.alerts, stream.origin_us, stream.told_until_us)

    def _note_beats(self, patient_id: str, stream: _Stream, update: EcgUpdate) -> None:
        if update.beat_labels:
            origin_us = stream.origin_us
            times_us = [round(origin_us + time_s * US_PER_S) for time_s in update.beat_times_s.tolist()]
            beats = Beats(stream.device, times_us, update.beat_labels, update.heart_rate_bpm)
            self._outcome.beats.append((patient_id, beats))

    def _note_changes(
        self, patient_id: str, changes: list[AlertChange], origin_us: float, told_until_us: int = 0
    ) -> None:
        for change in changes:
            active = self.tracks[patient_id].active
            if isinstance(change, AlertRaised):
                active.add(change.kind)
                if (finding := _finding(change, origin_us)).certain_us > told_until_us:
                    self._outcome.changes.append((patient_id, finding))
            else:
                active.discard(change.kind)
                ended_us = round(origin_us + change.ended_s * US_PER_S)
                self._outcome.changes.append((patient_id, Recovery(change.kind, ended_us)))


def _belongs(stream: _Stream, frame: EcgFrame) -> bool:
    return (
        frame.device == stream.device
        and -MAX_TIME_STEP_US <= frame.time_us - stream.end_us <= MAX_BRIDGED_US
        and abs(frame.sample_rate_hz / stream.sample_rate_hz - 1) <= MAX_RATE_CHANGE
    )


def _finding(raised: AlertRaised, origin_us: float) -> Finding:
    onset_us, certain_us, *beat_times_us = (
        round(origin_us + time_s * US_PER_S)
        for time_s in (raised.onset_s, raised.raised_s, *raised.beat_times_s)
    )
    return Finding(
        kind=raised.kind,
        source=Source.MONITOR,
        reason=raised.reason,
        onset_us=onset_us,
        certain_us=certain_us,
        beat_times_us=tuple(beat_times_us),
    )
