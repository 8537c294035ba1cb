"""Keeps each patient in step with the clock, and their place on disk across restarts."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from heartward_shared.clock import US_PER_S
from heartward_shared.errors import HeartwardError
from heartward_shared.frames import Frame, Number
from heartward_shared.private_files import write_private
from heartward_simulators.scenario import Battery
from heartward_simulators.source import TICK_US, TICKS_PER_S, Source, tick_frames

logger = logging.getLogger(__name__)

# After a kill, at most this much is sent again, under the numbers that it had before.
_CHECKPOINT_TICKS = 10 * TICKS_PER_S
# A shorter stop is made up, as by a wearable with memory. After a longer one the story goes on from now.
LONGEST_CATCH_UP_S = 120


class Place(Struct):
    """Tick 0 began at `origin_us`. All before `tick` are in the outboxes; none from `limit` was sent."""

    source: str
    origin_us: Number
    tick: Number = 0
    limit: Number = 0


@dataclass(frozen=True, slots=True)
class Wearer:
    """A patient with their devices. Where `source_name` changes, they start from the beginning."""

    source: Source
    source_name: str
    devices: Mapping[str, str]
    battery: Battery = field(default_factory=Battery)


class Progress:
    """Sends every tick that is due. `flush` must return once all that was sent is on disk."""

    def __init__(
        self,
        path: Path,
        wearers: Mapping[str, Wearer],
        send: Callable[[Frame], None],
        flush: Callable[[], None],
    ) -> None:
        self._path = path
        self._wearers = wearers
        self._send = send
        self._flush = flush
        try:
            self._places = msgspec.json.decode(path.read_bytes(), type=dict[str, Place])
        except FileNotFoundError:
            self._places = {}
        except msgspec.DecodeError as error:
            raise HeartwardError(f"{path} is damaged; delete it to start again: {error}") from error

    def advance(self, now_us: int) -> None:
        """Send all that is complete by now."""
        now_us -= now_us % TICK_US
        for key, wearer in self._wearers.items():
            if key not in self._places or self._places[key].source != wearer.source_name:
                self._places[key] = Place(wearer.source_name, now_us)
        while sum(self._play(wearer, self._places[key], now_us) for key, wearer in self._wearers.items()):
            for key in self._wearers:
                self._extend(self._places[key], now_us)
            self.save()

    def elapsed_s(self, key: str) -> float:
        """How far a patient's story has got."""
        return self._places[key].tick / TICKS_PER_S

    def save(self) -> None:
        """Write every patient's place."""
        self._flush()
        try:
            write_private(self._path, msgspec.json.encode(self._places))
        except OSError as error:
            # Live monitoring matters more than resuming exactly.
            logger.warning("cannot save the patients' places in %s: %s", self._path, error.strerror)

    def _play(self, wearer: Wearer, place: Place, now_us: int) -> bool:
        """Play up to the limit, and say whether more is due."""
        due = (now_us - place.origin_us) // TICK_US
        while place.tick < min(due, place.limit):
            for frame in tick_frames(wearer.source, wearer.devices, place.origin_us, place.tick):
                self._send(frame)
            place.tick += 1
        return place.tick < due

    def _extend(self, place: Place, now_us: int) -> None:
        behind_us = now_us - place.origin_us - place.tick * TICK_US
        if behind_us > LONGEST_CATCH_UP_S * US_PER_S:
            place.origin_us += behind_us
        place.limit = max(place.limit, place.tick + _CHECKPOINT_TICKS)
