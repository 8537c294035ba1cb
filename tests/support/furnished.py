"""A patient with one of everything that the API can show."""

from types import SimpleNamespace

import numpy as np

from heartward_cloud.archive.archiver import Archiver
from heartward_cloud.diagnosis import assessments, studies
from heartward_cloud.diagnosis.assessments import Assessment, AssessmentKind
from heartward_cloud.diagnosis.identity import Identity
from heartward_cloud.diagnosis.studies import Finished, Status, Study, StudyKind
from heartward_cloud.store import blocks, codec
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import PressureFrame, Spo2Frame, TemperatureFrame, missing_count
from tests.support.alerts import raise_alert
from tests.support.cloud import ecg_frames

SECONDS = 100
GAIN = 2.5
LOST = slice(1000, 1100)


def furnish(cloud):
    """Admit a patient to North with 100 s of signal, of which the last 10 s are still in Redis."""
    worn = {"patch_1": "ecg", "ox": "spo2", "cuff": "pressure", "probe": "temperature"}
    patient = cloud.admit("Ada Okafor", worn, ward="North", record_number="MRN-1", sex="female")
    start_us, counts = cloud.clock(), np.random.default_rng(0).integers(-900, 900, SECONDS * 250)
    counts[LOST] = missing_count(2)
    frames = [
        *ecg_frames("patch_1", counts, start_us, gain=GAIN),
        *(Spo2Frame("ox", 1, seq, start_us + seq * 10 * US_PER_S, 90 + seq, 70) for seq in range(10)),
        PressureFrame("cuff", 1, 0, start_us, 120, 80, 93),
        TemperatureFrame("probe", 1, 0, start_us, 37.2),
    ]
    archiver = Archiver(cloud.services)
    cloud.deliver([frame for frame in frames if frame.time_us < start_us + 90 * US_PER_S])
    archiver.step()
    cloud.clock.advance(90)
    archiver.step()
    alert = raise_alert(cloud, patient)
    cloud.clock.advance(10)
    cloud.deliver([frame for frame in frames if frame.time_us >= start_us + 90 * US_PER_S])
    cloud.api.post(f"/patients/{patient}/observations", json={"respiration_per_min": 16}).raise_for_status()
    now_us = cloud.clock()
    with cloud.services.database.write() as connection:
        beats = codec.Beats("patch_1", [start_us + US_PER_S, start_us + 2 * US_PER_S], "NV", 60.0)
        blocks.add(connection, codec.pack_beats([beats]))
        for kind in StudyKind:
            times = {"uploaded_us": now_us, "acquired_us": now_us}
            study = Study(
                id=kind.value,
                patient_id=patient,
                kind=kind,
                uploaded_by="doctor",
                identity=next(iter(Identity)),
                **times,
            )
            studies.add(connection, study, b"")
            studies.finish(connection, study, Finished(Status.FAILED, "Not run.", picture=b"\x89PNG"))
        result = Assessment(
            patient_id=patient,
            kind=AssessmentKind.ECHO,
            time_us=now_us,
            verdict="reduced",
            summary="Reduced.",
            study_id="echo",
        )
        assessments.add(connection, [result])
    microvolts = counts * GAIN
    microvolts[LOST] = np.nan
    return SimpleNamespace(
        id=patient,
        start_us=start_us,
        microvolts=microvolts,
        parameters={
            "patient_id": patient,
            "alert_id": alert,
            "assignment_id": cloud.api.get(f"/patients/{patient}/assignments").json()["items"][0]["id"],
            "assessment_id": "1",
            "device_id": "ox",
            "observation_id": f"{patient}.pressure.{start_us}",
            "report_id": f"{patient}.1",
        },
    )
