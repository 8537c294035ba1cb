"""A user's own folder of WFDB records, which may hold the cloud's export of false alerts."""

import csv
import hashlib
from dataclasses import dataclass
from pathlib import Path

from heartward_shared.errors import HeartwardError

# One patient in this many is kept for validation.
VALIDATE_ONE_IN = 3
# Either names each record's patient; the second is the export's.
PATIENT_TABLE = "patients.csv"
ALERT_TABLE = "alerts.csv"


@dataclass(frozen=True, slots=True)
class FalseAlert:
    """An alert that a clinician marked false, in seconds from its record's start."""

    kind: str
    onset_s: float
    raised_s: float | None


@dataclass(frozen=True, slots=True)
class OwnRecord:
    """A record, and whose it is."""

    header: Path
    patient: str
    false_alert: FalseAlert | None


@dataclass(frozen=True, slots=True)
class OwnFolder:
    """The records under a folder, and a digest that changes with any file there."""

    path: Path
    records: list[OwnRecord]
    digest: str


def read_folder(folder: Path) -> OwnFolder:
    """Find the records. One that no table names is taken to be a patient of its own."""
    patients: dict[Path, str] = {}
    alerts: dict[Path, FalseAlert] = {}
    for table in [*folder.rglob(ALERT_TABLE), *folder.rglob(PATIENT_TABLE)]:
        try:
            with table.open(encoding="utf-8-sig", newline="") as file:
                for row in csv.DictReader(file):
                    header = table.parent / f"{row['record']}.hea"
                    patients[header] = row["patient"]
                    if row.get("label") == "false":
                        raised_s = float(row["raised_s"]) if row["raised_s"] else None
                        alerts[header] = FalseAlert(row["kind"], float(row["onset_s"]), raised_s)
        except KeyError as column:
            raise HeartwardError(f"{table} has no column {column}") from None
        except (ValueError, TypeError, csv.Error) as error:
            raise HeartwardError(f"{table} cannot be read: {error}") from None
    records = [
        OwnRecord(header, patients.get(header) or str(header.relative_to(folder)), alerts.get(header))
        for header in sorted(folder.rglob("*.hea"))
    ]
    if not records:
        raise HeartwardError(f"{folder} holds no WFDB record (.hea); an export must be unzipped first")
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as content:
            digest.update(bytes(path.relative_to(folder)) + hashlib.file_digest(content, "sha256").digest())
    return OwnFolder(folder, records, digest.hexdigest())


def validation_patients(folder: OwnFolder, usable: list[OwnRecord], needed: str) -> set[str]:
    """Choose the patients to validate on, the same in every run. `needed` says what makes a record usable."""
    patients = sorted(
        {each.patient for each in usable}, key=lambda name: hashlib.sha256(name.encode()).digest()
    )
    if len(patients) < 2:
        raise HeartwardError(
            f"{folder.path} has usable records of {len(patients)} patients, and it takes 2 to keep one "
            f"for validation: a record needs {needed}"
        )
    return set(patients[::VALIDATE_ONE_IN])
