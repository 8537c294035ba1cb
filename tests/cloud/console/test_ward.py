"""The ward screen and its alerts, in a browser."""

import re

from playwright.sync_api import expect

from heartward_cloud.monitor.live import LiveMonitor
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import Spo2Frame
from heartward_shared.messages import Lane
from tests.support.alerts import end_alert, raise_alert
from tests.support.cloud import ecg_frames
from tests.support.drawn_ecg import beats, draw
from tests.support.furnished import furnish
from tests.support.waiting import wait_for

HIGH_HZ, MEDIUM_HZ, LOST_HZ = 880, 660, 523
INKED = """(canvas) => new Set(new Uint32Array(
    canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size > 4"""


def hear(page, pitch_hz):
    wait_for(lambda: pitch_hz in page.evaluate("tones"), f"a tone of {pitch_hz} Hz")


def test_a_tile_shows_live_signal_but_never_late_data_and_goes_stale(station):
    cloud = station.cloud
    cloud.admit("Ada", {"patch": "ecg", "ox": "spo2"})
    tile = station.open().get_by_role("article", name="Ada")
    expect(tile).to_contain_text("No ECG")
    assert not tile.locator("canvas").evaluate(INKED)

    monitor = LiveMonitor(cloud.services)
    monitor.step()
    cloud.clock.advance(12)
    beating = draw(12, beats(0, 12, bpm=80))
    cloud.deliver(ecg_frames("patch", beating, cloud.clock() - 12 * US_PER_S, gain=1.0))
    cloud.deliver([Spo2Frame("ox", 1, 1, cloud.clock(), 97)])
    cloud.deliver([Spo2Frame("ox", 1, 0, cloud.clock() - 600 * US_PER_S, 71)], Lane.BACKLOG)
    while monitor.step():
        pass
    expect(tile.locator(".spo2 span")).to_have_text("97")
    wait_for(lambda: tile.locator("canvas").evaluate(INKED), "the trace")
    expect(tile.locator(".rate span")).to_have_text("80")

    cloud.clock.advance(60)
    expect(tile.locator(".spo2")).to_have_class(re.compile("stale"))
    expect(tile.locator(".rate")).to_contain_text("old")


def test_the_most_urgent_come_first_and_can_be_searched_and_filtered(station):
    cloud = station.cloud
    ids = {name: cloud.admit(name, ward=ward) for name, ward in (("Ada", "A"), ("Bo", "A"), ("Cy", "B"))}
    page = station.open()
    names = page.locator(".tile header a")
    expect(names).to_have_text(["Ada", "Bo", "Cy"])

    raise_alert(cloud, ids["Bo"], "fever")
    hear(page, MEDIUM_HZ)
    raise_alert(cloud, ids["Cy"], "asystole")
    hear(page, HIGH_HZ)
    expect(names).to_have_text(["Cy", "Bo", "Ada"])
    expect(page.locator(".tile").first.get_by_role("img", name="high priority")).to_be_visible()

    page.get_by_label("Ward", exact=True).select_option("A")
    expect(names).to_have_text(["Bo", "Ada"])
    page.get_by_label("Search").fill("ad")
    expect(names).to_have_text(["Ada"])


def test_an_alert_opens_its_strip_and_is_answered_by_keyboard(station):
    cloud = station.cloud
    patient = furnish(cloud)
    page = station.open()
    page.locator("aside .alert button.plain").press("Enter")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("As the monitor saw it.")
    expect(dialog).to_contain_text("25 mm/s")

    dialog.get_by_role("button", name="Pause sound").press("Enter")
    expect(dialog).to_contain_text("Sound paused until")
    dialog.get_by_label("Comment").fill("Leads were loose.")
    dialog.get_by_role("button", name="Add comment").press("Enter")
    dialog.get_by_role("button", name="Mark false").press("Enter")
    expect(dialog).to_contain_text("Marked false")
    expect(dialog.locator(".comment")).to_contain_text("Leads were loose.")
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()

    (alert,) = cloud.alerts(patient_id=patient.id)
    assert (alert["acknowledged_by"], alert["ended_at"]) == ("the.nurse", None)


def test_a_high_alert_stays_after_its_end_until_acknowledged(station):
    patient = station.cloud.admit()
    page = station.open()
    raise_alert(station.cloud, patient)
    end_alert(station.cloud, patient)
    expect(page.locator("aside .current")).to_contain_text("Ended")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("aside")).to_contain_text("None active.")


def test_a_lost_connection_is_seen_and_heard_and_what_was_missed_appears(station):
    patient = station.cloud.admit()
    page = station.open()
    expect(page.locator(".tile")).to_contain_text("Not monitored")
    station.stop_api()
    banner = page.get_by_role("alert").filter(has_text="Connection lost")
    expect(banner).to_be_visible()
    hear(page, LOST_HZ)

    raise_alert(station.cloud, patient, "ventricular_tachycardia")
    end_alert(station.cloud, patient, "ventricular_tachycardia")
    station.start_api()
    expect(page.locator("aside .current")).to_contain_text("Raised while disconnected")
    expect(banner).to_be_hidden()


def test_a_wall_screen_stays_signed_in_and_says_when_its_sound_is_blocked(station):
    raise_alert(station.cloud, station.cloud.admit())
    station.open(wall_screen=True).close()
    station.cloud.clock.advance(3 * 86_400)

    page = station.context.new_page()
    # Any other look at the page would count as a touch, and let it sound.
    with page.expect_response("**/api/v1/live*"):
        page.goto(station.origin)
    button = page.get_by_role("button", name="Turn sound on")
    expect(button).to_be_visible()
    button.click()
    hear(page, HIGH_HZ)
    expect(button).to_be_hidden()


def test_a_session_that_expires_is_not_silent(station):
    page = station.open()
    station.cloud.clock.advance(86_400)
    expect(page.get_by_role("alert")).to_contain_text("signed out")
    hear(page, LOST_HZ)


def test_what_people_type_stays_text(station):
    markup = "<img src=x onerror=alert(1)>"
    cloud = station.cloud
    patient = cloud.admit(markup, ward=markup, bed="<b>", record_number=markup)
    cloud.api.post(f"/alerts/{raise_alert(cloud, patient)}/comments", json={"text": markup})
    page = station.open()
    for path in ("ward", "admin/patients", f"patient/{patient}", f"report/{patient}"):
        page.goto(f"{station.origin}/#/{path}")
        expect(page.locator("main")).to_contain_text(markup)
    page.locator("aside .alert button.plain").click()
    expect(page.locator("dialog .comment")).to_contain_text(markup)
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_a_phone_needs_no_sideways_scrolling(station):
    patient = furnish(station.cloud)
    station.page.set_viewport_size({"width": 390, "height": 800})
    page = station.open()
    for path in ("ward", f"patient/{patient.id}/ecg"):
        page.goto(f"{station.origin}/#/{path}")
        expect(page.locator(".tile")).to_contain_text("Okafor")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_narrow_tile_shows_the_whole_of_its_last_line(station):
    cloud = station.cloud
    patient = cloud.admit(ward="Cardiothoracic high dependency", simulated=True)
    cloud.api.post(f"/patients/{patient}/observations", json={"respiration_per_min": 16}).raise_for_status()
    station.page.set_viewport_size({"width": 390, "height": 800})
    footer = station.open().locator(".tile footer")
    expect(footer).to_contain_text("NEWS2 0 partial")
    assert footer.evaluate("(footer) => footer.scrollWidth <= footer.clientWidth")
