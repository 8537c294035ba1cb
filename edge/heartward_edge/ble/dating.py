"""Works out when a spot reading was taken, given that it may come from the sensor's memory."""

from datetime import datetime, timedelta

from heartward_edge.ble.health import Stamp
from heartward_shared.clock import US_PER_S, to_datetime

# A clock this close to the node's has been set. A cuff needs about a minute to measure and connect.
_AGREEMENT_S = 120.0
# A clock that has not been set is good for intervals, but at 2% off it loses a minute in each hour.
_LONGEST_INTERVAL_S = 3600.0
# A set clock may have been changed since, and readings this old no longer bear on a patient's care.
_OLDEST_S = 7 * 86_400.0
# Stamps have whole seconds. Memory comes many times faster than it was filled.
_STAMP_SLACK_S = 1.5
_SHORTEST_STEP_S = 3.0
_CLOCK_ERROR = 0.03


class ReadingDater:
    """One connection's evidence about a sensor's clock."""

    def __init__(self, connected_us: int, sensor_clock: datetime | None) -> None:
        """`sensor_clock` is what the clock showed on connecting, where it can be read."""
        self._step_from: tuple[int, datetime] | None = None
        self._clock = (connected_us, sensor_clock) if sensor_clock else None

    def date(self, stamp: Stamp | None, arrival_us: int, *, stored: bool = False) -> int | None:
        """The reading's time by the node's clock, or None where it cannot be established."""
        # The profiles make a sensor that stores readings stamp them, so one without a stamp is new.
        if stamp is None or stamp.shown is None:
            return None if stamp or stored else arrival_us
        in_step = self._is_in_step(stamp.shown, arrival_us)
        age_s = 0.0 if in_step and not stored else self._age_s(stamp.shown, arrival_us)
        return None if age_s is None else arrival_us - round(max(age_s, 0) * US_PER_S)

    def _is_in_step(self, shown: datetime, arrival_us: int) -> bool:
        """Whether the stamps have moved on as far as the arrivals, as those of new readings do."""
        if self._step_from:
            waited_s = (arrival_us - self._step_from[0]) / US_PER_S
            stepped_s = (shown - self._step_from[1]).total_seconds()
            if abs(stepped_s - waited_s) <= _STAMP_SLACK_S + _CLOCK_ERROR * waited_s:
                return waited_s >= _SHORTEST_STEP_S
        self._step_from = (arrival_us, shown)
        return False

    def _age_s(self, shown: datetime, arrival_us: int) -> float | None:
        if self._clock is None:
            return 0.0 if _agrees(shown, arrival_us) else None
        read_us, read = self._clock
        since_s = (arrival_us - read_us) / US_PER_S
        before_read_s = (read - shown).total_seconds()
        # After the clock was read it has drifted unseen, so only arrivals can date what it stamped.
        if before_read_s < -_STAMP_SLACK_S:
            return 0.0 if abs(before_read_s + since_s) <= _AGREEMENT_S + _CLOCK_ERROR * since_s else None
        oldest_s = _OLDEST_S if _agrees(read, read_us) else _LONGEST_INTERVAL_S
        return before_read_s + since_s if before_read_s <= oldest_s else None


def _agrees(shown: datetime, time_us: int) -> bool:
    """Whether a clock shows this time in the node's own zone."""
    local = to_datetime(time_us).astimezone().replace(tzinfo=None)
    return abs(shown - local) <= timedelta(seconds=_AGREEMENT_S)
