"""Run two models over the same uploaded study or clinical record."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from heartward_analysis.echo import EchoAnalyser, EchoRefusedError, EchoStudy, Method
from heartward_analysis.model_folder import Model
from heartward_analysis.risk import NotAssessed, RiskModel
from heartward_analysis.twelve_lead.classes import NAMES
from heartward_analysis.twelve_lead.reader import TwelveLeadReader
from heartward_analysis.twelve_lead.strips import Strip
from heartward_cloud.diagnosis import cases, studies
from heartward_cloud.diagnosis.studies import Status
from heartward_cloud.diagnosis.upload import StudyKind
from heartward_cloud.models.package import ModelName
from heartward_cloud.models.shadows import Comparison, Disagreement, Tally
from heartward_cloud.services import Services
from heartward_cloud.store.patients import Patient

Sides = Sequence[Mapping[str, Model]]


class Opinion(NamedTuple):
    """The conclusion, which is what is compared, and the figure behind it."""

    conclusion: str
    figure: str | None = None

    def __str__(self) -> str:
        return self.conclusion if self.figure is None else f"{self.conclusion} ({self.figure})"


def _compared(
    patient: Patient, time_us: int, opinions: Sequence[Mapping[str, Opinion]], study_id: str | None = None
) -> Comparison:
    serving, candidate = opinions
    found = []
    for subject in {**serving, **candidate}:
        old, new = (side.get(subject, Opinion("not looked for")) for side in opinions)
        if old.conclusion != new.conclusion:
            found.append(Disagreement(patient.id, time_us, time_us, subject, str(old), str(new), study_id))
    return Comparison(time_us, Tally(compared=1, differing=int(bool(found))), found)


class StudyComparer:
    """Compares a patient's twelve-lead or echo studies, one at a call."""

    def __init__(self, services: Services, name: ModelName, sides: Sides) -> None:
        self._services = services
        self._kind = StudyKind.TWELVE_LEAD if name is ModelName.TWELVE_LEAD else StudyKind.ECHO
        method = Method.FASTER_RCNN if name is ModelName.ECHO_RCNN else Method.SEGMENTATION
        self._readers = [
            EchoAnalyser(models, method) if self._kind is StudyKind.ECHO else TwelveLeadReader(models)
            for models in sides
        ]

    def __call__(self, patient: Patient, from_us: int) -> Comparison | None:
        """Compare the first study that was uploaded after a time."""
        with self._services.database.snapshot() as connection:
            waiting = (
                study
                for study in studies.of_patients(connection, [patient.id])
                if study.kind is self._kind
                and study.uploaded_us > from_us
                and study.status in (Status.DONE, Status.QUEUED)
            )
            if (study := next(waiting, None)) is None or study.status is Status.QUEUED:
                return None
            content = studies.content(connection, study)
        opinions = [
            _measured(reader, content) if isinstance(reader, EchoAnalyser) else _read(reader, content)
            for reader in self._readers
        ]
        return _compared(patient, study.uploaded_us, opinions, study.id)


def _read(reader: TwelveLeadReader, content: bytes) -> dict[str, Opinion]:
    reading = reader.read(Strip.from_bytes(content))
    found = {finding.code for finding in reading.findings}
    chances = reading.superclasses | reading.snomed
    return {
        NAMES[code]: Opinion("found" if code in found else "not found", f"{chances[code]:.0%}")
        for code in reader.thresholds
    }


def _measured(analyser: EchoAnalyser, content: bytes) -> dict[str, Opinion]:
    try:
        result = analyser.analyse(EchoStudy.from_bytes(content))
    except EchoRefusedError:
        return {"ejection fraction": Opinion("refused")}
    return {"ejection fraction": Opinion(result.verdict, f"{result.ejection_fraction:.0f}%")}


class RiskComparer:
    """Compares a patient's clinical record, once for each time that it is saved."""

    def __init__(self, services: Services, sides: Sides) -> None:
        self._services = services
        self._models = [RiskModel(models) for models in sides]

    def __call__(self, patient: Patient, from_us: int) -> Comparison | None:
        """Compare the record, if it was saved after a time."""
        with self._services.database.read() as connection:
            case = cases.load(connection, [patient.id])[patient.id]
        if case.recorded_us is None or case.recorded_us <= from_us:
            return None
        record = case.clinical_record(patient, self._services.clock())
        opinions = [
            Opinion("not assessed")
            if isinstance(risk, NotAssessed)
            else Opinion(risk.outcome, f"{risk.probability:.0%}")
            for risk in (model.assess(record) for model in self._models)
        ]
        return _compared(patient, case.recorded_us, [{"risk": opinion} for opinion in opinions])
