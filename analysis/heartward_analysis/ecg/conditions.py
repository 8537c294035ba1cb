"""Which conditions hold for a patient now, and the alerts and episodes that their changes give."""

from collections.abc import Collection, Iterable

from heartward_analysis.ecg.results import Episode
from heartward_analysis.findings import AlertChange, AlertEnded, AlertRaised
from heartward_shared.alerts import AlertKind as Kind

_SLOW = {Kind.EXTREME_BRADYCARDIA, Kind.BRADYCARDIA}
_FAST = {Kind.EXTREME_TACHYCARDIA, Kind.TACHYCARDIA}
_ECTOPY = {Kind.FREQUENT_PVCS, Kind.BIGEMINY}
_BLOCKS = {Kind.HIGH_GRADE_AV_BLOCK, Kind.FIRST_DEGREE_AV_BLOCK}
_ARREST = {Kind.VENTRICULAR_TACHYCARDIA, Kind.PAUSE, Kind.POOR_SIGNAL, *_SLOW, *_FAST}

# What each condition explains: those end when it begins, and cannot begin while it lasts.
SUPERSEDES = {
    Kind.VENTRICULAR_FIBRILLATION: {Kind.ATRIAL_FIBRILLATION, *_ARREST, *_ECTOPY, *_BLOCKS},
    Kind.ASYSTOLE: _ARREST,
    Kind.VENTRICULAR_TACHYCARDIA: _FAST,
    Kind.HIGH_GRADE_AV_BLOCK: {Kind.BRADYCARDIA, Kind.FIRST_DEGREE_AV_BLOCK},
    Kind.EXTREME_BRADYCARDIA: {Kind.BRADYCARDIA},
    Kind.EXTREME_TACHYCARDIA: {Kind.TACHYCARDIA},
    Kind.BIGEMINY: {Kind.FREQUENT_PVCS},
    Kind.LEAD_OFF: {Kind.POOR_SIGNAL},
}
ECG_KINDS = frozenset(SUPERSEDES).union(*SUPERSEDES.values())


class Conditions:
    """One patient's open conditions. `now_s` is how much signal has been seen."""

    __slots__ = ("_raised_s", "changes", "episodes", "now_s", "onsets_s", "turning_s")

    def __init__(self, active: Collection[Kind]) -> None:
        self.now_s = 0.0
        self.onsets_s: dict[Kind, float] = {}
        self._raised_s: dict[Kind, float] = {}
        # Since when there has been evidence that a condition has begun or, if it is open, ended.
        self.turning_s: dict[Kind, float] = {}
        self.changes: list[AlertChange] = []
        self.episodes: list[Episode] = []
        self.set_active(active)

    def set_active(self, active: Collection[Kind]) -> None:
        """Take these as the open alerts, without a change or an episode for any that differ."""
        for kind in self._raised_s.keys() - set(active):
            del self._raised_s[kind], self.onsets_s[kind]
            self.turning_s.pop(kind, None)
        for kind in sorted(ECG_KINDS.intersection(active) - self._raised_s.keys()):
            self._raised_s[kind] = self.onsets_s.setdefault(kind, self.now_s)
            self.turning_s.pop(kind, None)

    def explained(self, kind: Kind) -> bool:
        """Whether a higher condition that is open supersedes this one."""
        return any(kind in SUPERSEDES.get(higher, ()) for higher in self.onsets_s)

    def note(self, kind: Kind, onset_s: float) -> bool:
        """Open an episode without an alert, unless a higher condition explains it. Say whether it is open."""
        if kind not in self.onsets_s:
            if self.explained(kind):
                return False
            self.onsets_s[kind] = max(onset_s, 0.0)
            self.turning_s.pop(kind, None)
            for lower in sorted(SUPERSEDES.get(kind, ())):
                self.end(lower, onset_s)
        return True

    def begin(self, kind: Kind, onset_s: float, reason: str, beat_times_s: Iterable[float] = ()) -> None:
        """Open an episode and raise its alert, once."""
        if kind not in self._raised_s and self.note(kind, onset_s):
            self._raised_s[kind] = self.now_s
            self.changes.append(
                AlertRaised(kind, self.onsets_s[kind], self.now_s, reason, tuple(beat_times_s))
            )

    def end(self, kind: Kind, end_s: float) -> None:
        """Close an episode, if it is open. An alert never ends before it was raised."""
        self.turning_s.pop(kind, None)
        if kind in self.onsets_s:
            self._record(kind, self.onsets_s.pop(kind), end_s)
        if kind in self._raised_s:
            self.changes.append(AlertEnded(kind, max(min(end_s, self.now_s), self._raised_s.pop(kind))))

    def held_since(self, kind: Kind, evidence: bool, at_s: float, hold_s: float) -> float | None:
        """When the evidence for a change began, once it has lasted `hold_s` without a break."""
        if not evidence:
            self.turning_s.pop(kind, None)
            return None
        since_s = self.turning_s.setdefault(kind, at_s)
        return since_s if at_s - since_s >= hold_s else None

    def recover(self, kind: Kind, evidence: bool, at_s: float, hold_s: float) -> None:
        """End a condition from when its recovery began, once that has lasted."""
        if (since_s := self.held_since(kind, evidence, at_s, hold_s)) is not None:
            self.end(kind, since_s)

    def finish(self) -> None:
        """Record the open episodes as far as the signal went. Their alerts stay open."""
        for kind, onset_s in self.onsets_s.items():
            self._record(kind, onset_s, self.now_s)

    def _record(self, kind: Kind, onset_s: float, end_s: float) -> None:
        if min(end_s, self.now_s) > onset_s:
            self.episodes.append(Episode(kind, onset_s, min(end_s, self.now_s)))
