"""Advance many streams together, from raw samples to described seconds and unclassed beats."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.ecg.beats import FAMILY_ROW, MAX_BEATS_PER_S, TRACKER, track_beats
from heartward_analysis.ecg.conditioning import CONDITIONER, condition, resample, resampling_kernel
from heartward_analysis.ecg.layout import (
    HISTORY_BEATS,
    RATE_HZ,
    SECOND_COLUMNS,
    SHAPE_SAMPLES,
    ZERO_CODE,
    Beat,
    Floats,
    Indices,
    Times,
    Trait,
)
from heartward_analysis.model_folder import Model

WAVE_GRAPH = "waves"
# Seconds of signal in one call of each kernel and network: enough to hide the calls, and still in the cache.
BATCH_SECONDS = 256
# Padding that brings a stream's last beat out: the lags, and that beat's wait for another.
FLUSH_S = 4


class Stream:
    """One lead's place in a reader, and the samples that it has still to use."""

    __slots__ = ("chunks", "first_kept", "received", "sample_rate_hz", "seconds", "slot", "taps")

    def __init__(self, slot: int, sample_rate_hz: float) -> None:
        self.slot, self.sample_rate_hz = slot, sample_rate_hz
        self.taps = resampling_kernel(sample_rate_hz).shape[1]
        self.chunks: list[Times] = [np.full(self.taps, np.nan)]
        self.first_kept, self.received, self.seconds = -self.taps, 0, 0

    def feed(self, microvolts: Times) -> None:
        """Queue samples, which the caller must not change afterwards."""
        self.chunks.append(microvolts)
        self.received += len(microvolts)

    def flush(self) -> None:
        """Queue what it takes to see the last real samples through."""
        self.feed(np.full(round(FLUSH_S * self.sample_rate_hz), np.nan))

    def ready_seconds(self) -> int:
        """How many more seconds have all their samples."""
        whole = int(self.received / self.sample_rate_hz)
        if int((whole + (RATE_HZ - 1) / RATE_HZ) * self.sample_rate_hz) < self.received:
            whole += 1
        return whole - self.seconds


@dataclass(frozen=True, slots=True)
class Reading:
    """The same number of seconds from each of some streams. Stream i's beats end at `beat_ends[i]`.

    `pairs` and `histories` are the beat network's inputs, and are overwritten by the next reading.
    """

    streams: list[Stream]
    seconds: Times
    beat_ends: list[int]
    beats: Times
    pairs: Floats
    histories: Floats


class _Waves:
    """A wave network, and what it carries from each stream's last seconds to its next."""

    def __init__(self, model: Model, slots: int) -> None:
        self.model = model
        # The pasts of one stream that has not begun.
        self._blanks = {
            past.name: np.full(
                (1, *past.shape[1:]), np.uint8(ZERO_CODE) if past.type == "tensor(uint8)" else np.float32(0)
            )
            for past in model.sessions[WAVE_GRAPH].get_inputs()[1:]
        }
        self.pasts = {name: blank.repeat(slots, 0) for name, blank in self._blanks.items()}

    def double(self) -> None:
        for name, past in self.pasts.items():
            self.pasts[name] = np.concatenate([past, self._blanks[name].repeat(len(past), 0)])

    def clear(self, slot: int) -> None:
        for name, past in self.pasts.items():
            past[slot] = self._blanks[name][0]

    def run(self, levelled: Floats, slots: Indices) -> tuple[Floats, Floats]:
        inputs = {name: past.take(slots, 0) for name, past in self.pasts.items()}
        frames, logits, *new_pasts = self.model.run({"levelled": levelled, **inputs}, WAVE_GRAPH)
        for past, new_past in zip(self.pasts.values(), new_pasts, strict=True):
            past[slots] = new_past
        return frames, logits


