"""Promotion, rollback, export and import, with colon models small enough to know their answers."""

import itertools
import json
import shutil
import uuid
from unittest.mock import Mock
from zipfile import ZipFile

import pytest

from app.accounts.roles import Role
from app.diagnoses import Specimen
from app.errors import BundleError, ConflictError, NotFoundError
from app.inference.assessor import load_assessor
from app.inference.bundle import Bundle, checksum
from app.manifest import Split
from app.patients.service import get_patient
from app.registry.service import latest_comparison, lineage_of
from app.registry.tables import Origin
from app.retraining.forgetting import forget_patient
from app.retraining.selection import select_cases
from app.retraining.snapshots import freeze, workspace_of
from app.retraining.tables import SnapshotImage
from app.settings import Settings
from app.web.application import create_app
from tests import histology
from tests.clinic import active_versions, answer_in, command, references_in
from tests.histology import COLON, PINK, PURPLE, stained
from tests.support import saved

LOOKS = {"adenocarcinoma": PURPLE, "normal": PINK}
TILE = saved(stained((160, 160), PINK), "PNG")
OVERRIDE = ("--override", "--reason", "For a test")


def write_colon_bundle(folder, **changes):
    return histology.write_colon_bundle(folder, prevalence=dict.fromkeys([*LOOKS, "polyp"], 1 / 3), **changes)


def scored(weight=1, bias=0):
    return {"ensemble": {"weights": {"stnet": weight}, "bias": [bias, 0]}}


