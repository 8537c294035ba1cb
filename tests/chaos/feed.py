"""Real records as frames, the same for both sites, with asystoles planted on request."""

import random
import threading
import time
from contextlib import contextmanager
from itertools import cycle

import numpy as np

from heartward_shared.clock import US_PER_S, now_us
from heartward_shared.counts import MISSING_COUNT, pack_counts
from heartward_shared.formats import read_recording
from heartward_shared.frames import EcgFrame, Spo2Frame

# Steady sinus rhythm, so that a planted asystole is the only urgent event and soon ends.
PROBE_RECORDS = ("100", "101", "103", "112", "115", "122")
LIVE_BOOT, EARLIER_BOOT = 2, 1
# Between the end of a backlog and the start of the live stream.
EARLIER_GAP_S = 300
# Some come within the live lane's minute, and some after it.
LATENESS_S = (1, 2, 5, 20, 70)


class Wearable:
    """One device, which loops over its record."""

    def __init__(self, name, header, first_s):
        self.name = name
        self.recording = read_recording(header)
        self.rate_hz = int(self.recording.sample_rate_hz)
        counts = np.concatenate(list(self.recording.count_chunks()))
        self._counts = np.roll(counts, -first_s * self.rate_hz)
        self._flat = []

    def flatten(self, start_s, end_s):
        self._flat.append((start_s * self.rate_hz, end_s * self.rate_hz))

    def counts(self, start_s, end_s):
        """The samples between two whole seconds of the run; earlier than its start is the backlog."""
        places = np.arange(start_s * self.rate_hz, end_s * self.rate_hz)
        counts = self._counts.take(places, mode="wrap")
        for first, last in self._flat:
            inside = (first <= places) & (places < last)
            if inside.any():
                baseline = np.median(self._counts.take(np.arange(first - self.rate_hz, first), mode="wrap"))
                # A heart that has stopped still leaves a count or two of noise.
                counts[inside] = baseline + places[inside] ** 2 % 1009 % 5 - 2
        return counts

    def microvolts(self, start_s, end_s):
        counts = self.counts(start_s, end_s)
        scaled = (counts - np.float64(self.recording.zero_count)) * self.recording.microvolts_per_count
        return np.where(counts == MISSING_COUNT, np.nan, scaled)

    def ecg_frame(self, boot, seq, time_us, second):
        packed, width = pack_counts(self.counts(second, second + 1))
        gain, zero = self.recording.microvolts_per_count, self.recording.zero_count
        return EcgFrame(self.name, boot, seq, time_us, float(self.rate_hz), gain, packed, width, zero)


def spo2_percent(second):
    return float(95 + second % 5)


def choose_wearables(data_dir, databases, count, probe_count, rng):
    """The probes first, and then the records of some databases, each from a random place."""
    headers = [data_dir / "mitdb" / f"{name}.hea" for name in PROBE_RECORDS[:probe_count]]
    others = sorted(header for name in databases for header in (data_dir / name).glob("*.hea"))
    rng.shuffle(others)
    headers += [others[index % len(others)] for index in range(count - probe_count)]
    return [
        Wearable(f"p{index:02}-{each.stem}", each, rng.randrange(1800)) for index, each in enumerate(headers)
    ]


class Feed:
    """Sends each second's frames to both sites as it ends."""

    def __init__(self, wearables, probe_count, reference, faulty, seed):
        self.wearables = wearables
        self.seconds_sent = 0
        self.backlog_s = 0
        self.disordered = False
        self._probes = cycle(wearables[:probe_count])
        self._never_disordered = {each.name for each in wearables[:probe_count]}
        self._reference, self._faulty = reference, faulty
        self._rng = random.Random(seed)
        self._held = []
        self._stop = threading.Event()

    @contextmanager
    def running(self):
        self.start_us = now_us() // US_PER_S * US_PER_S
        thread = threading.Thread(target=self._run)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join()
        for _, frame in self._held:
            self._faulty.send(frame)

    def time_us(self, second):
        return self.start_us + second * US_PER_S

    def plant_asystole(self, duration_s):
        """Stop the next probe's heart from the next whole second. Gives its name and that time."""
        probe, second = next(self._probes), (now_us() - self.start_us) // US_PER_S + 1
        probe.flatten(second, second + duration_s)
        return probe.name, self.time_us(second) / US_PER_S

    def send_backlog(self, duration_s):
        """Have every device hand over older signal from its memory."""
        self.backlog_s = duration_s
        for seq, second in enumerate(range(-EARLIER_GAP_S - duration_s, -EARLIER_GAP_S)):
            for wearable in self.wearables:
                frame = wearable.ecg_frame(EARLIER_BOOT, seq, self.time_us(second), second)
                self._reference.send(frame)
                self._faulty.send(frame)
            time.sleep(0.001)  # The nodes share this interpreter.

    def _run(self):
        while not self._stop.wait(max(0, self.time_us(self.seconds_sent + 1) - now_us()) / US_PER_S):
            second, time_us = self.seconds_sent, self.time_us(self.seconds_sent)
            for wearable in self.wearables:
                self._send(wearable.ecg_frame(LIVE_BOOT, 2 * second, time_us, second))
                self._send(
                    Spo2Frame(wearable.name, LIVE_BOOT, 2 * second + 1, time_us + 1, spo2_percent(second))
                )
            for _, frame in [each for each in self._held if each[0] <= second]:
                self._faulty.send(frame)
            self._held = [each for each in self._held if each[0] > second]
            self.seconds_sent += 1

    def _send(self, frame):
        self._reference.send(frame)
        fate = "on time"
        if self.disordered and frame.device not in self._never_disordered:
            fate = self._rng.choice(["on time", "repeated", "late"])
        if fate != "late":
            self._faulty.send(frame)
        if fate != "on time":
            self._held.append((self.seconds_sent + self._rng.choice(LATENESS_S), frame))
