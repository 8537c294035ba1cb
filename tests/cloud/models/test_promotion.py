import numpy as np
import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from heartward.main import build_app
from heartward_analysis.model_folder import find_model, read_manifest
from heartward_cloud.archive.archiver import Archiver
from heartward_cloud.models.schema import versions
from heartward_cloud.models.serving import POLL_INTERVAL_S
from heartward_cloud.models.shadowing import ShadowingReviewer
from heartward_cloud.monitor.live import LiveMonitor
from heartward_shared.clock import US_PER_S
from tests.support.clinic import Bed, phantom_upload
from tests.support.cloud import ecg_frames, settle
from tests.support.drawn_ecg import beats, draw
from tests.support.models import altered, biased_ecg, store, zipped
from tests.support.waiting import wait_for


class Ward:
    """One patient with a ventricular beat every ten seconds, and bigeminy from 100 to 160 s."""

    def __init__(self, cloud):
        self.cloud, self.admin = cloud, cloud.client("admin")
        self.patient = cloud.admit(wearing={"patch": "ecg"}, ward="North")
        regular, early = beats(0, 200, 60), np.r_[5:100:10, 101:160:2]
        normal, ventricular = np.delete(regular, early), regular[early] - 0.4
        self.beat_times_s = np.sort(np.r_[normal, ventricular])
        self.start_us, self.second = cloud.clock(), 0
        self.frames = ecg_frames("patch", draw(200, normal, ventricular) / 5, self.start_us)
        self.monitor = LiveMonitor(cloud.services)

    def play(self, until_s):
        for self.second in range(self.second + 1, until_s + 1):  # noqa: B020
            self.cloud.clock.time_us = max(self.cloud.clock(), self.start_us + self.second * US_PER_S)
            self.cloud.deliver([self.frames[self.second - 1]])
            self.monitor.step()

    def labels(self):
        listed = self.cloud.api.get(f"/patients/{self.patient}/beats").json()["beats"]
        return "".join(each["label"] for each in listed)


def shown(admin, name="ecg"):
    return next(each for each in admin.get("/models").json()["items"] if each["name"] == name)


def until_worker(cloud, admin, worker, holds, name="ecg"):
    """Step a worker until what it reports satisfies a condition."""
    before_us = cloud.clock()

    def reported():
        cloud.clock.time_us = before_us + (cloud.clock() == before_us) * round(POLL_INTERVAL_S * US_PER_S)
        worker.step()
        return any(
            each["worker"] == f"{worker.role}:0" and holds(each) for each in shown(admin, name)["workers"]
        )

    wait_for(reported, "the worker's report")
    cloud.clock.time_us = before_us
    worker.step()


def test_promotion_and_rollback_change_the_labels_and_lose_no_beat(either_cloud, tmp_path):
    ward = Ward(either_cloud)
    cloud, admin, installed = ward.cloud, ward.admin, shown(ward.admin)["serving"]
    added = admin.post("/models/ecg/versions", content=zipped(biased_ecg(tmp_path, "V", -100)))
    assert added.status_code == 201, added.text
    version = added.json()["version"]
    cloud.admit("Falls silent", wearing={"silent": "ecg"})
    cloud.deliver(ecg_frames("silent", draw(2, beats(0, 2, 60)) / 5, cloud.clock()))
    ward.play(20)
    assert shown(admin)["serving"] == installed

    promoted = admin.post("/models/ecg/promotion", json={"version": version}).json()
    assert (promoted["serving"], promoted["rolls_back_to"]) == (version, installed)
    assert admin.delete(f"/models/ecg/versions/{version}").status_code == 409
    until_worker(cloud, admin, ward.monitor, lambda use: use["version"] == version)
    ward.play(50)
    assert admin.post("/models/ecg/rollback").json()["serving"] == installed
    until_worker(cloud, admin, ward.monitor, lambda use: use["version"] == installed)
    ward.play(80)

    labels = ward.labels()
    assert 0 <= (ward.beat_times_s < 80).sum() - len(labels) <= 3
    assert [index for index, label in enumerate(labels) if label == "V"] == [5, 15, 25, 65, 75]
    assert cloud.alerts() == []
    assert admin.post("/models/ecg/rollback").status_code == 409
    assert admin.delete(f"/models/ecg/versions/{version}").status_code == 204
    assert shown(admin)["versions"] == []


