import csv
import io
from zipfile import ZipFile

import numpy as np
import pytest
import wfdb

from heartward_cloud.exchange import export
from heartward_shared.clock import US_PER_S, to_datetime
from heartward_shared.formats import read_recording
from heartward_shared.frames import Spo2Frame
from tests.support.alerts import raise_alert
from tests.support.furnished import furnish


def unpack(response, folder):
    ZipFile(io.BytesIO(response.raise_for_status().content)).extractall(folder)
    assert not any(b"Okafor" in path.read_bytes() for path in folder.iterdir())
    return folder


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("form", "name"), [("edf", "ecg.edf"), ("wfdb", "ecg.hea"), ("csv", "ecg.csv")])
def test_an_export_reads_back_exactly(cloud, tmp_path, monkeypatch, form, name):
    monkeypatch.setattr(export, "WINDOW_US", 33 * US_PER_S)
    patient = furnish(cloud)
    folder = unpack(
        cloud.api.get(f"/patients/{patient.id}/export", params={"format": form}), tmp_path / "out"
    )

    recording = read_recording(folder / name)
    assert recording.sample_rate_hz == 250
    np.testing.assert_allclose(recording.microvolts(), patient.microvolts, rtol=1e-12)
    vitals = rows_of(folder / "vitals.csv")
    assert [float(row["spo2_percent"]) for row in vitals if row["kind"] == "spo2"] == list(range(90, 100))
    assert [row["label"] for row in rows_of(folder / "beats.csv")] == ["N", "V"]
    assert [row["kind"] for row in rows_of(folder / "alerts.csv")] == ["asystole"]


def test_a_span_is_cut_exactly_and_too_long_a_one_is_refused(cloud, tmp_path):
    patient = furnish(cloud)
    path = f"/patients/{patient.id}/export"
    start, end = (to_datetime(patient.start_us + seconds * US_PER_S).isoformat() for seconds in (10, 20))
    folder = unpack(
        cloud.api.get(path, params={"format": "wfdb", "start": start, "end": end}), tmp_path / "out"
    )
    np.testing.assert_allclose(
        wfdb.read_record(folder / "ecg", layout="uniform").signals.values[:, 0] * 1000,
        patient.microvolts[2500:5000],
    )

    cloud.clock.advance(25 * 3600)
    cloud.deliver([Spo2Frame("ox", 1, 10, cloud.clock(), 97)])
    assert "24 hours at most" in cloud.api.get(path, params={"format": "csv"}).json()["error"]["message"]


def test_false_alerts_are_exported_as_undated_wfdb_records(cloud, tmp_path):
    patient = furnish(cloud)
    wrong, without_ecg = patient.parameters["alert_id"], raise_alert(cloud, cloud.admit())
    raise_alert(cloud, patient.id, "ventricular_tachycardia")
    for alert_id in (wrong, without_ecg):
        cloud.api.put(f"/alerts/{alert_id}/false").raise_for_status()
    folder = unpack(cloud.api.get("/false-alerts"), tmp_path / "out")

    (row,) = rows_of(folder / "alerts.csv")
    assert (row["record"], row["patient"], row["kind"], row["onset_s"]) == (
        wrong,
        patient.id,
        "asystole",
        "90.0",
    )
    record = wfdb.read_record(folder / (folder / "RECORDS").read_text().strip(), layout="uniform")
    np.testing.assert_allclose(record.signals.values[:, 0] * 1000, patient.microvolts)
    assert [line.strip() for line in record.metadata.comments[-2:]] == ["asystole", "False alarm"]
    assert record.metadata.base_date.year == 1970
    elsewhere = cloud.client("doctor", "south", wards=("South",))
    assert rows_of(unpack(elsewhere.get("/false-alerts"), tmp_path / "none") / "alerts.csv") == []
