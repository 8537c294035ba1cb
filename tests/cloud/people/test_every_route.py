"""Every route, against every kind of caller. A new route fails here until it has a rule."""

import httpx
from fastapi.routing import iter_route_contexts

from heartward_cloud.api.app import PREFIX
from heartward_cloud.store import users
from tests.support.furnished import furnish
from tests.support.receivers import serving

PUBLIC = None
ADMIN = {"admin"}
DOCTOR = {"doctor"}
STAFF = {"admin", "doctor", "nurse"}
ANYONE = {*STAFF, "patient"}
PATIENT = "/patients/{patient_id}"
ALERT = "/alerts/{alert_id}"

RULES = {
    "GET /": PUBLIC,
    "GET /console": PUBLIC,
    "GET /openapi.json": PUBLIC,
    "GET /health": PUBLIC,
    "GET /fhir/metadata": PUBLIC,
    "POST /sessions": PUBLIC,
    "DELETE /sessions/current": ANYONE,
    "GET /me": ANYONE,
    "PUT /me/password": ANYONE,
    "GET /users": ADMIN,
    "POST /users": ADMIN,
    "GET /users/{name}": ADMIN,
    "PATCH /users/{name}": ADMIN,
    "GET /users/{name}/tokens": ADMIN,
    "POST /users/{name}/tokens": ADMIN,
    "DELETE /users/{name}/tokens/{token_id}": ADMIN,
    "GET /audit": ADMIN,
    "GET /contacts": ADMIN,
    "POST /contacts": ADMIN,
    "DELETE /contacts/{contact_id}": ADMIN,
    "GET /deliveries": ADMIN,
    "GET /escalation": STAFF,
    "PUT /escalation": ADMIN,
    "GET /gateways": STAFF,
    "POST /gateways": ADMIN,
    "DELETE /gateways/{gateway_id}": ADMIN,
    "GET /devices": STAFF,
    "POST /devices": ADMIN,
    "DELETE /devices/{device_id}": ADMIN,
    "GET /set-aside": ADMIN,
    "GET /models": ADMIN,
    "POST /models/{model}/versions": ADMIN,
    "DELETE /models/{model}/versions/{version}": ADMIN,
    "PUT /models/{model}/shadow": ADMIN,
    "DELETE /models/{model}/shadow": ADMIN,
    "GET /models/{model}/disagreements": ADMIN,
    "POST /models/{model}/promotion": ADMIN,
    "POST /models/{model}/rollback": ADMIN,
    "GET /events": ANYONE,
    "GET /live": ANYONE,
    "GET /alerts": ANYONE,
    "GET /false-alerts": ADMIN | DOCTOR,
    f"GET {ALERT}": ANYONE,
    f"POST {ALERT}/acknowledge": STAFF,
    f"POST {ALERT}/end": STAFF,
    f"POST {ALERT}/comments": STAFF,
    f"PUT {ALERT}/false": STAFF,
    f"DELETE {ALERT}/false": STAFF,
    f"PUT {ALERT}/pause": STAFF,
    f"DELETE {ALERT}/pause": STAFF,
    "GET /news2": ANYONE,
    "GET /patients": ANYONE,
    "POST /patients": STAFF,
    "POST /patient-imports": STAFF,
    f"GET {PATIENT}": ANYONE,
    f"PATCH {PATIENT}": STAFF,
    f"POST {PATIENT}/discharge": STAFF,
    f"PUT {PATIENT}/standby": STAFF,
    f"DELETE {PATIENT}/standby": STAFF,
    f"GET {PATIENT}/limits": ANYONE,
    f"PUT {PATIENT}/limits": STAFF,
    f"PUT {PATIENT}/known-af": DOCTOR,
    f"GET {PATIENT}/news2": ANYONE,
    f"GET {PATIENT}/observations": ANYONE,
    f"POST {PATIENT}/observations": STAFF,
    f"GET {PATIENT}/assignments": ANYONE,
    f"POST {PATIENT}/assignments": STAFF,
    f"POST {PATIENT}/assignments/{{assignment_id}}/end": STAFF,
    f"DELETE {PATIENT}/assignments/{{assignment_id}}": STAFF,
    f"GET {PATIENT}/ecg": ANYONE,
    f"GET {PATIENT}/beats": ANYONE,
    f"GET {PATIENT}/vitals": ANYONE,
    f"GET {PATIENT}/trends": ANYONE,
    f"GET {PATIENT}/export": ANYONE,
    f"GET {PATIENT}/clinical-record": ANYONE,
    f"PUT {PATIENT}/clinical-record": STAFF,
    f"GET {PATIENT}/assessments": ANYONE,
    f"POST {PATIENT}/assessments/{{assessment_id}}/review": DOCTOR,
    f"GET {PATIENT}/echo-studies": ANYONE,
    f"POST {PATIENT}/echo-studies": STAFF,
    f"GET {PATIENT}/echo-studies/{{study_id}}": ANYONE,
    f"GET {PATIENT}/echo-studies/{{study_id}}/overlay": ANYONE,
    f"GET {PATIENT}/twelve-lead-studies": ANYONE,
    f"POST {PATIENT}/twelve-lead-studies": STAFF,
    f"GET {PATIENT}/twelve-lead-studies/{{study_id}}": ANYONE,
    f"GET {PATIENT}/twelve-lead-studies/{{study_id}}/picture": ANYONE,
    "GET /fhir/Patient": ANYONE,
    "GET /fhir/Patient/{patient_id}": ANYONE,
    "GET /fhir/Device": ANYONE,
    "GET /fhir/Device/{device_id}": ANYONE,
    "GET /fhir/Observation": ANYONE,
    "GET /fhir/Observation/{observation_id}": ANYONE,
    "GET /fhir/DetectedIssue": ANYONE,
    "GET /fhir/DetectedIssue/{alert_id}": ANYONE,
    "GET /fhir/DiagnosticReport": ANYONE,
    "GET /fhir/DiagnosticReport/{report_id}": ANYONE,
}
# A path with any of these is about one patient.
OWNED = ("{patient_id}", "{alert_id}", "{observation_id}", "{report_id}")


