"""The patient's and the administrator's screens, in a browser."""

from zipfile import ZipFile

from playwright.sync_api import expect

from heartward_cloud import enrolment
from tests.support.clinic import Bed, phantom_upload
from tests.support.furnished import furnish
from tests.support.waiting import wait_for

PX_PER_MM = 96 / 25.4


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def test_a_patient_is_admitted_fitted_put_on_standby_and_discharged(station):
    api = station.cloud.api
    enrolment.enrol_device(station.cloud.services, "patch", "ecg")
    page = station.open(wards=("North",))
    press(page, "Admit")
    page.get_by_role("dialog").get_by_label("Name").fill("Grace Mbeki")
    page.get_by_label("Date of birth").fill("1951-03-14")
    page.get_by_role("dialog").get_by_role("button", name="Admit").click()
    page.locator("select[name=device_id]").select_option(index=1)
    press(page, "Assign")
    expect(page.get_by_role("table")).to_contain_text("Worn now")
    press(page, "Standby")
    press(page, "Start")
    expect(page.locator(".tile")).to_contain_text("Standby until")
    (patient,) = api.get("/patients").json()["items"]
    assert (patient["ward"], patient["birth_date"], patient["monitoring"]) == (
        "North",
        "1951-03-14",
        "standby",
    )

    press(page, "Discharge")
    expect(page.locator("main")).to_contain_text("Discharged")
    assert api.get("/patients").json()["items"] == []


def test_limits_are_bounded_and_observations_complete_news2(station):
    patient = furnish(station.cloud)
    page = station.open(f"patient/{patient.id}/limits")
    limit = page.get_by_label("Low SpO₂")
    limit.fill("10")
    press(page, "Save limits")
    expect(page.locator(".problem")).to_be_visible()
    limit.fill("88")
    press(page, "Save limits")
    path = f"/patients/{patient.id}/limits"
    wait_for(lambda: station.cloud.api.get(path).json()["low_spo2_percent"] == 88, "the new limit")

    page.get_by_role("link", name="Trends").click()
    heading = page.get_by_role("heading", name="NEWS2")
    expect(heading).to_contain_text("partial")
    page.get_by_label("On oxygen").select_option("No")
    page.get_by_label("Consciousness").select_option("Alert")
    press(page, "Enter observations")
    expect(heading).not_to_contain_text("partial")


def test_stored_ecg_is_measured_with_calipers_and_exported(station):
    patient = furnish(station.cloud)
    page = station.open(f"patient/{patient.id}/ecg/{patient.start_us // 1000 + 30_000}")
    box = page.locator(".card svg").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.2, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.2 + 25 * PX_PER_MM, box["y"] + box["height"] / 2)
    page.mouse.up()
    expect(page.locator(".card").first).to_contain_text("60/min")

    with page.expect_download() as download:
        press(page, "EDF+")
    with ZipFile(download.value.path()) as archive:
        assert "ecg.edf" in archive.namelist()


def test_an_uncertain_record_leads_to_an_echo_that_a_doctor_signs_and_prints(station):
    bed = Bed(station.cloud, simulated=True)
    bed.record()
    page = station.open(f"patient/{bed.id}/record", "doctor")
    page.get_by_label("Cholesterol").fill("241")
    press(page, "Save record")
    expect(page.locator("main")).to_contain_text("Entered by the.doctor")
    bed.worker.step()
    page.get_by_role("link", name="Diagnosis").click()
    expect(page.locator("[data-kind=verdict]")).to_contain_text("Uncertain")

    press(page, "Upload echo")
    for view, (name, content, *_) in phantom_upload(30):
        file = {"name": name, "mimeType": "application/dicom", "buffer": content}
        page.locator(f"input[name={view}]").set_input_files(file)
    with page.expect_response(lambda response: response.status == 202) as accepted:
        press(page, "Upload")
    bed.finish(accepted.value.json()["id"])
    echo = page.locator("[data-kind=echo]")
    expect(echo).to_contain_text("Reduced")
    expect(echo.get_by_role("img")).to_have_js_property("complete", True)
    echo.get_by_label("Decision").select_option("Confirm")
    echo.get_by_role("button", name="Sign off").click()
    expect(echo).to_contain_text("Confirmed by the.doctor")

    page.get_by_role("link", name="Report").click()
    expect(page.locator("[data-kind=echo]")).to_contain_text("Confirmed by the.doctor")
    page.emulate_media(media="print")
    expect(page.get_by_role("complementary")).to_be_hidden()


def test_an_admin_imports_patients_adds_a_user_and_sees_the_gateways(station):
    page = station.open("admin", "admin")
    press(page, "Import")
    listed = b"Name;Date of birth;Ward\nAda;14.03.1951;North\n"
    page.get_by_label("CSV file").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": listed})
    page.get_by_role("dialog").get_by_role("button", name="Import").click()
    expect(page.get_by_role("table")).to_contain_text("Ada")

    page.get_by_role("link", name="Users").click()
    press(page, "Add user")
    page.get_by_label("User name").fill("g.mbeki")
    page.get_by_label("Role").first.select_option("Nurse")
    page.get_by_label("Wards").fill("North, South")
    press(page, "Save")
    expect(page.get_by_role("row", name="g.mbeki")).to_contain_text("North, South")

    page.get_by_role("link", name="Gateways").click()
    expect(page.locator("main")).to_contain_text("north")


def test_a_patient_sees_only_their_own_and_can_change_nothing(station):
    patient = furnish(station.cloud)
    station.cloud.admit("Someone Else")
    page = station.open(role="patient", patient_id=patient.id)
    expect(page.locator(".tile header a")).to_have_text(["Ada Okafor"])
    expect(page.locator("aside .alert")).to_be_visible()
    expect(page.get_by_role("button", name="Acknowledge")).to_have_count(0)
