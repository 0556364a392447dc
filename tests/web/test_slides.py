import csv
import io
import re
import uuid

import httpx
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms
from sqlalchemy import select, update

from app.accounts.roles import Role
from app.cases import scanning
from app.cases.tables import ScannedTiles, StoredAssessment
from app.db import now
from app.inference.assessor import load_assessor
from app.jobs.queue import Interrupted
from app.jobs.tables import Job
from app.settings import Settings
from app.slides.scan import Scan
from app.web.application import create_app
from app.worker import worker_for
from tests.histology import (
    COLON,
    GLASS,
    INK,
    MICRONS,
    PINK,
    PURPLE,
    TILE,
    dicom_wsi,
    ndpi,
    pyramid,
    section,
    stained,
    svs,
    tiff,
    write_colon_bundle,
)
from tests.support import DATA, as_dicom, dice, lesion, needs_data, pdf_text, saved, serving, wait_for

SECTION = section()
TUMOUR = (7 * TILE, 3 * TILE)
FILES = {
    "SVS": svs(SECTION),
    "NDPI": ndpi(SECTION),
    "DICOM WSI": dicom_wsi(SECTION),
    "pyramidal BigTIFF": pyramid(SECTION, bigtiff=True),
    "tiled TIFF": tiff(SECTION, tile=True, compression="lzw"),
    "plain TIFF": tiff(SECTION, compression="deflate"),
    "PNG": saved(SECTION, "PNG"),
    "JPEG": saved(SECTION, quality=95),
}


CLAIMS_A_BILLION = saved(Image.new("RGB", (99, 99)), "TIFF").replace(b"\1\0\0\0c\0", b"\1\0\0\0\0\x7d")
OWN_APP = pytest.mark.parametrize("app", [{}], indirect=True, ids=[""])


@pytest.fixture(scope="module")
def assessors(lenient_assessors, colon_models):
    return lenient_assessors | {COLON: load_assessor(colon_models, COLON, device="cpu")}


@pytest.fixture(scope="module")
def shared_app(assessors, tmp_path_factory):
    return create_app(Settings(data_dir=tmp_path_factory.mktemp("data")), assessors)


@pytest.fixture
def app(assessors, shared_app, request):
    """Building one takes longer than most of these tests, so only a test that gives settings has its own."""
    return create_app(Settings(**request.param), assessors) if hasattr(request, "param") else shared_app


@pytest.fixture
def reader(with_key):
    return with_key(f"Reader {uuid.uuid4()}", Role.CLINICIAN)


@pytest.fixture
def work(store, assessors):
    def until_idle():
        worker = worker_for(Settings(), store, assessors)
        while worker.run_next(scanning.PREPARE) or worker.run_next(scanning.SCAN):
            pass

    return until_idle


@pytest.fixture
def scanned(hospital, work):
    def upload_and_wait(content, specimen=COLON, **fields):
        reply = hospital.upload(content, specimen=specimen, **fields)
        assert (reply.status_code, reply.json().get("assessment", {}).get("status")) == (202, "pending"), reply.text
        work()
        return hospital.case(reply.json())

    return upload_and_wait


def picture(client, case, path):
    return Image.open(io.BytesIO(client.get(f"/api/v1/cases/{case['id']}/{path}").raise_for_status().content))


def difference(first, second):
    return np.abs(np.asarray(first, int) - np.asarray(second, int)).mean()


def codes(assessment):
    return [warning["code"] for warning in assessment["warnings"]]


