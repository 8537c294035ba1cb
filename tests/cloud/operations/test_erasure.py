import numpy as np
import pytest

from heartward_cloud.archive.archiver import Archiver
from heartward_cloud.buffer.streams import SHARD_COUNT, id_before
from heartward_cloud.errors import ConflictError
from heartward_cloud.history import History
from heartward_cloud.notify import deliveries
from heartward_cloud.store import assignments, blocks, codec, set_aside
from heartward_cloud.upkeep.erasure import SETTLE_US, erase
from heartward_shared.alerts import Priority
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import Spo2Frame
from tests.support.alerts import raise_alert
from tests.support.cloud import ecg_frames
from tests.support.furnished import furnish


def discharge(cloud, patient_id):
    """Discharge, and let the time pass in which ingest trims the streams."""
    Archiver(cloud.services).close()
    cloud.api.post(f"/patients/{patient_id}/discharge").raise_for_status()
    cloud.clock.advance(SETTLE_US / US_PER_S)
    cloud.services.buffer.live.trim(dict.fromkeys(range(SHARD_COUNT), id_before(cloud.services.redis, -1)))


def assign(cloud, patient_id, start_us, end_us):
    with cloud.services.database.write() as connection:
        assignments.assign(connection, cloud.clock(), "ecg", patient_id, start_us=start_us, end_us=end_us)


def everything_in_redis(redis):
    readers = {b"hash": redis.hgetall, b"stream": redis.xrange, b"string": redis.get}
    return repr([(key, readers[redis.type(key)](key)) for key in redis.scan_iter()])


def test_nothing_of_an_erased_patient_is_left_but_their_id_in_the_audit_log(either_cloud, admin, rows_of):
    cloud, services = either_cloud, either_cloud.services
    cloud.clock.advance(-3600)
    patient, neighbour = furnish(cloud), cloud.admit("Grace")
    others_alert = raise_alert(cloud, neighbour)
    cloud.api.patch(f"/patients/{patient.id}", json={"name": "Ada N. Okafor"}).raise_for_status()
    alert = patient.parameters["alert_id"]
    cloud.api.post(f"/alerts/{alert}/comments", json={"text": "Mrs Okafor is well."}).raise_for_status()
    own = cloud.client("patient", "bed4", patient_id=patient.id)
    own.get("/me").raise_for_status()
    cloud.client("admin").patch("/users/bed4", json={"email": "Okafor@home.test"}).raise_for_status()
    admin(services.settings, "user", "change", "bed4", "--email", "A.Okafor@home.test")
    earlier = cloud.api.post("/patients", json={"name": "Ada Okafor"}).raise_for_status().json()["id"]
    cloud.api.post(f"/patients/{earlier}/discharge").raise_for_status()
    message = {"recipient": "pager", "priority": Priority.HIGH, "queued_us": 1, "title": "Okafor", "body": ""}
    with services.database.write() as connection:
        sent = deliveries.Delivery(id="1", alert_id=alert, status=deliveries.Status.DELIVERED, **message)
        deliveries.save(connection, [sent])
        set_aside.add(connection, [set_aside.SetAside(cloud.clock(), "north", "bad", b"patch_1 Okafor")])
    discharge(cloud, patient.id)
    assert f"{patient.id}\tAda N." in admin(services.settings, "patient", "find", "Okafor").stdout
    admin(services.settings, "patient", "erase", earlier, "--yes")
    assert admin(services.settings, "patient", "erase", patient.id, stdin="n\n").exit_code == 1
    assert "Okafor" in repr(rows_of(services.database)["patients"])

    assert admin(services.settings, "patient", "erase", patient.id, stdin="y\n").exit_code == 0

    rows, cached = rows_of(services.database), everything_in_redis(services.redis)
    assert [each for each in ("Okafor", "MRN-1") if each in repr(rows) + cached] == []
    assert [name for name, each in rows.items() if patient.id in repr(each)] == ["audit"]
    assert patient.id not in cached
    assert (rows["blocks"], rows["study_files"], services.buffer.readings.all()) == ([], [], {})
    assert [row.patient_ids for row in rows["audit"] if row.action == "admin patient erase"].count(
        patient.id
    ) == 1
    assert (cloud.api.get(f"/patients/{patient.id}").status_code, own.get("/me").status_code) == (404, 401)
    services.board.restore()
    assert [each["id"] for each in cloud.alerts()] == [others_alert]


def test_the_wearers_before_and_after_keep_their_part_of_a_shared_block(either_cloud):
    cloud, start_us = either_cloud, either_cloud.clock()
    cloud.api.post(f"/patients/{cloud.admit(wearing={'ecg': 'ecg'})}/discharge")
    cloud.clock.advance(60)
    counts, wearers = np.arange(60 * 250), [cloud.admit(name) for name in ("Before", "Erased", "After")]
    edges_us = [start_us + seconds * US_PER_S + 1000 for seconds in (0, 20, 40, 59)]
    seconds_us = [start_us + second * US_PER_S for second in range(60)]
    for wearer, first_us, last_us in zip(wearers, edges_us, edges_us[1:], strict=False):
        assign(cloud, wearer, first_us, last_us)
    readings = [Spo2Frame("ecg", 2, seq, time_us, 97.0) for seq, time_us in enumerate(seconds_us)]
    with cloud.services.database.write() as connection:
        blocks.add(connection, codec.pack_frames(ecg_frames("ecg", counts, start_us)))
        blocks.add(connection, codec.pack_frames(readings))
        blocks.add(connection, codec.pack_beats([codec.Beats("ecg", seconds_us, "NV" * 30, 60.0)]))

    def signal_of(wearer):
        history, span = History(cloud.services, wearer), (0, cloud.clock())
        ecg = [(run.time_us, run.counts) for run in history.ecg(*span)]
        return ecg, history.frames(["spo2"], *span), history.beats(*span)

    before = [signal_of(wearer) for wearer in wearers[::2]]
    discharge(cloud, wearers[1])
    erase(cloud.services, wearers[1])

    assert [signal_of(wearer) for wearer in wearers[::2]] == before
    assert all(all(each) for each in before)
    finder = cloud.admit("Finder")
    assign(cloud, finder, *edges_us[1:3])
    assert signal_of(finder) == ([], [], [])


def test_erasure_waits_until_nothing_can_write_the_patient_back(cloud):
    patient = cloud.admit()
    message = {"recipient": "pager", "priority": Priority.HIGH, "queued_us": 1, "title": "", "body": ""}
    with cloud.services.database.write() as connection:
        deliveries.save(
            connection, [deliveries.Delivery(id="1", alert_id=raise_alert(cloud, patient), **message)]
        )

    with pytest.raises(ConflictError, match="discharge them first"):
        erase(cloud.services, patient)
    cloud.api.post(f"/patients/{patient}/discharge")
    with pytest.raises(ConflictError, match="try again in 300 s"):
        erase(cloud.services, patient)
    cloud.clock.advance(300)
    with pytest.raises(ConflictError, match="still waits for pager"):
        erase(cloud.services, patient)
