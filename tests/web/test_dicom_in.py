import io
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dicomweb_client import DICOMwebClient
from highdicom.sr import CodedConcept
from pydicom import Dataset, encaps, uid
from pynetdicom import AE

from app.dicom.listener import Listener
from app.errors import SetupError, UnavailableError
from tests.dicom_files import mask_of, photograph, read
from tests.histology import PINK, dicom_wsi, stained
from tests.peers.programs import dicom_faults, free_port, orthanc, program
from tests.support import DATA, lesion, needs_data, saved, serving, wait_for
from tests.web.integrating import RELATED, client_of, grant, new_key, on_loopback, overlap_in_pairs, related, stow

OTHER_PICTURE = lesion((301, 225), centre=(0.6, 0.5), seed=1)


def cases(client):
    return client.call("GET", "/cases")["items"]


def failures(reply):
    return [(item.FailureReason, item.ErrorComment) for item in Dataset.from_json(reply.json()).FailedSOPSequence]


def changed(content, **changes):
    file = read(content)
    file.update(changes)
    file.save_as(written := io.BytesIO(), enforce_file_format=True)
    return written.getvalue()


def coded(meaning):
    item = Dataset()
    item.CodeMeaning = meaning
    return [item]


@pytest.fixture
def port(app, admin, hospital):
    grant(admin, hospital, ae_title="CAMERA")
    server = Listener(app.state.services.intake).start("LESIONLENS", "127.0.0.1", 0)
    yield server.server_address[1]
    server.shutdown()


@pytest.fixture
def storescu(port, tmp_path):
    def send(content, *options, calling="CAMERA", called="LESIONLENS"):
        (path := tmp_path / "sent.dcm").write_bytes(content)
        command = [
            program("storescu"),
            "-d",
            "-R",
            *options,
            "-aet",
            calling,
            "-aec",
            called,
            "127.0.0.1",
            str(port),
            path,
        ]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        return done.returncode, done.stdout

    return send


def test_dicomweb_client_sends_and_the_case_is_filled_from_the_file(app, hospital):
    file = read(
        photograph(
            IssuerOfPatientID="North",
            AdmissionID="V-2",
            TrackingID="mole 3",
            TrackingUID="2.25.3",
            PixelSpacing=[0.02, 0.02],
            ImageLaterality="L",
            AnatomicRegionSequence=coded("Hand"),
            PrimaryAnatomicStructureSequence=coded("Nail of thumb"),
        )
    )
    with on_loopback(app) as url:
        sender = DICOMwebClient(
            f"{url}/dicomweb", headers={"Authorization": hospital.headers["Authorization"]}, chunk_size=50_000
        )
        replies = [sender.store_instances([file], study) for study in (None, file.StudyInstanceUID)]
    (case,) = cases(hospital)
    for (stored,) in (reply.ReferencedSOPSequence for reply in replies):
        assert (stored.ReferencedSOPInstanceUID, stored.RetrieveURL[-36:]) == (file.SOPInstanceUID, case["id"])
    expected = {
        "patient_ref": "P-1",
        "patient_issuer": "North",
        "patient_name": "Müller Zoë",
        "birth_date": "1970-02-03",
        "sex": "female",
        "age": 54,
        "lesion_ref": "mole 3",
        "site": "nail of thumb, hand",
        "side": "left",
        "accession": "A-77",
        "encounter_id": "V-2",
        "study_uid": file.StudyInstanceUID,
        "captured_at": "2024-05-06T10:15:00",
    }
    assert {name: case[name] for name in expected} == expected
    assert case["images"][0]["mm_per_pixel"] == 0.02
    assert "site_not_covered" in [warning["code"] for warning in case["assessment"]["warnings"]]