def top_corner(case):
    top = case["assessment"]["slide"]["regions"][0]
    return top["x"], top["y"]


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_slide_gives_the_same_findings_and_no_diagnosis(kind, scanned, hospital):
    case = scanned(FILES[kind], **({"microns_per_pixel": "0,5"} if kind in ("PNG", "JPEG") else {}))
    assessment, slide = case["assessment"], case["assessment"]["slide"]
    assert set(assessment) == {"id", "status", "slide", "mask", "warnings", "model_version"}
    assert (assessment["status"], assessment["mask"]["depicts"]) == ("assessed", "glands")
    assert codes(assessment) == ["no_slide_diagnosis", "tiles_not_scored"]
    assert (slide["microns_per_pixel"], slide["scored_tiles"], top_corner(case)) == (MICRONS, 31, TUMOUR)
    assert slide["tissue_tiles"] in range(32, 40)
    assert slide["regions"][0]["malignancy"] > 0.9 > 0.1 > slide["regions"][1]["malignancy"]
    tumour = Image.new("L", SECTION.size)
    tumour.paste(255, (*TUMOUR, TUMOUR[0] + TILE, TUMOUR[1] + TILE))
    assert dice(picture(hospital, case, "mask"), tumour) > 0.95
    assert difference(picture(hospital, case, "image"), SECTION) < 3
    assert difference(picture(hospital, case, "slide/tiles/10/1/0"), SECTION.crop((512, 0, 768, 512))) < 3
    assert hospital.get(f"/api/v1/cases/{case['id']}/original").content == FILES[kind]


def test_the_heat_map_and_the_table_tell_tumour_from_tissue_ink_and_glass(scanned, hospital):
    case = scanned(FILES["SVS"])
    heat = picture(hospital, case, "slide/heat-map").convert("RGBA")
    tumour, tissue, ink, glass = (
        heat.getpixel((column * TILE + 9, row * TILE + 9)) for column, row in [(7, 3), (3, 3), (2, 5), (0, 0)]
    )
    assert (tumour[0] > 200 > tumour[2], tissue[2] > 200 > tissue[0], len(set(ink[:3])), glass[3]) == (True, True, 1, 0)
    rows = list(csv.DictReader(hospital.get(f"/api/v1/cases/{case['id']}/slide/scores.csv").text.splitlines()))
    assert [(int(row["x"]), int(row["y"])) for row in rows if float(row["adenocarcinoma"] or 0) > 0.5] == [TUMOUR]
    assert len(rows) == case["assessment"]["slide"]["tissue_tiles"]


@pytest.mark.parametrize(("zoom", "warned"), [(2, False), (0.5, True)])
def test_tiles_are_cut_at_the_models_scale(scanned, zoom, warned):
    case = scanned(pyramid(SECTION.resize((int(768 * zoom), int(512 * zoom))), MICRONS / zoom))
    top = case["assessment"]["slide"]["regions"][0]
    assert (top["x"], top["y"], top["width"]) == (TUMOUR[0] * zoom, TUMOUR[1] * zoom, TILE * zoom)
    assert ("scale_coarse" in codes(case["assessment"])) is warned


def test_a_tumour_in_the_last_part_tile_is_found(scanned):
    slide = stained((5 * TILE + 48, 3 * TILE), PINK)
    slide.paste(stained((48, TILE), PURPLE), (5 * TILE, TILE))
    assert top_corner(scanned(tiff(slide))) == (slide.width - TILE, TILE)


@OWN_APP
def test_a_wide_slide_with_one_level_gets_more_and_its_tiles_stay_in_place(scanned, hospital, data_dir):
    wide = Image.new("RGB", (141 * TILE, 8 * TILE), GLASS)
    wide.paste(SECTION, (124 * TILE, 0))
    case = scanned(tiff(wide, tile=True, compression="deflate"))
    assert top_corner(case) == (124 * TILE + TUMOUR[0], TUMOUR[1])
    assert case["assessment"]["slide"]["scored_tiles"] == 31
    assert difference(picture(hospital, case, "slide/tiles/10/1/0"), wide.reduce(16).crop((512, 0, 564, 32))) < 4
    assert (len(list(data_dir.glob("files/pyramids/*/*"))), list((data_dir / "scratch").iterdir())) == (1, [])


@pytest.mark.parametrize("tiled", [False, True])
def test_a_slides_colour_profile_is_applied(scanned, hospital, tiled):
    swapping = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, green = swapping.index(b"rXYZ"), swapping.index(b"gXYZ")
    swapping[red], swapping[green] = swapping[green], swapping[red]
    case = scanned(tiff(np.asarray(SECTION)[..., [1, 0, 2]], profile=bytes(swapping), tile=tiled))
    assert difference(picture(hospital, case, "image"), SECTION) < 3
    assert top_corner(case) == TUMOUR


