from datetime import date
from threading import Event

import numpy as np
import pytest
from sqlalchemy import select

from heartward_analysis.echo import EchoStudy
from heartward_cloud.diagnosis import studies
from heartward_cloud.diagnosis.identity import Identity, check_identity
from heartward_cloud.diagnosis.jobs import MAX_ATTEMPTS, JobRunner
from heartward_cloud.diagnosis.schema import study_files
from heartward_cloud.diagnosis.studies import LEASE_US, Finished, Status, Study
from heartward_cloud.diagnosis.upload import Claim, StudyKind
from heartward_cloud.errors import ConflictError
from heartward_cloud.store.patients import Patient
from tests.support.clinic import Bed, phantom_upload
from tests.support.echo import dicom_file, phantom_frames, picture_file

CHART = {"name": "Zoë Okafor-Lind", "record_number": "MRN-20417", "birth_date": date(1951, 3, 14)}
LEASE_S = LEASE_US / 1e6


def wfdb_upload(header):
    return [("file", (path.name, path.read_bytes())) for path in header.parent.glob(f"{header.stem}*")]


def test_a_dicom_study_is_checked_against_the_chart_and_stored_without_its_tags(cloud, tmp_path):
    bed = Bed(cloud, **CHART)
    bed.record()
    tags = {
        "PatientName": "OKAFOR^ZOE",
        "PatientBirthDate": "19510314",
        "AcquisitionDateTime": "20200102030405+0000",
    }
    wrong = bed.upload([("a4c", ("x.dcm", dicom_file(phantom_frames(), PatientID="MRN-99999", **tags)))])
    assert wrong.status_code == 409
    assert "record number" in wrong.text
    assert "99999" not in wrong.text

    study = bed.analyse([("a4c", ("OKAFOR.dcm", dicom_file(phantom_frames(), PatientID="mrn20417", **tags)))])
    assert (study["status"], study["identity"], study["acquired_at"]) == (
        "done",
        "matched",
        "2020-01-02T03:04:05Z",
    )
    with cloud.services.database.read() as connection:
        (content,) = connection.scalars(select(study_files.c.content))
    assert len(EchoStudy.from_bytes(content).loops) == 1
    assert not any(b"OKAFOR" in path.read_bytes() for path in tmp_path.glob("heartward.db*"))
    (request,) = cloud.alerts(kind="echo_recommended", active=True)
    assert "over 30 days old" in request["reason"]


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        (Claim("", "", None), Identity.UNCHECKED),
        (Claim("", "Lind^Zoe^M^Mrs", None), Identity.MATCHED),
        (Claim("MRN 20417", "Smith^Zoe", date(1951, 3, 14)), Identity.MATCHED),
        (Claim("", "Okafor^Ben", None), Identity.VOUCHED),
        (Claim("MRN-20417", "Smith^John", None), Identity.VOUCHED),
        (Claim("MRN-20417", "Okafor^Zoe", date(1951, 4, 13)), Identity.VOUCHED),
    ],
)
def test_identity_bears_with_spelling_but_not_with_another_person(claim, expected):
    patient = Patient(id="p", admitted_us=0, **CHART)
    assert check_identity([claim], patient, vouched=True) is expected
    if expected is Identity.VOUCHED:
        with pytest.raises(ConflictError):
            check_identity([claim], patient)


def test_bad_uploads_are_refused_with_their_cause_and_leave_nothing(cloud):
    bed = Bed(cloud)
    blank = ("a4c", ("blank.png", picture_file(np.zeros((300, 400), np.uint8))))
    for answer, status, cause in [
        (bed.upload(phantom_upload(60)), 409, "only for a simulated patient"),
        (bed.upload([blank, blank]), 422, "blank.png"),
        (bed.upload([("plax", blank[1])]), 422, "a4c or a2c"),
        (bed.upload([blank], acquired_at="yesterday"), 422, "acquired_at"),
        (bed.api.post(f"{bed.path}/echo-studies", json={}), 422, "multipart"),
        (
            bed.api.post(f"{bed.path}/echo-studies", files=[blank], headers={"Authorization": ""}),
            401,
            "token",
        ),
        (bed.upload([("file", ("long.csv", bytes(65 * 2**20)))], "twelve-lead-studies"), 413, "limit"),
        (
            bed.upload([("file", ("a.csv", b"1")), ("file", ("b.csv", b"2"))], "twelve-lead-studies"),
            422,
            "one recording",
        ),
    ]:
        assert answer.status_code == status
        assert cause in answer.json()["error"]["message"]
    assert bed.api.get(f"{bed.path}/echo-studies").json()["items"] == []


