"""Moves gateways' messages into Redis, keeps Redis within its memory, and answers with receipts."""

from collections import defaultdict
from itertools import chain

from heartward_cloud.buffer.client import REDIS_OUTAGE, memory_share
from heartward_cloud.buffer.contents import DatedReport, Delivery
from heartward_cloud.buffer.directory import Directory
from heartward_cloud.buffer.streams import RETENTION_S, START, id_before, shard_of
from heartward_cloud.buffer.tables import Table
from heartward_cloud.ingest.inbox import MAX_WAITING_BYTES, Inbox
from heartward_cloud.ingest.latest import Latest
from heartward_cloud.ingest.probe import Probe
from heartward_cloud.ingest.sorting import Sorter
from heartward_cloud.services import Services
from heartward_cloud.trust import SERVICE_USER
from heartward_cloud.worker import Every, StalledError, Worker, live_lane_is_late
from heartward_shared import topics, wire
from heartward_shared.endpoint import Endpoint
from heartward_shared.messages import GatewayReport, Lane, Receipts, Roster, SiteDevice
from heartward_shared.mqtt import Connection
from heartward_shared.topics import Channel

# A few hundredths of a second of work, which is all that a backlog can delay the live lane.
BACKLOG_BYTES_PER_STEP = 2 * 2**20
# While the live lane is late, the backlog gets this much a second: an hour of one patient in 10 s.
SLOWED_BACKLOG_BYTES = 2**18
# Not sooner, since after an outage the monitor needs the backlog at once to fill its holes.
SLOWED_AFTER_S = 5
# About 1,600 patients' seconds. It bounds an entry in Redis, and so the time and memory of a reader's step.
BYTES_PER_APPEND = 2**20
TRIM_INTERVAL_S = 1.0
# Shares of Redis's `maxmemory`. Stored frames give way first, or a large site's would leave its backlog no
# room. Then the backlog does, and then all but what the monitor needs, so that alerts always have room.
BACKLOG_MEMORY_SHARE = 0.5
RETENTION_S_BY_SHARE = {0.0: RETENTION_S, 0.35: 75.0, 0.7: 5.0}


