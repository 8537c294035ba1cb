"""What every analyser tells its caller about alerts."""

from dataclasses import dataclass

from heartward_shared.alerts import AlertKind


@dataclass(frozen=True, slots=True)
class AlertRaised:
    """An episode began at `onset_s`, and was certain once the input had reached `raised_s`."""

    kind: AlertKind
    onset_s: float
    raised_s: float
    reason: str
    beat_times_s: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class AlertEnded:
    """Good input showed that an episode's cause ended at `ended_s`, or a higher alert superseded it."""

    kind: AlertKind
    ended_s: float


AlertChange = AlertRaised | AlertEnded
