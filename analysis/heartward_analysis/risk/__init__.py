"""The chance of coronary disease in a patient in whom a clinician suspects it."""

from heartward_analysis.risk.model import DEFAULT_ERROR_RATE, NotAssessed, Risk, RiskModel
from heartward_analysis.risk.record import ClinicalRecord

__all__ = ["DEFAULT_ERROR_RATE", "ClinicalRecord", "NotAssessed", "Risk", "RiskModel"]