def routes_of(app):
    """Each route's rule name, method and path: reads first, then changes, and what removes things last."""
    routes = [
        (f"{method} {route.path.removeprefix(PREFIX)}", method, route.path)
        for route in iter_route_contexts(app.routes)
        for method in (route.methods or {"GET"}) - {"HEAD"}
    ]
    return sorted(routes, key=lambda each: (each[1] != "GET", each[1] == "DELETE", "/sessions/" in each[2]))


def call(client, method, path, token, patient):
    """Give the status and the body or, of a stream, its first event."""
    others = {"name": "doctor", "token_id": "0", "contact_id": "0", "gateway_id": "north"}
    others |= {"model": "ecg", "version": "0"}
    url = path.format(**patient.parameters, **others, study_id="echo" if "echo" in path else "twelve_lead")
    with client.stream(
        method,
        url,
        params={"patient": patient.id} | ({"patient_id": patient.id} if path.endswith("/live") else {}),
        json=None if method == "GET" else {"text": "Seen."} if path.endswith("/comments") else {},
        headers={"Authorization": f"Bearer {token}"} if token else {},
    ) as response:
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            return response.status_code, next(
                line for line in response.iter_lines() if line.startswith("data:")
            )
        return response.status_code, response.read().decode(errors="replace")


def test_every_route_has_a_rule_and_every_rule_a_route(cloud):
    assert {name for name, *_ in routes_of(cloud.app)} == RULES.keys()


def test_every_route_keeps_its_rule(cloud):
    patient = furnish(cloud)
    insiders = {
        "admin": cloud.client("admin"),
        "doctor": cloud.client("doctor", "north.doctor", wards=("North",)),
        "nurse": cloud.client("nurse", wards=("North",)),
        "patient": cloud.client("patient", patient_id=patient.id),
    }
    outsiders = {
        "doctor": cloud.client("doctor", "south.doctor", wards=("South",)),
        "nurse": cloud.client("nurse", "south.nurse", wards=("South",)),
        "patient": cloud.client("patient", "neighbour", patient_id=cloud.admit("Grace", ward="North")),
    }
    now_us = cloud.clock()
    with cloud.services.database.write() as connection:
        read_only = users.issue_token(connection, now_us, "admin", None, read_only=True)
        expired = users.issue_token(connection, now_us, "admin", now_us)
    wrong = []

    with serving(cloud.app) as origin, httpx.Client(base_url=origin, timeout=60, trust_env=False) as client:

        def check(route, who, token, holds):
            status, body = call(client, *route[1:], token, patient)
            if not holds(status, body):
                wrong.append(f"{route[0]} gave {who} {status}: {body[:200]}")

        def discreet(body):
            # A search's link repeats its query.
            return "Okafor" not in body and patient.id not in body.replace(f"patient={patient.id}", "")

        def token_of(api):
            return api.headers["Authorization"].removeprefix("Bearer ")

        for route in routes_of(cloud.app):
            name, method, path = route
            if (roles := RULES[name]) is PUBLIC:
                check(
                    route,
                    "anyone",
                    None,
                    lambda status, body: status not in (401, 403, 500) and discreet(body),
                )
                continue
            for token in (None, "wrong", expired):
                check(route, "a stranger", token, lambda status, _: status == 401)
            if method != "GET":
                check(route, "a read-only key", read_only, lambda status, _: status == 403)
            for role, api in outsiders.items():
                if role in roles and any(parameter in path for parameter in OWNED):
                    check(
                        route,
                        f"another {role}",
                        token_of(api),
                        lambda status, body: status == 404 and "Okafor" not in body,
                    )
                else:
                    check(
                        route,
                        f"another {role}",
                        token_of(api),
                        lambda status, body: status < 500 and discreet(body),
                    )
            for role, api in insiders.items():
                allowed = {200} if method == "GET" else {200, 201, 202, 204, 400, 404, 409, 422}
                expected = allowed if role in roles else {403}
                check(route, role, token_of(api), lambda status, _, expected=expected: status in expected)

    assert wrong == []