def test_another_wards_staff_see_no_study(cloud):
    bed = Bed(cloud, ward="North")
    stranger = cloud.client("doctor", "south", wards=("South",))
    for route in ("assessments", "clinical-record", "echo-studies", "twelve-lead-studies"):
        assert bed.api.get(f"{bed.path}/{route}").status_code == 200
        assert stranger.get(f"{bed.path}/{route}").status_code == 404


def test_an_infarct_pattern_alerts_once_until_a_doctor_reads_it(cloud, data_dir):
    bed = Bed(cloud)
    study = bed.analyse(wfdb_upload(data_dir / "ptb-xl/records100/00000/00008_lr.hea"), "twelve-lead-studies")
    verdict, reading = bed.assessments()
    assert (verdict["verdict"], verdict["reasons"][0]["code"]) == ("abnormal", "twelve_lead_MI")
    assert "aVF" in reading["summary"]
    assert bed.api.get(f"{bed.path}/twelve-lead-studies/{study['id']}/picture").content.startswith(b"\x89PNG")
    assert bed.alerts(active=True) == ["abnormal_twelve_lead"]
    bed.sign(reading, "overruled", note="Positional Q in III.")
    assert bed.alerts(active=True) == []
    assert bed.assessments()[0]["verdict"] == "not_assessed"


def test_a_dicom_ecg_of_another_name_needs_vouching_for(cloud, data_dir):
    bed = Bed(cloud, **CHART)
    files = [("file", ("ecg", (data_dir / "formats/dicom-ecg/anonymous_ecg.dcm").read_bytes()))]
    assert bed.upload(files, "twelve-lead-studies").status_code == 409
    study = bed.analyse(files, "twelve-lead-studies", identity_confirmed="true")
    assert (study["identity"], study["result"]["findings"]) == ("vouched", [])


class Queue:
    """One queued study, and workers that can be abandoned in the middle of it."""

    def __init__(self, cloud):
        self.cloud, self.release, self.runs = cloud, Event(), []
        self.study = Study(
            id="s",
            patient_id=cloud.admit(),
            kind=StudyKind.ECHO,
            uploaded_us=0,
            uploaded_by="a",
            acquired_us=0,
            identity=Identity.UNCHECKED,
        )
        with cloud.services.database.write() as connection:
            studies.add(connection, self.study, b"frames")

    def worker(self, name):
        def analyse(content):
            self.runs.append(name)
            self.release.wait(60)
            return Finished(Status.DONE, result={"by": name})

        runner = JobRunner(self.cloud.services, StudyKind.ECHO, analyse)
        runner.step()
        return runner

    def end(self, runners):
        self.release.set()
        for runner in runners:
            runner.close()
        with self.cloud.services.database.read() as connection:
            return studies.get(connection, self.study.patient_id, StudyKind.ECHO, "s")


def test_a_study_stays_with_a_live_worker_and_is_taken_from_a_dead_one(either_cloud):
    queue = Queue(either_cloud)
    first, second = queue.worker("first"), queue.worker("second")
    for _ in range(4):
        either_cloud.clock.advance(LEASE_S / 2)
        first.step()
        second.step()
    either_cloud.clock.advance(LEASE_S)
    second.step()
    study = queue.end([first, second])
    assert (study.attempts, study.result) == (2, {"by": "second"})


def test_a_study_that_keeps_killing_workers_is_given_up(cloud):
    queue, runners = Queue(cloud), []
    for attempt in range(MAX_ATTEMPTS + 1):
        runners.append(queue.worker(attempt))
        cloud.clock.advance(LEASE_S)
    assert queue.end(runners).status is Status.FAILED
    assert len(queue.runs) == MAX_ATTEMPTS