def test_each_instance_has_its_own_answer(hospital, doctor):
    good = photograph()
    own = doctor.get(f"/api/v1/cases/{doctor.new_case()['id']}/dicom/overlay").content
    bad = [
        (saved(lesion()), 0xC000, "not a DICOM file"),
        (photograph()[:-5000], 0xC000, ""),
        (photograph(SOPClassUID=uid.CTImageStorage), 0x0122, "Only photographs"),
        (photograph(PhotometricInterpretation="MONOCHROME2"), 0xC000, "colour"),
        (photograph(StudyInstanceUID=None), 0xC000, "Study Instance UID"),
        (photograph(lesion((1000, 700))), 0xC000, "2 MB"),
        (own, 0xC000, "LesionLens made"),
    ]
    some = stow(hospital, good, *(content for content, *_ in bad))
    assert (some.status_code, some.headers["Content-Type"]) == (202, "application/dicom+json")
    for (reason, comment), (_, expected, cause) in zip(failures(some), bad, strict=True):
        assert (reason, cause in comment) == (expected, True), comment
    assert stow(hospital, photograph(), path="/dicomweb/studies/1.2.3").status_code == 409
    assert len(cases(hospital)) == 1


def test_a_faulty_request_stores_nothing(hospital):
    body, post = (
        related(photograph()),
        lambda content, headers: hospital.post("/dicomweb/studies", content=content, headers=headers),
    )
    assert post(photograph(), {"Content-Type": "application/dicom"}).status_code == 415
    assert post(body, {"Content-Type": RELATED["Content-Type"].replace("dicom", "dicom+xml")}).status_code == 415
    assert post(body, {"Content-Type": "multipart/related"}).status_code == 422
    assert [post(content, RELATED).status_code for content in (b"", body[:-8], b"junk")] == [422] * 3
    assert stow(hospital, *[b"x"] * 201).json()["code"] == "too_large"
    assert cases(hospital) == []


def test_an_outage_asks_the_sender_to_try_again(hospital, store, storescu, monkeypatch):
    def full(*_):
        raise UnavailableError("The file store is full.")

    monkeypatch.setattr(store.files, "put", full)
    reply = stow(hospital, photograph())
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "5")
    assert "0xa700" in storescu(photograph())[1]


def test_a_known_uid_is_one_case_whoever_sends_it_but_never_swallows_another_picture(hospital, doctor, with_key):
    stow(hospital, original := photograph())
    (case,) = cases(doctor)
    passed_on = stow(with_key("archive"), changed(original, StudyDescription="Added by an archive"))
    assert (passed_on.status_code, case["id"] in passed_on.text) == (200, False)
    corrected = changed(original, PatientID="P-2")
    for other in (corrected, changed(original, PixelData=OTHER_PICTURE.tobytes())):
        assert [reason for reason, _ in failures(stow(hospital, other))] == [0x0111]
    assert cases(doctor) == [case]
    doctor.call("POST", f"/cases/{case['id']}/void", reason="Wrong patient")
    assert (stow(hospital, original).status_code, cases(doctor)) == (200, [])
    assert (stow(hospital, corrected).status_code, cases(doctor)[0]["patient_ref"]) == (200, "P-2")


@pytest.mark.parametrize(
    ("correction", "status"),
    [
        ({"IssuerOfPatientID": "SOUTH"}, 409),
        ({"PatientBirthDate": "20200101"}, 409),
        ({"BodyPartExamined": "NAIL"}, 200),
        ({"AccessionNumber": "A-78"}, 200),
    ],
)
def test_a_corrected_instance_is_not_lost_in_the_voided_case(hospital, doctor, correction, status):
    stow(hospital, original := photograph(IssuerOfPatientID="NORTH"))
    assert stow(hospital, corrected := changed(original, **correction)).status_code == status
    (wrong,) = cases(doctor)
    doctor.call("POST", f"/cases/{wrong['id']}/void", reason="Wrong details")
    assert (stow(hospital, changed(original, StudyDescription="Passed on")).status_code, cases(doctor)) == (200, [])
    assert (stow(hospital, corrected).status_code, len(cases(doctor))) == (200, 1)


