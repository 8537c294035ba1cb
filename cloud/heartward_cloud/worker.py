"""The loop that every background process runs: step, show progress, and outlast outages."""

import gc
import logging
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from threading import Event
from typing import ClassVar

from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.buffer.contents import Heartbeat
from heartward_cloud.services import Services
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_cloud.telemetry import metrics
from heartward_cloud.telemetry.progress import STALLED_AFTER_US
from heartward_shared.clock import US_PER_S, Clock
from heartward_shared.errors import HeartwardError

logger = logging.getLogger(__name__)

HEARTBEAT_INTERVAL_S = 1.0
RETRY_S = 0.5
# Without any of these, a patient's alert or samples would not get through.
ESSENTIAL_ROLES = ("ingest", "monitor", "archive", "watch")
LIVE_ROLES = ("ingest", "monitor")
# The slowest lethal rhythms take 7 s to be certain. This lag in both of those would carry them past 10 s.
LATE_LAG_US = 1_500_000
# Work that can wait gets a tenth of the live lane's share of a busy core: slower, but never stopped.
CAN_WAIT_NICENESS = 10
# More than one step or request keeps alive at a time.
ALLOCATIONS_PER_COLLECTION = 100_000


def collect_seldom() -> None:
    """Keep the garbage collector off what has been loaded: one pass over it stops a process for 0.1 s."""
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)


class StalledError(HeartwardError):
    """A worker is running but cannot do its job."""


OUTAGE = (*REDIS_OUTAGE, *SQL_OUTAGE, StalledError)


class Every:
    """Tells when an interval has passed. The first time is at once."""

    def __init__(self, clock: Clock, interval_s: float) -> None:
        self._clock = clock
        self._interval_us = round(interval_s * US_PER_S)
        self._last_us: int | None = None

    def due(self) -> bool:
        """Say whether it is time, and if so start the next interval."""
        now_us = self._clock()
        if self._last_us is not None and 0 <= now_us - self._last_us < self._interval_us:
            return False
        self._last_us = now_us
        return True


class Worker(ABC):
    """One job of the cloud. A step may raise an outage at any point, and is then tried again."""

    role: ClassVar[str]
    # From the start of one step to the next. A step that takes longer is followed at once.
    interval_s: ClassVar[float]
    niceness: ClassVar[int] = 0

    def __init__(self, services: Services) -> None:
        self.services = services
        # Set at each step by the workers that live frames pass through.
        self.lag_us = 0

    @abstractmethod
    def step(self) -> bool:
        """Do the work that is waiting, and say whether more is."""

    def close(self) -> None:  # noqa: B027  # Most workers have nothing to finish.
        """Finish before a planned stop."""

    def run(self, stop: Event) -> None:
        """Step until told to stop."""
        heartbeat = Every(self.services.clock, HEARTBEAT_INTERVAL_S)
        since_us: int | None = None
        failing = False
        logger.info("%s has started", self.role)
        while not stop.is_set():
            began_s = time.monotonic()
            try:
                with metrics.STEP_SECONDS.time():
                    more = self.step()
                self.services.progress.worked()
                since_us = since_us or self.services.clock()
                if heartbeat.due():
                    self._beat(since_us)
            except OUTAGE as error:
                self.services.progress.waited()
                metrics.OUTAGES.inc()
                if not failing:
                    logger.warning("%s is waiting: %s", self.role, str(error).partition("\n")[0])
                since_us, failing = None, True
                stop.wait(RETRY_S)
                continue
            if failing:
                logger.info("%s is working again", self.role)
                failing = False
            if not more:
                stop.wait(began_s + self.interval_s - time.monotonic())
        with suppress(*OUTAGE):
            self.close()
            if since_us is not None:
                self._beat(since_us, stopped=True)
        logger.info("%s has stopped", self.role)

    def _beat(self, since_us: int, *, stopped: bool = False) -> None:
        settings = self.services.settings
        beat = Heartbeat(since_us, self.services.clock(), settings.worker_count, stopped, self.lag_us)
        self.services.buffer.heartbeats.put({f"{self.role}:{settings.worker_index}": beat})


def _beats_of(heartbeats: dict[str, Heartbeat], role: str) -> dict[int, Heartbeat]:
    return {
        int(name.partition(":")[2]): beat for name, beat in heartbeats.items() if name.startswith(f"{role}:")
    }


def last_progress_us(heartbeats: dict[str, Heartbeat], role: str) -> int | None:
    """When the slowest of a role's workers last made progress, or None if none has ever run.

    The newest heartbeat says how many workers there should be, so scaling down leaves no ghost.
    """
    beats = _beats_of(heartbeats, role)
    if not beats:
        return None
    newest = max(beats.values(), key=lambda beat: beat.time_us)
    return min(
        beats[index].time_us if index in beats else newest.since_us for index in range(newest.worker_count)
    )


def worst_lag_us(heartbeats: dict[str, Heartbeat], role: str, now_us: int) -> int:
    """How long live frames spend with the slowest of a role's workers that are running."""
    running = (beat for beat in _beats_of(heartbeats, role).values() if not beat.stopped)
    return max((beat.lag_us for beat in running if now_us - beat.time_us <= STALLED_AFTER_US), default=0)


def live_lane_is_late(services: Services) -> bool:
    """Whether live frames are waiting, so that whatever can wait should."""
    heartbeats, now_us = services.buffer.heartbeats.all(), services.clock()
    return any(worst_lag_us(heartbeats, role, now_us) > LATE_LAG_US for role in LIVE_ROLES)


def stalled_roles(services: Services) -> list[str]:
    """The essential roles that are not making progress."""
    heartbeats, oldest_us = services.buffer.heartbeats.all(), services.clock() - STALLED_AFTER_US
    return [role for role in ESSENTIAL_ROLES if (last_progress_us(heartbeats, role) or 0) < oldest_us]
