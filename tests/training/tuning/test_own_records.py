import json
import shutil
from io import BytesIO
from zipfile import ZipFile

import pytest
from typer.testing import CliRunner

pytest.importorskip("torch")

from heartward.main import build_app
from heartward_analysis.ecg import analyse_ecg
from heartward_analysis.model_folder import find_model, load_model, read_manifest
from heartward_cloud.monitor.live import LiveMonitor
from heartward_shared.errors import HeartwardError
from heartward_training.job import Job
from heartward_training.tuning.beat_examples import split_examples
from heartward_training.tuning.own_records import read_folder
from heartward_training.tuning.task import Sources
from heartward_training.tuning.twelve_lead import TwelveLeadTask
from tests.support.cloud import ecg_frames
from tests.support.drawn_ecg import RATE_HZ, beats, draw

RUN = beats(19.8, 24, 170)
WITH_VT = draw(40, [*beats(0, 20, 60), *beats(25, 40, 60)], RUN)


@pytest.fixture
def feedback(cloud, tmp_path):
    """The cloud's export, after a doctor has marked two patients' VT alerts false."""
    start_us, monitor = cloud.clock(), LiveMonitor(cloud.services)
    for device in "ab":
        cloud.admit(wearing={device: "ecg"})
    for frames in zip(*(ecg_frames(device, WITH_VT / 5, start_us) for device in "ab"), strict=True):
        cloud.clock.advance(1)
        cloud.deliver(list(frames))
        monitor.step()
    for alert in cloud.alerts(kind="ventricular_tachycardia"):
        cloud.api.put(f"/alerts/{alert['id']}/false").raise_for_status()
    ZipFile(BytesIO(cloud.api.get("/false-alerts").content)).extractall(tmp_path / "own/export")
    return tmp_path / "own"


def test_a_false_alert_labels_the_beats_that_raised_it_and_no_others(feedback, data_dir, tmp_path):
    sources = Sources(Job(data_dir, tmp_path, tmp_path, quick=True), own=read_folder(feedback))
    own = split_examples(sources, load_model("ecg"), 0).own
    labelled = own.allowed[own.odds > 0]
    assert 3 <= len(labelled) <= len(RUN)
    assert {tuple(row) for row in labelled.tolist()} == {(True, True, False, False, True)}


def test_tuning_on_own_records_gives_a_model_that_is_served(feedback, data_dir, tmp_path):
    for path in data_dir.glob("mitdb/106.*"):
        shutil.copy(path, feedback)
    options = {"data": data_dir, "own": feedback, "work": tmp_path, "out": tmp_path / "out", "trials": 1}
    arguments = [f"--{name}={value}" for name, value in options.items()]
    result = CliRunner().invoke(
        build_app(),
        ["tune", "rhythm", "--architecture=deep_cnn", "--quick", "--json", *arguments],
        catch_exceptions=False,
    )
    [trial] = json.loads(result.stdout)["trials"]
    assert {"v_f1", "s_f1", "af_f1", "own", "score"} == trial["figures"].keys()
    assert "1/1: " in result.stderr
    tuned = read_manifest(tmp_path / "out/ecg")
    assert tuned.settings["recipe"]["rhythm_architecture"] == "deep_cnn"
    assert tuned.checksums["waves"] == read_manifest(find_model("ecg")).checksums["waves"]
    assert len(analyse_ecg(WITH_VT, RATE_HZ, models_dir=tmp_path / "out").beat_labels) > 40


def test_own_twelve_lead_records_count_for_half(data_dir, tmp_path):
    for header in sorted((data_dir / "chapman").rglob("*.hea"))[-30:]:
        for path in header.parent.glob(f"{header.stem}*"):
            shutil.copy(path, tmp_path)
    task = TwelveLeadTask(Sources(Job(data_dir, tmp_path, tmp_path, quick=True), own=read_folder(tmp_path)))
    figures = task.validate(task.incumbent | {"architecture": "incept_vgg"}, 0)
    public = (figures["superclass_auc"] + figures["snomed_auc"]) / 2
    assert figures["score"] == pytest.approx((public + figures["own"]) / 2)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("record,patient\n106,ada\n108,ada\n", "records of 1 patients"),
        ("record\n106\n", "no column 'patient'"),
    ],
)
def test_one_patient_cannot_be_on_both_sides(data_dir, tmp_path, table, cause):
    for path in data_dir.glob("mitdb/10[68].*"):
        shutil.copy(path, tmp_path)
    (tmp_path / "patients.csv").write_text(table)
    job = Job(data_dir, tmp_path, tmp_path, quick=True)
    with pytest.raises(HeartwardError, match=cause):
        split_examples(Sources(job, own=read_folder(tmp_path)), load_model("ecg"), 0)


def test_a_folder_without_records_is_refused(tmp_path):
    with pytest.raises(HeartwardError, match="holds no WFDB record"):
        read_folder(tmp_path)
