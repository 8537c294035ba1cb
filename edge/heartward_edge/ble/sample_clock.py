"""Gives a sensor's ECG samples their times, and their true rate, by the node's clock.

A sensor's clock may be unset, jump, or run several percent off, so it is only asked how many samples were
lost. Rate and time come from arrivals: a packet can be late but never early, so the line beneath the points
(samples so far, arrival) is the sensor's true course. The times given out follow that line by seldom and
slight changes of rate, which leaves the stream unbroken and its samples in order.
"""

from collections import deque
from typing import NamedTuple

from heartward_shared.clock import US_PER_S

# Polar allows its rate 5% over its whole range of temperature.
_MAX_RATE_ERROR = 0.06
# Arrivals scatter by tens of milliseconds: five seconds give the rate to 0.5%, and four minutes to 0.01%.
_FIRST_FIT_S, _SETTLED_FIT_S, _WINDOW_S = 5.0, 60.0, 240.0
_LONGEST_REVIEW_S = 15.0
_POINT_S = 0.5
# Times are steered when they are this far off, so as to be right again this much later.
_STEER_FROM_S, _STEER_OVER_S = 0.035, 90.0
# Together under the 0.5% that the live analysis takes in its stride.
_STEER_SHARE, _RATE_TOLERANCE = 0.002, 0.0015
# Packets this far off the line, for longer than a radio's stall, mean that the line has moved.
_OFF_LINE_S, _LATE_FOR_S = 0.35, 3.0
# Times only go back where the node's own clock clearly has.
_STEP_BACK_S = 2.0
# A shorter loss is filled with missing samples, and a longer one starts a new stretch.
_LONGEST_FILL_S = 5.0
# A time stamp may be off by this share of a packet with nothing lost.
_STAMP_TOLERANCE = 0.3


class Placement(NamedTuple):
    """Where a packet goes: `lost` missing samples start at `time_us`, and its own follow them."""

    time_us: int
    sample_rate_hz: float
    lost: int


class _Line(NamedTuple):
    """The sample of this number is due at `time_s`."""

    sample: int
    time_s: float
    rate_hz: float

    def at(self, index: int) -> float:
        return self.time_s + (index - self.sample) / self.rate_hz


