import numpy as np
import pytest
from fhir.resources.R4B import get_fhir_model_class

from heartward_shared.clock import US_PER_S, to_datetime
from tests.support.furnished import furnish

KINDS = ("Patient", "Device", "Observation", "DetectedIssue", "DiagnosticReport")
PROFILES = "http://hl7.org/fhir/StructureDefinition/"


def get(cloud, url, status=200, **query):
    """Fetch a resource and validate it. R4B left the resources used here as R4 has them."""
    response = cloud.api.get(url if "://" in url else f"http://localhost/fhir/{url}", params=query or None)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/fhir+json"), (
        response.text
    )
    resource = response.json()
    get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    assert not any(empty in response.text for empty in (":null", ":[]", ":{}", ':""'))
    return resource


def search(cloud, kind, **query):
    """Follow every page."""
    page, found = get(cloud, kind, **query), []
    while True:
        found += [entry["resource"] for entry in page.get("entry", [])]
        following = [link["url"] for link in page["link"] if link["relation"] == "next"]
        if not following:
            return found
        page = get(cloud, following[0])


@pytest.fixture
def patient(cloud):
    return furnish(cloud)


def test_all_that_is_declared_is_valid_pages_without_loss_and_can_be_read_by_id(either_cloud):
    cloud, patient = either_cloud, furnish(either_cloud)
    cloud.admit("Grace", {"other": "ecg"})
    assert tuple(each["type"] for each in get(cloud, "metadata")["rest"][0]["resource"]) == KINDS
    for kind in KINDS:
        found = search(cloud, kind, patient=f"Patient/{patient.id}")
        assert found
        assert found == search(cloud, kind, patient=patient.id, _count=3)
        for resource in found:
            assert get(cloud, f"{kind}/{resource['id']}") == resource
            assert kind == "Patient" or f"Patient/{patient.id}" in str(resource)
    for reference in {
        each["device"]["reference"]
        for each in search(cloud, "Observation", patient=patient.id)
        if "device" in each
    }:
        get(cloud, reference)


def test_vital_signs_follow_their_profiles(cloud, patient):
    def measured(each):
        return [
            (part["code"]["coding"][0]["code"], part["valueQuantity"]["value"], part["valueQuantity"]["code"])
            for part in each.get("component", [each])
        ]

    oldest = {
        each["meta"]["profile"][0].removeprefix(PROFILES): measured(each)
        for each in search(cloud, "Observation", patient=patient.id, category="vital-signs")
    }
    assert oldest == {
        "heartrate": [("8867-4", 70, "/min")],
        "oxygensat": [("2708-6", 90, "%")],
        "bodytemp": [("8310-5", 37.2, "Cel")],
        "resprate": [("9279-1", 16, "/min")],
        "bp": [("8480-6", 120, "mm[Hg]"), ("8462-4", 80, "mm[Hg]"), ("8478-0", 93, "mm[Hg]")],
    }
    rates = search(cloud, "Observation", patient=patient.id, code="8867-4")
    assert [each["valueQuantity"]["value"] for each in rates if ".ecg-rate." in each["id"]] == [60]


def test_the_ecg_comes_back_exactly_from_sampled_data(cloud, patient):
    strips = [
        each["valueSampledData"]
        for each in search(cloud, "Observation", patient=patient.id, code="131328", _count=1)
    ]
    assert {(strip["period"], strip["origin"]["code"]) for strip in strips} == {(4, "uV")}
    microvolts = [
        strip["origin"]["value"] + strip["factor"] * float(word.replace("E", "nan"))
        for strip in reversed(strips)
        for word in strip["data"].split(" ")
    ]
    np.testing.assert_array_equal(microvolts, patient.microvolts)


def test_searches_narrow_by_date_and_identifier(cloud, patient):
    first, last = (to_datetime(patient.start_us + seconds * US_PER_S).isoformat() for seconds in (20, 40))
    for prefixes, expected in ((("ge", "le"), [94, 93, 92]), (("gt", "lt"), [93])):
        dates = [prefixes[0] + first, prefixes[1] + last]
        found = search(cloud, "Observation", subject=patient.id, code="http://loinc.org|2708-6", date=dates)
        assert [each["valueQuantity"]["value"] for each in found] == expected
    assert [len(search(cloud, "Patient", identifier=number)) for number in ("MRN-1", "MRN")] == [1, 0]
    assert "colour" not in get(cloud, "Patient", colour="red")["link"][0]["url"]


def test_a_clinician_s_word_shows_in_the_status(cloud, patient):
    cloud.api.put(f"/alerts/{patient.parameters['alert_id']}/false").raise_for_status()
    review = {"decision": "overruled", "note": "Foreshortened view."}
    cloud.api.post(f"/patients/{patient.id}/assessments/1/review", json=review).raise_for_status()
    (issue,), (report,) = (search(cloud, kind, patient=patient.id) for kind in KINDS[-2:])
    assert (issue["status"], issue["mitigation"][0]["author"]["display"]) == ("entered-in-error", "doctor")
    assert report["status"] == "corrected"
    assert report["conclusion"].startswith("Overruled by a doctor: Foreshortened view.")


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("Patient/nobody", 404),
        ("Encounter", 404),
        ("Observation", 400),
        ("Observation?patient=a&date=soon", 400),
    ],
)
def test_errors_are_operation_outcomes(cloud, url, status):
    assert get(cloud, url, status)["resourceType"] == "OperationOutcome"
