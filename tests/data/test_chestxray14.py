import pytest

from rfgabor.data.chestxray14 import FINDINGS, chestxray14
from rfgabor.data.manifest import Box
from rfgabor.errors import InputError

NAMES = ["00000001_000.png", "00000001_001.png", "00000002_000.png"]


def write(root, folders):
    for folder, name in zip(folders, NAMES, strict=False):
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / name).touch()
    (root / "Data_Entry_2017.csv").write_text(
        "Image Index,Finding Labels,Follow-up #,Patient ID,OriginalImage[Width,Height],\n"
        f"{NAMES[0]},No Finding,0,1,2,2,\n{NAMES[1]},Hernia|Mass,1,1,2,2,\n{NAMES[2]},Infiltration,0,2,2,2,\n"
    )
    (root / "test_list.txt").write_text(f"{NAMES[2]}\n")
    (root / "BBox_List_2017.csv").write_text(
        f"Image Index,Finding Label,Bbox [x,y,w,h],,,\n{NAMES[2]},Infiltrate,256,512,512,128\n"
    )
    return str(root)


@pytest.mark.parametrize("folders", [["images"] * 3, ["images_002/images", "images_001/images", "images_012/images"]])
def test_the_official_layout_and_kaggles(tmp_path, folders):
    manifest = chestxray14(write(tmp_path, folders))
    assert manifest.ids == [path.name for path in manifest.images] == NAMES
    found = [[FINDINGS[i] for i in row.nonzero()[0]] for row in manifest.labels]
    assert found == [[], ["Mass", "Hernia"], ["Infiltration"]]
    assert (manifest.groups, manifest.splits) == (["1", "1", "2"], ["train", "train", "test"])
    assert manifest.boxes == [Box(2, FINDINGS.index("Infiltration"), 0.25, 0.5, 0.75, 0.625)]
    assert (manifest.classes, manifest.problems) == (list(FINDINGS), [])


def test_a_partial_download(tmp_path):
    root = write(tmp_path, ["images"] * 2)
    assert "1 of 3 rows" in chestxray14(root).problems[0]
    manifest = chestxray14(root, allow_missing=True)
    assert (manifest.ids, manifest.boxes, manifest.problems) == (NAMES[:2], [], [])


def test_the_official_test_list_is_needed(tmp_path):
    root = write(tmp_path, ["images"] * 3)
    (tmp_path / "test_list.txt").unlink()
    with pytest.raises(InputError, match=r"no test_list\.txt"):
        chestxray14(root)
