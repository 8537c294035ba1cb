import base64
import hmac
import time
from contextlib import closing, suppress

import psutil
import pytest

from heartward_cloud.buffer.contents import Heartbeat
from heartward_cloud.notify.notifier import Notifier
from heartward_cloud.worker import ESSENTIAL_ROLES, OUTAGE
from tests.support.alerts import end_alert, raise_alert
from tests.support.cloud import Cloud
from tests.support.receivers import Webhook, event_stream, mail_server, serving
from tests.support.servers import postgres_server, redis_server
from tests.support.waiting import wait_for


class Site:
    """A cloud with a notifier that the test steps."""

    def __init__(self, cloud):
        self.cloud, self.admin = cloud, cloud.client("admin")
        self.patient = cloud.admit("Ada Okafor", ward="North", bed="4", record_number="MRN-1")

    def contact(self, target, kind="webhook", **details):
        return (
            self.admin.post("/contacts", json={"kind": kind, "target": target, **details})
            .raise_for_status()
            .json()
        )

    def start(self):
        """Start a notifier, in place of one that has just been killed."""
        self.notifier = Notifier(self.cloud.services)
        self.notifier.step()

    def until(self, condition, step_s=0.0):
        """Step until a condition holds, moving the clock on each time."""

        def stepped():
            self.cloud.clock.advance(step_s)
            with suppress(*OUTAGE):
                self.notifier.step()
            return condition()

        return wait_for(stepped, interval_s=0.01)

    def after(self, seconds):
        self.cloud.clock.advance(seconds)
        self.notifier.step()

    def deliveries(self, status):
        return self.admin.get("/deliveries", params={"status": status}).json()["items"]

    def close(self):
        self.notifier.close()
        self.cloud.services.close()


@pytest.fixture
def mail():
    with mail_server() as (port, messages):
        yield {"smtp_url": f"smtp://127.0.0.1:{port}", "smtp_sender": "heartward@ward.test"}, messages


@pytest.fixture
def site(tmp_path, redis_url, mail):
    with closing(Site(Cloud(f"sqlite:///{tmp_path}/heartward.db", redis_url, tmp_path, **mail[0]))) as made:
        yield made


@pytest.fixture
def hook():
    with Webhook() as made:
        yield made


def test_a_webhook_is_signed_and_carries_each_change_without_a_name_or_comment(site, hook):
    secret = site.contact(hook.url)["secret"]
    site.start()
    alert_id = raise_alert(site.cloud, site.patient)
    site.cloud.api.post(f"/alerts/{alert_id}/comments", json={"text": "Mrs Okafor is awake"})
    site.cloud.api.post(f"/alerts/{alert_id}/acknowledge")
    end_alert(site.cloud, site.patient)
    site.until(lambda: len(site.deliveries("delivered")) == 4, 0.1)

    bodies = sorted(hook.bodies, key=lambda body: body["alert"]["version"])
    assert [body["type"] for body in bodies] == [
        "alert.raised",
        "alert.updated",
        "alert.acknowledged",
        "alert.ended",
    ]
    assert (bodies[0]["text"], bodies[0]["alert"]["id"]) == ("HIGH asystole, North, bed 4", alert_id)
    for _, headers, body in hook.requests:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
        assert headers["webhook-signature"] == "v1," + base64.b64encode(signature).decode()
        assert b"Okafor" not in body
        assert b"MRN-1" not in body
    listed = site.admin.get("/contacts").text + site.admin.get("/audit").text
    assert secret not in listed
    assert "hook/key" not in listed


def test_a_contact_gets_only_its_wards_and_priorities_and_names_if_it_asks(site, hook, mail):
    site.contact(hook.url, wards=["North"], lowest_priority="high", with_names=True)
    site.contact("north@ward.test", "mail")
    elsewhere = site.cloud.admit(ward="South\u2028Bcc: other@ward.test")
    site.start()
    for patient, kind in ((elsewhere, "asystole"), (site.patient, "fever"), (site.patient, "bigeminy")):
        raise_alert(site.cloud, patient, kind)
        end_alert(site.cloud, patient, kind)
    raise_alert(site.cloud, site.patient)
    site.until(lambda: len(site.deliveries("delivered")) == 4, 0.1)

    assert [body["alert"]["patient"]["name"] for body in hook.bodies] == ["Ada Okafor"]
    assert sorted(message["Subject"] for message in mail[1]) == [
        "[Heartward] HIGH asystole, North, bed 4",
        "[Heartward] HIGH asystole, South Bcc: other@ward.test",
        "[Heartward] MEDIUM fever, North, bed 4",
    ]
    assert not any("Okafor" in message.get_content() or message["Bcc"] for message in mail[1])


