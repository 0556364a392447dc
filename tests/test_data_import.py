import shutil
from collections import Counter, defaultdict

import pytest

from app.csv_table import read_table
from app.datasets.importing import import_data
from app.datasets.labels import Labels
from app.diagnoses import Specimen
from app.errors import TableError
from app.manifest import read_manifest
from tests.support import DATA, lesionlens, needs_data

SKIN = Specimen.DERMOSCOPY


@pytest.fixture
def run(tmp_path):
    def run_import(*sources, masks=None, **meanings):
        out = tmp_path / "out" / "manifest.csv"
        out.unlink(missing_ok=True)
        imported = import_data(
            list(sources), out, specimen=SKIN, labels=Labels(SKIN, meanings), images=None, masks=masks
        )
        return {sample.image.stem: sample for sample in read_manifest(out, SKIN)}, imported

    return run_import


@pytest.fixture
def make(tmp_path):
    def make_files(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(name)

    return make_files


@pytest.fixture
def table(tmp_path):
    def write(*lines):
        (tmp_path / "labels.csv").write_text("\n".join(lines))
        return tmp_path / "labels.csv"

    return write


@needs_data
def test_the_publishers_own_files_agree_with_each_other(run, make, tmp_path):
    shutil.copytree(DATA / "label_files", tmp_path / "published", copy_function=shutil.copyfile)
    (tmp_path / "published").chmod(0o700)
    files = {path.stem: path for path in (tmp_path / "published").glob("*.csv")}
    for path in files.values():
        rows = read_table(path, ("image",), ("image_id",), ("isic_id",))
        make(*(f"published/part 1/{row.get('image') or row.get('image_id') or row.get('isic_id')}.jpg" for row in rows))
    newest, imported = run(files["ISIC_2019_Training_Metadata"], files["ISIC_2019_Training_GroundTruth"])
    assert (len(newest), imported.left_out) == (201, {})
    assert newest["ISIC_0024360"].traits == {"site": "anterior torso", "sex": "female", "age": "50"}
    for name in ["HAM10000_isic_archive_metadata", "HAM10000_metadata", "ISIC2018_Task3_Training_GroundTruth"]:
        older, imported = run(files[name])
        shared = older.keys() & newest.keys()
        assert len(shared) > 180
        assert all(older[image].diagnosis == newest[image].diagnosis for image in shared)
        assert all("akiec" in reason for reason in imported.left_out)


def test_isic_2020_is_split_by_patient_and_its_unknowns_are_not_guessed(run, make, table):
    make(*(f"train/I{number}.jpg" for number in range(400)))
    labels = ["melanoma", "nevus", "nevus", "seborrheic keratosis", "unknown"]
    rows = [f"I{number},IP_{number // 4},{labels[number % 5]},benign,0" for number in range(400)]
    source = table("image_name,patient_id,diagnosis,benign_malignant,target", *rows)
    samples, imported = run(source)
    splits = defaultdict(set)
    for name, sample in samples.items():
        splits[int(name[1:]) // 4].add(sample.split)
    assert {len(each) for each in splits.values()} == {1}
    melanomas = Counter(sample.split for sample in samples.values() if sample.diagnosis == "melanoma")
    assert melanomas == pytest.approx({"train": 64, "validation": 8, "test": 8}, abs=3)
    assert list(imported.left_out.values()) == [80]
    assert run(source, unknown="nevus")[0]["I4"].diagnosis == "nevus"


def test_a_chain_of_patients_lesions_and_copies_is_one_group(run, make, table, tmp_path):
    make("a.jpg", "b.jpg", "c.jpg", "e.jpg")
    shutil.copy(tmp_path / "c.jpg", tmp_path / "d.jpg")
    rows = ["a,NV,p1,", "d,NV,,", "b,NV,P1,x", "c,NV,,x", "e,NV,N/A,"]
    groups = {name: sample.group for name, sample in run(table("File,Label,Patient,Lesion", *rows))[0].items()}
    assert groups["a"] == groups["b"] == groups["c"] == groups["d"] != groups["e"]


def test_class_folders_keep_their_splits_gain_a_validation_split_and_find_masks(run, make, tmp_path):
    make(*(f"set/train/{label}/{label}{number}.jpg" for label in ("MEL", "Naevus") for number in range(10)))
    make("set/Test/Basal cell carcinoma/p1/b.png", "set/train/.DS_Store", "masks/MEL3_segmentation.png")
    samples, _ = run(tmp_path / "set", masks=tmp_path / "masks")
    assert Counter(sample.split for sample in samples.values()) == {"train": 18, "validation": 2, "test": 1}
    assert (samples["b"].diagnosis, samples["b"].split) == ("basal_cell_carcinoma", "test")
    assert [name for name, sample in samples.items() if sample.mask] == ["MEL3"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("gone.jpg,nevus,,", "labels.csv, line 3: there is no image 'gone.jpg'"),
        ("b.jpg,mole,,", "line 3: the label 'mole' is not known"),
        ("a.jpg,melanoma,,", "labelled both melanoma and nevus"),
        ("b.jpg,nevus,p1,test", "line 3: in test, but the same patient is in train"),
        ("twice,nevus,,", "could be"),
    ],
)
def test_a_fault_is_named_with_its_row_and_nothing_is_written(run, make, table, tmp_path, row, message):
    make("a.jpg", "b.jpg", "one/twice.jpg", "two/twice.jpg")
    with pytest.raises(TableError, match=message):
        run(table("image,diagnosis,patient,split", "a.jpg,nevus,p1,train", row))
    assert not (tmp_path / "out").exists()


def test_the_command_reports_what_it_left_out_and_writes_no_formula(make, table, tmp_path):
    make("=a.jpg", "b.jpg", "c.jpg")
    source = table("image;dx;site", "=a;mole;=1+1", "b;akiec;", "c;;")
    printed = lesionlens("data", "import", source, "--out", tmp_path / "m.csv", "--label", "Mole=nevus").stdout
    assert all(words in printed for words in ["Left out 1: akiec", "Left out 1: no label", "Wrote 1 images"])
    (row,) = read_table(tmp_path / "m.csv", ("image",))
    assert (row.get("image"), row.get("site")) == ("./=a.jpg", "'=1+1")


def test_pictures_and_masks_that_share_a_name_stay_apart(make, tmp_path):
    make("a/1.jpg", "b/1.jpg", "set/nevus/1.jpg", "set/melanoma/1.jpg", "masks/melanoma/1.png", "masks/nevus/2.png")
    for folder in "ab":
        (tmp_path / folder / "labels.csv").write_text("image,label\n1.jpg,melanoma")
    options = {"specimen": SKIN, "labels": Labels(SKIN, {}), "images": None}
    assert len(import_data(list(tmp_path.glob("?/*.csv")), tmp_path / "1.csv", masks=None, **options).rows) == 2
    rows = import_data([tmp_path / "set"], tmp_path / "2.csv", masks=tmp_path / "masks", **options).rows
    assert {row["diagnosis"]: row["mask"] for row in rows} == {"melanoma": "masks/melanoma/1.png", "nevus": ""}


def test_one_picture_under_two_labels_or_one_mask_for_two_pictures_is_refused(run, make, tmp_path):
    make("set/nevus/1.jpg", "set/melanoma/1.jpg", "masks/1.png")
    with pytest.raises(TableError, match="could be the mask of"):
        run(tmp_path / "set", masks=tmp_path / "masks")
    shutil.copy(tmp_path / "set/nevus/1.jpg", tmp_path / "set/melanoma")
    with pytest.raises(TableError, match="the same picture is melanoma"):
        run(tmp_path / "set")
