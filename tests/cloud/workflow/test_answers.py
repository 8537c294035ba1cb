import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heartward_cloud.alerts import episodes
from heartward_cloud.alerts.answers import MAX_COMMENTS
from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.store.alerts import Source
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S, to_datetime
from tests.support.alerts import end_alert, raise_alert

AF = "atrial_fibrillation"


def test_comments_are_kept_in_order_and_bounded(either_cloud):
    cloud = either_cloud
    path = f"/alerts/{raise_alert(cloud, cloud.admit())}"
    cloud.client("nurse").post(f"{path}/comments", json={"text": "<b>Seen</b>\n'; --"}).raise_for_status()
    for number in range(1, MAX_COMMENTS):
        cloud.api.post(f"{path}/comments", json={"text": str(number)}).raise_for_status()
    assert cloud.api.post(f"{path}/comments", json={"text": "More"}).status_code == 409

    cloud.services.board.record()
    cloud.services.redis.flushall()
    comments = cloud.api.get(path).json()["comments"]
    assert [(each["by"], each["text"]) for each in comments[:2]] == [
        ("nurse", "<b>Seen</b>\n'; --"),
        ("doctor", "1"),
    ]
    assert len(comments) == MAX_COMMENTS


def test_marking_false_acknowledges_and_can_be_taken_back(cloud):
    alert_id = raise_alert(cloud, cloud.admit())
    raise_alert(cloud, cloud.admit())
    cloud.services.board.record()
    marked = cloud.api.put(f"/alerts/{alert_id}/false").json()
    assert (marked["marked_false_by"], marked["acknowledged_by"], marked["ended_at"]) == (
        "doctor",
        "doctor",
        None,
    )
    assert [each["id"] for each in cloud.alerts(marked_false=True)] == [alert_id]
    assert alert_id not in [each["id"] for each in cloud.alerts(marked_false=False)]

    cloud.api.delete(f"/alerts/{alert_id}/false").raise_for_status()
    assert cloud.alerts(marked_false=True) == []


def test_a_pause_is_bounded_and_ends_when_the_alert_worsens(cloud):
    patient = cloud.admit()
    high, medium = raise_alert(cloud, patient), raise_alert(cloud, patient, "fever")
    assert "120 s at most" in cloud.api.put(f"/alerts/{high}/pause", json={"seconds": 121}).text
    assert cloud.api.put(f"/alerts/{medium}/pause", json={"seconds": 601}).status_code == 422
    paused = cloud.api.put(f"/alerts/{medium}/pause", json={"seconds": 600}).json()
    assert paused["paused_until"] == f"{to_datetime(cloud.clock() + 600 * US_PER_S):%Y-%m-%dT%H:%M:%SZ}"
    assert (paused["acknowledged_at"], paused["needs_attention"]) == (None, True)

    cloud.services.board.apply(patient, lambda alerts: list(map(episodes.worsened, alerts)))
    assert cloud.api.get(f"/alerts/{medium}").json()["paused_until"] is None


@pytest.mark.parametrize(
    ("kind", "first_bpm", "second_bpm", "after_s", "joins"),
    [
        ("tachycardia", 130, 135, 60, True),
        ("tachycardia", 130, 149, 60, False),
        ("tachycardia", 130, 130, 301, False),
        ("tachycardia", None, None, 60, False),
        ("bradycardia", 45, 48, 60, True),
        ("bradycardia", 48, 41, 60, False),
        (AF, None, None, 60, True),
        (AF, 90, 140, 60, False),
        ("ventricular_tachycardia", 180, 180, 5, False),
        ("ventricular_fibrillation", None, None, 5, False),
        ("asystole", None, None, 5, False),
    ],
)
def test_a_recurrence_joins_its_episode_only_if_soon_and_no_worse(
    cloud, kind, first_bpm, second_bpm, after_s, joins
):
    patient = cloud.admit()
    first = raise_alert(cloud, patient, kind, first_bpm)
    cloud.api.post(f"/alerts/{first}/acknowledge")
    cloud.clock.advance(30)
    end_alert(cloud, patient, kind)
    cloud.clock.advance(after_s)
    raise_alert(cloud, patient, kind, second_bpm)

    (active,) = cloud.alerts(active=True)
    assert (active["id"] == first, active["acknowledged_by"], active["recurrences"]) == (
        (True, "doctor", 1) if joins else (False, None, 0)
    )


@pytest.mark.parametrize(("method", "answer"), [("PUT", "false"), ("POST", "end")])
def test_nothing_joins_an_alert_that_a_clinician_dismissed(cloud, method, answer):
    patient = cloud.admit()
    first = raise_alert(cloud, patient, AF)
    cloud.api.request(method, f"/alerts/{first}/{answer}").raise_for_status()
    end_alert(cloud, patient, AF)
    cloud.clock.advance(10)
    assert raise_alert(cloud, patient, AF) != first


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(2, 400), min_size=1, max_size=9), st.data())
def test_going_over_old_signal_again_changes_no_joined_episode(steps_s, data):
    times_us = [sum(steps_s[: index + 1]) * US_PER_S for index in range(len(steps_s))]
    kind, known = AlertKind(AF), {}

    def report(index):
        alerts = list(known.values())
        if index % 2:
            return episodes.close_episode(alerts, kind, Source.MONITOR, times_us[index])
        finding = Finding.at(times_us[index], kind, Source.MONITOR, "AF")
        return episodes.open_episode(alerts, "patient", finding, times_us[-1])

    for index in range(len(times_us)):
        (changed,) = report(index)
        known[changed.id] = changed
    for index in range(data.draw(st.integers(0, len(times_us))), len(times_us)):
        assert report(index) == []


def test_known_af_is_recorded_quietly_until_the_mark_is_removed(cloud):
    patient = cloud.admit()
    path = f"/patients/{patient}/known-af"
    raise_alert(cloud, patient, AF)
    assert cloud.api.put(path, json={"known": True}).json()["known_af"]
    end_alert(cloud, patient, AF)
    cloud.clock.advance(3600)
    raise_alert(cloud, patient, AF)
    cloud.clock.advance(1)
    raise_alert(cloud, patient, "tachycardia")

    def states():
        return [(each["priority"], each["acknowledged_by"]) for each in cloud.alerts()]

    assert states() == [("low", "known AF"), ("low", "known AF"), ("medium", None)]
    cloud.api.put(path, json={"known": False})
    assert states() == [("low", "known AF"), ("medium", None), ("medium", None)]
