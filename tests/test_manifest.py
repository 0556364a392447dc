import pytest

from app.diagnoses import Specimen
from app.errors import TableError
from app.manifest import Split, read_manifest

CLEAN = "image,diagnosis,split,group,credit\nä/1.jpg,basal_cell_carcinoma,train,g1,Clínic\nä/2.jpg,nevus,test,,Clínic\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "ä").mkdir()
    for name in ("1.jpg", "2.jpg"):
        (tmp_path / "ä" / name).touch()

    def read_text(text, encoding="utf-8"):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "manifest.csv", Specimen.DERMOSCOPY)

    return read_text


def test_a_few_characters_of_another_script_stay_what_they_are(read):
    assert read(CLEAN.replace("Clínic", "镰径抉醇" * 3, 1))[0].credit == "镰径抉醇" * 3


def test_rows_become_samples_with_paths_beside_the_manifest(read, tmp_path):
    first, second = read(CLEAN)
    assert (first.image, first.diagnosis, first.split) == (tmp_path / "ä/1.jpg", "basal_cell_carcinoma", Split.TRAIN)
    assert (first.group, second.group, first.mask) == ("g1", "ä/2.jpg", None)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN, "windows-1252"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "utf-8"),
        ("Our lesions,,,\n,,,\n" + CLEAN + ",,,,\n\n", "utf-8"),
        (CLEAN.replace("basal_cell_carcinoma", " Basal cell carcinoma").replace("image,", "Image ,"), "utf-8"),
    ],
)
def test_a_spreadsheets_copy_reads_like_the_clean_file(read, text, encoding):
    assert read(text, encoding) == read(CLEAN)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("2.jpg", "3.jpg", "line 3: image ä/3.jpg does not exist"),
        ("nevus", "mole", "line 3: diagnosis 'mole' is not one of"),
        ("test,,", "test,G1,", "line 3: group g1 is in test, but in train on line 2"),
        ("2.jpg", "1.jpg", "line 3: image .* is in test, but in train on line 2"),
        ("split", "set", "columns image, diagnosis, split"),
        ("credit", "group", "more than one column is named group"),
        ("g1,Clínic", "g1,Clínic,Barcelona", "line 2: it has more cells"),
    ],
)
def test_a_fault_is_named_with_its_line(read, before, after, message):
    with pytest.raises(TableError, match=message):
        read(CLEAN.replace(before, after))
