"""Stage 1: one verdict from a patient's ECG, vital signs, twelve-lead ECG and clinical record."""

from heartward_analysis.verdict.decision import Memory, Verdict, decide
from heartward_analysis.verdict.evidence import Evidence, Reason, TwelveLeadFindings, Vitals, Weight

__all__ = ["Evidence", "Memory", "Reason", "TwelveLeadFindings", "Verdict", "Vitals", "Weight", "decide"]
