import pytest
from fastapi.testclient import TestClient
from sqlalchemy import delete, exc, update
from typer.testing import CliRunner

from heartward.commands.admin import app as command
from heartward_cloud.api.app import PREFIX
from heartward_cloud.people import audit
from heartward_cloud.store import schema
from tests.support.alerts import raise_alert

PASSWORD = "correct horse battery"
DAY_S = 86_400


def visitor(cloud, token=None, address="10.0.0.1"):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return TestClient(cloud.app, f"http://localhost{PREFIX}", headers=headers, client=(address, 1))


def sign_in(cloud, password=PASSWORD, name="ada", address="10.0.0.1", **more):
    return visitor(cloud, address=address).post(
        "/sessions", json={"name": name, "password": password, **more}
    )


def signed_in(cloud, **more):
    return visitor(cloud, sign_in(cloud, **more).raise_for_status().json()["token"])


@pytest.fixture
def admin(cloud):
    client = cloud.client("admin")
    client.post("/users", json={"name": "ada", "role": "doctor", "password": PASSWORD}).raise_for_status()
    return client


def test_a_session_ends_with_its_shift_but_a_screen_in_use_stays_signed_in_as_a_nurse(cloud, admin):
    session, screen = signed_in(cloud), signed_in(cloud, screen=True)
    assert (session.get("/me").json()["role"], screen.get("/me").json()["role"]) == ("doctor", "nurse")
    for _ in range(3):
        cloud.clock.advance(20 * DAY_S)
        assert (session.get("/me").status_code, screen.get("/me").status_code) == (401, 200)
    cloud.clock.advance(30 * DAY_S)
    assert screen.get("/me").status_code == 401


def test_guessing_is_throttled_without_locking_the_user_out_elsewhere(cloud, admin):
    assert [sign_in(cloud, "wrong").status_code for _ in range(6)] == [401] * 5 + [429]
    refused = sign_in(cloud)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "300")
    assert sign_in(cloud, address="10.0.0.2").status_code == 201
    cloud.clock.advance(300)
    assert sign_in(cloud).status_code == 201


def test_a_new_password_signs_out_every_other_session_but_no_key(cloud, admin):
    here, elsewhere = signed_in(cloud), signed_in(cloud)
    key = visitor(cloud, admin.post("/users/ada/tokens", json={"label": "Records"}).json()["token"])
    changes = [("wrong", "a new long password"), (PASSWORD, "short"), (PASSWORD, "a new long password")]
    statuses = [
        here.put("/me/password", json={"password": old, "new_password": new}).status_code
        for old, new in changes
    ]
    assert statuses == [403, 422, 204]
    assert [each.get("/me").status_code for each in (here, elsewhere, key)] == [200, 401, 200]
    assert (sign_in(cloud).status_code, sign_in(cloud, "a new long password").status_code) == (401, 201)


def test_keys_are_listed_revoked_and_expire(cloud, admin):
    first, second = (
        admin.post("/users/ada/tokens", json={"label": "Pager", "days": 2}).json() for _ in range(2)
    )
    listed = admin.get("/users/ada/tokens")
    assert {each["id"] for each in listed.json()["items"]} == {first["id"], second["id"]}
    assert first["token"] not in listed.text
    admin.delete(f"/users/ada/tokens/{first['id']}").raise_for_status()
    assert [visitor(cloud, each["token"]).get("/me").status_code for each in (first, second)] == [401, 200]
    cloud.clock.advance(2 * DAY_S)
    assert visitor(cloud, second["token"]).get("/me").status_code == 401


