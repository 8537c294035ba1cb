"""Alerts on SpO2, blood pressure, temperature, and heart rate from a sensor that gives no ECG."""

from heartward_analysis.vitals.limits import VitalLimits, VitalLimitsError
from heartward_analysis.vitals.watch import VitalsWatch

__all__ = ["VitalLimits", "VitalLimitsError", "VitalsWatch"]
