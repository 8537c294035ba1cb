"""Check whose a DICOM file says it is against the chart."""

import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum, auto

from heartward_cloud.diagnosis.upload import Claim
from heartward_cloud.errors import ConflictError
from heartward_cloud.store.patients import Patient


class Identity(StrEnum):
    """What is known of whose a study is."""

    MATCHED = auto()
    # The files say nothing that the chart can be compared with.
    UNCHECKED = auto()
    # They differ from the chart, and the uploader has vouched for them.
    VOUCHED = auto()


def check_identity(claims: Iterable[Claim], patient: Patient, *, vouched: bool = False) -> Identity:
    """Refuse files that contradict the chart. The refusal repeats nothing of another patient."""
    comparisons = [_compare(claim, patient) for claim in claims]
    differing = sorted({field for each in comparisons for field, agrees in each.items() if not agrees})
    if differing and not vouched:
        raise ConflictError(
            f"the file is not this patient's: the chart has another {' and '.join(differing)}. "
            "If it is theirs, such as from another hospital, send it with identity_confirmed=true"
        )
    if differing:
        return Identity.VOUCHED
    return Identity.MATCHED if comparisons and all(comparisons) else Identity.UNCHECKED


def _compare(claim: Claim, patient: Patient) -> dict[str, bool]:
    """Compare the fields that both sides have."""
    agrees = {}
    if claim.patient_id and patient.record_number:
        agrees["record number"] = _words(claim.patient_id, "") == _words(patient.record_number, "")
    if claim.birth_date and patient.birth_date:
        agrees["birth date"] = claim.birth_date == patient.birth_date
    claimed, charted = _words(claim.patient_name, " "), _words(patient.name, " ")
    if claimed and charted:
        # Order, middle names and titles vary. Where the record number agrees, so may a family name.
        needed = 1 if agrees.get("record number") else min(2, len(claimed), len(charted))
        agrees["name"] = len(claimed & charted) >= needed
    return agrees


def _words(text: str, for_punctuation: str) -> set[str]:
    """Split text into words without case or accents, putting something in place of all else."""
    letters = "".join(
        each for each in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(each)
    )
    return set(re.sub(r"[\W_]+", for_punctuation, letters).split())