@pytest.mark.parametrize("variant", ["turned", "16-bit", "alpha"])
def test_a_large_tiff_is_upright_and_in_its_own_colours(scanned, hospital, variant):
    content = {
        "turned": lambda: saved(SECTION.transpose(Image.Transpose.ROTATE_90), "TIFF", tiffinfo={274: 6}),
        "16-bit": lambda: tiff(np.asarray(SECTION, np.uint16) * 257),
        "alpha": lambda: saved(SECTION.convert("RGBA"), "TIFF"),
    }[variant]()
    case = scanned(content, microns_per_pixel=MICRONS)
    assert difference(picture(hospital, case, "image"), SECTION) < 3
    assert top_corner(case) == TUMOUR


def test_a_slide_without_a_plausible_scale_is_kept_and_asks_for_one(scanned, hospital, work):
    case = scanned(pyramid(SECTION, microns=25_400 / 72))
    again = f"/cases/{case['id']}/slide/assessments"
    assert case["assessment"]["reason"]["code"] == "scale_needed"
    assert picture(hospital, case, "image").size == SECTION.size
    hospital.call("POST", again, 422, microns_per_pixel=353)
    assert hospital.call("POST", again, 202, microns_per_pixel=0.25)["assessment"]["status"] == "pending"
    hospital.call("POST", again, 409)
    work()
    hospital.call("POST", again, 202, microns_per_pixel=MICRONS)
    work()
    assert (top_corner(hospital.case(case)), hospital.case(case)["assessment"]["slide"]["scored_tiles"]) == (TUMOUR, 31)


@pytest.mark.parametrize(
    ("content", "specimen", "code"),
    [
        pytest.param(pyramid(Image.new("RGB", (500, 500), GLASS)), COLON, "no_tissue", id="glass"),
        pytest.param(pyramid(stained((500, 500), INK)), COLON, "not_histology", id="another stain"),
        pytest.param(pyramid(SECTION, microns=4), COLON, "scale_too_coarse", id="low power"),
        pytest.param(saved(SECTION.resize((2100, 900))), COLON, "scale_needed", id="large capture"),
        pytest.param(FILES["SVS"], "skin_histology", "no_model", id="skin"),
    ],
)
def test_a_declined_slide_can_still_be_seen_and_signed(scanned, doctor, content, specimen, code):
    case = scanned(content, specimen)
    assert (case["assessment"]["status"], case["assessment"]["reason"]["code"]) == ("declined", code)
    assert case["id"] in doctor.listed(triage="declined")
    assert max(picture(doctor, case, "slide/tiles/8/0/0").size) in range(129, 257)
    doctor.sign(case, "other", other_text="Scar", other_nature="benign")


def test_a_single_field_is_assessed_at_once_in_words_that_fit_the_colon(hospital, reader):
    case = hospital.new_case(saved(stained((128, 128), PINK)), specimen=COLON)
    assert (case["assessment"]["diagnosis"], case["assessment"]["triage"]) == ("normal", "low")
    report = pdf_text(hospital.get(f"/api/v1/cases/{case['id']}/report.pdf").content)
    for text in (reader.get(f"/cases/{case['id']}").text, report):
        assert "does not rule out cancer" in text
        assert "Outline of glands" in text
        assert not re.search("melanoma|asymmetry|skin lesion", text, re.IGNORECASE)
    reader.sign(case, "melanoma", status=422)


def test_a_dicom_field_with_a_tiff_preamble_is_read_as_dicom(hospital):
    content = b"II*\0" + as_dicom(np.asarray(stained((64, 64), PINK)))[4:]
    assert hospital.new_case(content, specimen=COLON)["assessment"]["diagnosis"] == "normal"


