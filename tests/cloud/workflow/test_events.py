import pytest

from heartward_cloud.api import streams
from heartward_shared.frames import MAX_NUMBER
from tests.support.alerts import end_alert, raise_alert
from tests.support.receivers import event_stream, serving


@pytest.fixture
def origin(cloud):
    with serving(cloud.app) as served:
        yield served


def ids_of(event):
    name, snapshot = event
    assert name == "snapshot"
    return [alert["id"] for alert in snapshot["items"]]


def test_a_client_gets_what_is_open_then_each_change_and_resumes_without_loss(cloud, origin):
    patient = cloud.admit(bed="4")
    earlier = raise_alert(cloud, patient)
    with event_stream(origin, cloud.api) as stream:
        assert ids_of(stream.next()) == [earlier]
        cloud.api.post(f"/alerts/{earlier}/acknowledge")
        name, alert = stream.next()
        assert (name, alert["change"], alert["patient"]["bed"]) == ("alert", "acknowledged", "4")

    missed = raise_alert(cloud, patient, "fever")
    end_alert(cloud, patient, "fever")
    with event_stream(origin, cloud.api, stream.last_id) as stream:
        changes = [stream.next()[1] for _ in range(2)]
        assert [(each["id"], each["change"]) for each in changes] == [(missed, "raised"), (missed, "ended")]
        caught_up = stream.next()
        assert (ids_of(caught_up), caught_up[1]["resumed"]) == ([earlier], True)


def test_an_id_that_redis_no_longer_has_is_said_so_and_loses_nothing_further(cloud, origin):
    patient = cloud.admit()
    earlier = raise_alert(cloud, patient)
    with event_stream(origin, cloud.api, f"{MAX_NUMBER // 1000}-0") as stream:
        snapshot = stream.next()
        assert (ids_of(snapshot), snapshot[1]["resumed"]) == ([earlier], False)
        later = raise_alert(cloud, patient, "fever")
        assert stream.next()[1]["id"] == later


def test_each_user_hears_only_of_their_own_patients(cloud, origin):
    north, south, neighbour = (cloud.admit(ward=ward) for ward in ("North", "South", "North"))
    nurse, patient = cloud.client("nurse", wards=("North",)), cloud.client("patient", patient_id=north)
    with (
        event_stream(origin, nurse) as of_nurse,
        event_stream(origin, patient) as of_patient,
        event_stream(origin, cloud.api, ward="North") as of_ward,
    ):
        assert [ids_of(each.next()) for each in (of_nurse, of_patient, of_ward)] == [[], [], []]
        hidden, *shown = (raise_alert(cloud, each) for each in (south, "gateway:north", neighbour, north))
        assert [of_nurse.next()[1]["id"] for _ in shown] == [of_ward.next()[1]["id"] for _ in shown] == shown
        assert of_patient.next()[1]["id"] == shown[-1]

        cloud.api.patch(f"/patients/{south}", json={"ward": "North"})
        cloud.services.directory.publish()
        assert hidden in ids_of(of_nurse.next())


def test_a_stream_follows_a_change_of_wards_and_ends_with_its_token(cloud, origin):
    alert_id = raise_alert(cloud, cloud.admit(ward="North"))
    nurse, admin = cloud.client("nurse", wards=("North",)), cloud.client("admin")
    with event_stream(origin, nurse) as stream:
        assert ids_of(stream.next()) == [alert_id]
        admin.patch("/users/nurse", json={"wards": ["South"]})
        cloud.clock.advance(streams.RECHECK_INTERVAL_S)
        assert ids_of(stream.next()) == []
        nurse.delete("/sessions/current")
        cloud.clock.advance(streams.RECHECK_INTERVAL_S)
        assert stream.next() is None


def test_streams_past_the_limit_are_refused(cloud, origin, monkeypatch):
    monkeypatch.setattr(streams, "MAX_STREAMS", 1)
    with event_stream(origin, cloud.api):
        assert cloud.api.get("/events").status_code == 429
