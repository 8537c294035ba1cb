"""The alerts that matter now, in Redis, so that they are raised and acknowledged without SQL."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import msgspec
from redis import Redis

from heartward_cloud.alerts import episodes
from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.buffer.streams import FIELD, RETENTION_S, START, RawEntries, earlier_id, id_before
from heartward_cloud.buffer.tables import Table
from heartward_cloud.store import alerts as stored
from heartward_cloud.store.alerts import Alert, AlertFilter, Source, newest_versions
from heartward_cloud.store.assignments import FOREVER_US
from heartward_cloud.store.database import SQL_OUTAGE, Database
from heartward_shared.alerts import AlertKind, Priority
from heartward_shared.clock import US_PER_S, Clock

logger = logging.getLogger(__name__)

# An ended alert stays well past the signal that a restarted monitor goes over again.
REMEMBER_US = round(5 * RETENTION_S * US_PER_S)
# Bounds the cost of a change for a patient whose alerts nobody acknowledges. SQL has them all.
MAX_ENDED_PER_SUBJECT = 100
# How long a client of the event stream may be away and still resume.
EVENT_RETENTION_S = 3600
RECORD_BATCH = 1000
# While SQL is down too, an attempt to restore may hold up an alert for the connect timeout only this often.
RESTORE_RETRY_US = 10 * US_PER_S

EVENTS_KEY = "heartward:{alerts}:events"
_RECORDED, _RESTORED = "recorded", "restored"
# Swaps a subject's alerts if nobody else has, and announces each change in the same step.
_SWAP = """
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
for slot = 1, 2 do
  local value = ARGV[2 + slot]
  if value == '' then redis.call('HDEL', KEYS[slot], ARGV[1])
  else redis.call('HSET', KEYS[slot], ARGV[1], value) end
