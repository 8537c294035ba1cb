"""Data in and out: FHIR, exports and the import of patients."""
