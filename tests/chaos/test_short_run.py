"""A short seeded run. How soon alerts come is left to `make chaos`, on a machine with nothing else to do."""

import math

from tests.chaos.faults import FAULTS
from tests.chaos.run import ALERTED_OUTAGE_S, Run

PLAN = {"redis-wiped": 0, "silent-link": ALERTED_OUTAGE_S, "kill-all": 3}


def test_no_sample_or_urgent_alert_is_lost_or_repeated(data_dir):
    by_name = {fault.name: fault for fault in FAULTS}
    report = Run(data_dir, patients=8, seed=1).play([(by_name[name], PLAN[name]) for name in PLAN])
    assert report.problems == []
    assert [outcome.fault for outcome in report.outcomes] == list(PLAN)
    assert all(math.isfinite(outcome.after_s) for outcome in report.outcomes if outcome.fault != "kill-all")
    assert report.alert_pairs > len(PLAN)
    assert report.samples > 8 * 360 * ALERTED_OUTAGE_S
