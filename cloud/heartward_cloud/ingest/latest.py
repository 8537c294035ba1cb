"""The newest word from each device, for the watch and the console. Late data never replaces it."""

from collections.abc import Iterable

from heartward_cloud.buffer.contents import Buffer, Delivery, Seen, reading_key
from heartward_cloud.watch.conditions import MAX_CLOCK_ERROR_US
from heartward_shared.frames import EcgFrame, StatusFrame, UndatedFrame, VitalFrame, kind_of


class Latest:
    """Remembers how far each device has got, so that a repeat on the live lane moves nothing back."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._newest_us: dict[tuple[str, type], int] = {}

    def note(self, deliveries: Iterable[Delivery], now_us: int, waited_us: int = 0) -> None:
        """Take in live frames."""
        seen: dict[str, Seen] = {}
        statuses: dict[str, StatusFrame] = {}
        readings: dict[str, VitalFrame] = {}
        for delivery in deliveries:
            for frame in delivery.frames:
                key = (frame.device, type(frame))
                # Much further back than any repeat, it is the device's clock that has moved.
                if 0 < self._newest_us.get(key, 0) - frame.time_us < MAX_CLOCK_ERROR_US:
                    continue
                self._newest_us[key] = frame.time_us
                if isinstance(frame, StatusFrame):
                    statuses[frame.device] = frame
                elif not isinstance(frame, UndatedFrame):
                    seen[frame.device] = Seen(now_us, frame.time_us, waited_us)
                    if not isinstance(frame, EcgFrame):
                        readings[reading_key(frame.device, kind_of(frame))] = frame
        self._buffer.seen.put(seen)
        self._buffer.statuses.put(statuses)
        self._buffer.readings.put(readings)
