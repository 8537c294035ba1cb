"""Who is admitted and what they wear: a copy of the register in Redis, so that analysis needs no SQL."""

from collections import defaultdict
from contextlib import suppress

from msgspec import Struct
from redis import Redis

from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.buffer.streams import shard_of
from heartward_cloud.buffer.tables import Table
from heartward_cloud.store import assignments, counters, patients, senders
from heartward_cloud.store.assignments import Assignment
from heartward_cloud.store.database import SQL_OUTAGE, Database
from heartward_cloud.store.patients import Patient
from heartward_cloud.store.senders import Device, Gateway
from heartward_shared.clock import US_PER_S, Clock

# Live frames are seconds old. Older ones are given to their patients from SQL, on review.
RECENT_ASSIGNMENTS_US = 3600 * US_PER_S
_CURRENT = "current"


class _Snapshot(Struct):
    revision: int
    patients: list[Patient]
    gateways: list[Gateway]
    devices: list[Device]
    assignments: list[Assignment]


class Directory:
    """The admitted patients, every gateway and device, and recent assignments, at one revision."""

    def __init__(self, snapshot: _Snapshot) -> None:
        self.revision = snapshot.revision
        self.patients = {patient.id: patient for patient in snapshot.patients}
        self.gateways = {gateway.id: gateway for gateway in snapshot.gateways}
        self.devices = {device.id: device for device in snapshot.devices}
        self._by_device: defaultdict[str, list[Assignment]] = defaultdict(list)
        self._by_patient: defaultdict[str, list[Assignment]] = defaultdict(list)
        for assignment in reversed(snapshot.assignments):
            if assignment.patient_id in self.patients:
                self._by_device[assignment.device_id].append(assignment)
                if assignment.end_us is None:
                    self._by_patient[assignment.patient_id].append(assignment)

    def wearer(self, device_id: str, time_us: int) -> str | None:
        """The admitted patient who wore a device at that time."""
        for assignment in self._by_device.get(device_id, ()):
            if assignment.covers(time_us):
                return assignment.patient_id
        return None

    def shard(self, device_id: str, time_us: int) -> int:
        """Where a device's frame of that time goes."""
        return shard_of(self.wearer(device_id, time_us) or device_id)

    def worn_by(self, patient_id: str) -> list[Assignment]:
        """A patient's open assignments."""
        return self._by_patient.get(patient_id, [])


class DirectoryCache:
    """One process's copy of the directory. It outlasts an outage of Redis or of SQL."""

    def __init__(self, redis: Redis, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._revisions: Table[int] = Table(redis, "{directory}:revision", int)
        self._snapshots: Table[_Snapshot] = Table(redis, "{directory}:snapshot", _Snapshot)
        self._held: Directory | None = None

    def get(self) -> Directory:
        """Give the newest directory that can be had."""
        with suppress(*REDIS_OUTAGE):
            revision = self._revisions.get(_CURRENT)
            stale = self._held is None or revision not in (None, self._held.revision)
            if stale and (snapshot := self._snapshots.get(_CURRENT)):
                self._held = Directory(snapshot)
        if self._held is None:
            self._held = Directory(self._load())
        return self._held

    def last_known(self, patient_id: str | None) -> Patient | None:
        """Find a patient without SQL if they are admitted, and otherwise in SQL if that is up."""
        if patient_id is None:
            return None
        if (patient := (self._held or self.get()).patients.get(patient_id)) is not None:
            return patient
        with suppress(*SQL_OUTAGE), self._database.read() as connection:
            return next(iter(patients.search(connection, ids=[patient_id])), None)
        return None

    def publish(self) -> None:
        """Copy the register to Redis if it has changed, or if Redis has lost it."""
        with self._database.read() as connection:
            revision = counters.read(connection, counters.REGISTER_REVISION)
        if self._revisions.get(_CURRENT) != revision:
            snapshot = self._load()
            self._snapshots.put({_CURRENT: snapshot})
            self._revisions.put({_CURRENT: snapshot.revision})

    def _load(self) -> _Snapshot:
        with self._database.read() as connection:
            # The revision is read first: a change made meanwhile then causes one more copy, not a stale one.
            return _Snapshot(
                counters.read(connection, counters.REGISTER_REVISION),
                patients.search(connection, admitted=True),
                senders.search(connection, Gateway),
                senders.search(connection, Device),
                assignments.search(connection, start_us=self._clock() - RECENT_ASSIGNMENTS_US),
            )
