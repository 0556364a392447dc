"""The report's words, which are the PDF's."""

import re
from xml.etree.ElementTree import Element, SubElement, tostring

from app.fhir.codes import Json
from app.reports import sections
from app.reports.dossier import Dossier
from app.reports.findings import conclusion_of
from app.reports.pdf import DISCLAIMER

# They can be typed, but XML has no way to write them.
NOT_IN_XML = re.compile("[\ufffe\uffff]")


def narrative(dossier: Dossier) -> Json:
    root = Element("div", xmlns="http://www.w3.org/1999/xhtml")
    SubElement(SubElement(root, "p"), "b").text = " ".join(conclusion_of(dossier))
    for lines in (
        sections.patient_lines(dossier.case),
        sections.signed_lines(dossier),
        sections.lesion_lines(dossier),
        sections.model_lines(dossier.case),
    ):
        listed = SubElement(root, "dl")
        for label, value in lines:
            if value:
                SubElement(listed, "dt").text = label
                SubElement(listed, "dd").text = str(value)
    SubElement(root, "p").text = DISCLAIMER
    return {"status": "generated", "div": NOT_IN_XML.sub("\ufffd", tostring(root, "unicode"))}