def test_what_was_withdrawn_does_not_come_back_while_sql_is_down(cloud, admin, monkeypatch):
    leaver, mover = cloud.client("nurse", "leaver"), cloud.client("nurse", "mover")
    assert [each.get("/me").status_code for each in (leaver, mover)] == [200, 200]
    admin.patch("/users/leaver", json={"disabled": True}).raise_for_status()
    admin.patch("/users/leaver", json={"disabled": False}).raise_for_status()
    admin.patch("/users/mover", json={"wards": ["South"]}).raise_for_status()

    def refuse():
        raise exc.OperationalError(None, None, OSError("down"))

    monkeypatch.setattr(cloud.services.database.engine, "connect", refuse)
    assert leaver.get("/me").status_code == 503
    assert mover.get("/me").json()["wards"] == ["South"]
    monkeypatch.undo()
    assert leaver.get("/me").status_code == 401


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/users", {"name": "doctor", "role": "nurse"}, 409),
        ("POST", "/users", {"name": "p", "role": "patient"}, 422),
        ("POST", "/users", {"name": "p", "role": "patient", "patient_id": "nobody"}, 404),
        ("POST", "/users", {"name": "a", "role": "admin", "wards": ["North"]}, 422),
        ("POST", "/users", {"name": "n", "role": "nurse", "email": "a@b.org,c@d.org"}, 422),
        ("PATCH", "/users/admin", {"disabled": True}, 409),
        ("PATCH", "/users/admin", {"role": "nurse"}, 409),
    ],
)
def test_a_user_that_makes_no_sense_is_refused(cloud, method, path, body, status):
    assert cloud.client("admin").request(method, path, json=body).status_code == status


def test_the_audit_log_says_who_saw_and_changed_what_and_keeps_no_secret(cloud, admin):
    patient, nurse = cloud.admit("Grace", ward="North"), cloud.client("nurse", wards=("South",))
    alert_id = raise_alert(cloud, patient)
    for request in (
        lambda: [cloud.api.get("/patients", params={"search": "Grace"}) for _ in range(3)],
        lambda: cloud.api.put(f"/patients/{patient}/standby", json={"minutes": 5}),
        lambda: cloud.api.post(f"/alerts/{alert_id}/acknowledge"),
        lambda: nurse.get(f"/patients/{patient}/ecg"),
        lambda: sign_in(cloud, "wrong"),
        lambda: sign_in(cloud, name=PASSWORD),
    ):
        cloud.clock.advance(1)
        request()

    entries = admin.get("/audit", params={"patient_id": patient}).json()["items"][::-1]
    assert [(each["user"], each["action"], each["status"], each["details"]) for each in entries] == [
        ("doctor", "GET /api/v1/patients", 200, None),
        ("doctor", f"PUT /api/v1/patients/{patient}/standby", 200, {"minutes": 5}),
        ("doctor", f"POST /api/v1/alerts/{alert_id}/acknowledge", 200, None),
        ("nurse", f"GET /api/v1/patients/{patient}/ecg", 404, None),
    ]
    whole = admin.get("/audit")
    assert [each["user"] for each in whole.json()["items"] if each["status"] == 401] == [None, "ada"]
    assert PASSWORD not in whole.text
    assert "Grace" not in whole.text


def test_the_database_refuses_to_change_the_audit_log(either_cloud):
    either_cloud.api.get("/me")
    audit.record(either_cloud.services)
    forgeries = (update(schema.audit).values({name: "other"}) for name in ("user_name", "details"))
    for change in (*forgeries, delete(schema.audit)):
        with (
            pytest.raises(exc.DBAPIError, match="append-only"),
            either_cloud.services.database.write() as connection,
        ):
            connection.execute(change)


def test_users_are_managed_from_the_command_line(cloud):
    settings = cloud.services.settings
    environment = {
        f"HEARTWARD_{name.upper()}": str(getattr(settings, name))
        for name in ("database_url", "redis_url", "trust_dir")
    }

    def run(*arguments):
        return (
            CliRunner()
            .invoke(command, ["admin", "user", *arguments], env=environment, catch_exceptions=False)
            .stdout
        )

    password = run("add", "ada", "--role", "nurse", "--ward", "North").strip()
    run("change", "ada", "--role", "doctor", "--all-wards", "--email", "ada@ward.test")
    assert "ada\tdoctor\tall wards\tada@ward.test\tenabled\n" in run("list")
    key = visitor(cloud, run("token", "ada", "--read-only", "--label", "Records").strip())
    assert (key.get("/patients").status_code, key.post("/patients", json={"name": "X"}).status_code) == (
        200,
        403,
    )
    run("revoke", "ada", run("tokens", "ada").split()[0])
    assert (key.get("/me").status_code, sign_in(cloud, password).status_code) == (401, 201)
    run("change", "ada", "--disable")
    assert sign_in(cloud, password).status_code == 401

    entries = cloud.client("admin").get("/audit").json()["items"]
    (added,) = (each for each in entries if each["action"] == "admin user add")
    assert added["details"]["wards"] == ["North"]
