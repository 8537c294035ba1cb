"""A bounded record of the messages that a gateway could not use."""

import base64
import logging
from collections import Counter
from pathlib import Path

import msgspec

from heartward_shared.clock import US_PER_S, Clock, to_datetime
from heartward_shared.rate_limit import TokenBucket
from heartward_shared.wire import MAX_FRAME_BYTES

logger = logging.getLogger(__name__)

SET_ASIDE = "set_aside"
# The file is rotated once at this size, so the record never takes more than twice as much.
MAX_FILE_BYTES = 16 * 2**20
# Keeps all that a faulty sensor sends at a normal rate, but not a flood, which would push out the rest.
KEPT_BYTES_PER_S = 8192
KEPT_BURST_BYTES = 2**20
LOG_INTERVAL_US = 10 * US_PER_S


class SetAside:
    """Counts every refusal in `totals`, and keeps each as a line of JSON while there is room."""

    def __init__(self, path: Path, totals: Counter[str], clock: Clock) -> None:
        self._path = path
        self._totals = totals
        self._clock = clock
        self._allowances: dict[str, TokenBucket] = {}
        self._logged_us: dict[str, int] = {}

    def add(self, device: str, cause: str, payload: bytes) -> None:
        """Record a refusal. Of an oversized payload only the start is kept."""
        self._totals[SET_ASIDE] += 1
        time_us = self._clock()
        if abs(time_us - self._logged_us.get(device, -LOG_INTERVAL_US)) >= LOG_INTERVAL_US:
            self._logged_us[device] = time_us
            logger.warning("Set aside a message from %s: %s", device, cause)
        kept = payload[:MAX_FRAME_BYTES]
        allowance = self._allowances.setdefault(device, TokenBucket(KEPT_BYTES_PER_S, KEPT_BURST_BYTES))
        if allowance.take(len(kept) + len(cause)):
            record = {
                "time": to_datetime(time_us),
                "device": device,
                "cause": cause,
                "bytes": len(payload),
                "base64": base64.b64encode(kept).decode(),
            }
            self._append(msgspec.json.encode(record) + b"\n")

    def _append(self, line: bytes) -> None:
        try:
            self._path.touch(mode=0o600)
            with self._path.open("ab") as file:
                file.write(line)
                size_bytes = file.tell()
            if size_bytes >= MAX_FILE_BYTES:
                self._path.replace(self._path.with_suffix(".old.jsonl"))
        except OSError as error:
            # The outbox shares this disk, and reports its failure.
            logger.debug("Cannot write %s: %s", self._path, error.strerror)