def test_a_monitor_that_starts_later_begins_with_the_promoted_model(cloud, tmp_path):
    version = store(cloud, biased_ecg(tmp_path, "V", -100))
    cloud.client("admin", "first").post("/models/ecg/promotion", json={"version": version}).raise_for_status()
    ward = Ward(cloud)
    ward.play(20)
    assert len(ward.labels()) > 15
    assert "V" not in ward.labels()


def test_a_copy_that_is_damaged_in_the_database_is_refused_and_the_old_model_serves(cloud, tmp_path):
    ward = Ward(cloud)
    admin, installed = ward.admin, shown(ward.admin)["serving"]
    folder = biased_ecg(tmp_path, "V", -100)
    version = store(cloud, folder)
    admin.post("/models/ecg/promotion", json={"version": version}).raise_for_status()
    (folder / "waves.onnx").write_bytes(b"rot")
    with cloud.services.database.write() as connection:
        connection.execute(update(versions).values(content=zipped(folder)))

    until_worker(cloud, admin, ward.monitor, lambda use: "checksum" in (use["problem"] or ""))
    ward.play(30)
    assert ward.labels().count("V") == 3
    assert shown(admin)["workers"][0]["version"] == installed
    admin.post("/models/ecg/rollback").raise_for_status()
    until_worker(cloud, admin, ward.monitor, lambda use: use["problem"] is None)
    for refused in (
        admin.post("/models/ecg/promotion", json={"version": version}),
        admin.post("/models/ecg/versions", content=zipped(folder)),
    ):
        assert (refused.status_code, "checksum" in refused.text) == (422, True)
    assert shown(admin)["serving"] == installed


def test_a_shadow_shows_what_a_candidate_would_miss_and_changes_nothing(either_cloud, tmp_path):
    ward = Ward(either_cloud)
    cloud, admin = ward.cloud, ward.admin
    version = store(cloud, biased_ecg(tmp_path, "V", -100))
    admin.put("/models/ecg/shadow", json={"version": version}).raise_for_status()
    archiver, reviewers = Archiver(cloud.services), [ShadowingReviewer(cloud.services) for _ in range(2)]
    for until_s in range(20, 201, 20):
        ward.play(until_s)
        for worker in (archiver, *reviewers):
            worker.step()
    settle(cloud, ward.monitor, archiver, *reviewers)

    shadow = shown(admin)["shadow"]
    assert shadow["signal_s"] == pytest.approx(200)
    assert (shadow["compared"], shadow["differing"]) == (len(ward.labels()), ward.labels().count("V"))
    about = {"subject": "bigeminy"}
    [missed] = admin.get("/models/ecg/disagreements", params=about).json()["items"]
    [alert] = cloud.alerts(kind="bigeminy")
    assert (missed["patient_id"], missed["serving"], missed["candidate"]) == (
        ward.patient,
        "alert",
        "no alert",
    )
    assert missed["start_at"][:19] == alert["onset_at"][:19]
    first = admin.get("/models/ecg/disagreements", params={"limit": 1}).json()
    rest = admin.get("/models/ecg/disagreements", params={"cursor": first["next"]}).json()
    assert 1 + len(rest["items"]) == sum(shadow["disagreements"].values())

    admin.delete("/models/ecg/shadow").raise_for_status()
    assert shown(admin)["shadow"] == shadow | {"running": False}


