"""Read-only FHIR R4, under `/fhir`."""
