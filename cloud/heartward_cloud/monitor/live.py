"""The live monitor. It only moves forward, and needs nothing but Redis."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Collection

from msgspec import structs

from heartward_analysis.ecg import EcgAnalyser
from heartward_analysis.model_folder import ModelSource
from heartward_analysis.vitals import VitalLimits
from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.buffer.contents import Analysis, DatedSummary
from heartward_cloud.buffer.directory import Directory
from heartward_cloud.buffer.locks import ShardLocks
from heartward_cloud.buffer.streams import RETENTION_S, shard_of
from heartward_cloud.models.package import ModelName
from heartward_cloud.models.serving import Serving
from heartward_cloud.monitor.intake import Intake
from heartward_cloud.monitor.ordering import NEW_STREAM_FRAMES, Arrival
from heartward_cloud.monitor.tracker import Outcome, Recovery, Tracker, rate_source
from heartward_cloud.services import Services
from heartward_cloud.store.alerts import Alert, Source
from heartward_cloud.store.senders import DeviceKind
from heartward_cloud.watch.patients import SIGNAL_KINDS
from heartward_cloud.watch.workers import watch_the_watch
from heartward_cloud.worker import Every, StalledError, Worker
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import EcgFrame, Frame
from heartward_shared.sender import LIVE_WINDOW_S

logger = logging.getLogger(__name__)

LOCK_INTERVAL_S = 0.5
RECONCILE_INTERVAL_S = 2.0
# Stage 1 judges minutes of signal, so it gains nothing from fresher summaries.
SUMMARY_INTERVAL_S = 10.0
# A hundredth of a second's work, which is all that summaries can delay an alert.
SUMMARIES_PER_STEP = 100
# A stream that has been quiet for longer than a gateway failover gives up its last beats.
QUIET_US = 10 * US_PER_S
# It is kept for as long as its sender may come back with all that is missing.
ENDED_US = round((RETENTION_S + LIVE_WINDOW_S) * US_PER_S)
# Until the frames that broke a batch have left Redis. The watch alerts meanwhile.
BARRED_US = round((RETENTION_S + 10) * US_PER_S)


class LiveMonitor(Worker):
    """Analyses its shards' live frames. A new one warms up on what Redis still holds."""

    role = "monitor"
    interval_s = 0.125

    def __init__(
        self, services: Services, new_analyser: Callable[[ModelSource], EcgAnalyser] = EcgAnalyser
    ) -> None:
        super().__init__(services)
        self._new_analyser = new_analyser
        self._models = Serving(services, self.role, [ModelName.ECG], dict)
        self._tracker = self._new_tracker()
        self._barred_until_us: dict[str, int] = {}
        self._locks = ShardLocks(services.redis, services.shards)
        self._intake = Intake(services)
        self._ecg_arrived_us: dict[str, int] = {}
        self._quiet_checked_us = 0
        self._revision: int | None = None
        self._unsummarised: list[str] = []
        # Kept until Redis has answered, so that an outage loses none.
        self._arrivals: list[Arrival] = []
        self._changes: deque[tuple[str, Finding | Recovery]] = deque()
        self._analyses: defaultdict[int, Analysis] = defaultdict(Analysis)
        self._relock = Every(services.clock, LOCK_INTERVAL_S)
        self._reconcile = Every(services.clock, RECONCILE_INTERVAL_S)
        self._summarise = Every(services.clock, SUMMARY_INTERVAL_S)

    def step(self) -> bool:
        """Advance every patient over the frames that have come."""
        if self._models.changed():
            self._tracker.analyser.change_model(self._models.built[ModelName.ECG])
        directory = self.services.directory.get()
        if self._relock.due():
            self._take_shards(directory, self._locks.hold())
        if directory.revision != self._revision:
            self._follow_directory(directory)
        read_us = self.services.clock()
        measured, others, behind, waited_us = self._intake.read(directory)
        for arrival in others:
            self._note_analysed(arrival)
        self._arrivals = self._intake.still_wanted(directory, self._arrivals) + measured
        self._follow(directory, {each.patient_id for each in self._arrivals} - self._tracker.tracks.keys())
        arrivals, self._arrivals = self._arrivals, []
        self._publish(directory, self._analyse(arrivals))
        self.lag_us = waited_us + self.services.clock() - read_us
        if not behind and self._reconcile.due():
            self._end_idle_streams(read_us)
            self._agree_with_board(directory)
            watch_the_watch(self.services)
        if not behind:
            self._publish_summaries()
        if len(self._intake.shards) < len(self.services.shards):
            raise StalledError("another monitor still holds some of these shards")
        return behind

    def close(self) -> None:
        """Hand the shards over at once."""
        self._locks.release()

    def _take_shards(self, directory: Directory, held: set[int]) -> None:
        if held != self._intake.shards:
            for patient_id in [each for each in self._tracker.tracks if shard_of(each) not in held]:
                self._tracker.forget(patient_id)
            self._intake.use(directory, held)

    def _note_analysed(self, arrival: Arrival) -> None:
        frame = arrival.frame
        self._analyses[arrival.shard].frames.append((frame.device, frame.boot, frame.seq))

    def _follow_directory(self, directory: Directory) -> None:
        for patient_id, track in list(self._tracker.tracks.items()):
            patient = directory.patients.get(patient_id)
            if patient is None or track.rate_from != _rate_source(directory, patient_id):
                self._tracker.forget(patient_id)
            elif (limits := VitalLimits(**patient.limits)) != track.limits:
                self._tracker.set_limits(patient_id, limits)
        self._revision = directory.revision

    def _follow(self, directory: Directory, patient_ids: Collection[str]) -> None:
        if not patient_ids:
            return
        self._send_changes(directory)
        open_alerts = self.services.board.open_for(list(patient_ids))
        for patient_id in patient_ids:
            limits = VitalLimits(**directory.patients[patient_id].limits)
            active = _monitored_kinds(open_alerts.get(patient_id, ()))
            self._tracker.follow(patient_id, limits, _rate_source(directory, patient_id), active)

    def _analyse(self, arrivals: list[Arrival]) -> Outcome:
        self._feed(arrivals)
        try:
            return self._tracker.step()
        except Exception:
            logger.exception("a batch could not be analysed")
        # Someone's signal broke the batch. Find whose by trying each alone, and go on without them.
        by_patient: defaultdict[str, list[Frame]] = defaultdict(list)
        for arrival in arrivals:
            by_patient[arrival.patient_id].append(arrival.frame)
        culprits = [each for each, frames in by_patient.items() if not self._survives(frames)]
        self._barred_until_us |= dict.fromkeys(culprits, self.services.clock() + BARRED_US)
        self._tracker = self._new_tracker()
        self._analyses.clear()
        if culprits:
            shards, self._intake = self._intake.shards, Intake(self.services)
            self._intake.use(self.services.directory.get(), shards)
        return Outcome()

    def _new_tracker(self) -> Tracker:
        return Tracker(self._new_analyser(self._models.built))

    def _survives(self, frames: list[Frame]) -> bool:
        tracker = self._new_tracker()
        tracker.follow("", VitalLimits(), "ecg")
        try:
            fed = all(tracker.feed("", frame) for frame in frames)
            tracker.step()
        except Exception:
            logger.exception("the ECG of device %s is left to review for now", frames[0].device)
            return False
        return fed

    def _feed(self, arrivals: list[Arrival]) -> None:
        now_us = self.services.clock()
        for arrival in arrivals:
            patient_id, frame = arrival.patient_id, arrival.frame
            resumed = False
            if isinstance(frame, EcgFrame):
                if now_us < self._barred_until_us.get(patient_id, 0):
                    continue
                self._ecg_arrived_us[patient_id] = now_us
                # Left unseen, so that review goes over the cold start with the signal before it.
                resumed = frame.seq > NEW_STREAM_FRAMES and self._tracker.tracks[patient_id].stream is None
            told = self._intake.was_passed(frame)
            if self._tracker.feed(patient_id, frame, told=told) and not (resumed or told):
                self._note_analysed(arrival)

    def _publish(self, directory: Directory, outcome: Outcome) -> None:
        self._changes += outcome.changes
        for patient_id, beats in outcome.beats:
            self._analyses[shard_of(patient_id)].beats.append(beats)
        # Alerts go first: frames count as analysed only once what they showed is safe.
        self._send_changes(directory)
        self.services.buffer.analyses.append(self._analyses)
        self._analyses.clear()
        self.services.buffer.rhythms.put(outcome.rhythms)

    def _send_changes(self, directory: Directory) -> None:
        while self._changes:
            patient_id, change = self._changes[0]
            now_us = self.services.clock()
            # A device whose clock is ahead must not date an alert in the future.
            if isinstance(change, Recovery):
                self.services.board.close(
                    patient_id, change.kind, Source.MONITOR, min(change.ended_us, now_us)
                )
            elif change.kind not in self._excused(directory, patient_id):
                known_af = patient_id in directory.patients and directory.patients[patient_id].known_af
                self.services.board.open(
                    patient_id,
                    structs.replace(change, onset_us=min(change.onset_us, now_us), known_af=known_af),
                )
            self._changes.popleft()

    def _excused(self, directory: Directory, patient_id: str) -> Collection[AlertKind]:
        patient = directory.patients.get(patient_id)
        expects_no_ecg = (
            patient is None
            or patient.on_standby(self.services.clock())
            or _rate_source(directory, patient_id) != "ecg"
        )
        return SIGNAL_KINDS if expects_no_ecg else ()

    def _end_idle_streams(self, now_us: int) -> None:
        checked_us, self._quiet_checked_us = self._quiet_checked_us, now_us
        # A new model waits for every open stream, and a rollback must not wait for a silent one.
        ended_us = QUIET_US if self._tracker.analyser.changing_model else ENDED_US
        for patient_id, arrived_us in list(self._ecg_arrived_us.items()):
            if patient_id not in self._tracker.tracks:
                del self._ecg_arrived_us[patient_id]
            elif now_us - arrived_us > ended_us:
                del self._ecg_arrived_us[patient_id]
                self._tracker.end_ecg(patient_id)
            elif checked_us <= arrived_us + QUIET_US < now_us:
                self._tracker.pause_ecg(patient_id)
        self._publish(self.services.directory.get(), self._tracker.step())

    def _agree_with_board(self, directory: Directory) -> None:
        """Follow the alerts that someone else has ended, raised or lost.

        A condition that lasts is then raised again, and an alert that was not ours ends on recovery.
        """
        open_alerts = self.services.board.open_alerts()
        for patient_id, track in list(self._tracker.tracks.items()):
            alerts = open_alerts.get(patient_id, ())
            if track.active == (monitored := _monitored_kinds(alerts)):
                continue
            unannounced = track.active.difference(
                (each.kind for each in alerts), self._excused(directory, patient_id)
            )
            if (active := track.active - unannounced | monitored) != track.active:
                self._tracker.set_active(patient_id, active)

    def _publish_summaries(self) -> None:
        tracks = self._tracker.tracks
        if not self._unsummarised and self._summarise.due():
            self._unsummarised = list(tracks)
        due, self._unsummarised = (
            self._unsummarised[:SUMMARIES_PER_STEP],
            self._unsummarised[SUMMARIES_PER_STEP:],
        )
        summaries = {each: self._tracker.summary(each) for each in due if each in tracks}
        self.services.buffer.summaries.put(
            {each: DatedSummary(*dated) for each, dated in summaries.items() if dated}
        )


def _monitored_kinds(alerts: Collection[Alert]) -> set[AlertKind]:
    return {alert.kind for alert in alerts if alert.source is Source.MONITOR}


def _rate_source(directory: Directory, patient_id: str) -> DeviceKind | None:
    return rate_source([directory.devices[each.device_id].kind for each in directory.worn_by(patient_id)])
