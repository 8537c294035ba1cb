from datetime import date

from heartward_cloud.diagnosis.worker import Diagnoser
from heartward_shared.clock import to_datetime
from heartward_shared.frames import PressureFrame, Spo2Frame
from tests.support.clinic import Bed, phantom_upload
from tests.support.stage_one import ecg_summary

DAY_S = 86_400
POSITIVE_TESTS = {"chest_pain": "none", "fluoroscopy_vessels": 3, "thallium": "reversible_defect"}


def test_an_uncertain_patient_goes_through_both_stages_to_a_doctor(either_cloud):
    bed = Bed(either_cloud, simulated=True)
    bed.record()
    (first,) = bed.assessments()
    assert (first["stage"], first["verdict"]) == (1, "uncertain")
    assert first["risk"]["most_helpful_item"]
    assert first["model_versions"].keys() == {"risk"}
    assert bed.alerts(active=True) == ["echo_recommended"]

    study = bed.analyse(phantom_upload(66))
    joint = bed.assessments(stage=2)[0]
    assert joint["conclusion"] == "ejection fraction preserved, coronary disease not excluded"
    assert (joint["stage_one_verdict"], joint["simulated"]) == ("uncertain", True)
    assert joint["interval"][0] < joint["ejection_fraction"] < joint["interval"][1]
    assert bed.api.get(f"{bed.path}/echo-studies/{study['id']}/overlay").content.startswith(b"\x89PNG")
    bed.monitor(3, ecg_summary())
    assert bed.alerts(active=True) == ["review_needed"]

    nurse = either_cloud.client("nurse")
    review = f"{bed.path}/assessments/{joint['id']}/review"
    assert nurse.post(review, json={"decision": "confirmed"}).status_code == 403
    assert bed.sign(joint, "overruled").status_code == 422
    assert bed.sign(joint, "overruled", note="Mildly reduced by eye.").status_code == 200
    assert bed.sign(joint).status_code == 409
    (kept,) = bed.assessments(stage=2)
    assert (kept["verdict"], kept["review"]["decision"]) == ("normal", "overruled")
    bed.monitor(1, ecg_summary())
    assert bed.alerts(active=True) == []
    assert bed.alerts() == ["echo_recommended", "review_needed"]
    assert bed.assessments(kind="verdict")[0]["verdict"] == "uncertain"


def test_a_healthy_patient_is_normal_and_raises_nothing(cloud):
    bed = Bed(cloud, wearing={"finger": "spo2", "cuff": "pressure"})
    cloud.deliver(
        [
            Spo2Frame("finger", 1, 0, cloud.clock(), 97, 70),
            PressureFrame("cuff", 1, 0, cloud.clock(), 132, 76),
        ]
    )
    bed.monitor(5, ecg_summary())
    newest, first = bed.assessments()
    assert first["inputs"]["vitals"]["spo2_percent"] == 97
    assert newest["inputs"]["vitals"]["spo2_percent"] is None
    assert (newest["verdict"], newest["reasons"][0]["code"]) == ("normal", "high_pressure")
    assert bed.alerts() == []


def test_a_patient_of_whom_nothing_is_known_has_no_verdict(cloud):
    bed = Bed(cloud)
    bed.monitor(3, ecg_summary(clean_share=0.1, pvc_burden=0.5))
    assert bed.assessments() == bed.alerts() == []


def test_normal_lapses_when_the_signal_stays_away(cloud):
    bed = Bed(cloud)
    bed.monitor(1, ecg_summary())
    bed.monitor(9, ecg_summary(clean_share=0))
    assert [each["verdict"] for each in bed.assessments()] == ["normal"]
    bed.monitor(3, ecg_summary(clean_share=0))
    assert [each["verdict"] for each in bed.assessments()] == ["not_assessed", "normal"]


def test_a_corrected_record_withdraws_its_verdict_and_alert(cloud):
    bed = Bed(cloud, birth_date=date(to_datetime(cloud.clock()).year - 61, 1, 1), sex="male")
    bed.record(**POSITIVE_TESTS, age_years=None, sex=None)
    assert bed.assessments()[0]["inputs"]["clinical_record"]["age_years"] == 61
    assert bed.alerts(active=True) == ["abnormal_assessment"]
    bed.record(heart_disease_suspected=False)
    assert [each["verdict"] for each in bed.assessments()] == ["not_assessed", "abnormal"]
    assert bed.alerts(active=True) == []


def test_two_findings_and_two_workers_make_one_request(cloud):
    bed = Bed(cloud)
    bed.record()
    bed.api.post(f"/alerts/{cloud.alerts()[0]['id']}/acknowledge").raise_for_status()
    bed.worker = Diagnoser(cloud.services)
    bed.monitor(2, ecg_summary(pvc_burden=0.2))
    (request,) = cloud.alerts()
    assert request["acknowledged_at"] is None
    assert "coronary risk" in request["reason"]
    assert "20% of beats are ventricular" in request["reason"]


def test_a_request_outlasts_the_loss_of_redis(cloud):
    bed = Bed(cloud)
    bed.monitor(2, ecg_summary(pvc_burden=0.2))
    cloud.services.redis.flushall()
    bed.monitor(15, ecg_summary(clean_share=0))
    assert bed.alerts(active=True) == bed.alerts() == ["echo_recommended"]
    bed.monitor(11, ecg_summary())
    assert bed.alerts(active=True) == []


def test_an_alert_that_a_clinician_ends_comes_back_only_for_a_new_cause(cloud):
    bed = Bed(cloud)
    bed.record()
    bed.api.post(f"/alerts/{cloud.alerts()[0]['id']}/end").raise_for_status()
    bed.monitor(20, ecg_summary())
    assert bed.alerts(active=True) == []
    bed.monitor(2, ecg_summary(qrs_width_ms=140))
    assert bed.alerts(active=True) == ["echo_recommended"]


def test_an_echo_on_file_answers_only_a_finding_that_it_is_newer_than(cloud):
    bed = Bed(cloud, simulated=True)
    bed.monitor(0.25, ecg_summary(pvc_burden=0.2))
    bed.analyse(phantom_upload(30))
    bed.monitor(2, ecg_summary(pvc_burden=0.2))
    assert bed.assessments(stage=2)[0]["stage_one_verdict"] == "uncertain"
    assert bed.alerts() == ["reduced_ejection_fraction"]
    bed.sign(bed.assessments(stage=2)[0])
    assert bed.alerts(active=True) == []
    bed.monitor(2, ecg_summary(pvc_burden=0.2, qrs_width_ms=140))
    assert bed.alerts(active=True) == ["echo_recommended"]


def test_an_answer_lapses_after_thirty_days(cloud):
    bed = Bed(cloud, simulated=True)
    bed.record()
    bed.analyse(phantom_upload(66))
    cloud.clock.advance(29 * DAY_S)
    bed.worker.step()
    assert "echo_recommended" not in bed.alerts(active=True)
    cloud.clock.advance(2 * DAY_S)
    bed.worker.step()
    assert "echo_recommended" in bed.alerts(active=True)


def test_assessments_come_in_pages(cloud):
    bed = Bed(cloud)
    for age in (50, 55, 60):
        bed.record(age_years=age)
    first = bed.api.get(f"{bed.path}/assessments", params={"limit": 2}).json()
    ages = [
        each["inputs"]["clinical_record"]["age_years"]
        for each in first["items"] + bed.assessments(cursor=first["next"])
    ]
    assert ages == [60, 55, 50]
    assert bed.sign(first["items"][0]).status_code == 409
