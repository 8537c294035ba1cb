import pytest

from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.store.alerts import Source
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import to_datetime

ADA = {
    "name": "Ada <b>O'Neil</b>",
    "record_number": "100%_a",
    "birth_date": "1951-03-14",
    "ward": "North",
    "bed": "4",
}


def raise_alert(cloud, subject, kind):
    cloud.clock.advance(1)
    cloud.services.board.open(subject, Finding.at(cloud.clock(), kind, Source.MONITOR, "Because."))


def pages(client, path, **query):
    while query.get("cursor", True):
        page = client.get(path, params=query).raise_for_status().json()
        yield page["items"]
        query["cursor"] = page["next"]


def test_an_admission_shows_with_its_alerts_and_outlasts_discharge(either_cloud):
    cloud, api = either_cloud, either_cloud.api
    patient = api.post("/patients", json=ADA).raise_for_status().json()
    assert api.post("/patients", json=ADA).json()["error"]["code"] == "conflict"
    raise_alert(cloud, patient["id"], AlertKind.ASYSTOLE)
    api.patch(f"/patients/{patient['id']}", json={"bed": "5"}).raise_for_status()
    assert cloud.alerts()[0]["patient"] == ADA | {"bed": "5"}

    api.post(f"/patients/{patient['id']}/discharge").raise_for_status()
    assert api.get("/patients").json() == {"items": [], "next": None}
    assert [each["id"] for each in api.get("/patients?admitted=false").json()["items"]] == [patient["id"]]
    api.post("/patients", json=ADA).raise_for_status()


def test_search_takes_wildcards_as_text(either_cloud):
    either_cloud.admit(record_number="100%_a")
    either_cloud.admit("Ben", record_number="1000xa")
    assert [
        each["name"] for each in either_cloud.api.get("/patients", params={"search": "0%_A"}).json()["items"]
    ] == ["Ada"]


def test_alerts_filter_and_page(either_cloud):
    cloud = either_cloud
    ada, ben = cloud.admit(), cloud.admit("Ben")
    kinds = [AlertKind.ASYSTOLE, AlertKind.FEVER, AlertKind.BIGEMINY]
    for kind in kinds:
        raise_alert(cloud, ada, kind)
    raise_alert(cloud, ben, AlertKind.FEVER)
    cloud.services.board.close(ada, AlertKind.FEVER, Source.MONITOR, cloud.clock())

    def kinds_of(**query):
        return [each["kind"] for each in cloud.alerts(**query)]

    assert kinds_of(patient_id=ada) == kinds
    assert kinds_of(patient_id=ada, active=True) == ["asystole", "bigeminy"]
    assert kinds_of(active=False) == ["fever"]
    assert kinds_of(kind="fever") == ["fever", "fever"]
    assert kinds_of(priority="high") == ["asystole"]
    assert kinds_of(since=to_datetime(cloud.clock()).isoformat()) == ["fever"]
    paged = list(pages(cloud.api, "/alerts", limit=3))
    assert [len(page) for page in paged] == [3, 1]
    assert paged[0] + paged[1] == cloud.alerts()[::-1]
    assert [len(page) for page in pages(cloud.api, "/patients", limit=1)] == [1, 1]


def test_a_patient_wears_one_device_of_a_kind_and_a_discharge_frees_it(cloud):
    ada, ben = cloud.admit(wearing={"a": "ecg"}), cloud.admit("Ben", wearing={"b": "ecg"})
    cloud.clock.advance(1)
    refused = cloud.api.post(f"/patients/{ada}/assignments", json={"device_id": "b"})
    assert refused.status_code == 409
    cloud.api.post(f"/patients/{ben}/discharge")
    assert (
        "already wears the ecg device a"
        in cloud.api.post(f"/patients/{ada}/assignments", json={"device_id": "b"}).text
    )
    cloud.api.post(f"/patients/{cloud.admit('Cy')}/assignments", json={"device_id": "b"}).raise_for_status()


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/nowhere", None, 404, "Not Found"),
        ("GET", "/patients/nobody", None, 404, "there is no patient nobody"),
        ("GET", "/alerts?kind=sad", None, 422, "query.kind"),
        ("GET", "/alerts?cursor=%C3%A9", None, 422, "cursor"),
        ("GET", "/alerts?cursor=kgEC", None, 422, "cursor"),
        ("GET", "/alerts?since=2027-01-01T00:00:00", None, 422, "timezone"),
        (
            "GET",
            "/patients/{}/ecg?start=2027-01-02T00:00:00Z&end=2027-01-01T00:00:00Z",
            None,
            422,
            "before start",
        ),
        ("POST", "/patients", {"name": "A", "wards": "N"}, 422, "body.wards"),
        ("POST", "/patients", {"name": "A\0"}, 422, "body.name"),
        ("POST", "/patients", {"name": "A", "birth_date": "2951-03-14"}, 422, "birth_date"),
        ("POST", "/patients", {"name": "A" * 2**20}, 413, "limit"),
        ("POST", "/patients/{}/assignments", {"device_id": "x"}, 404, "there is no device x"),
        ("PUT", "/patients/{}/standby", {"minutes": 241}, 422, "240"),
        ("PUT", "/patients/{}/limits", {"low_spo2_percent": 10}, 422, "from 75 to 96"),
        ("PUT", "/patients/{}/limits", {"asystole_s": 100}, 422, "the limits are"),
        ("POST", "/devices", {"id": "d", "kind": "ecg"}, 403, "admin"),
        ("GET", "/health", None, 503, "ingest, monitor"),
    ],
)
def test_every_error_has_one_shape_and_names_its_cause(cloud, method, path, body, status, cause):
    response = cloud.api.request(method, path.format(cloud.admit()), json=body)
    assert response.status_code == status
    assert response.json()["error"].keys() == {"code", "message"}
    assert cause in response.json()["error"]["message"]


def test_credentials_are_issued_replaced_and_revoked(cloud):
    admin = cloud.client("admin")
    first, second = (admin.post("/devices", json={"id": "d", "kind": "ecg"}).json() for _ in range(2))
    assert first["password"] != second["password"]
    assert admin.post("/devices", json={"id": "d", "kind": "spo2"}).status_code == 409
    assert "BEGIN CERTIFICATE" in admin.post("/gateways", json={"id": "south"}).json()["cloud_authority"]
    admin.delete("/devices/d").raise_for_status()
    admin.delete("/gateways/south").raise_for_status()

    assert [each["revoked_at"] is None for each in admin.get("/gateways").json()["items"]] == [True, False]
    assert admin.get("/devices").json()["items"][0]["revoked_at"] is not None
    assert "password" not in admin.get("/devices").text + admin.get("/gateways").text