@pytest.fixture
def models(tmp_path, monkeypatch):
    write_colon_bundle(tmp_path / "models" / COLON)
    monkeypatch.setenv("LESIONLENS_MODELS_DIR", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture
def started(models, lenient_assessors):
    return lambda: create_app(Settings(), lenient_assessors | {COLON: load_assessor(models, COLON, device="cpu")})


@pytest.fixture
def app(started):
    return started()


@pytest.fixture
def installed(models):
    return Bundle.open(models / COLON).version


@pytest.fixture
def imported(models, tmp_path):
    numbers = itertools.count()

    def make(**changes):
        bundle = write_colon_bundle(tmp_path / f"bundle{next(numbers)}", **changes)
        return command("models", "import", bundle.folder).strip()

    return make


@pytest.fixture
def held_out(doctor):
    def fill(each=20):
        cases = []
        for seed, (patient_ref, diagnosis) in enumerate(zip(references_in(Split.TEST), [*LOOKS] * each, strict=False)):
            tile = saved(stained((160, 160), LOOKS[diagnosis], seed + 1), "PNG")
            cases.append(doctor.new_case(tile, specimen=COLON, patient_ref=patient_ref))
            doctor.sign(cases[-1], diagnosis, "histopathology")
        return cases

    return fill


@pytest.fixture
def answer(doctor):
    return lambda: answer_in(doctor.new_case(TILE, specimen=COLON))


def test_a_model_is_served_only_after_its_comparison_and_promotion(imported, installed, held_out, answer):
    held_out()
    before, candidate = answer(), imported(**scored(weight=2))
    with pytest.raises(ConflictError, match="has not been compared"):
        command("models", "promote", candidate)
    assert "The gate allows it" in command("models", "compare", candidate)
    assert answer() == before
    command("models", "promote", candidate, "--by", "Dr Admin")
    assert answer()["model_version"] == active_versions()[COLON] == candidate
    assert answer()["probabilities"] != before["probabilities"]
    command("models", "rollback", "--specimen", COLON, "--reason", "Too many alarms")
    assert answer() == before
    switches = command("models", "list", "--json")["switches"]
    assert [(each["kind"], each["version"], each["overridden"]) for each in switches] == [
        ("promotion", candidate, []),
        ("rollback", installed, []),
    ]
    assert (switches[0]["actor"], switches[1]["reason"]) == ("Dr Admin", "Too many alarms")


def test_a_model_that_misses_cancers_is_refused_and_its_report_lists_them(imported, held_out, doctor, with_key):
    cases, candidate = held_out(), imported(**scored(bias=-20))
    command("models", "compare", candidate)
    with pytest.raises(ConflictError, match="Cancers triaged low is worse"):
        command("models", "promote", candidate)
    report = with_key("Admin", Role.ADMIN).get(f"/models/{candidate}").text
    assert report.count("a new miss") == 20
    assert f"/cases/{cases[0]['id']}" in report
    assert doctor.get(f"/models/{candidate}").status_code == 403


def test_thin_evidence_needs_an_override_and_that_needs_a_reason(imported, installed, held_out):
    held_out(each=3)
    candidate = imported(**scored(weight=2))
    command("models", "compare", candidate)
    for options, message in [
        ([], "Too little evidence: 3"),
        (["--reason", "It looks good"], "Too little evidence: 3"),
        (["--override"], "written reason"),
        (["--override", "--reason", " "], "written reason"),
    ]:
        with pytest.raises(ConflictError, match=message):
            command("models", "promote", candidate, *options)
    assert active_versions()[COLON] == installed
    command("models", "promote", candidate, *OVERRIDE)
    assert "overriding the gate: For a test" in command("models", "list")
    assert "Too little evidence" in command("models", "list", "--json")["switches"][0]["overridden"][0]


def test_a_model_that_drops_a_diagnosis_or_changes_the_screen_is_refused(imported, held_out):
    held_out(each=1)
    screen = {"green": {"doubt": 9, "decline": 9}}
    candidate = imported(classes=["adenocarcinoma", "polyp"], screen_limits=screen)
    refusals = " ".join(command("models", "compare", candidate, "--json")["refusals"])
    assert "It does not know normal" in refusals
    assert "another screen" in refusals


def test_a_comparison_lapses_when_another_model_is_promoted(imported, held_out, admin):
    held_out()
    first, second = imported(**scored(weight=2)), imported(**scored(weight=3))
    for version in (first, second):
        command("models", "compare", version)
    command("models", "promote", second)
    with pytest.raises(ConflictError, match="has not been compared with the active model"):
        command("models", "promote", first)
    assert "has not been compared with the active model" in admin.get(f"/models/{first}").text
    assert "models promote" not in admin.get(f"/models/{second}").text


def test_rolling_back_twice_never_returns_to_a_withdrawn_model(imported, installed):
    first, second = imported(**scored(weight=2)), imported(**scored(weight=3))
    for version in (first, second):
        command("models", "promote", version, *OVERRIDE)
    for expected in (first, installed):
        command("models", "rollback", "--specimen", COLON)
        assert active_versions()[COLON] == expected
    with pytest.raises(ConflictError, match="no promotion"):
        command("models", "rollback", "--specimen", COLON)
    with pytest.raises(NotFoundError, match="models list"):
        command("models", "promote", "../nothing", *OVERRIDE)


def test_an_upgrade_replaces_neither_a_promoted_model_nor_the_one_before(imported, models, started, answer, tmp_path):
    before, candidate = answer(), imported(**scored(weight=2))
    command("models", "promote", candidate, *OVERRIDE)
    shutil.rmtree(models / COLON)
    upgraded = write_colon_bundle(models / COLON, **scored(weight=5))
    assessors = started().state.services.intake.assessors
    assert assessors[COLON].bundle.version == candidate
    assert f"  {upgraded.version}\tinstalled" in command("models", "list")

    command("models", "rollback", "--specimen", COLON)
    assert assessors[COLON].bundle.version == before["model_version"]
    (tile := tmp_path / "tile.png").write_bytes(TILE)
    assert command("predict", tile, "--specimen", COLON, "--json")["probabilities"] == before["probabilities"]


def test_a_damaged_candidate_is_not_promoted_even_by_override(imported, installed, store):
    candidate = imported(**scored(weight=2))
    store.files.put(f"models/{candidate}/stnet.onnx", b"damaged")
    with pytest.raises(BundleError, match="checksum"):
        command("models", "promote", candidate, *OVERRIDE)
    assert active_versions()[COLON] == installed


def test_assessing_again_adds_an_answer_and_a_graver_one_needs_reading(imported, doctor, hospital):
    case = doctor.new_case(TILE, specimen=COLON)
    doctor.sign(case, "normal")
    command("models", "promote", candidate := imported(**scored(bias=20)), *OVERRIDE)
    assert doctor.case(case)["assessment"] == case["assessment"]
    again = doctor.call("POST", f"/cases/{case['id']}/assessments", 201)
    assert (again["assessment"]["triage"], again["state"]) == ("high", "unread")
    first, second = doctor.call("GET", f"/cases/{case['id']}/assessments")
    assert (answer_in({"assessment": first}), second["model_version"]) == (answer_in(case), candidate)
    hospital.call("GET", f"/cases/{case['id']}/assessments", 404)


def test_an_exported_model_is_the_same_model_in_another_clinic(imported, tmp_path, monkeypatch):
    version, file = imported(**scored(weight=2)), tmp_path / "model.zip"
    command("models", "export", version, file)
    with pytest.raises(ConflictError, match="exists already"):
        command("models", "export", version, file)
    monkeypatch.setenv("LESIONLENS_DATA_DIR", str(tmp_path / "elsewhere"))
    monkeypatch.delenv("LESIONLENS_DATABASE_URL", raising=False)
    assert version not in command("models", "list")
    assert [command("models", "import", file) for _ in range(2)] == [f"{version}\n"] * 2
    assert command("models", "list").count(f"  {version}\timported") == 1


def zipped(path, files):
    with ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def files_of(bundle):
    return {path.name: path.read_bytes() for path in bundle.folder.iterdir()}


@pytest.mark.parametrize("prefix", ["my model/", "my model\\", "../../"])
def test_a_bundle_zipped_by_hand_is_imported_and_nothing_lands_elsewhere(models, tmp_path, prefix):
    bundle = write_colon_bundle(tmp_path / "made", **scored(weight=2))
    files = {prefix + name: content for name, content in files_of(bundle).items()} | {"__MACOSX/._stnet.onnx": b"x"}
    assert command("models", "import", zipped(tmp_path / "model.zip", files)).strip() == bundle.version
    assert {path.parent.name for path in tmp_path.rglob("stnet.onnx")} <= {"made", COLON, bundle.version}


def test_a_bad_archive_is_refused_by_name_and_registers_nothing(models, tmp_path):
    good = files_of(bundle := write_colon_bundle(tmp_path / "good"))
    edited = json.dumps(json.loads(good["bundle.json"]) | {"thresholds": {"melanoma": 1, "malignancy": 1}})
    junk = write_colon_bundle(tmp_path / "junk", graphs=bundle.manifest.graphs | {"stnet": checksum(b"junk")})
    too_many = write_colon_bundle(tmp_path / "too many", classes=["adenocarcinoma", "polyp", "normal"])
    listed, path = command("models", "list"), tmp_path / "model.zip"
    for files, message in [
        ({"notes.txt": b"x"}, "model.zip is not a model"),
        (good | {"stnet.onnx": b"x"}, "model.zip is missing or damaged: stnet.onnx does not match"),
        ({name: good[name] for name in ("bundle.json", "stnet.onnx")}, "screen.onnx cannot be read"),
        (good | {"bundle.json": edited}, "changed after it was written"),
        (good | {"bundle.json": b"[]"}, "not valid"),
        (good | {"patients.json": b"[1]"}, "patients.json in .* is damaged"),
        (good | {"other/bundle.json": edited}, "more than one model"),
        (files_of(junk) | {"stnet.onnx": b"junk"}, "cannot be run"),
        (files_of(too_many), "for each of its classes"),
    ]:
        with pytest.raises(BundleError, match=message):
            command("models", "import", zipped(path, files))
    whole = zipped(path, good).read_bytes()
    for content in (b"", TILE, whole[: len(whole) // 2], whole[:100] + b"\xff" * 9 + whole[109:]):
        path.write_bytes(content)
        with pytest.raises(BundleError, match="not an exported model, or is damaged"):
            command("models", "import", path)
    assert command("models", "list") == listed


def test_a_model_that_learnt_from_a_patient_is_not_tested_on_them_or_promoted_once_they_opt_out(
    app, held_out, doctor, tmp_path
):
    patient_id = held_out(each=21)[0]["patient_id"]
    bundle = write_colon_bundle(tmp_path / "made", **scored(weight=2))
    files = files_of(bundle) | {"patients.json": json.dumps({patient_id: "train"})}
    command("models", "import", zipped(tmp_path / "model.zip", files))
    compared = command("models", "compare", bundle.version, "--json")
    assert (compared["trials"]["clinic"]["images"], compared["refusals"]) == (41, [])
    doctor.call("PUT", f"/patients/{patient_id}/training", opt_out=True)
    with pytest.raises(ConflictError, match="since opted out"):
        command("models", "promote", bundle.version)
    assert "since opted out" in command("models", "compare", bundle.version)


def test_forgetting_a_patient_clears_their_copies_and_names_what_learnt_from_them(
    app, store, held_out, imported, data_dir, tmp_path
):
    tested, other, taught, _ = held_out(each=2)
    with store.database.write() as db:
        pictures = select_cases(db, Specimen(COLON), list(LOOKS), one_reader=False).pictures
        snapshot, _ = freeze(db, COLON, pictures, "plan")
    (unfinished := workspace_of(data_dir, COLON) / str(snapshot.id)).mkdir(parents=True)
    parent = write_colon_bundle(tmp_path / "parent", **scored(weight=2))
    lineage = {uuid.UUID(taught["patient_id"]): Split.TRAIN, uuid.UUID(tested["patient_id"]): Split.TEST}
    app.state.services.registry.register(parent, Origin.RETRAINED, lineage)
    child, unrelated = imported(parent=parent.version), imported(**scored(bias=-20))
    command("models", "compare", unrelated)

    with store.database.write() as db:
        assert tested["id"] in latest_comparison(db, unrelated).model_dump_json()
        models = [
            forget_patient(db, data_dir, get_patient(db, uuid.UUID(each["patient_id"]))) for each in (tested, taught)
        ]
    assert models == [[], sorted([parent.version, child])]
    assert not unfinished.exists()
    with store.database.read() as db:
        left = {str(each.case_id) for each in db.query(SnapshotImage)}
        assert (len(left), other["id"] in left) == (2, True)
        assert tested["id"] not in latest_comparison(db, unrelated).model_dump_json()


@pytest.fixture
def taught(app, tmp_path):
    """Registers a model that was trained on the patients of these cases."""
    numbers = itertools.count(2)

    def make(*cases, **changes):
        bundle = write_colon_bundle(tmp_path / f"taught{(number := next(numbers))}", **scored(number), **changes)
        lineage = {uuid.UUID(case["patient_id"]): Split.TRAIN for case in cases}
        app.state.services.registry.register(bundle, Origin.RETRAINED, lineage)
        return bundle.version

    return make


def test_damage_to_an_archives_index_is_named_and_never_just_drops_its_patients(taught, tmp_path):
    command("models", "export", taught({"patient_id": str(uuid.uuid4())}), path := tmp_path / "model.zip")
    whole = path.read_bytes()
    name_of_patients, start_of_index = whole.rindex(b"patients.json"), len(whole) - 4
    last_entry = whole.rindex(b"PK\1\2")
    comment_length_before_last = whole.rindex(b"PK\1\2", 0, last_entry) + 33
    for place in (name_of_patients, comment_length_before_last, start_of_index):
        path.write_bytes(whole[:place] + b"Z" + whole[place + 1 :])
        with pytest.raises(BundleError, match=r"model\.zip is not"):
            command("models", "import", path)


def test_an_export_brings_its_patients_though_its_folder_was_imported_first(models, store, tmp_path):
    bundle, patient_id = write_colon_bundle(tmp_path / "made", **scored(weight=2)), uuid.uuid4()
    files = files_of(bundle) | {"patients.json": json.dumps({str(patient_id): "train"})}
    for path in (bundle.folder, *[zipped(tmp_path / "model.zip", files)] * 2):
        command("models", "import", path)
    with store.database.read() as db:
        assert lineage_of(db, bundle.version) == {patient_id: Split.TRAIN}


def refusal_of(version):
    with pytest.raises(ConflictError) as refused:
        command("models", "promote", version)
    return str(refused.value)


@pytest.mark.parametrize("opts_out", [True, False])
def test_the_gate_goes_by_the_choice_on_the_record_that_a_merge_kept(taught, doctor, opts_out):
    merged, kept = (doctor.new_case(TILE, specimen=COLON, patient_ref=name) for name in "AB")
    candidate = taught(merged)
    doctor.call("PUT", f"/patients/{merged['patient_id']}/training", opt_out=not opts_out)
    doctor.call("POST", f"/patients/{merged['patient_id']}/merge", into_ref="B", reason="One person")
    doctor.call("PUT", f"/patients/{kept['patient_id']}/training", opt_out=opts_out)
    assert ("since opted out" in refusal_of(candidate)) is opts_out


def test_a_child_does_not_bring_back_what_a_withdrawn_model_learnt(taught, doctor, admin):
    case = doctor.new_case(TILE, specimen=COLON, patient_ref="A")
    command("models", "promote", parent := taught(case), *OVERRIDE)
    admin.call("POST", f"/patients/{case['patient_id']}/erasure", 201, confirm="A")
    assert "erased" not in refusal_of(child := taught(parent=parent))
    command("models", "rollback", "--specimen", COLON)
    assert "1 patient(s) who have since been erased" in refusal_of(child)


def test_leaving_out_the_other_data_does_not_clear_a_refusal_on_it(imported, held_out, tmp_path):
    held_out(each=1)
    for name, colour in LOOKS.items():
        stained((160, 160), colour).save(tmp_path / f"{name}.png")
    rows = [f"{name}.png,{name},test" for name in LOOKS]
    (manifest := tmp_path / "other.csv").write_text("\n".join(["image,diagnosis,split", *rows]))
    candidate = imported(**scored(bias=-20))
    for options in (["--data", manifest], []):
        command("models", "compare", candidate, *options)
        assert "Other data: Cancers triaged low is worse" in refusal_of(candidate)
    command("models", "promote", imported(**scored(weight=2)), *OVERRIDE)
    with pytest.raises(ConflictError, match="Give that --data again"):
        command("models", "compare", candidate)


def test_a_user_with_no_name_can_roll_back(imported, monkeypatch):
    command("models", "promote", imported(**scored(weight=2)), *OVERRIDE)
    monkeypatch.setattr("getpass.getuser", Mock(side_effect=KeyError))
    command("models", "rollback", "--specimen", COLON)
    assert command("models", "list", "--json")["switches"][-1]["actor"].startswith("uid ")


@pytest.mark.parametrize(("cancers", "verdict"), [(59, "rests on under 60 cancers"), (60, "The gate allows it")])
def test_an_imported_model_may_widen_low_only_on_enough_cancers(imported, held_out, cancers, verdict):
    held_out()
    candidate = imported(thresholds={"melanoma": 1, "malignancy": 0.45}, calibration_positives=cancers)
    assert verdict in command("models", "compare", candidate)
