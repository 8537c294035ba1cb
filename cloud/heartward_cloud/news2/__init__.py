"""The National Early Warning Score 2, © Royal College of Physicians 2017."""