def test_a_shadow_that_cannot_run_is_stopped_with_its_cause(cloud, tmp_path):
    admin = cloud.client("admin")
    cloud.admit()
    version = store(cloud, altered("ecg", tmp_path, graphs={"beats": b"no graph"}))
    admin.put("/models/ecg/shadow", json={"version": version}).raise_for_status()
    settle(cloud, ShadowingReviewer(cloud.services))
    shadow = shown(admin)["shadow"]
    assert not shadow["running"]
    assert "no ecg model that this release can serve" in shadow["problem"]


def test_an_echo_model_is_shadowed_on_stored_studies_and_then_measures_new_ones(cloud, tmp_path):
    bed, admin = Bed(cloud, simulated=True), cloud.client("admin")
    calibrations = read_manifest(find_model("echo")).settings["calibrations"]
    lowered = {views: each | {"intercept": each["intercept"] - 35} for views, each in calibrations.items()}
    version = store(cloud, altered("echo", tmp_path, {"calibrations": lowered}))
    study = bed.analyse(phantom_upload(66))
    admin.put("/models/echo/shadow", json={"version": version}).raise_for_status()
    settle(cloud, ShadowingReviewer(cloud.services))
    [found] = admin.get("/models/echo/disagreements").json()["items"]
    assert (found["study_id"], found["serving"].split()[0], found["candidate"].split()[0]) == (
        study["id"],
        "normal",
        "reduced",
    )

    promoted = admin.post("/models/echo/promotion", json={"version": version}).json()
    assert not promoted["shadow"]["running"]
    until_worker(cloud, admin, bed.worker, lambda use: use["version"] == version, "echo")
    bed.analyse(phantom_upload(66))
    assert "reduced_ejection_fraction" in bed.alerts()


def test_risk_and_twelve_lead_models_are_shadowed(cloud, tmp_path, data_dir):
    bed, admin = Bed(cloud), cloud.client("admin")
    bed.record()
    files = [("file", (path.name, path.read_bytes())) for path in data_dir.glob("ptb-xl/*/*/00001_lr*")]
    bed.analyse(files, "twelve-lead-studies")
    classes = read_manifest(find_model("twelve_lead")).settings["classes"]
    changes = {
        "twelve_lead": {
            "classes": [each | {"threshold": 0} if each["code"] == "MI" else each for each in classes]
        },
        "risk": {"ranges": {"age_years": [20, 21]}},
    }
    for name, settings in changes.items():
        version = store(cloud, altered(name, tmp_path, settings))
        admin.put(f"/models/{name}/shadow", json={"version": version}).raise_for_status()
    reviewer = ShadowingReviewer(cloud.services)
    settle(cloud, reviewer, reviewer)
    found = {name: admin.get(f"/models/{name}/disagreements").json()["items"] for name in changes}
    assert [(each["subject"], each["candidate"][:5]) for each in found["twelve_lead"]] == [
        ("infarct pattern", "found")
    ]
    assert [each["candidate"] for each in found["risk"]] == ["not assessed"]


def test_the_command_line_does_the_same_and_is_audited(cloud, tmp_path):
    settings = cloud.services.settings
    names = ("database_url", "redis_url", "trust_dir")
    runner = CliRunner(env={f"HEARTWARD_{name.upper()}": str(getattr(settings, name)) for name in names})

    def run(*arguments):
        return runner.invoke(build_app(), ["admin", "model", *arguments], catch_exceptions=False).stdout

    installed = read_manifest(find_model("risk")).version
    version = run("add", "risk", str(altered("risk", tmp_path))).strip()
    run("shadow", "risk", version)
    assert f"shadow {version} against {installed}, running" in run("list")
    assert run("disagreements", "risk") == ""
    run("promote", "risk", version)
    assert f"risk: serving {version} (rolls back to {installed})" in run("list")
    assert run("rollback", "risk").strip() == installed
    run("remove", "risk", version)
    assert "stored" not in run("list")
    audited = [each["action"] for each in cloud.client("admin").get("/audit").json()["items"]]
    assert {f"admin model {each}" for each in ("add", "shadow", "promote", "rollback", "remove")} <= set(
        audited
    )
