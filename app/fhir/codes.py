"""Codes. LesionLens's own is always given; a standard one is added only where it means the same."""

from typing import Any
from urllib.parse import quote

from app.reports.findings import SNOMED_DIAGNOSES

Json = dict[str, Any]

OWN = "urn:lesionlens"
HL7 = "http://terminology.hl7.org/CodeSystem"
SNOMED = "http://snomed.info/sct"
UCUM = "http://unitsofmeasure.org"


def coding(system: str, code: str, display: str | None = None) -> Json:
    return {"system": system, "code": code, "display": display}


def own_concept(kind: str, code: str, words: str) -> Json:
    return {"coding": [coding(f"{OWN}:{kind}", code, words)], "text": words}


def hl7_concept(system: str, code: str, words: str | None = None) -> Json:
    return {"coding": [coding(f"{HL7}/{system}", code)], "text": words}


def signed_diagnosis(name: str, label: str, words: str) -> Json:
    standard = [coding(SNOMED, *SNOMED_DIAGNOSES[name])] if name in SNOMED_DIAGNOSES else []
    return {"coding": [coding(f"{OWN}:diagnosis", name, label), *standard], "text": words}


def quantity(value: float, unit: str) -> Json:
    return {"value": value, "unit": unit, "system": UCUM, "code": unit}


def issuer_system(issuer: str) -> str:
    """An issuer that is a URI already is the system by which the hospital knows its patients."""
    is_uri = issuer.startswith(("http://", "https://", "urn:")) and quote(issuer, safe=":/%") == issuer
    return issuer if is_uri else f"{OWN}:issuer:{quote(issuer, safe=':')}"
