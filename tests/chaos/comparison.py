"""What a site stored, against what was sent and against the site without faults."""

import numpy as np

from heartward_cloud.history import History
from heartward_shared.alerts import AlertKind, Priority
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import MAX_NUMBER
from tests.chaos.feed import EARLIER_GAP_S, spo2_percent
from tests.support.api_reader import seconds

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


def urgent_alerts(site):
    """The alerts of high-priority kinds, the earliest first."""
    found = [each for each in site.api.items("alerts") if AlertKind(each["kind"]).priority is Priority.HIGH]
    return sorted(found, key=lambda each: seconds(each["onset_at"]))


def compare_alerts(reference, faulty, start_us):
    """Pair the two sites' urgent alerts one to one. Gives the number of pairs, and describes the rest."""

    def same(one, other):
        close = abs(seconds(one["onset_at"]) - seconds(other["onset_at"])) <= ONSET_TOLERANCE_S
        return close and (one["patient"]["name"], one["kind"]) == (other["patient"]["name"], other["kind"])

    def describe(verdict, alert):
        onset_s, end_s = (
            at and round(seconds(at) - start_us / US_PER_S, 1)
            for at in (alert["onset_at"], alert["ended_at"])
        )
        late = ", late" if alert["late"] else ""
        return f"{alert['patient']['name']}: {verdict} {alert['kind']} from {onset_s} s to {end_s} s{late}"

    pairs, problems, unpaired = 0, [], urgent_alerts(faulty)
    for alert in urgent_alerts(reference):
        if twin := next((each for each in unpaired if same(alert, each)), None):
            unpaired.remove(twin)
            pairs += 1
        else:
            problems.append(describe("missing", alert))
    return pairs, sorted(problems + [describe("extra", alert) for alert in unpaired])
