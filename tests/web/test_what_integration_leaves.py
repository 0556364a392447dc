import os

import pytest

from app.operations.verifying import strays_in
from tests.dicom_files import photograph
from tests.support import serving
from tests.web.integrating import client_of, new_key, stow


def test_a_file_of_a_batch_that_was_cut_off_is_a_stray_and_a_waiting_one_is_not(hospital, store, data_dir):
    hospital.post("/api/v1/batches", files={"images": ("a.jpg", b"waits")}).raise_for_status()
    store.files.put("batches/cut-off", b"stray")
    for path in (folder := data_dir / "files" / "batches").iterdir():
        os.utime(path, (0, 0))
    assert (strays_in(store, remove=True), [path.read_bytes() for path in folder.iterdir()]) == (1, [b"waits"])


@pytest.mark.usefixtures("lenient")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_faulty_dicom_header_is_not_quoted_in_the_log(tmp_path):
    key, faulty = new_key("camera"), photograph(PatientID="Private" * 12, PatientBirthDate="1971.02.03")
    with (tmp_path / "log").open("w") as log, serving(stderr=log) as server, client_of(server, key) as camera:
        assert stow(camera, faulty, faulty.replace(b"2.25", b"Priv").replace(b"1.2.826", b"Private")).is_success
    logged = (tmp_path / "log").read_text()
    assert ("pydicom" in logged, "Private" in logged, "1971.02" in logged) == (True, False, False)
