"""Two-stage diagnosis: verdicts, uploaded studies, escalation and the doctor's sign-off."""
