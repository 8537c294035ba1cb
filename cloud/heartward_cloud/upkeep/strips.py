"""The stretches of signal that outlast retention."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, select

from heartward_cloud.store import alerts, assignments
from heartward_cloud.store.alerts import Alert
from heartward_cloud.store.schema import gaps
from heartward_shared.clock import US_PER_S

# On each side of an alert's onset and of its last beat. The console's strips are 10 s each.
MARGIN_US = 30 * US_PER_S
# A block that starts in one span of time can run this far into the next.
_OVERHANG_US = 3600 * US_PER_S

Span = tuple[int, int]


def _strips(alert: Alert) -> Iterator[Span]:
    for time_us in (alert.onset_us, *alert.beat_times_us[-1:]):
        yield time_us - MARGIN_US, time_us + MARGIN_US


def spans_to_keep(
    connection: Connection, start_us: int, end_us: int, device_id: str | None = None
) -> dict[str, list[Span]]:
    """By device, in order and apart: the strips of its wearers' alerts, and what still awaits review."""
    start_us, end_us = start_us - _OVERHANG_US, end_us + _OVERHANG_US
    found: defaultdict[str, list[Span]] = defaultdict(list)
    for worn in assignments.search(connection, device_id=device_id, start_us=start_us, end_us=end_us):
        first_us, last_us = worn.clip(start_us, end_us)
        for alert in alerts.during(connection, first_us - MARGIN_US, last_us + MARGIN_US, worn.patient_id):
            found[worn.device_id] += (worn.clip(*strip) for strip in _strips(alert))
    waiting = select(gaps).where(gaps.c.start_us < end_us, gaps.c.end_us > start_us)
    for gap in connection.execute(waiting.where(gaps.c.device_id == device_id) if device_id else waiting):
        found[gap.device_id].append((gap.start_us, gap.end_us))
    return {device: list(_merged(spans)) for device, spans in found.items()}


def _merged(spans: Sequence[Span]) -> Iterator[Span]:
    current: Span | None = None
    for start_us, end_us in sorted(span for span in spans if span[0] < span[1]):
        if current is not None and start_us <= current[1]:
            current = current[0], max(current[1], end_us)
            continue
        if current is not None:
            yield current
        current = start_us, end_us
    if current is not None:
        yield current


def touches(spans: Sequence[Span], start_us: int, end_us: int) -> bool:
    """Whether a stretch overlaps any of what `spans_to_keep` gave for a device."""
    begun = bisect_left(spans, (end_us,))
    return begun > 0 and spans[begun - 1][1] > start_us
