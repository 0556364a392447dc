import pytest

from tests.support import lesion, lesion_mask

COLOURS = {"melanoma": (30, 30, 70), "nevus": (170, 100, 50)}


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lesions")
    lines = ["image,mask,diagnosis,split,sex"]
    for number in range(60):
        diagnosis, centre = list(COLOURS)[number % 2], (0.35 + number % 7 / 20, 0.35 + number % 5 / 15)
        lesion((160, 130), centre, COLOURS[diagnosis], number).save(folder / f"{number}.jpg")
        lesion_mask((160, 130), centre).save(folder / f"{number}.png")
        mask = f"{number}.png" if number % 3 else ""
        lines.append(f"{number}.jpg,{mask},{diagnosis},{['train', 'validation', 'test'][number // 20]},female")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"