@pytest.mark.parametrize(
    "target", ["http://pager.invalid/in", "ftp://pager.invalid", "pager", "https://", "https://a\nb"]
)
def test_a_target_that_is_no_private_channel_is_refused(cloud, target):
    assert (
        cloud.client("admin").post("/contacts", json={"kind": "webhook", "target": target}).status_code == 422
    )


def test_a_hanging_webhook_delays_no_other_delivery(site, hook):
    with Webhook() as slow:
        slow.answering.clear()
        site.contact(slow.url)
        site.contact(hook.url)
        site.start()
        for _ in range(20):
            raise_alert(site.cloud, site.cloud.admit(), "fever")
        site.until(lambda: len(hook.requests) == 20)
        urgent = raise_alert(site.cloud, site.patient)
        site.until(lambda: urgent in [body["alert"]["id"] for body in slow.bodies])
        assert len(slow.requests) < 20


@pytest.mark.parametrize("status", [500, 307])
def test_a_failed_delivery_is_retried_and_is_an_alert_until_it_works(site, hook, status):
    hook.status = status
    site.contact(hook.url)
    site.start()
    raise_alert(site.cloud, site.patient, "fever")
    (failure,) = site.until(lambda: site.cloud.alerts(kind="delivery_failed"), 0.2)
    assert f"it answered {status}" in failure["reason"]
    assert "key" not in failure["reason"]

    hook.status = 200
    site.until(
        lambda: site.deliveries("delivered") and not site.cloud.alerts(kind="delivery_failed", active=True),
        0.5,
    )
    assert len({(path, headers["webhook-id"]) for path, headers, _ in hook.requests}) == 1


def test_the_queue_outlives_the_notifier_and_redis_together(site, hook):
    hook.status = 503
    site.contact(hook.url, lowest_priority="high")
    site.start()
    queued = raise_alert(site.cloud, site.patient)
    site.until(lambda: site.deliveries("pending"), 0.1)
    site.notifier.close()
    unseen = raise_alert(site.cloud, site.patient, "ventricular_fibrillation")
    site.cloud.services.board.record()
    site.cloud.services.redis.flushall()

    hook.status = 200
    site.start()
    site.until(lambda: {each["alert_id"] for each in site.deliveries("delivered")} == {queued, unseen}, 0.1)


def test_an_unanswered_high_alert_goes_to_the_ward_s_staff_after_a_minute_even_across_a_restart(site, mail):
    for name, ward in (("north", "North"), ("south", "South")):
        site.cloud.client("nurse", name, wards=(ward,), email=f"{name}@ward.test")
    site.start()
    unanswered = raise_alert(site.cloud, site.patient)
    end_alert(site.cloud, site.patient)
    site.cloud.api.post(f"/alerts/{raise_alert(site.cloud, site.patient, 'severe_hypotension')}/acknowledge")
    raise_alert(site.cloud, site.patient, "fever")

    def escalated():
        return {each["id"]: each["escalated_to"] for each in site.cloud.alerts() if each["escalation_step"]}

    site.after(59)
    assert escalated() == {}
    site.notifier.close()
    site.cloud.services.board.record()
    site.cloud.services.redis.flushall()
    site.cloud.clock.advance(1)
    site.start()
    assert escalated() == {unanswered: ["doctor", "north"]}
    (message,) = site.until(lambda: mail[1])
    assert (message["To"], message["Subject"]) == (
        "north@ward.test",
        "[Heartward] Unanswered: HIGH asystole, North, bed 4",
    )


