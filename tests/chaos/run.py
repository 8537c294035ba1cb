"""Streams one ward to two sites, breaks one of them fault after fault, and compares them."""

import math
import random
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import httpx

from heartward_cloud.buffer.streams import id_before
from tests.chaos.comparison import ONSET_TOLERANCE_S, compare_alerts, compare_samples, named_alerts
from tests.chaos.faults import OFFLINE, STALLED, STORAGE, full_disk, poison
from tests.chaos.feed import PROBE_RECORDS, Feed, choose_wearables
from tests.chaos.site import Site
from tests.support.api_reader import seconds

# The longest that an urgent alert may take, from its onset or from a recovery.
LIMIT_S = 10
# The analysis learns a patient's usual beat in this time.
WARM_UP_S = 10
# Longer than any silence that the watch lets pass.
ALERTED_OUTAGE_S = 12
INNER_ASYSTOLE_S = 6
# This one begins shortly before the recovery, and is still going on at the limit.
LEAD_S, OUTER_ASYSTOLE_S = 3, 14
GIVE_UP_S = 25
# The monitor finishes a stream that has been quiet for 10 s.
STREAM_END_S = 13
SETTLE_TIMEOUT_S = 600
OUTAGE_KINDS = {OFFLINE, STALLED, STORAGE, "device_silent", "outbox_filling", "data_lost"}


@dataclass
class Outcome:
    """Times are until an alert could be read over REST, and infinite if no live one came in time."""

    fault: str
    start_s: float
    outage_s: float
    during_s: float | None = None
    after_s: float | None = None
    alerted_as: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def delays(self):
        """Kept apart from the problems, since a busy machine is cause enough."""
        times_s = {"during": self.during_s, "after": self.after_s}
        return [
            f"an asystole {when} it had no live alert for {min(took_s, GIVE_UP_S):.1f} s"
            for when, took_s in times_s.items()
            if took_s is not None and took_s > LIMIT_S
        ]


@dataclass
class Report:
    outcomes: list[Outcome]
    skipped: list[str]
    duration_s: int
    samples: int
    sample_problems: list[str]
    alert_pairs: int
    alert_problems: list[str]

    @property
    def problems(self):
        by_fault = [f"{each.fault}: {problem}" for each in self.outcomes for problem in each.problems]
        return by_fault + self.sample_problems + self.alert_problems

    @property
    def delays(self):
        return [f"{each.fault}: {delay}" for each in self.outcomes for delay in each.delays]


