import pytest
from pydicom import uid

from tests.dicom_files import photograph, read
from tests.peers.programs import dicom_faults
from tests.peers.receivers import archive
from tests.web.integrating import grant, skip_the_wait, stow, work

RESULTS = ["OT", "SEG", "OT", "SR"]


@pytest.fixture
def pacs(admin):
    with archive() as kept:
        admin.call("POST", "/archives", 201, **kept.address)
        yield kept


@pytest.fixture
def arrivals(app, pacs, tmp_path):
    """Runs the jobs, and gives what has come since the last call. It must pass dciodvfy."""

    def taken():
        work(app, "archive")
        new, pacs.objects = pacs.objects, []
        assert [dicom_faults(each, tmp_path) for each in new] == [[]] * len(new)
        return list(map(read, new))

    return taken


def latest(admin):
    delivery = admin.call("GET", "/deliveries")["items"][0]
    return delivery["state"], delivery["attempts"][-1]["outcome"]


def withdrawn_by(note):
    assert note.ConceptNameCodeSequence[0].CodeValue == "113037"
    return {item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for item in note.ContentSequence}


def uids(objects):
    return {each.SOPInstanceUID for each in objects}


def test_a_case_goes_once_signed_and_waits_out_a_full_archive(admin, doctor, store, pacs, arrivals, triaged):
    doctor.call("PATCH", "/me", blind=True)
    case = triaged("high", doctor, patient_ref="7")
    assert (arrivals(), admin.call("GET", "/deliveries")["items"]) == ([], [])
    doctor.sign(case, "melanoma")
    pacs.status = 0xA700
    assert (arrivals(), latest(admin)[0], "status A700" in latest(admin)[1]) == ([], "queued", True)
    pacs.status = 0
    skip_the_wait(store)
    sent = arrivals()
    assert ([each.Modality for each in sent], latest(admin)) == (RESULTS, ("done", "The archive stored 4 objects."))
    assert (sent[-1].VerificationFlag, "High risk" in sent[2].ImageComments) == ("VERIFIED", True)
    admin.call("POST", f"/deliveries/{admin.call('GET', '/deliveries')['items'][0]['id']}/retry", 202)
    assert uids(arrivals()) == uids(sent)


def test_what_no_longer_holds_is_withdrawn(doctor, colleague, arrivals, triaged):
    doctor.sign(case := triaged("high", doctor, patient_ref="7", patient_name="Zoë 山田"), "nevus")
    picture, *first = arrivals()
    doctor.sign(case, "melanoma", reason="Looked again")
    _, *amended, note = arrivals()
    assert (withdrawn_by(note), note.PatientName) == (uids(first), picture.PatientName)
    colleague.sign(case, "nevus")
    (note,) = arrivals()
    assert withdrawn_by(note) == uids(amended)
    doctor.call("POST", f"/cases/{case['id']}/move", patient_ref="8", reason="Wrong patient")
    (note,) = arrivals()
    assert (withdrawn_by(note), note.PatientID, note.StudyInstanceUID) == (
        uids([picture]),
        "7",
        picture.StudyInstanceUID,
    )
    doctor.sign(case, "melanoma")
    refiled = arrivals()
    assert [each.PatientID for each in refiled] == ["8"] * 4
    doctor.call("POST", f"/cases/{case['id']}/void", reason="A test")
    assert list(map(withdrawn_by, arrivals())) == [uids(refiled)]


def test_a_case_that_is_voided_before_its_turn_is_never_sent(doctor, arrivals, triaged):
    doctor.sign(case := triaged("high", doctor, patient_ref="7"), "melanoma")
    doctor.call("POST", f"/cases/{case['id']}/void", reason="A test")
    assert arrivals() == []


def test_an_archive_gets_no_other_issuers_patients_but_those_that_it_sent(admin, doctor, hospital, arrivals, triaged):
    for case in (triaged("high", patient_ref="7"), triaged("high", doctor)):
        doctor.sign(case, "melanoma")
        assert (arrivals(), "no patient of the archive's issuer" in latest(admin)[1]) == ([], True)
    grant(admin, hospital, ae_title="ARCHIVE")
    stow(hospital, original := photograph())
    doctor.sign(hospital.call("GET", "/cases")["items"][0], "melanoma")
    assert [each.StudyInstanceUID for each in arrivals()] == [read(original).StudyInstanceUID] * 3


@pytest.mark.parametrize(
    ("without", "title", "cause"),
    [(uid.SegmentationStorage, "ARCHIVE", "does not take Segmentation"), (None, "OTHER", "refuses the connection")],
)
def test_an_archive_that_refuses_is_tried_again(app, admin, doctor, triaged, without, title, cause):
    with archive(without) as kept:
        admin.call("POST", "/archives", 201, **kept.address | {"ae_title": title})
        doctor.sign(triaged("high", doctor, patient_ref="7"), "melanoma")
        work(app, "archive")
    assert (kept.objects, latest(admin)[0], cause in latest(admin)[1]) == ([], "queued", True)
