"""Where each model stands, as REST and the command line show it."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from heartward_analysis.model_folder import find_model, read_manifest
from heartward_cloud.models import registry, shadows
from heartward_cloud.models.package import ModelName
from heartward_cloud.models.registry import Version
from heartward_cloud.models.shadows import Disagreement
from heartward_cloud.services import Services
from heartward_shared.clock import to_datetime


class VersionView(BaseModel):
    """A stored model."""

    version: str
    added_at: datetime
    added_by: str
    cost_ratio: float = Field(description="Its CPU time in its trial, as a multiple of the shipped model's.")
    card: str | None = Field(description="Markdown.")


class WorkerView(BaseModel):
    """What a worker last said that it runs."""

    worker: str
    version: str
    problem: str | None = Field(description="Why it refused the version that was promoted.")


class ShadowView(BaseModel):
    """A model's latest shadow."""

    candidate: str
    baseline: str
    started_at: datetime
    running: bool
    problem: str | None = Field(description="What ended it, if an admin did not.")
    signal_s: float = Field(description="How much ECG was compared.")
    compared: int = Field(description="Beats, studies or clinical records.")
    differing: int
    disagreements: dict[str, int] = Field(description="How many, by subject.")


class ModelView(BaseModel):
    """One of the models that the cloud serves."""

    name: ModelName
    serving: str
    installed: str
    rolls_back_to: str | None
    versions: list[VersionView]
    workers: list[WorkerView]
    shadow: ShadowView | None


class DisagreementView(BaseModel):
    """What the two models said of a stretch of ECG, a study or a clinical record."""

    id: int | None
    patient_id: str
    start_at: datetime
    end_at: datetime
    subject: str = Field(examples=["atrial_fibrillation", "beats"])
    serving: str
    candidate: str
    study_id: str | None


def version_view(version: Version) -> VersionView:
    """Show a version."""
    added_at = to_datetime(version.added_us)
    return VersionView(added_at=added_at, **_fields(version, "version", "added_by", "cost_ratio", "card"))


def disagreement_view(found: Disagreement) -> DisagreementView:
    """Show a disagreement."""
    return DisagreementView(
        start_at=to_datetime(found.start_us),
        end_at=to_datetime(found.end_us),
        **_fields(found, "id", "patient_id", "subject", "serving", "candidate", "study_id"),
    )


def model_view(services: Services, name: ModelName) -> ModelView:
    """Show a model."""
    installed = read_manifest(find_model(name, services.settings.models_dir)).version
    with services.database.snapshot() as connection:
        *earlier, serving = [installed, *registry.histories(connection)[name]]
        shadow = shadows.latest(connection).get(name)
        return ModelView(
            name=name,
            serving=serving,
            installed=installed,
            rolls_back_to=earlier[-1] if earlier else None,
            versions=[version_view(each) for each in registry.versions_of(connection, name)],
            workers=[
                WorkerView(worker=f"{use.role}:{use.worker_index}", version=use.version, problem=use.problem)
                for use in registry.uses_of(connection, name)
            ],
            shadow=None
            if shadow is None
            else ShadowView(
                baseline=shadow.baseline or installed,
                started_at=to_datetime(shadow.started_us),
                disagreements=shadows.count_by_subject(connection, name),
                **_fields(shadow, "candidate", "running", "problem"),
                **_fields(shadows.tally(connection, name), "signal_s", "compared", "differing"),
            ),
        )


def _fields(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}
