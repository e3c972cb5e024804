import pytest
import xlwt

from rfgabor.data.inbreast import inbreast
from rfgabor.errors import InputError

ROWS = [("Patient ID", "File Name", "Bi-Rads"), ("removed", 11, 3), ("removed", 12, "4a"), ("removed", 13, 6)]


@pytest.fixture
def release(tmp_path):
    release = tmp_path / "INbreast Release 1.0"
    (release / "AllDICOMs").mkdir(parents=True)
    for name in "11_0a_MG_L_CC_ANON.dcm", "12_0a_MG_R_ML_ANON.dcm", "13_1e5_MG_R_FB_ANON.png", "13_mask.png", "x.m":
        (release / "AllDICOMs" / name).touch()
    (release / "11_0a_MG_L_CC_ANON.png").touch()
    (release / "INbreast.csv").write_text("\n".join(";".join(map(str, row)) for row in ROWS))
    return release


def test_labels_from_birads_and_patients_from_file_names(release):
    manifest = inbreast(str(release.parent))
    assert (manifest.ids, manifest.groups) == (["11", "12", "13"], ["0a", "0a", "1e5"])
    assert (manifest.labels.tolist(), manifest.problems) == ([0, 1, 1], [])
    assert [path.suffix for path in manifest.images] == [".dcm", ".dcm", ".png"]


def test_the_xls_with_its_totals_gives_the_same(release):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet1")
    for number, row in enumerate([*ROWS, (), ("", "", 49)]):
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    book.save(release / "INbreast.xls")
    (release / "INbreast.csv").unlink()
    manifest = inbreast(str(release))
    assert (manifest.ids, manifest.labels.tolist(), manifest.problems) == (["11", "12", "13"], [0, 1, 1], [])


def test_a_missing_image(release):
    (release / "AllDICOMs/12_0a_MG_R_ML_ANON.dcm").unlink()
    assert "INbreast.csv row 3: 12 is missing." in inbreast(str(release)).problems[0]
    manifest = inbreast(str(release), allow_missing=True)
    assert (manifest.ids, manifest.problems) == (["11", "13"], [])


def test_copies_that_lost_the_patient_are_refused(release):
    for image in list(release.rglob("*_MG_*")):
        image.rename(image.with_stem(image.name[:2]))
    with pytest.raises(InputError, match="who the patient is"):
        inbreast(str(release))
