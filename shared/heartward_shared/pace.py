"""How much backlog a link can carry without queueing live frames behind it."""

import math
from collections import deque

# The backlog may add this much delay to the live frames that share its link.
BACKLOG_DELAY_S = 0.25
# Bounds on the backlog bytes that the broker has not yet acknowledged. The least suits a 64 kbit/s link.
MIN_ON_WIRE_BYTES = 4096
MAX_ON_WIRE_BYTES = 1_048_576
# The best of this many rates is believed, so that one pause of a busy machine does not slow the backlog.
RATE_SAMPLES = 6


class Pace:
    """Follows one connection. Send while `on_wire_bytes` is below `limit_bytes`."""

    def __init__(self) -> None:
        self.limit_bytes = MIN_ON_WIRE_BYTES
        self.on_wire_bytes = 0
        self._quickest_s = math.inf
        self._rates_bytes_per_s: deque[float] = deque(maxlen=RATE_SAMPLES)

    def note_round_trip(self, took_s: float) -> None:
        """Learn the link's own delay from any acknowledged message."""
        self._quickest_s = min(self._quickest_s, took_s)

    def acknowledged(self, size_bytes: int, on_wire_when_sent_bytes: int, took_s: float) -> None:
        """Learn the link's rate from a batch, which had to wait for all that was on the wire before it."""
        self.note_round_trip(took_s)
        self.on_wire_bytes -= size_bytes
        self._rates_bytes_per_s.append(on_wire_when_sent_bytes / took_s if took_s > 0 else math.inf)
        fits_bytes = max(self._rates_bytes_per_s) * (self._quickest_s + BACKLOG_DELAY_S)
        # It grows by steps, because a shaped link lets a first burst through faster than the rest.
        grown_bytes = min(fits_bytes, self.limit_bytes + size_bytes, MAX_ON_WIRE_BYTES)
        self.limit_bytes = max(round(grown_bytes), MIN_ON_WIRE_BYTES)