class Run:
    def __init__(self, data_dir, patients, seed, keep_logs_in=None, databases=("mitdb",)):
        self.rng = random.Random(seed)
        self.moved_at_s = None
        self.reference = Site("reference", keep_logs_in)
        self.faulty = Site("faulty", keep_logs_in, fillable=True)
        self.sites = (self.reference, self.faulty)
        probes = min(len(PROBE_RECORDS), patients - 1)
        wearables = choose_wearables(data_dir, databases, patients, probes, self.rng)
        self.feed = Feed(wearables, probes, self.reference, self.faulty, seed)

    def play(self, plan, tell=lambda outcome: None):
        """Go through a list of faults, each with the seconds that it lasts."""
        with ExitStack() as stack:
            self._start(stack, touchy=any(fault.apply is poison for fault, _ in plan))
            skipped = [
                fault.name for fault, _ in plan if fault.apply is full_disk and not self.faulty.fillable
            ]
            outcomes = []
            with self.feed.running():
                for site in self.sites:
                    site.watch()
                time.sleep(WARM_UP_S)
                for fault, outage_s in plan:
                    if fault.name not in skipped:
                        outcomes.append(self._inflict(fault, outage_s))
                        tell(outcomes[-1])
                time.sleep(OUTER_ASYSTOLE_S - LEAD_S)
            unsettled = self._settle()
            _, reference_problems = compare_samples(self.reference, self.feed, self.moved_at_s)
            samples, problems = compare_samples(self.faulty, self.feed, self.moved_at_s)
            pairs = compare_alerts(*map(named_alerts, self.sites), self.feed.start_us)
            return Report(
                outcomes,
                skipped,
                self.feed.seconds_sent,
                samples,
                unsettled + reference_problems + problems,
                *pairs,
            )

    def _start(self, stack, *, touchy):
        for site in self.sites:
            stack.enter_context(site).start()
            for wearable in self.feed.wearables:
                site.admit(wearable.name)
        if touchy:
            self.faulty.run_as_monitor("tests.chaos.touchy_monitor")
        for site in self.sites:
            site.wait_until_ready()

    def _inflict(self, fault, outage_s):
        start_s = time.time()
        outcome = Outcome(fault.name, start_s - self.feed.start_us / 1e6, outage_s)
        with fault.apply(self):
            if outage_s > INNER_ASYSTOLE_S:
                name, onset_s = self.feed.plant_asystole(INNER_ASYSTOLE_S)
                if fault.stays_live:
                    outcome.during_s = self._time_alert(outcome, "during it", name, onset_s, onset_s)
            time.sleep(max(0, start_s + outage_s - LEAD_S - time.time()))
            name, onset_s = self.feed.plant_asystole(OUTER_ASYSTOLE_S)
            time.sleep(min(LEAD_S, outage_s))
        recovered_s = time.time()
        outcome.outage_s = recovered_s - start_s
        outcome.after_s = self._time_alert(outcome, "after it", name, onset_s, max(onset_s, recovered_s))
        self._check_outage_alerts(outcome, fault.alerted_as if outage_s >= ALERTED_OUTAGE_S else (), start_s)
        return outcome

    def _alerts(self, **query):
        with suppress(httpx.HTTPError):
            return self.faulty.api.items("alerts", **query)
        return None

    def _time_alert(self, outcome, when, name, onset_s, from_s):
        """Wait for a planted asystole's live alert, acknowledge it, and give how long it took."""
        while time.time() < from_s + GIVE_UP_S:
            for alert in self._alerts(patient_id=self.faulty.patient_ids[name], kind="asystole") or ():
                if abs(seconds(alert["onset_at"]) - onset_s) <= ONSET_TOLERANCE_S and not alert["late"]:
                    took_s = time.time() - from_s
                    if not (answer := self.faulty.api.post(f"alerts/{alert['id']}/acknowledge")).is_success:
                        outcome.problems.append(f"an asystole {when} cannot be acknowledged: {answer.text}")
                    return took_s
            time.sleep(0.2)
        return math.inf

    def _check_outage_alerts(self, outcome, expected, start_s):
        """The outage must have been told, and its alerts must end by themselves."""
        while True:
            alerts = [each for each in self._alerts() or () if each["kind"] in OUTAGE_KINDS]
            outcome.alerted_as = sorted(
                {each["kind"] for each in alerts if seconds(each["raised_at"]) > start_s}
            )
            untold = expected and not set(expected) & set(outcome.alerted_as)
            still_open = {f"{each['kind']} of {each['subject']}" for each in alerts if not each["ended_at"]}
            if not (untold or still_open) or time.time() > start_s + outcome.outage_s + GIVE_UP_S:
                break
            time.sleep(0.5)
        outcome.problems += ["the outage raised no alert"] * bool(untold)
        outcome.problems += [f"still open after it: {sorted(still_open)[:3]}"] * bool(still_open)

    def _settle(self):
        """Wait until every frame is committed to SQL and every gap is reviewed. Describes what is not."""
        time.sleep(STREAM_END_S)
        for site in self.sites:
            # A stopping archive commits what it has gathered, which saves waiting out its minute.
            site.system.children["archive"].ask_to_stop()
        deadline_s, problems = time.time() + SETTLE_TIMEOUT_S, []
        for site in self.sites:
            while time.time() < deadline_s and not (
                site.has_committed(self.feed) and not site.unreviewed_gaps()
            ):
                time.sleep(1)
            if gaps := site.unreviewed_gaps():
                problems.append(f"{site.name}: {gaps} gaps still await review, so late alerts may be missing")
            # What Redis still holds must not pass for stored.
            site.services.buffer.live.trim(
                dict.fromkeys(site.services.shards, id_before(site.services.redis, 0))
            )
        return problems
