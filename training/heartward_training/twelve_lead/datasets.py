"""Read PTB-XL and Chapman, and put their labels in one vocabulary."""

import ast
import csv
import logging
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import islice
from pathlib import Path

import wfdb

from heartward_analysis.twelve_lead.beats import Beats, UnreadableEcgError, find_beats
from heartward_analysis.twelve_lead.classes import SAME_AS, SINUS_RHYTHM
from heartward_analysis.twelve_lead.strips import strips
from heartward_shared.errors import HeartwardError
from heartward_shared.formats import read_leads

_LOG = logging.getLogger(__name__)

FOLDS = 10
# PTB-XL's official test fold. Chapman, which has no folds, is dealt into ten by record name.
TEST_FOLD = 10
QUICK_RECORDS = 150

_SNOMED_OF_STATEMENT = {
    "1AVB": "270492004",
    "AFIB": "164889003",
    "AFLT": "164890007",
    "CRBBB": "713427006",
    "IRBBB": "713426002",
    "LAFB": "445118002",
    "CLBBB": "164909002",
    "LVOLT": "251146004",
    "IVCD": "698252002",
    "PACE": "10370003",
    "PAC": "284470004",
    "SVARR": "284470004",
    "PVC": "427172004",
    "LPR": "164947007",
    "LNGQT": "111975006",
    "QWAVE": "164917005",
    "SARRH": "427393009",
    "SBRAD": "426177001",
    "SR": SINUS_RHYTHM,
    "STACH": "427084000",
    "INVT": "59931005",
    **dict.fromkeys(("NDT", "LOWT", "NT_", "TAB_"), "164934002"),
}
# A first-degree block is a prolonged PR interval, though Chapman seldom lists both.
_FIRST_DEGREE_BLOCK, _PROLONGED_PR = "270492004", "164947007"
_SNOMED_OF_AXIS = {"LAD": "39732003", "ALAD": "39732003", "RAD": "47665007", "ARAD": "47665007"}


class Source(StrEnum):
    """A database."""

    PTB_XL = auto()
    CHAPMAN = auto()
    OWN = auto()


@dataclass(frozen=True, slots=True)
class Entry:
    """A record and its labels: the classes that are served, and finer ones that only teach."""

    path: Path
    source: Source
    patient: str
    fold: int
    labels: frozenset[str]


def list_records(data_dir: Path, *, quick: bool = False) -> list[Entry]:
    """List both databases."""
    limit = QUICK_RECORDS if quick else None
    return [*islice(_ptb_xl(data_dir / "ptb-xl"), limit), *islice(_chapman(data_dir / "chapman"), limit)]


def load_beats(entries: list[Entry]) -> list[tuple[Entry, Beats]]:
    """Prepare each record as the reader does, leaving out those that it would refuse."""
    loaded = []
    for entry in entries:
        try:
            loaded.append((entry, find_beats(next(strips(read_leads(entry.path))).resampled())))
        except UnreadableEcgError as error:
            _LOG.info("left out %s: %s", entry.path.name, error)
    return loaded


def header_labels(header: Path) -> frozenset[str]:
    """The codes in a header's `Dx:` comment, if it has one."""
    comments = wfdb.read_header(header.with_suffix("")).comments
    listed = ",".join(line.removeprefix("Dx:") for line in comments if line.startswith("Dx:"))
    labels = {SAME_AS.get(code, code) for code in listed.replace(",", " ").split()}
    if _FIRST_DEGREE_BLOCK in labels:
        labels.add(_PROLONGED_PR)
    return frozenset(labels)


def deal(name: str, hands: int) -> int:
    """Deal a name to one of some groups, the same way in every run."""
    return zlib.crc32(name.encode()) % hands


def _ptb_xl(folder: Path) -> Iterator[Entry]:
    statements = {row[""]: row for row in _rows(folder / "scp_statements.csv")}
    for row in _rows(folder / "ptbxl_database.csv"):
        labels = {_SNOMED_OF_AXIS.get(row["heart_axis"])}
        for code in ast.literal_eval(row["scp_codes"]):
            labels |= {f"statement {code}", _SNOMED_OF_STATEMENT.get(code)}
            if statements[code]["diagnostic"]:
                labels.add(statements[code]["diagnostic_class"])
                labels.add(f"subclass {statements[code]['diagnostic_subclass']}")
        path = folder / f"{row['filename_lr']}.hea"
        if path.exists():
            known = frozenset(filter(None, labels))
            yield Entry(path, Source.PTB_XL, row["patient_id"], int(row["strat_fold"]), known)


def _chapman(folder: Path) -> Iterator[Entry]:
    for path in sorted(folder.rglob("JS*.hea")):
        yield Entry(path, Source.CHAPMAN, path.stem, deal(path.stem, FOLDS) + 1, header_labels(path))


def _rows(path: Path) -> list[dict[str, str]]:
    if not path.is_file():
        raise HeartwardError(f"{path} is missing: fetch it with `heartward data`")
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