class SampleClock:
    """One sensor's stream. What it has learnt of the rate outlives a break."""

    def __init__(self, nominal_rate_hz: float) -> None:
        self._nominal_hz = nominal_rate_hz
        self._sensor_period_s = 1 / nominal_rate_hz
        self._course = self._given = _Line(0, 0.0, nominal_rate_hz)
        self._fitted_over_s = 0.0
        self._index = 0
        self._previous: tuple[float, int] | None = None
        self._points: deque[tuple[int, float]] = deque()
        self._review_at_s = 0.0
        self._late_since_s: float | None = None

    def restart(self) -> None:
        """Note that the next packet does not follow the last."""
        self._previous = None

    def place(self, sensor_time_s: float, count: int, arrival_us: int) -> Placement:
        """Place `count` samples, the first of which the sensor stamped `sensor_time_s`."""
        arrival_s = arrival_us / US_PER_S
        lost = self._count_lost(sensor_time_s, count, arrival_s)
        self._previous = (sensor_time_s, count)
        end = self._index + (lost or 0) + count
        if lost is None or self._is_off_course(arrival_s - self._course.at(end), arrival_s):
            self._anchor(end, arrival_s)
        self._add_point(end, arrival_s)
        if arrival_s >= self._review_at_s:
            self._review(end, arrival_s)
        start_s, self._index = self._given.at(self._index), end
        return Placement(round(start_s * US_PER_S), self._given.rate_hz, lost or 0)

    def _count_lost(self, sensor_time_s: float, count: int, arrival_s: float) -> int | None:
        """How many samples went missing before this packet, or None where a new stretch starts."""
        if self._previous is None:
            return None
        previous_s, previous_count = self._previous
        elapsed_s = sensor_time_s - previous_s
        lost = elapsed_s / self._sensor_period_s - previous_count
        if abs(lost) < _STAMP_TOLERANCE * previous_count:
            self._sensor_period_s += 0.1 * (elapsed_s / previous_count - self._sensor_period_s)
            return 0
        # Samples can only have been lost if there was time to take them. Otherwise the clock jumped.
        spare_s = arrival_s - self._course.at(self._index + count)
        lost_s = lost / self._course.rate_hz
        if lost < 0 or lost_s * (1 - _MAX_RATE_ERROR) > spare_s + _OFF_LINE_S:
            return None if spare_s > _LONGEST_FILL_S else 0
        return None if lost_s > _LONGEST_FILL_S else round(lost)

    def _is_off_course(self, lateness_s: float, arrival_s: float) -> bool:
        if lateness_s < _OFF_LINE_S:
            self._late_since_s = None
            return lateness_s < -_OFF_LINE_S
        if self._late_since_s is None:
            self._late_since_s = arrival_s
        return arrival_s - self._late_since_s > _LATE_FOR_S

    def _anchor(self, end: int, arrival_s: float) -> None:
        self._course = _Line(end, arrival_s, self._course.rate_hz)
        self._points.clear()
        self._late_since_s = None
        self._review_at_s = arrival_s + _FIRST_FIT_S
        if not 0 <= self._given.at(end) - arrival_s <= _STEP_BACK_S:
            self._given = _Line(end, arrival_s, self._given.rate_hz)

    def _add_point(self, end: int, arrival_s: float) -> None:
        """Keep the promptest arrival of each half second of samples."""
        step = _POINT_S * self._nominal_hz
        if self._points and self._points[-1][0] // step == end // step:
            last_end, last_s = self._points[-1]
            if arrival_s - last_s > (end - last_end) / self._course.rate_hz:
                return
            self._points.pop()
        self._points.append((end, arrival_s))
        if arrival_s - self._points[0][1] > _WINDOW_S:
            self._points.popleft()

    def _review(self, end: int, arrival_s: float) -> None:
        span_s = (end - self._points[0][0]) / self._nominal_hz
        self._review_at_s = arrival_s + min(max(span_s / 4, _FIRST_FIT_S), _LONGEST_REVIEW_S)
        rate_hz = self._course.rate_hz
        if span_s >= max(min(self._fitted_over_s, _SETTLED_FIT_S), _FIRST_FIT_S / 2):
            fitted_hz = _rate_beneath(self._points)
            if abs(fitted_hz / self._nominal_hz - 1) <= _MAX_RATE_ERROR:
                rate_hz, self._fitted_over_s = fitted_hz, span_s
        recent = list(self._points)[-round(_SETTLED_FIT_S / _POINT_S) :]
        self._course = _Line(end, min(at_s + (end - index) / rate_hz for index, at_s in recent), rate_hz)
        self._steer(self._given.at(end) - self._course.time_s)

    def _steer(self, ahead_s: float) -> None:
        share = min(max(ahead_s / _STEER_OVER_S, -_STEER_SHARE), _STEER_SHARE)
        rate_hz = round(self._course.rate_hz * (1 + share), 4)
        change = rate_hz / self._given.rate_hz - 1
        drifting = abs(ahead_s) > _STEER_FROM_S and change / share > 0.5
        if drifting or abs(change) > _RATE_TOLERANCE:
            self._given = _Line(self._index, self._given.at(self._index), rate_hz)


def _rate_beneath(points: deque[tuple[int, float]]) -> float:
    """The slope of the points' lower convex hull at their middle: the closest line that none is below."""
    hull: list[tuple[int, float]] = []
    for index, time_s in points:
        while len(hull) > 1:
            (first, first_s), (second, second_s) = hull[-2:]
            if (second_s - first_s) * (index - first) < (time_s - first_s) * (second - first):
                break
            hull.pop()
        hull.append((index, time_s))
    middle = (hull[0][0] + hull[-1][0]) / 2
    after = next(corner for corner, (index, _) in enumerate(hull) if index > middle)
    (first, first_s), (second, second_s) = hull[after - 1 : after + 1]
    return (second - first) / max(second_s - first_s, 1 / US_PER_S)
