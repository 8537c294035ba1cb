"""What a site stored, against what was sent and against the site without faults."""

import numpy as np
from sqlalchemy import select

from heartward_cloud.history import History
from heartward_cloud.store import alerts, schema
from heartward_shared.alerts import Priority
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import MAX_NUMBER
from tests.chaos.feed import EARLIER_GAP_S, spo2_percent

ONSET_TOLERANCE_S = 5


def worn_spans(feed, moved_at_s):
    """Each patient's name and device, with the stretches of the run that are theirs, in seconds."""
    earlier = [(-EARLIER_GAP_S - feed.backlog_s, -EARLIER_GAP_S)] if feed.backlog_s else []
    for wearable in feed.wearables:
        moved = moved_at_s is not None and wearable is feed.wearables[-1]
        yield wearable.name, wearable, [*earlier, (0, moved_at_s if moved else feed.seconds_sent)]
        if moved:
            yield f"{wearable.name}-next", wearable, [(moved_at_s, feed.seconds_sent)]


def compare_samples(site, feed, moved_at_s):
    """Count the samples and readings that were sent, and describe every difference in what is stored."""
    total, problems = 0, []
    for name, wearable, spans in worn_spans(feed, moved_at_s):
        history = History(site.services, site.patient_ids[name])
        stored = [(run.time_us, run.microvolts()) for run in history.ecg(0, MAX_NUMBER)]
        sent = [(feed.time_us(start_s), wearable.microvolts(start_s, end_s)) for start_s, end_s in spans]
        layout, due = (
            [((us - feed.start_us) / US_PER_S, len(each)) for us, each in runs] for runs in (stored, sent)
        )
        if layout != due:
            problems.append(f"{site.name} {name}: ECG stored as (second, samples) {layout[:6]}, not {due}")
        elif not all(
            np.array_equal(a, b, equal_nan=True) for (_, a), (_, b) in zip(stored, sent, strict=True)
        ):
            problems.append(f"{site.name} {name}: ECG values differ")
        readings = [(each.time_us, each.spo2_percent) for each in history.frames(["spo2"], 0, MAX_NUMBER)]
        expected = [(feed.time_us(second) + 1, spo2_percent(second)) for second in range(*spans[-1])]
        if readings != expected:
            problems.append(
                f"{site.name} {name}: {len(readings)} SpO2 readings differ from the {len(expected)} sent"
            )
        total += sum(samples for _, samples in due) + len(expected)
    return total, problems


def named_alerts(site):
    """Each alert about a patient, with the patient's name."""
    site.services.board.record()
    with site.services.database.read() as connection:
        names = dict(connection.execute(select(schema.patients.c.id, schema.patients.c.name)).all())
        found = alerts.search(connection, alerts.AlertFilter())
    return [(names[each.patient_id], each) for each in found if each.patient_id]


def compare_alerts(reference, faulty, start_us):
    """Pair two lists' high-priority alerts one to one. Gives the number of pairs, and describes the rest."""

    def urgent(named):
        found = [(name, alert) for name, alert in named if alert.kind.priority is Priority.HIGH]
        return sorted(found, key=lambda each: each[1].onset_us)

    def same(one, other):
        close = abs(one[1].onset_us - other[1].onset_us) <= ONSET_TOLERANCE_S * US_PER_S
        return close and (one[0], one[1].kind) == (other[0], other[1].kind)

    def describe(verdict, name, alert):
        onset_s, end_s = (
            us and round((us - start_us) / US_PER_S, 1) for us in (alert.onset_us, alert.ended_us)
        )
        late = ", late" if alert.late else ""
        return f"{name}: {verdict} {alert.kind} from {onset_s} s to {end_s} s{late}"

    pairs, problems, unpaired = 0, [], urgent(faulty)
    for named in urgent(reference):
        if twin := next((each for each in unpaired if same(named, each)), None):
            unpaired.remove(twin)
            pairs += 1
        else:
            problems.append(describe("missing", *named))
    return pairs, sorted(problems + [describe("extra", *named) for named in unpaired])