def test_a_ward_s_own_chain_is_climbed_until_someone_answers(site):
    site.cloud.client("nurse")
    steps = [{"after_s": 30, "users": ["nurse"]}, {"after_s": 90, "users": ["doctor"]}, {"after_s": 200}]
    chain = {"ward": "North", "priority": "medium", "steps": steps}
    for wrong in (
        [chain, chain],
        [chain | {"steps": steps[::-1]}],
        [chain | {"steps": [{"after_s": 1, "users": ["x"]}]}],
    ):
        assert site.admin.put("/escalation", json={"chains": wrong}).status_code == 422
    in_force = site.admin.put("/escalation", json={"chains": [chain]}).json()["chains"]
    assert [(each["ward"], each["priority"]) for each in in_force] == [("North", "medium"), (None, "high")]
    site.start()
    path = f"/alerts/{raise_alert(site.cloud, site.patient, 'fever')}"

    def called_after(seconds):
        site.after(seconds)
        return site.cloud.api.get(path).json()["escalated_to"]

    assert [called_after(seconds) for seconds in (29, 1, 59, 1)] == [[], ["nurse"], ["nurse"], ["doctor"]]
    site.cloud.api.post(f"{path}/acknowledge")
    assert called_after(600) == ["doctor"]


def test_a_ward_that_nobody_watches_is_an_alert_until_a_stream_or_contact_does(site, hook):
    def unwatched():
        return [each["subject"] for each in site.cloud.alerts(kind="nobody_watching", active=True)]

    site.start()
    site.after(59)
    assert unwatched() == []
    site.after(1)
    assert unwatched() == ["ward:North"]
    with serving(site.cloud.app) as origin:
        others = (
            site.cloud.client("patient", patient_id=site.patient),
            site.cloud.client("nurse", wards=("South",)),
        )
        for client, expected in (
            (others[0], ["ward:North"]),
            (others[1], ["ward:North"]),
            (site.cloud.api, []),
        ):
            with event_stream(origin, client) as stream:
                stream.next()
                site.after(1)
                assert unwatched() == expected
    site.after(75)
    assert unwatched() == ["ward:North"]
    site.contact(hook.url, wards=["North"])
    site.until(lambda: not unwatched(), 0.5)


def test_the_heartbeat_is_sent_only_while_the_cloud_works(site, hook):
    site.contact(hook.url, "heartbeat")
    site.start()
    raise_alert(site.cloud, site.patient)
    site.after(20)
    site.cloud.clock.advance(20)
    now_us = site.cloud.clock()
    site.cloud.services.buffer.heartbeats.put(
        {f"{role}:0": Heartbeat(0, now_us, 1) for role in ESSENTIAL_ROLES}
    )
    site.until(lambda: hook.requests)
    site.after(20)
    time.sleep(0.3)
    assert [(body["type"], body["at"]) for body in hook.bodies] == [
        ("heartbeat", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now_us // 10**6)))
    ]


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_alerts_reach_everyone_and_are_answered_while_sql_is_down(tmp_path, redis_url, hook, mail, outage):
    with (
        postgres_server() as postgres,
        closing(Site(Cloud(postgres.url, redis_url, tmp_path, **mail[0]))) as site,
    ):
        cloud = site.cloud
        site.contact(hook.url)
        site.contact("north@ward.test", "mail")
        assert cloud.alerts() == []
        site.start()
        site.notifier.close()
        server = psutil.Process(postgres.process.pid)
        processes = [server, *server.children()]
        end = postgres.start if outage == "stopped" else lambda: [each.resume() for each in processes]
        postgres.stop() if outage == "stopped" else [each.suspend() for each in processes]
        try:
            site.start()
            with serving(cloud.app) as origin, event_stream(origin, cloud.api) as stream:
                stream.next()
                alert_id = raise_alert(cloud, site.patient)
                assert stream.next()[1]["patient"]["bed"] == "4"
                site.until(lambda: hook.requests and mail[1])
                cloud.api.post(f"/alerts/{alert_id}/acknowledge").raise_for_status()
                assert stream.next()[1]["acknowledged_by"] == "doctor"
        finally:
            end()

        wait_for(lambda: site.admin.get("/users").status_code == 200)
        site.until(lambda: len(site.deliveries("delivered")) == 3, 0.1)
        assert f"POST /api/v1/alerts/{alert_id}/acknowledge" in site.admin.get("/audit").text


def test_an_alert_that_only_sql_has_is_sent_while_redis_is_down(tmp_path, hook):
    with (
        redis_server() as redis,
        closing(Site(Cloud(f"sqlite:///{tmp_path}/heartward.db", redis.url, tmp_path))) as site,
    ):
        site.contact(hook.url)
        site.start()
        alert_id = raise_alert(site.cloud, site.patient)
        site.cloud.services.board.record()
        redis.kill()
        (body,) = site.until(lambda: hook.bodies, 0.1)
        assert (body["alert"]["id"], body["alert"]["patient"]["bed"]) == (alert_id, "4")
