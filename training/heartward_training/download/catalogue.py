"""The databases: where each is published, which of its files are needed, and on what terms."""

from dataclasses import dataclass
from enum import Enum, auto

_PHYSIONET = "https://physionet.org/files"
_ODC_BY, _CC_BY = "ODC-By 1.0", "CC BY 4.0"


class Publisher(Enum):
    """How a database's files are listed."""

    PHYSIONET = auto()  # in SHA256SUMS.txt
    GIRDER = auto()  # by CREATIS's Girder API
    PLAIN = auto()  # not at all


@dataclass(frozen=True, slots=True)
class Database:
    """One database, kept in the folder `name`.

    Attributes:
        wanted: A pattern for the files to keep: paths in the publisher's list, or names inside an archive.
        files: What to fetch by name, in place of the publisher's list. A zip archive is unpacked.
        terms: What a user must accept beyond the licence.
    """

    name: str
    holds: str
    licence: str
    credit: str
    url: str
    wanted: str
    files: tuple[str, ...] = ()
    publisher: Publisher = Publisher.PHYSIONET
    terms: str | None = None


_RECORD = r"\d+\.(hea|dat|atr)"
_LABELS = r"\d+\.(hea|atr|qrs)"
_LIST = (
    Database(
        "mitdb", "MIT-BIH Arrhythmia", _ODC_BY, "Moody & Mark 2001", f"{_PHYSIONET}/mitdb/1.0.0", _RECORD
    ),
    Database(
        "svdb",
        "MIT-BIH Supraventricular Arrhythmia",
        _ODC_BY,
        "Greenwald 1990",
        f"{_PHYSIONET}/svdb/1.0.0",
        _RECORD,
    ),
    Database(
        "cudb",
        "Creighton Ventricular Tachyarrhythmia",
        _ODC_BY,
        "Nolle 1986",
        f"{_PHYSIONET}/cudb/1.0.0",
        f"cu{_RECORD}",
    ),
    Database(
        "vfdb",
        "MIT-BIH Malignant Ventricular Ectopy",
        _ODC_BY,
        "Greenwald 1986",
        f"{_PHYSIONET}/vfdb/1.0.0",
        _RECORD,
    ),
    Database(
        "nstdb",
        "Recorded noise",
        _ODC_BY,
        "Moody 1984",
        f"{_PHYSIONET}/nstdb/1.0.0",
        r"(bw|em|ma)\.(hea|dat)",
    ),
    Database(
        "afdb",
        "MIT-BIH Atrial Fibrillation, labels only",
        _ODC_BY,
        "Moody 1983",
        f"{_PHYSIONET}/afdb/1.0.0",
        _LABELS,
    ),
    Database(
        "ltafdb", "Long Term AF, labels only", _ODC_BY, "Petrutiu 2007", f"{_PHYSIONET}/ltafdb/1.0.0", _LABELS
    ),
    Database(
        "ludb",
        "Wave boundaries",
        _ODC_BY,
        "Kalyakulina 2020",
        f"{_PHYSIONET}/ludb/1.0.1",
        r"data/\d+\.(hea|dat|ii)",
    ),
    Database(
        "cinc2015",
        "Bedside alarms",
        _ODC_BY,
        "Clifford 2015",
        f"{_PHYSIONET}/challenge-2015/1.0.0",
        r"\w+\.(hea|mat)|ALARMS",
        ("training.zip",),
    ),
    Database(
        "cinc2017",
        "Handheld single-lead strips",
        _ODC_BY,
        "Clifford 2017",
        f"{_PHYSIONET}/challenge-2017/1.0.0",
        r"A\d+\.(hea|mat)",
        ("training2017.zip", "REFERENCE-v3.csv"),
    ),
    Database(
        "ptb-xl",
        "12-lead ECGs at 100 Hz",
        _CC_BY,
        "Wagner 2020",
        f"{_PHYSIONET}/ptb-xl/1.0.3",
        r"records100/\d+/\d+_lr\.(hea|dat)|(ptbxl_database|scp_statements)\.csv",
    ),
    Database(
        "chapman",
        "12-lead ECGs with SNOMED codes",
        _CC_BY,
        "Zheng 2020",
        f"{_PHYSIONET}/ecg-arrhythmia/1.0.0",
        r"WFDBRecords/\d+/\d+/JS\d+\.(hea|mat)|ConditionNames_SNOMED-CT\.csv",
    ),
    Database(
        "bidmc",
        "Vital signs each second",
        _ODC_BY,
        "Pimentel 2017",
        f"{_PHYSIONET}/bidmc/1.0.0",
        r"bidmc_csv/bidmc_\d+_Numerics\.csv",
    ),
    Database(
        "cinc2020-scoring",
        "The 2020 challenge's classes and weights",
        "BSD",
        "PhysioNet Challenge 2020",
        "https://raw.githubusercontent.com/physionetchallenges/evaluation-2020/master",
        "",
        ("dx_mapping_scored.csv", "weights.csv", "LICENSE"),
        Publisher.PLAIN,
    ),
    Database(
        "uci-heart-disease",
        "Clinical records from four hospitals",
        _CC_BY,
        "Janosi, Steinbrunn, Pfisterer, Detrano",
        "https://archive.ics.uci.edu/static/public/45",
        r"processed\.\w+\.data|heart-disease\.names",
        ("heart+disease.zip",),
        Publisher.PLAIN,
    ),
    Database(
        "uci-echocardiogram",
        "A table of echo measurements",
        _CC_BY,
        "Kinney, Salzberg",
        "https://archive.ics.uci.edu/static/public/38",
        r"echocardiogram\.(data|names)",
        ("echocardiogram.zip",),
        Publisher.PLAIN,
    ),
    Database(
        "camus",
        "Echocardiograms with outlines",
        "CC BY-NC-SA 4.0",
        "Leclerc 2019",
        "https://humanheart-project.creatis.insa-lyon.fr/database/api/v1",
        r"patient\d+_[24]CH_E[DS](_gt)?\.nii\.gz|subgroup_\w+\.txt",
        publisher=Publisher.GIRDER,
        terms="for non-commercial research only, citing doi:10.1109/TMI.2019.2900516",
    ),
)
DATABASES = {database.name: database for database in _LIST}
