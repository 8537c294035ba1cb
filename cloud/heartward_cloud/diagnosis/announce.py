"""Bring the alert board into line with a case's notices."""

from collections.abc import Mapping, Sequence

from heartward_cloud.alerts import episodes
from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.diagnosis.cases import Notice
from heartward_cloud.store.alerts import Alert, Source
from heartward_shared.alerts import AlertKind

Notices = Mapping[AlertKind, Notice]


def announce(
    alerts: Sequence[Alert], *, patient_id: str, before: Notices, after: Notices, now_us: int
) -> list[Alert]:
    """Give the alerts that change. One that a clinician has ended comes back only for a new cause."""
    active = {alert.kind: alert for alert in alerts if alert.active and alert.source is Source.DIAGNOSIS}
    changed = [
        episodes.revised(alert, ended_us=max(now_us, alert.onset_us))
        for kind, alert in active.items()
        if kind not in after
    ]
    for kind, notice in after.items():
        new_cause = kind not in before or notice.onset_us > before[kind].onset_us
        if kind in active and active[kind].reason != notice.reason:
            revise = episodes.worsened if new_cause else episodes.revised
            changed.append(revise(active[kind], reason=notice.reason))
        elif new_cause:
            onset_us = min(notice.onset_us, now_us)
            finding = Finding(
                kind=kind, source=Source.DIAGNOSIS, reason=notice.reason, onset_us=onset_us, certain_us=now_us
            )
            changed += episodes.open_episode(alerts, patient_id, finding, now_us)
    return changed