@pytest.mark.parametrize(("specimen", "is_skin"), [(COLON, False), ("skin_histology", True)])
def test_only_a_skin_case_speaks_of_skin(hospital, reader, specimen, is_skin):
    case = hospital.new_case(saved(stained((128, 128), PINK)), specimen=specimen, diameter_mm=6)
    reader.sign(case, "melanoma" if is_skin else "polyp", action="biopsy")
    page = reader.get(f"/cases/{case['id']}").text
    report = pdf_text(hospital.get(f"/api/v1/cases/{case['id']}/report.pdf").content)
    assert "Enter the result" in page
    assert "6 mm" in report
    assert {"Breslow" in page, "Melanoma" in page, "palms/soles" in page, "on the skin" in report} == {is_skin}


def test_a_heat_map_comes_with_a_warning_that_it_misses_precancer(scanned, reader):
    assert "a precancer can look like normal tissue" in reader.get(f"/cases/{scanned(FILES['SVS'])['id']}").text


def test_a_large_photograph_sent_as_colon_points_to_the_specimen(scanned):
    reason = scanned(saved(lesion().resize((2100, 1400))))["assessment"]["reason"]
    assert (reason["code"], "the right specimen" in reason["message"]) == ("scale_needed", True)


def test_the_colon_model_never_answers_for_skin(hospital):
    assessment = hospital.new_case(saved(stained((64, 64), PURPLE)), specimen="skin_histology")["assessment"]
    assert (assessment["status"], assessment["reason"]["code"]) == ("declined", "no_model")


@pytest.mark.parametrize(("side", "fields"), [(600, {}), (128, {"microns_per_pixel": 0.1})])
def test_a_field_that_may_be_at_another_scale_is_never_low(hospital, side, fields):
    assessment = hospital.new_case(saved(stained((128, 128), PINK).resize((side, side))), specimen=COLON, **fields)
    assert (assessment["assessment"]["triage"], codes(assessment["assessment"])) == ("suspicious", ["scale_doubtful"])


def test_blind_mode_and_other_keys_see_no_scores(scanned, reader, with_key):
    case = scanned(FILES["SVS"])
    reader.call("PATCH", "/me", blind=True)
    assert "slide" not in reader.case(case)["assessment"]
    assert "regions" not in reader.get(f"/cases/{case['id']}").text
    paths = ["slide/heat-map", "slide/scores.csv", "evidence", "slide/tiles/9/0/0", "slide/mask-overlay"]
    for client, statuses in [(reader, [404, 404, 404, 200, 200]), (with_key("another"), [404] * 5)]:
        assert [client.get(f"/api/v1/cases/{case['id']}/{path}").status_code for path in paths] == statuses


def test_a_pending_slide_has_a_page_and_a_report_and_outranks_a_reassuring_field(hospital, reader, work):
    case = hospital.new_case(saved(stained((128, 128), PINK)), specimen=COLON)
    reader.sign(case, "normal")
    reply = hospital.upload(FILES["SVS"], f"/api/v1/cases/{case['id']}/images")
    assert (reply.status_code, reply.json()["state"], reply.json()["assessment"]["progress"]) == (202, "unread", 0)
    report = f"/api/v1/cases/{case['id']}/report.pdf"
    assert "<progress" in reader.get(f"/cases/{case['id']}").text
    assert "still being assessed" in pdf_text(hospital.get(report).content)
    hospital.call("GET", f"/cases/{case['id']}/image", 409)
    work()
    assert "No diagnosis. 31 tiles" in pdf_text(hospital.get(report).content)
    assert b"Jane Doe" not in hospital.get(f"/api/v1/cases/{case['id']}/image").content
    for tile in ("11/0/0", "10/2/0", "10/0/1"):
        hospital.call("GET", f"/cases/{case['id']}/slide/tiles/{tile}", 404)


def test_dicom_slides_of_one_series_stay_apart(scanned, hospital):
    first, _ = scanned(FILES["DICOM WSI"]), scanned(dicom_wsi(stained((896, 128), PURPLE)))
    assert difference(picture(hospital, first, "image"), SECTION) < 3


