"""The diagnosis process: rounds of stage 1 over its share of the patients, and the queue of studies."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec import structs

from heartward_analysis.echo import EchoAnalyser, Method
from heartward_analysis.risk import DEFAULT_ERROR_RATE, RiskModel
from heartward_analysis.twelve_lead.reader import TwelveLeadReader
from heartward_cloud.buffer.streams import shard_of
from heartward_cloud.diagnosis import assessments, cases, sensors, studies
from heartward_cloud.diagnosis.announce import announce
from heartward_cloud.diagnosis.assessments import Assessment
from heartward_cloud.diagnosis.cases import Case, State
from heartward_cloud.diagnosis.escalation import File, advance
from heartward_cloud.diagnosis.jobs import JobRunner, measure_echo, read_twelve_lead
from heartward_cloud.diagnosis.studies import Study
from heartward_cloud.diagnosis.upload import StudyKind
from heartward_cloud.models.package import ModelName
from heartward_cloud.models.serving import Serving
from heartward_cloud.services import Services
from heartward_cloud.store import patients
from heartward_cloud.store.patients import Patient
from heartward_cloud.worker import CAN_WAIT_NICENESS, Every, Worker
from heartward_shared.clock import US_PER_S

# A quarter of the minute that a finding must last.
ROUND_INTERVAL_S = 15.0
# Keeps each transaction to tens of milliseconds, since SQLite has one writer at a time.
PATIENTS_PER_STEP = 250


class _Models(NamedTuple):
    risk: RiskModel
    twelve_lead: TwelveLeadReader
    echo: EchoAnalyser


class Diagnoser(Worker):
    """All that it knows is in SQL, so it can be killed at any point, and two at once do no harm."""

    role = "diagnosis"
    niceness = CAN_WAIT_NICENESS
    interval_s = 0.25

    def __init__(
        self,
        services: Services,
        risk_error_rate: float | None = None,
        echo_method: Method = Method.SEGMENTATION,
    ) -> None:
        super().__init__(services)
        error_rate = DEFAULT_ERROR_RATE if risk_error_rate is None else risk_error_rate
        names = [ModelName.RISK, ModelName.TWELVE_LEAD, ModelName.ECHO]
        self._models = models = Serving(
            services,
            self.role,
            [*names, ModelName.ECHO_RCNN] if echo_method is Method.FASTER_RCNN else names,
            lambda each: _Models(
                RiskModel(each, error_rate=error_rate),
                TwelveLeadReader(each),
                EchoAnalyser(each, echo_method),
            ),
        )
        self._runners = [
            JobRunner(
                services,
                StudyKind.TWELVE_LEAD,
                lambda content: read_twelve_lead(models.built.twelve_lead, content),
            ),
            JobRunner(services, StudyKind.ECHO, lambda content: measure_echo(models.built.echo, content)),
        ]
        self._round = Every(services.clock, ROUND_INTERVAL_S)
        self._waiting: list[str] = []

    def step(self) -> bool:
        """Tend the studies, then take the cases that cannot wait and the next of the round."""
        self._models.changed()
        for runner in self._runners:
            runner.step()
        if not self._waiting and self._round.due():
            self._waiting = self._own(list(self.services.directory.get().patients))
        with self.services.database.read() as connection:
            due = self._own(cases.due(connection))
        if batch := list(dict.fromkeys(due[:PATIENTS_PER_STEP] + self._waiting[:PATIENTS_PER_STEP])):
            self._advance(batch)
        del self._waiting[:PATIENTS_PER_STEP]
        return bool(self._waiting) or len(due) > PATIENTS_PER_STEP

    def close(self) -> None:
        """Finish the studies in hand."""
        for runner in self._runners:
            runner.close()

    def _own(self, patient_ids: list[str]) -> list[str]:
        return [each for each in patient_ids if shard_of(each) in self.services.shards]

    def _advance(self, patient_ids: Sequence[str]) -> None:
        services, now_us = self.services, self.services.clock()
        sensed = sensors.gather(services.buffer, services.directory.get(), patient_ids, now_us)
        changes: list[tuple[Case, State]] = []
        made: list[Assessment] = []
        unannounced: dict[str, tuple[Case, State]] = {}
        for patient, file in self._load(patient_ids):
            recorded_s = None if file.case.recorded_us is None else file.case.recorded_us / US_PER_S
            record = file.case.clinical_record(patient, now_us)
            evidence = structs.replace(sensed[patient.id], record=record, recorded_s=recorded_s)
            state, new = advance(file, evidence, now_us, self._models.built.risk)
            if patient.discharged_us is not None:
                state = structs.replace(state, notices={})
            if new or file.case.due or state != (file.case.state or State()):
                changes.append((file.case, state))
                made += new
            if state.notices != (file.case.announced or {}):
                unannounced[patient.id] = file.case, state
        if changes:
            with services.database.write() as connection:
                saved = cases.save(connection, changes)
                assessments.add(connection, (each for each in made if each.patient_id in saved))
            for overtaken in {case.patient_id for case, _ in changes} - saved:
                unannounced.pop(overtaken, None)
        if unannounced:
            self._announce(list(unannounced.values()), now_us)

    def _load(self, patient_ids: Sequence[str]) -> list[tuple[Patient, File]]:
        uploads: defaultdict[str, list[Study]] = defaultdict(list)
        results: defaultdict[str, list[Assessment]] = defaultdict(list)
        with self.services.database.read() as connection:
            # Cases come first: whatever changes after this raises a version, and the save then fails.
            loaded = cases.load(connection, patient_ids)
            for study in studies.of_patients(connection, patient_ids):
                uploads[study.patient_id].append(study)
            for result in assessments.of_studies(connection, patient_ids):
                results[result.patient_id].append(result)
            charts = patients.search(connection, ids=patient_ids)
        return [(each, File(loaded[each.id], uploads[each.id], results[each.id])) for each in charts]

    def _announce(self, changed: list[tuple[Case, State]], now_us: int) -> None:
        """Raise and end alerts only after their assessments are stored, and note that only after they are."""
        for case, state in changed:
            before, after = case.announced or {}, state.notices
            rule = partial(announce, patient_id=case.patient_id, before=before, after=after, now_us=now_us)
            self.services.board.apply(case.patient_id, rule)
        self.services.board.record()
        with self.services.database.write() as connection:
            cases.mark_announced(connection, changed)
