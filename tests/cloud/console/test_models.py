from playwright.sync_api import expect

from heartward_cloud.models.shadowing import ShadowingReviewer
from tests.support.models import altered, zipped
from tests.support.stage_one import UNCERTAIN_RECORD


def test_an_admin_takes_a_model_from_upload_to_rollback(station, cloud, tmp_path):
    patient = cloud.admit()
    cloud.api.put(f"/patients/{patient}/clinical-record", json=UNCERTAIN_RECORD).raise_for_status()
    content = zipped(altered("risk", tmp_path, {"ranges": {"age_years": [20, 21]}}))
    page = station.open("admin/models", "admin")
    card = page.locator("section", has=page.get_by_role("heading", name="Risk"))

    def upload(buffer):
        card.get_by_label("folder").set_input_files(
            {"name": "risk.zip", "mimeType": "application/zip", "buffer": buffer}
        )
        card.get_by_role("button", name="Add", exact=True).click()

    card.get_by_role("button", name="Add version").click()
    upload(content[:-100])
    expect(card.get_by_role("alert")).to_contain_text("zip file cannot be read")
    upload(content)
    card.get_by_role("button", name="Run in shadow").click()
    expect(card.get_by_role("cell", name="In shadow", exact=True)).to_be_visible()
    ShadowingReviewer(cloud.services).step()
    expect(card.get_by_role("cell", name="not assessed")).to_be_visible()
    card.get_by_role("button", name="Promote").click()
    expect(card.get_by_role("cell", name="Serving", exact=True)).to_be_visible()
    card.get_by_role("button", name="Roll back").click()
    expect(card).to_contain_text("as installed")