@pytest.mark.parametrize("new_model", [False, True])
def test_an_interrupted_scan_goes_on_where_it_was_unless_the_model_changed(
    hospital, store, assessors, work, monkeypatch, tmp_path, new_model
):
    case = hospital.upload(pyramid(stained((10 * TILE, 8 * TILE), PINK)), specimen=COLON).json()
    tile, read = Scan.tile, []

    def stop_midway(scan, number):
        if number >= 40:
            raise Interrupted
        return tile(scan, number)

    monkeypatch.setattr(Scan, "tile", stop_midway)
    worker = worker_for(Settings(), store, assessors)
    assert [worker.run_next(scanning.PREPARE), worker.run_next(scanning.SCAN)] == [True, True]
    assert hospital.case(case)["assessment"]["progress"] == 32 / 80
    if new_model:
        write_colon_bundle(tmp_path / COLON, licence="Another")
        monkeypatch.setitem(assessors, COLON, load_assessor(tmp_path, COLON, device="cpu"))
    monkeypatch.setattr(Scan, "tile", lambda scan, number: read.append(number) or tile(scan, number))
    work()
    assert sorted(read) == list(range(0 if new_model else 32, 80))
    assert hospital.case(case)["assessment"]["slide"]["scored_tiles"] == 80


@OWN_APP
def test_a_slide_outlives_a_kill_and_gets_one_result(colon_models, monkeypatch, store, hospital):
    monkeypatch.setenv("LESIONLENS_MODELS_DIR", str(colon_models))
    monkeypatch.setenv("LESIONLENS_JOB_LEASE_SECONDS", "0.5")
    headers = {"Authorization": hospital.headers["Authorization"]}
    form = {"files": {"image": pyramid(stained((32 * TILE, 24 * TILE), PINK))}, "data": {"specimen": COLON.value}}
    with serving() as server:
        path = httpx.post(f"{server.url}/api/v1/cases", headers=headers, **form).headers["Location"]
        with store.database.read() as db:
            wait_for(lambda: db.rollback() or db.scalar(select(ScannedTiles.id)))
    with store.database.read() as db:
        assert [answer["status"] for answer in db.scalars(select(StoredAssessment.answer))] == ["pending"]
    with hospital:
        slide = wait_for(lambda: hospital.get(path).json()["assessment"].get("slide"))
    with store.database.read() as db:
        assert sorted(answer["status"] for answer in db.scalars(select(StoredAssessment.answer))) == [
            "assessed",
            "pending",
        ]
    assert slide["scored_tiles"] == 32 * 24


@OWN_APP
def test_a_slide_whose_file_is_away_waits_and_then_heals(hospital, store, work, data_dir):
    case = hospital.upload(FILES["SVS"], specimen=COLON).json()
    (data_dir / "files").rename(data_dir / "away")
    work()
    assert hospital.case(case)["assessment"]["status"] == "pending"
    (data_dir / "away").rename(data_dir / "files")
    with store.database.write() as db:
        db.execute(update(Job).values(due_at=now()))
    work()
    assert top_corner(hospital.case(case)) == TUMOUR


@pytest.mark.parametrize("kind", ["SVS", "plain TIFF", "tiled TIFF"])
def test_a_slide_with_a_hole_fails_with_its_cause_and_stays_a_case(scanned, hospital, kind):
    content, middle = FILES[kind], len(FILES[kind]) // 3
    case = scanned(content[:middle] + bytes(20_000) + content[middle + 20_000 :])
    assert case["assessment"]["status"] == "failed"
    assert "damaged" in case["assessment"]["reason"]["message"]
    assert hospital.get(f"/api/v1/cases/{case['id']}/report.pdf").status_code == 200


