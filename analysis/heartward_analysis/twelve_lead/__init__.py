"""Diagnostic classes of a resting twelve-lead ECG, with the leads and moments behind each."""

from heartward_analysis.twelve_lead.beats import UnreadableEcgError
from heartward_analysis.twelve_lead.reader import Finding, Reading, TwelveLeadReader

__all__ = ["Finding", "Reading", "TwelveLeadReader", "UnreadableEcgError"]
