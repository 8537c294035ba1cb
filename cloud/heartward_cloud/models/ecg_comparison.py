"""Run two ECG models over the same stored signal, and find where their alerts and beats differ."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from heartward_analysis.ecg import EcgAnalyser
from heartward_analysis.model_folder import Model
from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.history import SAME_BEAT_US, History
from heartward_cloud.models.shadows import Comparison, Disagreement, Tally
from heartward_cloud.monitor.review import analyse_stored, episodes_of
from heartward_cloud.monitor.tracker import Outcome
from heartward_cloud.services import Services
from heartward_cloud.store.patients import Patient
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import EcgFrame

# Enough to learn the usual beat. Both sides get the same, so it need not be as long as review's.
WARM_UP_US = 120 * US_PER_S
# Lets an episode that began at a span's very end become certain.
RUN_ON_US = 30 * US_PER_S
# A new shadow starts this far back, so that there is something to see at once. One that the ward outruns
# skips to here, and so compares a sample of the signal.
LOOK_BACK_US = 3600 * US_PER_S
# A shorter span would be nearly all warm-up; a longer one would keep a gap waiting for review.
MIN_SPAN_US = 60 * US_PER_S
MAX_SPAN_US = 600 * US_PER_S
# A few beats differ between any two models. This many in one span are worth a look.
MIN_DIFFERING_BEATS = 5
BEATS, NO_BEAT, ALERT, NO_ALERT = "beats", "none", "alert", "no alert"

Beat = tuple[int, str]


class EcgComparer:
    """Both models start cold on the same warm-up, so only the models can make a difference."""

    def __init__(self, services: Services, sides: Sequence[Mapping[str, Model]]) -> None:
        self._services = services
        self._analysers = [EcgAnalyser(models) for models in sides]

    def __call__(self, patient: Patient, from_us: int) -> Comparison | None:
        """Compare the next span of a patient's ECG, if enough has come."""
        history, ripe_us = History(self._services, patient.id), self._services.clock() - RUN_ON_US
        start_us = max(from_us, ripe_us - LOOK_BACK_US)
        if ripe_us - start_us < MIN_SPAN_US or not (extent := history.extent(["ecg"], start_us, ripe_us)):
            return None
        start_us = max(start_us, extent[0])
        end_us = min(ripe_us, start_us + MAX_SPAN_US)
        frames = history.frames(["ecg"], start_us - WARM_UP_US, end_us + RUN_ON_US)
        worn = history.worn(start_us, end_us)
        serving, candidate = (
            analyse_stored(self._services, analyser, patient.id, worn, frames) for analyser in self._analysers
        )
        found = [
            Disagreement(
                patient.id,
                max(episode.onset_us, start_us),
                min(episode.ended_us or end_us, end_us),
                episode.kind,
                *said,
            )
            for one, other, said in (
                (serving, candidate, (ALERT, NO_ALERT)),
                (candidate, serving, (NO_ALERT, ALERT)),
            )
            for episode in _unmatched(one, other)
            if episode.onset_us < end_us and (episode.ended_us or end_us) > start_us
        ]
        pairs = [pair for pair in _paired(_beats(serving), _beats(candidate)) if start_us <= pair[0] < end_us]
        differing = [pair for pair in pairs if pair[1] != pair[2]]
        if len(differing) >= MIN_DIFFERING_BEATS:
            times_us, old, new = zip(*differing, strict=True)
            found.append(
                Disagreement(patient.id, min(times_us), max(times_us), BEATS, _counted(old), _counted(new))
            )
        signal_us = sum(
            max(0, min(frame.end_us, end_us) - max(frame.time_us, start_us))
            for frame in frames
            if isinstance(frame, EcgFrame)
        )
        return Comparison(end_us, Tally(signal_us / US_PER_S, len(pairs), len(differing)), found)


def _unmatched(one: Outcome, other: Outcome) -> Iterator[Finding]:
    """The episodes that overlap none of their kind in the other outcome."""
    others = episodes_of(other)
    for episode in episodes_of(one):
        if not any(
            each.kind is episode.kind
            and each.onset_us <= (episode.ended_us or np.inf)
            and episode.onset_us <= (each.ended_us or np.inf)
            for each in others
        ):
            yield episode


def _beats(outcome: Outcome) -> list[Beat]:
    return [beat for _, beats in outcome.beats for beat in zip(beats.times_us, beats.labels, strict=True)]


def _paired(first: list[Beat], second: list[Beat]) -> Iterator[tuple[int, str, str]]:
    """Give each beat's time, and its label in each list."""
    left, right = sorted(first, reverse=True), sorted(second, reverse=True)
    while left or right:
        if left and right and abs(left[-1][0] - right[-1][0]) < SAME_BEAT_US:
            yield *left.pop(), right.pop()[1]
        elif left and (not right or left[-1] < right[-1]):
            yield *left.pop(), NO_BEAT
        else:
            time_us, label = right.pop()
            yield time_us, NO_BEAT, label


def _counted(labels: Sequence[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in Counter(labels).most_common())
