import pytest

from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.buffer.contents import DatedReport, Heartbeat
from heartward_cloud.store.alerts import Source
from heartward_cloud.watch.watcher import Watcher
from heartward_cloud.watch.workers import ROLES, watch_the_watch
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import Fault, HeartRateFrame, StatusFrame, TemperatureFrame
from heartward_shared.messages import GatewayReport
from tests.support.cloud import GATEWAY, ecg_frames


class Ward:
    """A watch over a cloud in which everything keeps reporting, unless a test stops it."""

    def __init__(self, cloud):
        self.cloud = cloud
        self.watcher = Watcher(cloud.services)
        self.patient = cloud.admit(wearing={"strap": "heart_rate"})
        self.since_us = dict.fromkeys(ROLES, cloud.clock())
        self.sending = True
        self.report = {}
        self.lags_us = {}

    def run(self, seconds, step_s=2):
        cloud, buffer = self.cloud, self.cloud.services.buffer
        for _ in range(0, seconds, step_s):
            cloud.clock.advance(step_s)
            now_us = cloud.clock()
            buffer.heartbeats.put(
                {
                    f"{role}:0": Heartbeat(us, now_us, 1, lag_us=self.lags_us.get(role, 0))
                    for role, us in self.since_us.items()
                }
            )
            if self.report is not None:
                buffer.reports.put(
                    {GATEWAY: DatedReport(now_us, GatewayReport(now_us, [], 0, 0, **self.report))}
                )
            if self.sending:
                cloud.deliver([HeartRateFrame("strap", 1, now_us, now_us, 70)])
            self.watcher.step()

    def status(self, **fields):
        self.cloud.deliver([StatusFrame("strap", 1, 0, self.cloud.clock(), **fields)])
        self.run(2)

    def alerts(self, **query):
        return [each for each in self.cloud.alerts(**query) if each["kind"] != "nobody_watching"]

    def active(self):
        return [(each["kind"], each["priority"]) for each in self.alerts(active=True)]


@pytest.fixture
def ward(cloud):
    made = Ward(cloud)
    made.run(2)
    return made


def test_a_healthy_ward_is_quiet(ward):
    ward.run(120, 10)
    assert ward.alerts() == []


def test_silence_alerts_once_turns_high_after_ten_minutes_and_ends_with_signal(ward):
    ward.sending = False
    ward.run(10)
    assert ward.active() == []
    ward.run(2)
    assert ward.active() == [("device_silent", "medium")]
    ward.cloud.api.post(f"/alerts/{ward.alerts()[0]['id']}/acknowledge")

    ward.run(600, 100)
    assert ward.active() == [("device_silent", "high")]
    assert ward.alerts()[0]["acknowledged_at"] is None
    ward.sending = True
    ward.run(2)
    assert ward.active() == []
    assert len(ward.alerts()) == 1


def test_a_second_silent_device_is_not_hidden_by_an_acknowledged_first(ward):
    cloud = ward.cloud
    cloud.client("admin").post("/devices", json={"id": "probe", "kind": "temperature", "interval_s": 4})
    cloud.api.post(f"/patients/{ward.patient}/assignments", json={"device_id": "probe"}).raise_for_status()
    ward.run(2)
    cloud.deliver([TemperatureFrame("probe", 1, 0, cloud.clock(), 37)])
    ward.run(20)
    cloud.api.post(f"/alerts/{ward.alerts()[0]['id']}/acknowledge").raise_for_status()

    ward.sending = False
    ward.run(12)
    (alert,) = ward.alerts(acknowledged=False)
    assert "strap" in alert["reason"]
    assert "probe" in alert["reason"]


def test_a_restart_with_an_empty_redis_leaves_a_silence_active(ward):
    ward.sending = False
    ward.run(14)
    ward.watcher.step()
    ward.watcher.close()
    ward.cloud.services.redis.flushall()
    ward.watcher = Watcher(ward.cloud.services)
    ward.run(40)
    assert [each["ended_at"] for each in ward.alerts()] == [None]


def test_standby_holds_technical_alerts_only_until_it_runs_out(ward):
    ward.cloud.api.put(f"/patients/{ward.patient}/standby", json={"minutes": 5}).raise_for_status()
    ward.sending = False
    ward.run(300, 20)
    assert ward.alerts() == []
    ward.run(40, 20)
    assert ward.active() == [("device_silent", "medium")]


def test_a_patient_without_a_heart_sensor_alerts_until_discharged(ward):
    other = ward.cloud.admit("Ben")
    ward.cloud.services.board.open(
        other, Finding.at(ward.cloud.clock(), AlertKind.FEVER, Source.MONITOR, "Hot.")
    )
    ward.run(70, 10)
    assert ward.active() == [("fever", "medium"), ("not_monitored", "medium")]
    ward.cloud.api.post(f"/patients/{other}/discharge").raise_for_status()
    ward.run(2)
    assert ward.active() == []


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (Fault.NO_CONTACT, "lead_off"),
        (Fault.STREAM_REFUSED, "sensor_fault"),
        (Fault.CLOCK_WRONG, "clock_wrong"),
        (Fault.OUTBOX_FAILED, "outbox_filling"),
    ],
)
def test_a_fault_alerts_while_it_lasts(ward, fault, kind):
    ward.status(faults=frozenset({fault}))
    assert ward.active() == [(kind, "medium")]
    ward.status()
    assert ward.active() == []


def test_a_wavering_battery_alerts_once(ward):
    for percent in (16, 15, 17, 14, 24):
        ward.status(battery_percent=percent)
    assert ward.active() == [("low_battery", "low")]
    ward.status(battery_percent=90)
    assert (ward.active(), len(ward.alerts())) == ([], 1)