class Reader:
    """Holds every stream's state in arrays, so that a batch is one call of each kernel and of the network."""

    def __init__(self, model: Model) -> None:
        # The first is in use. A second is warming up to take over.
        self._waves = [_Waves(model, 1)]
        kinds = [CONDITIONER, TRACKER, FAMILY_ROW]
        self._states: list[NDArray[np.void]] = [np.zeros(1, kind) for kind in kinds]
        self._free = [0]
        most = BATCH_SECONDS * MAX_BEATS_PER_S + 2
        self._pairs = np.empty((most, 2, SHAPE_SAMPLES), np.float32)
        self._histories = np.empty((most, HISTORY_BEATS, len(Trait)), np.float32)
        self._warm_up()

    def _warm_up(self) -> None:
        """Compile the kernels, or load them from Numba's cache, so that no live step waits for that."""
        stream = self.open(float(RATE_HZ))
        stream.flush()
        list(self.advance([stream]))
        self.close(stream)

    def warm(self, model: Model) -> None:
        """Show all that is read from now on to another model's wave network too."""
        self._waves[1:] = [_Waves(model, len(self._states[0]))]

    def hand_over(self) -> Model:
        """Read with the model that was warmed, and give it."""
        del self._waves[0]
        return self._waves[0].model

    def open(self, sample_rate_hz: float) -> Stream:
        """Start a stream."""
        if not self._free:
            size = len(self._states[0])
            self._states = [np.concatenate([state, np.zeros_like(state)]) for state in self._states]
            for waves in self._waves:
                waves.double()
            self._free = list(reversed(range(size, 2 * size)))
        return Stream(self._free.pop(), sample_rate_hz)

    def copy(self, stream: Stream) -> Stream:
        """Start a stream that has read all that another has."""
        twin = self.open(stream.sample_rate_hz)
        twin.chunks = list(stream.chunks)
        twin.first_kept, twin.received, twin.seconds = stream.first_kept, stream.received, stream.seconds
        for state in [*self._states, *(past for waves in self._waves for past in waves.pasts.values())]:
            state[twin.slot] = state[stream.slot]
        return twin

    def close(self, stream: Stream) -> None:
        """Give a stream's place to the next."""
        for state in self._states:
            state[stream.slot] = 0
        for waves in self._waves:
            waves.clear(stream.slot)
        self._free.append(stream.slot)

    def advance(self, streams: Iterable[Stream]) -> Iterator[Reading]:
        """Use up every whole second that the streams have. Each stream's readings come in order."""
        by_seconds: defaultdict[int, list[Stream]] = defaultdict(list)
        for stream in streams:
            by_seconds[stream.ready_seconds()].append(stream)
        by_seconds.pop(0, None)
        for seconds, group in by_seconds.items():
            group.sort(key=attrgetter("sample_rate_hz"))
            size = max(BATCH_SECONDS // seconds, 1)
            for first in range(0, len(group), size):
                batch = group[first : first + size]
                signal = _take_seconds(batch, seconds)
                for start in range(0, seconds, BATCH_SECONDS):
                    yield self._read(batch, signal[:, start : start + BATCH_SECONDS])

    def _read(self, streams: list[Stream], signal: Floats) -> Reading:
        conditioners, trackers, families = self._states
        slots = np.array([stream.slot for stream in streams], np.int64)
        levelled = np.empty_like(signal)
        condition(signal, conditioners, slots, levelled)
        (frames, logits), *_ = [waves.run(levelled, slots) for waves in self._waves]
        seconds, ends = np.empty((*signal.shape[:2], SECOND_COLUMNS)), np.empty_like(slots)
        beats = (np.empty((len(self._pairs), len(Beat))), self._pairs, self._histories)
        track_beats(trackers, families, slots, (signal, frames, logits), seconds, beats, ends)
        count = ends[-1]
        return Reading(streams, seconds, ends.tolist(), beats[0][:count], beats[1][:count], beats[2][:count])


def _take_seconds(streams: list[Stream], seconds: int) -> Floats:
    """Resample the next seconds of streams that are sorted by rate, and drop the samples that are spent."""
    signal = np.empty((len(streams), seconds, RATE_HZ), np.float32)
    done = 0
    for sample_rate_hz, same_rate in groupby(streams, attrgetter("sample_rate_hz")):
        group = list(same_rate)
        raw = np.concatenate([chunk for stream in group for chunk in stream.chunks])
        origins, first_seconds, start = [], [], 0
        for stream in group:
            origin = start - stream.first_kept
            origins.append(origin)
            first_seconds.append(stream.seconds)
            stream.seconds += seconds
            stream.first_kept = min(int(stream.seconds * sample_rate_hz) - stream.taps, stream.received)
            start = origin + stream.received
            stream.chunks = [raw[origin + stream.first_kept : start].copy()]
        kernel, out = resampling_kernel(sample_rate_hz), signal[done : done + len(group)]
        resample(
            raw, np.array(origins, np.int64), np.array(first_seconds, np.int64), sample_rate_hz, kernel, out
        )
        done += len(group)
    return signal