@pytest.mark.parametrize("kind", FILES)
def test_a_slide_that_is_cut_short_gets_no_findings(hospital, work, kind):
    reply = hospital.upload(FILES[kind][: len(FILES[kind]) // 2], specimen=COLON, microns_per_pixel=MICRONS)
    work()
    cause = reply.json().get("detail") or hospital.case(reply.json())["assessment"]["reason"]["message"]
    assert "cut short" in cause


def test_a_damaged_profile_is_passed_over_and_a_damaged_dicom_header_is_refused(scanned, hospital):
    assert top_corner(scanned(FILES["DICOM WSI"].replace(b"acsp", b"????"))) == TUMOUR
    assert hospital.upload(FILES["DICOM WSI"].replace(b"UL\4", b"UL\7", 1)).json()["code"] == "damaged_image"


def test_a_file_that_names_other_files_is_not_opened(hospital):
    reply = hospital.upload(b"[Virtual Microscope Specimen]\nNoJpegColumns=1\nNoJpegRows=1\n", specimen=COLON)
    assert reply.json()["code"] == "not_an_image"


@pytest.mark.parametrize(
    ("app", "content", "specimen", "words"),
    [
        pytest.param({"max_slide_gigabytes": 0.001}, tiff(SECTION), COLON, "0.001 GB", id="slide bytes"),
        pytest.param({"max_slide_gigapixels": 0.0001}, FILES["SVS"], COLON, "0.0001 gigapixels", id="slide pixels"),
        pytest.param({}, CLAIMS_A_BILLION, COLON, "32000 x 32000 pixels; the limit is 120", id="empty claim"),
        pytest.param({"max_megabytes": 1}, saved(SECTION, "BMP"), COLON, "1 MB", id="no slide format"),
        pytest.param(
            {"max_megabytes": 1}, tiff(SECTION), "dermoscopy", "1 MB. If it is a slide", id="no slide specimen"
        ),
    ],
    indirect=["app"],
)
def test_a_file_past_its_limit_is_refused_by_name(hospital, data_dir, content, specimen, words):
    reply = hospital.upload(content, specimen=specimen)
    assert (reply.status_code, words in reply.json()["detail"]) == (413, True)
    assert not [path for path in (data_dir / "files").rglob("*") if path.is_file()]


@pytest.mark.parametrize("app", [{"max_megabytes": 0.1, "max_megapixels": 0.1}], indirect=True)
@pytest.mark.parametrize("kind", ["DICOM WSI", "plain TIFF"])
def test_a_slide_is_not_held_to_a_photographs_limits(scanned, kind):
    assert top_corner(scanned(FILES[kind])) == TUMOUR


SMALL = SECTION.crop((320, 128, 576, 256))
ALTERABLE = [svs(SMALL), ndpi(SMALL), dicom_wsi(SMALL), tiff(SMALL), tiff(SMALL, tile=True), saved(SMALL)]


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(range(len(ALTERABLE))),
    st.sampled_from([COLON, "dermoscopy"]),
    # Headers and directories lie at either end.
    st.lists(st.tuples(st.integers(-400, 1400), st.integers(0, 255)), max_size=5),
    st.just(1) | st.floats(0, 1),
)
def test_a_cut_or_altered_upload_gives_a_result_or_a_clear_refusal(hospital, work, which, specimen, changes, kept):
    content = bytearray(ALTERABLE[which])
    for position, value in changes:
        content[position] = value
    reply = hospital.upload(bytes(content[: int(len(content) * kept)]), specimen=specimen)
    assert reply.status_code in (201, 202, 413, 415, 422)
    if reply.is_success:
        work()
        assert hospital.case(reply.json())["assessment"]["status"] != "pending"
        assert hospital.get(f"/api/v1/cases/{reply.json()['id']}/image").status_code in (200, 409, 422)


@needs_data
@pytest.mark.parametrize(("name", "size"), [("CMU-1-Small-Region.svs", (2220, 2967)), ("sm_image.dcm", (50, 50))])
def test_the_public_slides_are_read(scanned, hospital, name, size):
    case = scanned((DATA / "formats" / "wsi" / name).read_bytes(), "skin_histology")
    (image,) = case["images"]
    assert ((image["width"], image["height"]), image["mm_per_pixel"]) == (size, pytest.approx(0.000499))
    assert np.asarray(picture(hospital, case, "image")).mean() > 150