def test_a_gateway_alerts_on_silence_expiry_and_loss(ward):
    ward.report = None
    ward.run(8)
    assert ward.active() == [("gateway_offline", "medium")]

    ward.report = {"certificates_expire_us": ward.cloud.clock() + 29 * 86_400 * US_PER_S}
    ward.run(2)
    assert ward.active() == [("certificate_expiring", "medium")]

    ward.report = {"lost_frames": 3}
    ward.run(6)
    assert ward.active() == [("data_lost", "medium")]
    ward.cloud.api.post(f"/alerts/{ward.alerts(active=True)[0]['id']}/acknowledge")
    ward.run(4)
    assert ward.active() == []


def test_a_stalled_worker_alerts_and_so_does_a_brief_restart(ward):
    del ward.since_us["monitor"]
    ward.run(12)
    assert [each["subject"] for each in ward.alerts(active=True)] == ["system:monitor"]

    ward.since_us |= {"monitor": ward.cloud.clock(), "archive": ward.cloud.clock()}
    ward.run(4)
    assert ward.active() == []
    assert [each["kind"] for each in ward.alerts()] == ["analysis_stalled", "storage_stalled"]


def test_a_wiped_redis_and_a_killed_watch_each_leave_an_alert(ward):
    ward.cloud.services.redis.flushall()
    ward.run(2)
    ward.watcher = Watcher(ward.cloud.services)
    ward.run(2)
    assert [each["subject"] for each in ward.alerts()] == ["system:redis", "system:watch"]


def test_the_monitor_alerts_for_a_silent_watch(ward):
    services = ward.cloud.services
    services.buffer.heartbeats.put({"watch:0": Heartbeat(0, ward.cloud.clock(), 1)})
    ward.cloud.clock.advance(11)
    watch_the_watch(services)
    assert ward.active() == [("analysis_stalled", "medium")]
    ward.run(2)
    assert ward.active() == []


def test_ecg_that_arrives_but_is_not_analysed_alerts(ward):
    cloud = ward.cloud
    patient = cloud.admit("Ben", wearing={"ecg": "ecg"})
    for seq in range(5):
        cloud.deliver(ecg_frames("ecg", [0] * 250, cloud.clock(), first_seq=seq))
        ward.run(2)
    assert [(each["patient_id"], each["kind"]) for each in ward.alerts()] == [(patient, "analysis_stalled")]


@pytest.mark.parametrize("role", ["ingest", "monitor"])
def test_a_live_lane_that_stays_late_is_one_alert_until_it_has_caught_up(ward, role):
    def run(seconds, lag_s):
        ward.lags_us[role] = round(lag_s * US_PER_S)
        ward.run(seconds)

    run(20, 1)
    run(6, 30)
    run(12, 0)
    assert ward.alerts() == []

    for _ in range(10):
        run(2, 2)
        run(2, 0)
    (alert,) = ward.alerts(active=True)
    assert (alert["kind"], alert["subject"]) == ("analysis_stalled", f"system:{role}")
    assert "cannot keep up" in alert["reason"]
    run(16, 0)
    assert (len(ward.alerts()), ward.active()) == (1, [])


def test_a_monitor_that_is_late_now_and_then_neither_hides_nor_ends_a_patients_alert(ward):
    cloud = ward.cloud
    patient = cloud.admit("Ben", wearing={"ecg": "ecg"})
    for seq in range(30):
        ward.lags_us["monitor"] = 2 * US_PER_S * (seq % 4 == 0)
        cloud.deliver(ecg_frames("ecg", [0] * 250, cloud.clock(), first_seq=seq))
        ward.run(1, 1)
    assert [(each["patient_id"], each["ended_at"]) for each in ward.alerts()] == [(patient, None)]


def test_a_stopped_monitors_alert_lasts_until_it_is_in_time_again(ward):
    since_us = ward.since_us.pop("monitor")
    ward.run(14)
    ward.since_us["monitor"], ward.lags_us["monitor"] = since_us, 14 * US_PER_S
    ward.run(2)
    assert ward.active() == [("analysis_stalled", "medium")]
    ward.lags_us.clear()
    ward.run(2)
    assert (len(ward.alerts()), ward.active()) == (1, [])


def test_a_late_monitor_raises_no_alert_for_each_of_its_patients(ward):
    cloud = ward.cloud
    cloud.admit("Ben", wearing={"ecg": "ecg"})
    ward.lags_us["monitor"] = 20 * US_PER_S
    for seq in range(15):
        cloud.deliver(ecg_frames("ecg", [0] * 250, cloud.clock(), first_seq=seq))
        ward.run(1, 1)
    assert [each["subject"] for each in ward.alerts()] == ["system:monitor"]


@pytest.mark.parametrize("healthy_s", range(6))
def test_silence_and_faults_are_noticed_at_once_whenever_they_come(ward, healthy_s):
    ward.run(healthy_s, 1)
    ward.sending = False
    ward.run(10, 1)
    assert ward.active() == []
    ward.run(1, 1)
    assert ward.active() == [("device_silent", "medium")]
    ward.sending = True
    ward.run(1 + healthy_s, 1)
    assert ward.active() == []
    ward.cloud.deliver([StatusFrame("strap", 1, 0, ward.cloud.clock(), faults=frozenset({Fault.NO_CONTACT}))])
    ward.run(1, 1)
    assert [kind for kind, _ in ward.active()] == ["lead_off"]
