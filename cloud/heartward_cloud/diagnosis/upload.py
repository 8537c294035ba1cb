"""What the API and the decoder's process tell each other. Both start faster for its importing so little."""

from datetime import date, datetime
from enum import StrEnum, auto

from msgspec import Struct


class StudyKind(StrEnum):
    """What was uploaded."""

    ECHO = auto()
    TWELVE_LEAD = auto()


class UploadedFile(Struct, frozen=True):
    """A file by its form field, its name, and the descriptor that the decoder inherits."""

    field: str
    name: str
    descriptor: int


class Upload(Struct, frozen=True):
    """The files of one study. The rate and unit are for a twelve-lead file that does not state them."""

    kind: StudyKind
    files: list[UploadedFile]
    sample_rate_hz: float | None = None
    unit: str | None = None


class Claim(Struct, frozen=True):
    """Whose a DICOM file says it is. What it leaves blank is empty or None."""

    patient_id: str
    patient_name: str
    birth_date: date | None


class Decoded(Struct, frozen=True):
    """A study's de-identified content, and what its files said of themselves."""

    content: bytes
    claims: list[Claim]
    acquired_at: datetime | None
    simulated: bool = False
