"""A cloud with a diagnosis worker that a test steps by hand."""

from heartward_cloud.buffer.contents import DatedSummary
from heartward_cloud.diagnosis.worker import ROUND_INTERVAL_S, Diagnoser
from heartward_simulators.phantom import phantom_study
from tests.support.stage_one import UNCERTAIN_RECORD
from tests.support.waiting import wait_for


class Bed:
    """One admitted patient, as a doctor sees them over REST."""

    def __init__(self, cloud, **chart):
        self.cloud, self.api = cloud, cloud.api
        self.worker = Diagnoser(cloud.services)
        self.id = cloud.admit(**chart)
        self.path = f"/patients/{self.id}"

    def record(self, **changes):
        self.api.put(f"{self.path}/clinical-record", json=UNCERTAIN_RECORD | changes).raise_for_status()
        self.worker.step()

    def monitor(self, minutes, summary):
        """Let time pass while the monitor publishes a summary."""
        for _ in range(round(minutes * 60 / ROUND_INTERVAL_S)):
            self.cloud.clock.advance(ROUND_INTERVAL_S)
            self.cloud.services.buffer.summaries.put({self.id: DatedSummary(self.cloud.clock(), summary)})
            self.worker.step()

    def upload(self, files, route="echo-studies", **fields):
        self.cloud.clock.advance(1)
        return self.api.post(f"{self.path}/{route}", files=files, data=fields)

    def analyse(self, files, route="echo-studies", **fields):
        """Upload a study, and give it once the worker has finished it."""
        accepted = self.upload(files, route, **fields)
        assert accepted.status_code == 202, accepted.text
        return self.finish(accepted.json()["id"], route)

    def finish(self, study_id, route="echo-studies"):
        def study():
            return self.api.get(f"{self.path}/{route}/{study_id}").json()

        def finished():
            self.worker.step()
            return study()["status"] != "queued"

        wait_for(finished, "the study's analysis", 120)
        self.worker.step()
        return study()

    def sign(self, assessment, decision="confirmed", **body):
        answer = self.api.post(
            f"{self.path}/assessments/{assessment['id']}/review", json={"decision": decision, **body}
        )
        self.worker.step()
        return answer

    def assessments(self, **query):
        """Newest first."""
        return self.api.get(f"{self.path}/assessments", params=query).raise_for_status().json()["items"]

    def alerts(self, **query):
        """The kinds of alert, oldest first."""
        return [alert["kind"] for alert in self.cloud.alerts(patient_id=self.id, **query)]


def phantom_upload(ejection_fraction):
    """A simulated study as multipart files."""
    study = phantom_study(ejection_fraction, seed=1)
    return [(view, file) for view, files in study.items() for file in files]