def test_an_instance_that_comes_twice_at_once_is_one_case(hospital, lenient_assessors, monkeypatch):
    overlap_in_pairs(lenient_assessors, monkeypatch)
    with hospital, ThreadPoolExecutor(2) as pool:
        first, second = pool.map(stow, [hospital] * 2, [photograph()] * 2)
    assert (first.status_code, first.json(), len(cases(hospital))) == (200, second.json(), 1)


def test_only_pictures_of_one_tracked_lesion_at_one_visit_share_a_case(hospital):
    visit, mole = {"StudyInstanceUID": "2.25.1"}, {"TrackingID": "mole", "TrackingUID": "2.25.3"}
    others = [visit, visit, mole, visit | mole | {"PatientID": "P-2"}]
    stow(hospital, *(photograph(**each) for each in (visit | mole, visit | mole, *others)))
    first, *rest = cases(hospital)[::-1]
    assert [len(case["images"]) for case in (first, *rest)] == [2, 1, 1, 1, 1]
    assert [case.get("lesion_id") == first["lesion_id"] for case in rest] == [False, False, True, False]


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_the_side_may_be_a_modifier_of_the_region(hospital):
    region = CodedConcept("14975008", "SCT", "Forearm")
    region.AnatomicRegionModifierSequence = [CodedConcept("7771000", "SCT", "Left")]
    stow(hospital, photograph(AnatomicRegionSequence=[region]))
    assert [(case["site"], case.get("side")) for case in cases(hospital)] == [("forearm", "left")]


@pytest.mark.parametrize(
    ("header", "warning"),
    [
        ({"PatientAge": "009Y"}, "age_not_covered"),
        ({"PatientBirthDate": "20150101"}, "age_not_covered"),
        ({"PrimaryAnatomicStructureSequence": coded("Nail of finger")}, "site_not_covered"),
    ],
)
def test_an_uploaded_file_warns_of_a_child_or_a_nail_unless_the_sender_says_otherwise(hospital, header, warning):
    def warnings(**fields):
        case = hospital.new_case(photograph(**header), **fields)
        assert "patient_ref" not in case
        return {each["code"] for each in case["assessment"]["warnings"]}

    assert warning in warnings()
    assert warning not in warnings(age="40", site="back")


def test_a_faulty_detail_costs_only_that_detail(hospital):
    faulty = {"PatientBirthDate": "29990101", "PatientSex": "X", "PatientID": None, "TrackingID": "mole"}
    assert stow(hospital, photograph(PatientAge="018M", **faulty)).status_code == 200
    (case,) = cases(hospital)
    assert (case["age"], case["accession"], case.keys() & {"birth_date", "sex", "patient_ref"}) == (1.5, "A-77", set())


def test_microscopy_is_histology_and_a_slide_is_one_case(hospital):
    slide = changed(dicom_wsi(stained((256, 256), PINK)), StudyInstanceUID="2.25.1")
    label = changed(slide, SOPInstanceUID="2.25.2", ImageType=["ORIGINAL", "PRIMARY", "LABEL", "NONE"])
    field = photograph(SOPClassUID=uid.VLMicroscopicImageStorage, BodyPartExamined="COLON")
    assert ["full-resolution" in cause for _, cause in failures(stow(hospital, slide, label, field))] == [True]
    kinds = [(case["specimen"], case["images"][0]["is_slide"]) for case in cases(hospital)]
    assert kinds == [("colorectal_histology", False), ("skin_histology", True)]


@needs_data
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_real_file_with_quote_marks_in_its_values(hospital):
    original = (DATA / "formats" / "dicom_dermoscopy" / "ISIC_0162627.dcm").read_bytes()
    assert stow(hospital, original).status_code == 200
    (case,) = cases(hospital)
    report = read(hospital.get(f"/api/v1/cases/{case['id']}/dicom/sr").content)
    assert (case["patient_ref"], report.StudyInstanceUID) == (read(original).PatientID.strip('"'), case["study_uid"])


