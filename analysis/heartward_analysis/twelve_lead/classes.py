"""What a twelve-lead ECG is read for."""

MODEL_NAME = "twelve_lead"
INFARCT = "MI"
NORMAL = "NORM"
SINUS_RHYTHM = "426783006"

# PTB-XL's diagnostic superclasses.
SUPERCLASSES = {
    NORMAL: "normal ECG",
    INFARCT: "infarct pattern",
    "STTC": "ST or T change",
    "CD": "conduction disturbance",
    "HYP": "hypertrophy",
}
# The classes that the 2020 PhysioNet challenge scored, by SNOMED CT code.
SNOMED = {
    "270492004": "first-degree AV block",
    "164889003": "atrial fibrillation",
    "164890007": "atrial flutter",
    "426627000": "bradycardia",
    "713427006": "complete right bundle branch block",
    "713426002": "incomplete right bundle branch block",
    "445118002": "left anterior fascicular block",
    "39732003": "left axis deviation",
    "164909002": "left bundle branch block",
    "251146004": "low QRS voltages",
    "698252002": "nonspecific intraventricular conduction disorder",
    "10370003": "pacing rhythm",
    "284470004": "premature atrial contraction",
    "427172004": "premature ventricular contractions",
    "164947007": "prolonged PR interval",
    "111975006": "prolonged QT interval",
    "164917005": "abnormal Q wave",
    "47665007": "right axis deviation",
    "59118001": "right bundle branch block",
    "427393009": "sinus arrhythmia",
    "426177001": "sinus bradycardia",
    SINUS_RHYTHM: "sinus rhythm",
    "427084000": "sinus tachycardia",
    "63593006": "supraventricular premature beats",
    "164934002": "abnormal T wave",
    "59931005": "T wave inversion",
    "17338001": "ventricular premature beats",
}
# The challenge scores each of these pairs as one diagnosis, and so they share one output.
SAME_AS = {"59118001": "713427006", "63593006": "284470004", "17338001": "427172004"}
NAMES = SUPERCLASSES | SNOMED

# Rare classes and infarcts are reported from low probabilities. Below this one they are only "possible",
# and raise no alert: probabilities are calibrated, so most such alerts would be false.
LIKELY = 0.3


def finding_name(code: str, probability: float) -> str:
    """Name a finding, with its doubt."""
    return NAMES[code] if probability >= LIKELY else f"possible {NAMES[code]}"