end
for index = 6, #ARGV do redis.call('XADD', KEYS[3], '*', ARGV[5], ARGV[index]) end
return 1
"""

Rule = Callable[[Sequence[Alert]], Sequence[Alert]]
_encode = msgspec.msgpack.encode
_decode_alert = msgspec.msgpack.Decoder(Alert).decode
_decode_alerts = msgspec.msgpack.Decoder(list[Alert]).decode


def needs_attention(alert: Alert) -> bool:
    """Whether an alert belongs on screen: a high one stays after its end, until acknowledged."""
    return alert.active or (alert.priority is Priority.HIGH and alert.acknowledged_us is None)


class AlertBoard:
    """Every change to an alert goes through here, and comes out as an event."""

    def __init__(self, redis: Redis, database: Database, clock: Clock) -> None:
        self._redis = redis
        self._database = database
        self._clock = clock
        self._recent: Table[list[Alert]] = Table(redis, "{alerts}:recent", list[Alert])
        self._open: Table[list[Alert]] = Table(redis, "{alerts}:open", list[Alert])
        self._marks: Table[str] = Table(redis, "{alerts}:marks", str)
        self._swap = redis.register_script(_SWAP)
        self._next_restore_us = 0

    def open(self, subject: str, finding: Finding) -> list[Alert]:
        """Raise an alert, unless its episode has one."""
        return self.apply(
            subject, lambda alerts: episodes.open_episode(alerts, subject, finding, self._clock())
        )

    def close(self, subject: str, kind: AlertKind, source: Source, ended_us: int) -> list[Alert]:
        """End the open alert of a kind, if `source` raised it."""
        return self.apply(subject, lambda alerts: episodes.close_episode(alerts, kind, source, ended_us))

    def amend(self, alert: Alert, rule: Callable[[Alert], Sequence[Alert]]) -> Alert:
        """Change one alert, recent or not, and give it as it now stands."""
        newest = alert

        def on_newest(alerts: Sequence[Alert]) -> Sequence[Alert]:
            nonlocal newest
            newest = next(each for each in alerts if each.id == alert.id)
            return rule(newest)

        return next(iter(self.apply(alert.subject, on_newest, [alert])), newest)

    def apply(self, subject: str, rule: Rule, from_sql: Sequence[Alert] = ()) -> list[Alert]:
        """Apply a rule to a subject's alerts atomically. `from_sql` adds any that may have left it."""
        self._restore_if_lost()
        return self._apply(subject, rule, from_sql)

    def _apply(self, subject: str, rule: Rule, from_sql: Sequence[Alert]) -> list[Alert]:
        while True:
            before = cast("bytes | None", self._redis.hget(self._recent.key, subject)) or b""
            known = newest_versions([*from_sql, *(_decode_alerts(before) if before else ())])
            changed = list(rule(list(known.values())))
            kept = self._worth_keeping((known | {alert.id: alert for alert in changed}).values())
            after = _encode(kept) if kept else b""
            if not changed and after == before:
                return []
            still_open = [alert for alert in kept if alert.active]
            if self._swap(
                [self._recent.key, self._open.key, EVENTS_KEY],
                [
                    subject,
                    before,
                    after,
                    _encode(still_open) if still_open else b"",
                    FIELD,
                    *map(_encode, changed),
                ],
            ):
                return changed

    def _worth_keeping(self, alerts: Iterable[Alert]) -> list[Alert]:
        cutoff_us = self._clock() - REMEMBER_US
        ordered = sorted(alerts, key=lambda alert: (alert.raised_us, alert.id))
        ended = [
            alert
            for alert in ordered
            if alert.ended_us is not None
            and (
                needs_attention(alert)
                or max(alert.ended_us, alert.raised_us, alert.acknowledged_us or 0) > cutoff_us
            )
        ]
        return ended[-MAX_ENDED_PER_SUBJECT:] + [alert for alert in ordered if alert.active]

    def open_alerts(self) -> dict[str, list[Alert]]:
        """Every active alert, by subject."""
        self._restore_if_lost()
        return self._open.all()

    def open_for(self, subjects: Sequence[str]) -> dict[str, list[Alert]]:
        """The active alerts of those of these subjects that have any."""
        self._restore_if_lost()
        return self._open.some(subjects)

    def recent(self) -> list[Alert]:
        """Every alert that is active, ended lately, or is high and unacknowledged."""
        self._restore_if_lost()
        return [alert for alerts in self._recent.all().values() for alert in alerts]

    def forget_old(self) -> None:
        """Free the memory of alerts and events that are over and recorded."""
        for subject, alerts in self._recent.all().items():
            if len(self._worth_keeping(alerts)) < len(alerts):
                self.apply(subject, lambda _: ())
        recorded = self._marks.get(_RECORDED) or START
        oldest_kept = earlier_id(recorded, id_before(self._redis, EVENT_RETENTION_S))
        self._redis.xtrim(EVENTS_KEY, minid=oldest_kept, approximate=False)

    def forget(self, subject: str) -> None:
        """Drop a subject's alerts and their events, for an erasure."""
        self._recent.remove([subject])
        self._open.remove([subject])
        if theirs := [event_id for event_id, alert in self.events(START, None) if alert.subject == subject]:
            self._redis.xdel(EVENTS_KEY, *theirs)

    def events(self, after: str, count: int | None) -> list[tuple[str, Alert]]:
        """The changes that follow an event id, each with its own id."""
        entries = cast("RawEntries", self._redis.xrange(EVENTS_KEY, f"({after}", count=count))
        return [(event_id.decode(), _decode_alert(fields[FIELD])) for event_id, fields in entries]

    def newest_event_id(self) -> str:
        """The id that only changes yet to come will follow."""
        entries = cast("RawEntries", self._redis.xrevrange(EVENTS_KEY, count=1))
        return entries[0][0].decode() if entries else START

    def has_event(self, event_id: str) -> bool:
        """Whether an event is still kept, and so all that followed it."""
        return bool(self._redis.xrange(EVENTS_KEY, event_id, event_id))

    def unrecorded(self) -> dict[str, Alert]:
        """The newest version of each alert whose changes SQL may lack, by id."""
        return newest_versions(alert for _, alert in self.events(self._marks.get(_RECORDED) or START, None))

    def record(self) -> None:
        """Copy the changes that SQL lacks. Anyone may call this at any time."""
        while events := self.events(self._marks.get(_RECORDED) or START, RECORD_BATCH):
            with self._database.write() as connection:
                stored.record(connection, (alert for _, alert in events))
            self._marks.put({_RECORDED: events[-1][0]})

    def _restore_if_lost(self) -> None:
        now_us = self._clock()
        if now_us < self._next_restore_us or self._marks.get(_RESTORED):
            return
        try:
            self.restore()
        except SQL_OUTAGE:
            logger.warning("open alerts cannot be restored until the database is back")
            self._next_restore_us = now_us + RESTORE_RETRY_US

    def restore(self) -> None:
        """Bring back from SQL what the board should hold. Newer versions on the board win."""
        self.record()
        with self._database.read() as connection:
            found = stored.during(connection, self._clock() - REMEMBER_US, FOREVER_US)
            found += stored.search(connection, AlertFilter(priority=Priority.HIGH, acknowledged=False))
        by_subject: defaultdict[str, list[Alert]] = defaultdict(list)
        for alert in found:
            by_subject[alert.subject].append(alert)
        for subject, alerts in by_subject.items():
            self._apply(subject, lambda _: (), alerts)
        self._marks.put({_RESTORED: "yes"})
