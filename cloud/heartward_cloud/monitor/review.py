"""Analysis of stored signal that the live monitor never saw. Its alerts are marked late."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import structs

from heartward_analysis.ecg import EcgAnalyser
from heartward_analysis.vitals import VitalLimits
from heartward_cloud.alerts import episodes
from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.history import VITAL_KINDS, History, cut
from heartward_cloud.models.package import ModelName
from heartward_cloud.models.serving import Serving
from heartward_cloud.monitor.tracker import Outcome, Recovery, Tracker, rate_source
from heartward_cloud.services import Services
from heartward_cloud.store import alerts, blocks, codec, gaps, patients, senders
from heartward_cloud.store.alerts import Source
from heartward_cloud.store.assignments import Assignment, search
from heartward_cloud.worker import CAN_WAIT_NICENESS, OUTAGE, Worker
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import EcgFrame, Frame

logger = logging.getLogger(__name__)

# Past the minutes for which the analyser remembers beats' shapes, and a rate alert joins its episode.
WARM_UP_US = 300 * US_PER_S
# After a gap the live monitor's gain takes 32 s to settle, so this much counts as unseen too.
COLD_START_US = 35 * US_PER_S
# Lets an episode that began at the very end of that become certain.
RUN_ON_US = COLD_START_US + 20 * US_PER_S
# What becomes certain in the newest seconds of a live stream is the monitor's to raise.
LIVE_EDGE_US = 5 * US_PER_S
# Bounds the memory and time of one claim, whatever the gap's length.
MAX_SPAN_US = 3600 * US_PER_S
# ECG is fed in pieces this long, each giving one heart rate for the trend.
PIECE_US = 20 * US_PER_S


class Reviewer(Worker):
    """Works through the queue of gaps. Any number may run."""

    role = "review"
    niceness = CAN_WAIT_NICENESS
    interval_s = 0.5

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._models = Serving(services, self.role, [ModelName.ECG], dict)
        self._analyser: EcgAnalyser | None = None

    def step(self) -> bool:
        """Analyse one device's oldest gap."""
        if self._models.changed():
            self._analyser = None
        database, now_us = self.services.database, self.services.clock()
        with database.read() as connection:
            if not gaps.any_due(connection, now_us):
                return False
        with database.write() as connection:
            claimed = gaps.claim(connection, now_us)
            if not claimed:
                return False
            device = senders.get(connection, senders.Device, claimed[0].device_id)
            # Readings cost next to nothing to go over again, and each would otherwise be a span of its own.
            start_us, end_us = _first_span(claimed, COLD_START_US if device.kind == "ecg" else MAX_SPAN_US)
            worn = search(connection, device_id=claimed[0].device_id, start_us=start_us, end_us=end_us)
        kinds = ["ecg", *VITAL_KINDS] if any(gap.has_ecg for gap in claimed) else VITAL_KINDS
        try:
            for assignment in worn:
                self._review(assignment, kinds, *assignment.clip(start_us, end_us))
        except OUTAGE:
            raise
        except Exception:
            logger.exception(
                "a gap of device %s could not be analysed, and will be retried", claimed[0].device_id
            )
            self._analyser = None
            return False
        with database.write() as connection:
            gaps.finish(connection, self.services.clock(), claimed, end_us)
        return True

    def _review(self, assignment: Assignment, kinds: Sequence[str], start_us: int, end_us: int) -> None:
        history = History(self.services, assignment.patient_id)
        frames = history.frames(kinds, start_us - WARM_UP_US, end_us + RUN_ON_US, [assignment])
        if not frames:
            return
        # Made on first need, since most of the time there is no gap.
        self._analyser = self._analyser or EcgAnalyser(self._models.built)
        worn = history.worn(start_us, end_us)
        outcome = analyse_stored(self.services, self._analyser, assignment.patient_id, worn, frames)
        last_us = frames[-1].end_us if isinstance(frames[-1], EcgFrame) else frames[-1].time_us
        seen = self.services.buffer.seen.get(assignment.device_id)
        went_on = seen is not None and seen.stamped_us > last_us
        certain_by_us = max(end_us + LIVE_EDGE_US, last_us - LIVE_EDGE_US)
        streaming = self.services.clock() - last_us < LIVE_EDGE_US
        found = [
            finding
            for finding in episodes_of(outcome)
            if finding.onset_us < end_us + COLD_START_US
            and (finding.ended_us or end_us) > start_us
            and not (streaming and finding.certain_us > certain_by_us)
        ]
        self._raise(assignment.patient_id, found, end_us, last_us if went_on else None)
        unseen = [
            beats
            for _, beats in outcome.beats
            if beats.times_us[-1] >= start_us - COLD_START_US and beats.times_us[0] < end_us + COLD_START_US
        ]
        with self.services.database.write() as connection:
            blocks.add(connection, codec.pack_beats(unseen))

    def _raise(
        self, patient_id: str, found: Sequence[Finding], end_us: int, went_on_from_us: int | None
    ) -> None:
        """`went_on_from_us` is where this analysis stopped, if the device has sent live signal since."""
        if not found:
            return
        board, now_us = self.services.board, self.services.clock()
        board.record()
        since_us = min(each.onset_us for each in found) - episodes.RECURRENCE_US
        with self.services.database.read() as connection:
            known = alerts.during(connection, since_us, now_us, patient_id)
            patient = patients.get(connection, patient_id)
        admitted = patient.discharged_us is None
        for finding in found:
            recovered = finding.ended_us is not None and finding.ended_us < end_us
            ended_us = finding.ended_us or went_on_from_us or (None if admitted else end_us)
            rule = partial(
                episodes.fill_in_episode,
                subject=patient_id,
                finding=structs.replace(finding, ended_us=ended_us, known_af=patient.known_af),
                now_us=now_us,
                recovered=recovered,
            )
            same_kind = [alert for alert in known if alert.kind is finding.kind]
            known += board.apply(patient_id, rule, same_kind)
            if finding.ended_us is not None and went_on_from_us is None:
                board.close(patient_id, finding.kind, Source.MONITOR, finding.ended_us)


