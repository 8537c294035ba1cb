"""Raising and ending alerts as the monitor would."""

from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.store.alerts import Source
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S


def raise_alert(cloud, subject, kind="asystole", rate_bpm=None):
    """Report an episode that begins now, and give the id of the alert that this changed."""
    now_us = cloud.clock()
    patient = cloud.services.directory.get().patients.get(subject)
    finding = Finding(
        kind=AlertKind(kind),
        source=Source.MONITOR,
        reason="As the monitor saw it.",
        onset_us=now_us,
        certain_us=now_us,
        beat_times_us=tuple(
            now_us + round(beat * 60 * US_PER_S / rate_bpm) for beat in range(-5, 0) if rate_bpm
        ),
        known_af=patient is not None and patient.known_af,
    )
    (alert,) = cloud.services.board.open(subject, finding)
    return alert.id


def end_alert(cloud, subject, kind="asystole"):
    """Report a recovery."""
    cloud.services.board.close(subject, AlertKind(kind), Source.MONITOR, cloud.clock())