def test_storescu_sends_in_any_syntax_and_twice_is_once(hospital, storescu):
    original, compressed = photograph(), read(photograph())
    compressed.file_meta.TransferSyntaxUID, compressed.PhotometricInterpretation = uid.JPEGBaseline8Bit, "YBR_FULL_422"
    compressed.PixelData = encaps.encapsulate([saved(OTHER_PICTURE, subsampling="4:2:2")])
    compressed.save_as(jpeg := io.BytesIO())
    for content, options in [
        (original, []),
        (original, ["--propose-implicit"]),
        (jpeg.getvalue(), ["--propose-jpeg8"]),
    ]:
        status, said = storescu(content, *options)
        assert (status, "0x0000: Success" in said) == (0, True), said
    assert stow(hospital, original).status_code == 200
    assert [(case["created_by"], case["assessment"]["status"]) for case in cases(hospital)] == [
        ("hospital", "assessed")
    ] * 2


def test_the_listener_takes_only_known_titles_and_says_why_it_refuses(admin, hospital, port, storescu):
    assert "Calling AE Title Not Recognized" in storescu(photograph(), calling="STRANGER")[1]
    assert "Called AE Title Not Recognized" in storescu(photograph(), called="OTHER")[1]
    assert "limit of 2 MB" in storescu(photograph(lesion((1000, 700))))[1]
    status, said = storescu(photograph(lesion((2000, 1500))))
    assert (status != 0, "limit of 2 MB" in said) == (True, False)
    (camera := AE("CAMERA")).add_requested_context(uid.DermoscopicPhotographyImageStorage)
    association = camera.associate("127.0.0.1", port, ae_title="LESIONLENS")
    grant(admin, hospital, disabled=True)
    assert association.send_c_store(read(photograph())).Status == 0x0124
    association.release()
    assert "Calling AE Title Not Recognized" in storescu(photograph())[1]
    assert cases(admin) == []


def test_a_port_that_is_taken_is_named(app, port):
    with pytest.raises(SetupError, match=f"DICOM on 127.0.0.1 port {port}"):
        Listener(app.state.services.intake).start("LESIONLENS", "127.0.0.1", port)


@pytest.mark.usefixtures("lenient")
def test_orthanc_sends_a_photograph_and_gets_the_results_into_its_study(tmp_path, monkeypatch):
    monkeypatch.setenv("LESIONLENS_DICOM_PORT", str(port := free_port()))
    key, modalities = new_key("admin", "admin"), {"lens": ["LESIONLENS", "127.0.0.1", port]}
    with (
        serving() as server,
        client_of(server, key) as admin,
        orthanc(tmp_path, DicomModalities=modalities, DicomScuTimeout=120) as (rest, archive_port),
    ):
        account = admin.post("/api/v1/accounts", json={"name": "pacs", "role": "integration"}).json()
        admin.patch(f"/api/v1/accounts/{account['id']}", json={"ae_title": "ARCHIVE"}).raise_for_status()
        admin.post("/api/v1/archives", json={"host": "127.0.0.1", "port": archive_port, "ae_title": "ARCHIVE"})
        held = rest.post("/instances", content=photograph()).json()
        rest.post("/modalities/lens/echo", json={}).raise_for_status()
        for _ in range(2):
            rest.post("/modalities/lens/store", json=[held["ID"]]).raise_for_status()
        (case,) = admin.get("/api/v1/cases").json()["items"]
        admin.post(f"/api/v1/cases/{case['id']}/reviews", json={"diagnosis": "melanoma", "basis": "clinical"})
        wait_for(lambda: admin.get("/api/v1/deliveries?state=done").json()["items"])

        assert rest.get("/studies").json() == [held["ParentStudy"]]
        results = [
            rest.get(f"/instances/{each}/file").content for each in rest.get("/instances").json() if each != held["ID"]
        ]
        mask = mask_of(admin, case)
    assert [dicom_faults(each, tmp_path) for each in results] == [[]] * 3
    by_modality = {each.Modality: each for each in map(read, results)}
    assert (mask.any(), np.array_equal(by_modality["SEG"].pixel_array, mask)) == (True, True)
    assert (sorted(by_modality), by_modality["SR"].VerificationFlag) == (["OT", "SEG", "SR"], "VERIFIED")