def analyse_stored(
    services: Services,
    analyser: EcgAnalyser,
    patient_id: str,
    worn: Sequence[Assignment],
    frames: Sequence[Frame],
) -> Outcome:
    """Analyse a patient's frames from a cold start, by their limits."""
    with services.database.read() as connection:
        limits = VitalLimits(**patients.get(connection, patient_id).limits)
        kinds = [senders.get(connection, senders.Device, each.device_id).kind for each in worn]
    tracker = Tracker(analyser)
    tracker.follow(patient_id, limits, rate_source(kinds))
    for frame in frames:
        for piece in _pieces(frame):
            tracker.feed(patient_id, piece)
            if isinstance(piece, EcgFrame):
                tracker.advance()
    tracker.forget(patient_id)
    return tracker.step()


def _first_span(claimed: Sequence[gaps.Gap], joined_within_us: int) -> tuple[int, int]:
    start_us, end_us = claimed[0].start_us, claimed[0].end_us
    for gap in claimed[1:]:
        if gap.start_us > end_us + joined_within_us:
            break
        end_us = max(end_us, gap.end_us)
    return start_us, min(end_us, start_us + MAX_SPAN_US)


def _pieces(frame: Frame) -> Iterator[Frame]:
    if not isinstance(frame, EcgFrame):
        yield frame
        return
    for start_us in range(frame.time_us, frame.end_us, PIECE_US):
        if (piece := cut(frame, start_us, start_us + PIECE_US)) is not None:
            yield piece


def episodes_of(outcome: Outcome) -> list[Finding]:
    """Join each finding to its recovery."""
    found: list[Finding] = []
    position_of_open = {}
    for _, change in outcome.changes:
        if not isinstance(change, Recovery):
            position_of_open[change.kind] = len(found)
            found.append(change)
        elif (position := position_of_open.pop(change.kind, None)) is not None:
            found[position] = structs.replace(found[position], ended_us=change.ended_us)
    return found
