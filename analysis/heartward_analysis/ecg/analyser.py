"""The streaming analyser, for any number of patients."""

from collections.abc import Collection, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from heartward_analysis.ecg.layout import BEAT_LABELS, MODEL_NAME, Beat
from heartward_analysis.ecg.reader import Reader, Reading, Stream
from heartward_analysis.ecg.results import EcgError, EcgLimits, EcgSummary, EcgUpdate
from heartward_analysis.ecg.watch import Watch
from heartward_analysis.model_folder import Model, ModelSource, load_model
from heartward_shared.alerts import AlertKind
from heartward_shared.frames import MAX_SAMPLE_RATE_HZ, MIN_SAMPLE_RATE_HZ

BEAT_GRAPH = "beats"
DEFAULT_LIMITS = EcgLimits()
# More than a wave network looks back, so that it takes over as if it had always run.
HAND_OVER_S = 10


@dataclass(slots=True)
class _Patient:
    key: str
    stream: Stream
    watch: Watch


class EcgAnalyser:
    """Analyses one lead of each of many patients, causally and in batches.

    A patient's results depend neither on how their samples are cut nor on who else is being analysed.
    One thread at a time may use an analyser.
    """

    def __init__(self, models: ModelSource = None) -> None:
        self._model = load_model(MODEL_NAME, models)
        self._reader = Reader(self._model)
        self._patients: dict[str, _Patient] = {}
        self._by_slot: dict[int, _Patient] = {}
        self._fed: dict[str, Stream] = {}
        # While a new model warms up: the second of each stream from which it will be warm.
        self._warm_from: dict[str, int] | None = None

    @property
    def model_versions(self) -> dict[str, str]:
        """The version of each model in use, by name."""
        return {MODEL_NAME: self._model.version}

    @property
    def changing_model(self) -> bool:
        """Whether a new model is still waiting for signal from some open stream."""
        return self._warm_from is not None

    def change_model(self, model: Model) -> None:
        """Change to another model once it has seen `HAND_OVER_S` of each open stream beside this one.

        No beat is lost, and what was learnt of each patient stays, with their open and pending alerts.
        """
        self._reader.warm(model)
        self._warm_from = {key: each.stream.seconds + HAND_OVER_S for key, each in self._patients.items()}

    def open(
        self,
        key: str,
        sample_rate_hz: float,
        *,
        limits: EcgLimits = DEFAULT_LIMITS,
        active: Collection[AlertKind] = (),
        keep_all: bool = False,
    ) -> None:
        """Start a patient's stream.

        Args:
            key: Any name that no open stream has.
            sample_rate_hz: The rate of the samples that will be fed.
            limits: The patient's heart rate limits.
            active: Alerts that are already open. They are not raised again, and end when good signal
                shows recovery.
            keep_all: Let `summary` cover the whole stream and not its last five minutes, at 48 bytes a beat.
        """
        if key in self._patients:
            raise EcgError(f"the stream {key!r} is already open")
        if not MIN_SAMPLE_RATE_HZ <= sample_rate_hz <= MAX_SAMPLE_RATE_HZ:
            raise EcgError(
                f"a sample rate of {sample_rate_hz:g} Hz is outside "
                f"{MIN_SAMPLE_RATE_HZ:g} to {MAX_SAMPLE_RATE_HZ:g} Hz"
            )
        patient = _Patient(key, self._reader.open(float(sample_rate_hz)), Watch(limits, active, keep_all))
        self._patients[key] = self._by_slot[patient.stream.slot] = patient

    def set_limits(self, key: str, limits: EcgLimits) -> None:
        """Judge the coming beats by new limits."""
        self._patient(key).watch.rates.limits = limits

    def set_active(self, key: str, active: Collection[AlertKind]) -> None:
        """Take these as the open alerts. One that is left out is raised again if its cause lasts."""
        self._patient(key).watch.conditions.set_active(active)

    def feed(self, key: str, microvolts: ArrayLike) -> None:
        """Queue the samples that follow the last ones, with NaN for each that is missing."""
        samples = np.array(microvolts, np.float64)
        if samples.ndim != 1:
            raise EcgError(f"one lead's samples must have one dimension, not the shape {samples.shape}")
        stream = self._fed[key] = self._patient(key).stream
        stream.feed(samples)

    def step(self) -> dict[str, EcgUpdate]:
        """Advance over all that was fed. A patient who has no new whole second gets no update."""
        if self._warm_from is not None and all(
            self._patients[key].stream.seconds >= second for key, second in self._warm_from.items()
        ):
            self._model, self._warm_from = self._reader.hand_over(), None
        fed, self._fed = self._fed, {}
        return {key: patient.watch.take_update() for key, patient in self._advance(fed.values()).items()}

    def summary(self, key: str) -> EcgSummary:
        """Sum up a patient's last five minutes."""
        watch = self._patient(key).watch
        since_s = watch.conditions.onsets_s.get(AlertKind.ATRIAL_FIBRILLATION)
        return watch.log.summary(since_s, watch.atria.doubt_s, self.model_versions)

    def finish(self, key: str) -> EcgUpdate:
        """See a stream's last samples through. It can still be summed up, and must then be closed."""
        self._fed.pop(key, None)
        return self._finish(self._patient(key))

    def peek(self, key: str) -> EcgUpdate:
        """Give what `finish` would, and leave the stream as it is."""
        patient = self._patient(key)
        twin = _Patient(key, self._reader.copy(patient.stream), deepcopy(patient.watch))
        self._by_slot[twin.stream.slot] = twin
        try:
            return self._finish(twin)
        finally:
            self._drop(twin.stream)

    def close(self, key: str) -> EcgUpdate:
        """Finish a stream and forget it. Open episodes are given as they stand; their alerts stay open."""
        update = self.finish(key)
        self._drop(self._patients.pop(key).stream)
        if self._warm_from is not None:
            self._warm_from.pop(key, None)
        return update

    def _finish(self, patient: _Patient) -> EcgUpdate:
        stream, watch = patient.stream, patient.watch
        if watch.end_s == np.inf:
            watch.end_s = stream.received / stream.sample_rate_hz
            stream.flush()
            self._advance([stream])
            watch.finish()
        return watch.take_update()

    def _drop(self, stream: Stream) -> None:
        del self._by_slot[stream.slot]
        self._reader.close(stream)

    def _patient(self, key: str) -> _Patient:
        try:
            return self._patients[key]
        except KeyError:
            raise EcgError(f"no stream {key!r} is open") from None

    def _advance(self, streams: Iterable[Stream]) -> dict[str, _Patient]:
        advanced = {}
        for reading in self._reader.advance(streams):
            for stream, seconds, beats in classed(self._model, reading):
                patient = self._by_slot[stream.slot]
                patient.watch.advance(seconds, beats)
                advanced[patient.key] = patient
        return advanced


def classed(model: Model, reading: Reading) -> Iterator[tuple[Stream, list[list[float]], list[list[float]]]]:
    """Class a reading's beats, and give each stream's seconds and beats as the rules take them."""
    beats = reading.beats
    if len(beats):
        logits, rhythm = model.run({"pairs": reading.pairs, "histories": reading.histories}, BEAT_GRAPH)
        ventricular = BEAT_LABELS.index("V")
        beats[:, Beat.LABEL] = logits.argmax(axis=1)
        beats[:, Beat.VENTRICULAR] = logits[:, ventricular] - np.delete(logits, ventricular, 1).max(axis=1)
        beats[:, Beat.ATRIAL_FIBRILLATION] = rhythm[:, 0]
    rows, start = beats.tolist(), 0
    for stream, seconds, end in zip(
        reading.streams, reading.seconds.tolist(), reading.beat_ends, strict=True
    ):
        yield stream, seconds, rows[start:end]
        start = end