class Ingester(Worker):
    """Replicas divide the gateways by the shards of their ids."""

    role = "ingest"
    interval_s = 0.125

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._inboxes = {lane: Inbox() for lane in Lane}
        self._links: dict[Lane, Connection] = {}
        self._subscribed: list[str] | None = None
        self._latest = Latest(services.buffer)
        self._rosters: dict[str, bytes] = {}
        self._roster_revision: int | None = None
        self._receipt_cursors = dict.fromkeys(services.shards, START)
        self._marks: Table[bool] = Table(services.redis, "ingest", bool)
        self._lost_frames = False
        self._room_for_backlog = True
        self._late_seconds = 0
        self._probe = Probe(services.settings.worker_index, services.clock)
        self._trim = Every(services.clock, TRIM_INTERVAL_S)

    def step(self) -> bool:
        """Pass on what has come in each direction."""
        directory = self.services.directory.get()
        self._subscribe(directory)
        try:
            if new_second := self._trim.due():
                self._make_room()
                self._late_seconds = self._late_seconds + 1 if live_lane_is_late(self.services) else 0
            self._take_live(directory)
            slowed = self._late_seconds >= SLOWED_AFTER_S
            if new_second or not slowed:
                self._take_backlog(directory, SLOWED_BACKLOG_BYTES if slowed else BACKLOG_BYTES_PER_STEP)
            if not all(link.connected for link in self._links.values()):
                raise StalledError("the broker cannot be reached")
            self._send_rosters(directory)
            self._send_receipts(directory)
        except REDIS_OUTAGE:
            self._lost_frames = True
            raise
        return bool(self._inboxes[Lane.BACKLOG]) and not slowed

    def close(self) -> None:
        """Disconnect."""
        for link in self._links.values():
            link.close()

    def _own_gateways(self, directory: Directory) -> list[str]:
        return [
            gateway_id for gateway_id in directory.gateways if shard_of(gateway_id) in self.services.shards
        ]

    def _subscribe(self, directory: Directory) -> None:
        settings, trust = self.services.settings, self.services.trust
        owners = (
            [topics.ANY]
            if settings.worker_count == 1
            else [self._probe.sender, *self._own_gateways(directory)]
        )
        if owners == self._subscribed:
            return
        self.close()
        endpoint = Endpoint.from_url(settings.broker_url)
        if endpoint.username is None:
            endpoint = Endpoint.from_url(
                settings.broker_url,
                username=SERVICE_USER,
                password=trust.service_password(),
                authority=trust.cloud_authority(),
            )
        # A connection each, so that a backlog never queues ahead of live frames.
        channels: dict[Lane, list[Lane | Channel]] = {
            Lane.LIVE: [Lane.LIVE, Channel.REPORT],
            Lane.BACKLOG: [Lane.BACKLOG],
        }
        for lane, wanted in channels.items():
            self._links[lane] = Connection(
                endpoint.require_privacy(),
                subscriptions=[
                    topics.gateway_topic(owner, channel) for owner in owners for channel in wanted
                ],
                on_message=self._inboxes[lane].put,
                on_connect=self._forget_rosters,
                take_retained=False,
            )
            self._links[lane].start()
        self._subscribed = owners

    def _forget_rosters(self) -> None:
        self._rosters, self._roster_revision = {}, None

    def _make_room(self) -> None:
        redis, buffer = self.services.redis, self.services.buffer
        share = memory_share(redis)
        self._room_for_backlog = share < BACKLOG_MEMORY_SHARE
        retention_s = min(kept_s for least, kept_s in RETENTION_S_BY_SHARE.items() if share >= least)
        oldest_kept = dict.fromkeys(self.services.shards, id_before(redis, retention_s))
        for streams in (buffer.backlog, buffer.live, buffer.analyses, buffer.receipts):
            streams.trim(oldest_kept)
        mark = str(self.services.settings.worker_index)
        if not self._marks.get(mark):
            self._marks.put({mark: True})
            self._lost_frames = True

    def _pass_on(self, directory: Directory, lane: Lane, max_bytes: int) -> None:
        """Move a lane's oldest messages into Redis."""
        now_us, waited_us, buffer = self.services.clock(), self._probe.lag_us(), self.services.buffer
        streams = buffer.live if lane is Lane.LIVE else buffer.backlog
        sorter, sorted_bytes, reports = Sorter(directory, lane, now_us), 0, {}
        passed: list[Delivery] = []

        def append() -> None:
            entries = sorter.take()
            streams.append(entries)
            passed.extend(chain.from_iterable(entries.values()))

        messages, over_rate = self._inboxes[lane].take(max_bytes)
        for gateway_id in over_rate:
            sorter.set_aside(
                gateway_id, [wire.Reject(f"messages on the {lane} lane went over the rate limit", b"")]
            )
        for gateway_id, channel, payload in messages:
            if gateway_id == self._probe.sender:
                self._probe.receive(payload)
            gateway = directory.gateways.get(gateway_id)
            if gateway is None or gateway.revoked_us is not None:
                continue
            if channel != Channel.REPORT:
                sorter.add(gateway, payload)
                if (sorted_bytes := sorted_bytes + len(payload)) >= BYTES_PER_APPEND:
                    append()
                    sorted_bytes = 0
                continue
            try:
                reports[gateway_id] = DatedReport(now_us, wire.decode(payload, GatewayReport), waited_us)
            except wire.WireError as error:
                sorter.set_aside(gateway_id, [wire.Reject(f"not a report: {error}", payload)])
        buffer.reports.put(reports)
        append()
        if lane is Lane.LIVE:
            self._latest.note(passed, self.services.clock(), waited_us)

    def _take_live(self, directory: Directory) -> None:
        # Fails before anything is taken, so that a short outage of Redis leaves the frames waiting.
        self.services.redis.ping()
        # All at once, or the oldest frames that have waited would pass for each device's newest word.
        self._pass_on(directory, Lane.LIVE, MAX_WAITING_BYTES)
        self.lag_us = self._probe.lag_us()
        self._probe.send(self._links[Lane.LIVE])

    def _take_backlog(self, directory: Directory, max_bytes: int) -> None:
        if self._room_for_backlog:
            self._pass_on(directory, Lane.BACKLOG, max_bytes)
        else:
            self._inboxes[Lane.BACKLOG].take(MAX_WAITING_BYTES)

    def _send_rosters(self, directory: Directory) -> None:
        if directory.revision == self._roster_revision:
            return
        self._roster_revision, sent = directory.revision, self._rosters
        sites: defaultdict[str, list[SiteDevice]] = defaultdict(list)
        for device in directory.devices.values():
            if device.revoked_us is None:
                sites[device.site].append(SiteDevice(device.id, device.password_hash))
        authority = self.services.trust.cloud_authority()
        for gateway_id in self._own_gateways(directory):
            gateway = directory.gateways[gateway_id]
            roster = Roster(gateway.site, sites[gateway.site], gateway.ward_certificate, authority)
            payload = wire.encode(roster) if gateway.revoked_us is None else b""
            topic = topics.gateway_topic(gateway_id, Channel.ROSTER)
            if sent.get(gateway_id) != payload and self._links[Lane.BACKLOG].publish(
                topic, payload, retain=True
            ):
                sent[gateway_id] = payload

    def _send_receipts(self, directory: Directory) -> None:
        owed = [
            pair
            for _, entry in self.services.buffer.receipts.read(self._receipt_cursors)
            for pair in entry.items()
        ]
        if self._lost_frames:
            owed += [(gateway_id, Receipts([], resend=True)) for gateway_id in self._own_gateways(directory)]
            self._lost_frames = False
        for gateway_id, message in owed:
            topic = topics.gateway_topic(gateway_id, Channel.RECEIPTS)
            for first in range(0, len(message.receipts) or 1, wire.MAX_RECEIPTS_PER_MESSAGE):
                part = Receipts(
                    message.receipts[first : first + wire.MAX_RECEIPTS_PER_MESSAGE], message.resend
                )
                self._links[Lane.BACKLOG].publish(topic, wire.encode(part))
