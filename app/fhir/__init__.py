"""A case as FHIR R4."""
