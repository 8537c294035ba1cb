from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from heartward_cloud.alerts import episodes
from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.store.alerts import Source
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S
from tests.support.cloud import Cloud
from tests.support.servers import postgres_server

KIND = AlertKind.ASYSTOLE


def finding(onset_s, ended_s=None):
    return Finding(
        kind=KIND,
        source=Source.MONITOR,
        reason="No beats.",
        onset_us=onset_s * US_PER_S,
        certain_us=(onset_s + 4) * US_PER_S,
        ended_us=ended_s and ended_s * US_PER_S,
    )


class Record:
    """One subject's alerts, with no board around them."""

    def __init__(self):
        self.by_id = {}

    def take(self, rule, *args, **options):
        self.by_id |= {alert.id: alert for alert in rule(list(self.by_id.values()), *args, **options)}

    def live(self, onset_s, ended_s):
        self.take(episodes.open_episode, "p", finding(onset_s), (onset_s + 5) * US_PER_S)
        self.take(episodes.close_episode, KIND, Source.MONITOR, ended_s * US_PER_S)

    def late(self, onset_s, ended_s, recovered=True):
        self.take(episodes.fill_in_episode, "p", finding(onset_s, ended_s), 10**12, recovered=recovered)

    def spans(self):
        return sorted((each.onset_us // US_PER_S, each.ended_us // US_PER_S) for each in self.by_id.values())


@given(st.lists(st.integers(5, 60), min_size=2, max_size=12), st.data())
def test_each_episode_is_one_alert_however_it_is_reported(steps_s, data):
    edges = [sum(steps_s[: index + 1]) for index in range(len(steps_s))]
    truth = list(pairwise(edges))[::2]
    record = Record()
    reports = truth + data.draw(st.lists(st.sampled_from(truth), max_size=10))
    seen_live = data.draw(st.sets(st.sampled_from(truth)))
    for span in sorted(seen_live) * 2:
        record.live(*span)
    for span in data.draw(st.permutations(reports)):
        record.late(*span)

    assert record.spans() == truth
    assert sum(not alert.late for alert in record.by_id.values()) == len(seen_live)


def test_an_alert_stretched_over_an_outage_does_not_hide_a_second_episode_inside_it():
    record = Record()
    record.live(10, 600)
    record.late(10, 30)
    record.late(200, 220)
    assert record.spans() == [(10, 30), (200, 220)]


def test_an_episode_that_ended_as_it_became_certain_is_not_raised_again_by_a_restart():
    record = Record()
    record.live(10, 14)
    record.live(10, 14)
    assert record.spans() == [(10, 14)]


@pytest.mark.parametrize(
    ("late_s", "rate_bpm", "spans"),
    [
        ((550, 560), 150, [(400, 560)]),
        ((300, 310), 150, [(300, 450)]),
        ((550, 560), 190, [(400, 450), (550, 560)]),
        ((300, 310), 190, [(300, 450)]),
        ((800, 810), 150, [(400, 450), (800, 810)]),
        ((10, 20), 150, [(10, 20), (400, 450)]),
    ],
)
def test_a_late_recurrence_joins_its_episode_and_is_never_hidden_if_worse(late_s, rate_bpm, spans):
    def racing(onset_s, ended_s, bpm):
        beats = (0, 60 * US_PER_S // bpm)
        return replace(finding(onset_s, ended_s), kind=AlertKind.EXTREME_TACHYCARDIA, beat_times_us=beats)

    record = Record()
    record.take(episodes.open_episode, "p", racing(400, 450, 150), 405 * US_PER_S)
    record.take(lambda known: episodes.acknowledge(known[0], "nurse", 406 * US_PER_S))
    for _ in range(2):
        record.take(episodes.fill_in_episode, "p", racing(*late_s, rate_bpm), 10**12, recovered=True)
    assert record.spans() == spans
    unanswered = [alert.rate_bpm for alert in record.by_id.values() if alert.acknowledged_us is None]
    assert unanswered == pytest.approx([rate_bpm] * (rate_bpm > 150 or len(spans) > 1), abs=0.01)


def test_an_episode_reviewed_in_two_parts_is_one_alert():
    record = Record()
    record.late(10, 100, recovered=False)
    record.late(60, 150)
    assert record.spans() == [(10, 150)]


def test_an_old_recovery_does_not_end_a_newer_alert():
    record = Record()
    record.take(episodes.open_episode, "p", finding(100), 105 * US_PER_S)
    record.take(episodes.close_episode, KIND, Source.MONITOR, 50 * US_PER_S)
    assert [alert.active for alert in record.by_id.values()] == [True]


def test_workers_that_race_raise_one_alert(cloud):
    patient, board = cloud.admit(), cloud.services.board
    found = Finding.at(cloud.clock(), KIND, Source.MONITOR, "No beats.")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: board.open(patient, found), range(32)))
    assert len(cloud.alerts()) == 1


def test_open_alerts_come_back_from_sql_when_redis_is_lost(either_cloud):
    cloud = either_cloud
    patient, board = cloud.admit(), cloud.services.board
    board.open(patient, Finding.at(cloud.clock(), KIND, Source.MONITOR, "No beats."))
    (before,) = cloud.alerts()
    board.record()
    cloud.services.redis.flushall()
    cloud.clock.advance(3600)

    assert board.open(patient, Finding.at(cloud.clock(), KIND, Source.MONITOR, "No beats.")) == []
    board.close(patient, KIND, Source.MONITOR, cloud.clock())
    (after,) = cloud.alerts()
    assert after["id"] == before["id"]
    assert after["ended_at"] is not None


def test_an_alert_that_has_left_the_board_can_still_be_acknowledged(cloud):
    patient, board = cloud.admit(), cloud.services.board
    board.open(patient, Finding.at(cloud.clock(), AlertKind.FEVER, Source.MONITOR, "Hot."))
    board.close(patient, AlertKind.FEVER, Source.MONITOR, cloud.clock())
    (alert,) = cloud.alerts()
    cloud.clock.advance(86_400)
    board.forget_old()
    assert board.recent() == []

    cloud.api.post(f"/alerts/{alert['id']}/acknowledge").raise_for_status()
    assert cloud.alerts(acknowledged=True)[0]["acknowledged_by"] == "doctor"


def test_alerts_are_raised_listed_and_acknowledged_while_sql_is_down(tmp_path, redis_url):
    with postgres_server() as postgres:
        cloud = Cloud(postgres.url, redis_url, tmp_path)
        patient = cloud.admit(bed="4")
        assert cloud.alerts() == []
        postgres.stop()

        cloud.services.board.open(patient, Finding.at(cloud.clock(), KIND, Source.MONITOR, "No beats."))
        (alert,) = cloud.alerts(active=True)
        assert alert["patient"]["bed"] == "4"
        cloud.api.post(f"/alerts/{alert['id']}/acknowledge").raise_for_status()
        assert cloud.api.get(f"/patients/{patient}/ecg").json()["error"]["code"] == "unavailable"

        postgres.start()
        cloud.services.board.record()
        cloud.services.redis.flushall()
        assert [each["id"] for each in cloud.alerts(acknowledged=True)] == [alert["id"]]
        cloud.services.close()
