"""The findings as a Measurement Report (PS3.16, TID 1500)."""

from collections.abc import Iterator

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from app.diagnoses import Specimen, label_of
from app.dicom import values
from app.dicom.codes import OWN_SCHEME, outlined, own_code
from app.dicom.edition import MAKER, Edition
from app.reports import findings, sections
from app.reports.dossier import Dossier
from app.reports.pdf import DISCLAIMER

SERIES_NUMBER = 902
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
PERCENT, MM, MM2 = Code("%", "UCUM", "%"), Code("mm", "UCUM", "mm"), Code("mm2", "UCUM", "mm2")
Group = hd.sr.MeasurementsAndQualitativeEvaluations | hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations


def report_of(edition: Edition, segmentation: Dataset | None) -> hd.sr.ComprehensiveSR:
    dossier, review = edition.dossier, edition.dossier.final
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=values.uid_of(MAKER), name=MAKER)
    is_dermoscopy = dossier.case.specimen is Specimen.DERMOSCOPY
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=codes.SCT.DermoscopicPhotography if is_dermoscopy else codes.SCT.LightMicroscopy,
        imaging_measurements=[_measured(edition, segmentation)],
    )
    evaluations = hd.sr.ContainerContentItem(EVALUATIONS, relationship_type="CONTAINS")
    evaluations.ContentSequence = hd.sr.ContentSequence(list(_evaluations(edition)))
    content[0].ContentSequence.append(evaluations)
    report = hd.sr.ComprehensiveSR(
        evidence=[edition.header] if segmentation is None else [edition.header, segmentation],
        content=content,
        is_complete=True,
        is_final=review is not None,
        is_verified=review is not None,
        verifying_observer_name=values.person_name(review.author) if review else None,
        verifying_organization=MAKER,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(OWN_SCHEME, name=MAKER)],
        **edition.identity("report", SERIES_NUMBER),
    )
    if review:
        report.VerifyingObserverSequence[0].VerificationDateTime = f"{review.created_at:%Y%m%d%H%M%S%z}"
    return report


def _measured(edition: Edition, segmentation: Dataset | None) -> Group:
    dossier, header, (tracking_id, tracking_uid) = edition.dossier, edition.header, edition.tracking
    tracking = hd.sr.TrackingIdentifier(uid=tracking_uid, identifier=tracking_id)
    # Beside the numbers, for a viewer that shows only this group.
    answer = dossier.case.assessment
    triage = own_code(answer.triage or ("hidden" if answer.hidden else "no_triage"), findings.triage_words(dossier))
    evaluations = [hd.sr.QualitativeEvaluation(own_code("triage", "The model's triage"), triage)]
    measurements = list(_measurements(edition))
    if segmentation is None:
        return hd.sr.MeasurementsAndQualitativeEvaluations(
            tracking,
            source_images=[hd.sr.SourceImageForMeasurementGroup(header.SOPClassUID, header.SOPInstanceUID)],
            measurements=measurements,
            qualitative_evaluations=evaluations,
        )
    source = hd.sr.SourceImageForSegmentation(header.SOPClassUID, header.SOPInstanceUID)
    # TID 1411, because TID 1410 names both a frame and a segment, which dciodvfy rejects.
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking,
        referenced_segment=hd.sr.ReferencedSegment(
            segmentation.SOPClassUID, segmentation.SOPInstanceUID, segment_number=1, source_images=[source]
        ),
        finding_type=outlined(findings.depicted_in(dossier.image))[1],
        measurements=measurements,
        qualitative_evaluations=evaluations,
    )


def _measurements(edition: Edition) -> Iterator[hd.sr.Measurement]:
    dossier, model = edition.dossier, hd.sr.AlgorithmIdentification(MAKER, edition.model_version)
    shares = [(own_code(f"p_{name}", words), share) for name, words, share in findings.class_probabilities(dossier)]
    for name, share in [(codes.DCM.ProbabilityOfCancer, dossier.case.assessment.malignancy), *shares]:
        if share is not None:
            yield hd.sr.Measurement(name, round(share * 100, 4), PERCENT, algorithm_id=model)
    if size := findings.lesion_size(dossier):
        yield hd.sr.Measurement(codes.SCT.LongAxis, size[0], MM)
        yield hd.sr.Measurement(codes.SCT.Area, size[1], MM2)


def _evaluations(edition: Edition) -> Iterator[hd.sr.ContentItem]:
    dossier = edition.dossier
    yield _text(codes.DCM.Conclusion, " ".join(edition.conclusion))
    if dossier.final:
        for code in _diagnosis(dossier.final.diagnosis, dossier):
            yield hd.sr.CodeContentItem(own_code("diagnosis", "Signed diagnosis"), code, relationship_type="CONTAINS")
        signed = "\r\n".join(
            f"{label}: {' '.join(str(value).split())}" for label, value in sections.signed_lines(dossier) if value
        )
        yield _text(own_code("review", "Signed review"), signed)
    yield _text(codes.DCM.Comment, DISCLAIMER)


def _diagnosis(name: str, dossier: Dossier) -> Iterator[Code]:
    yield own_code(name, label_of(name, dossier.case.specimen))
    if name in findings.SNOMED_DIAGNOSES:
        value, meaning = findings.SNOMED_DIAGNOSES[name]
        yield Code(value, "SCT", meaning)


def _text(name: Code, text: str) -> hd.sr.TextContentItem:
    return hd.sr.TextContentItem(name, text, relationship_type="CONTAINS")
