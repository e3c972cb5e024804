import pytest

from rfgabor.data.folder import folder
from rfgabor.errors import InputError


@pytest.fixture
def listed(tmp_path):
    """Listing opens no image, so empty files will do."""

    def make_and_list(names, **options):
        for name in names.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return folder(str(tmp_path), **options)

    return make_and_list


def test_a_folder_a_class(listed, tmp_path):
    manifest = listed("abnormal/1.png normal/1.JPG normal/.DS_Store .cache/x.png notes.txt")
    assert manifest.ids == ["abnormal/1.png", "normal/1.JPG"]
    assert manifest.images == [tmp_path / name for name in manifest.ids]
    assert (manifest.classes, manifest.labels.tolist()) == (["normal", "abnormal"], [1, 0])
    assert (manifest.splits, manifest.groups, manifest.bags, manifest.problems) == (None, None, None, [])


@pytest.mark.parametrize(
    "names",
    [
        "Testing/a/1.png train/A/2.png valid/b/3.png",
        "x/test/a/1.png x/training_set/a/2.png x/validation/b/3.png",
        "a/test/1.png a/train/2.png b/val/3.png",
    ],
)
def test_split_folders(listed, names):
    manifest = listed(names)
    assert (manifest.splits, manifest.labels.tolist(), manifest.problems) == (["test", "train", "val"], [0, 0, 1], [])


def test_images_outside_the_layout_are_problems(listed):
    manifest = listed("train/a/1.png train/2.png extra/a/3.png test/4.png")
    assert manifest.ids == ["train/a/1.png"]
    assert [problem.split(":")[0] for problem in manifest.problems] == ["extra/a/3.png", "train/2.png"]


def test_subfolders_are_never_guessed(listed):
    names = "a/P1/1.png a/P1/x/2.png a/p2/1.png b/p1/1.png"
    with pytest.raises(InputError, match=r"data\.subfolders=patients"):
        listed(names)
    assert listed(names, subfolders="patients").groups == ["P1", "P1", "p2", "P1"]
    assert listed(names, subfolders="ignore").groups is None
    bags = listed(names, subfolders="bags", patient_pattern=r"(?i)/p(\d)/")
    assert (bags.ids, bags.groups) == (["a/P1", "a/p2", "b/p1"], ["1", "2", "1"])
    assert (bags.bags.tolist(), bags.labels.tolist(), len(bags.images)) == ([0, 2, 3, 4], [0, 0, 1], 4)


def test_patients_from_file_names(listed):
    manifest = listed("a/007_x.png b/007_y.png b/z.png", patient_pattern=r"^(\d+)_")
    assert manifest.groups[:2] == ["007", "007"]
    assert manifest.problems[0].startswith("b/z.png: data.patient_pattern")
    for pattern, message in ("(", "not a regular expression"), ("q", "fits no file"):
        with pytest.raises(InputError, match=message):
            listed("", patient_pattern=pattern)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("Images/{}.png", "Ground-Truth/{}_segmentation.PNG"),
        ("{}.png", "{}_seg.png"),
        ("img_{}.tif", "mask_{}.tif"),
        ("xray/{}.png", "labels/{}.png"),
        ("segmentation_data/{}.png", "segmentation_data/{}_mask.png"),
        ("study/images/x_roi_{}.png", "study/gt/x_roi_{}.png"),
    ],
)
def test_masks_pair_by_name(listed, tmp_path, image, mask):
    manifest = listed(" ".join(name.format(n) for name in (image, mask) for n in (1, 11)))
    assert manifest.ids == [image.format(1), image.format(11)]
    assert manifest.masks == [tmp_path / mask.format(1), tmp_path / mask.format(11)]
    assert (manifest.labels, manifest.rois, manifest.problems) == (None, None, [])


@pytest.mark.parametrize("layout", ["{split}/{role}/1.png", "{role}/{split}/1.png", "{split}_{role}/1.png"])
def test_masks_stay_in_their_split(listed, tmp_path, layout):
    manifest = listed(" ".join(layout.format(split=s, role=r) for s in ("test", "train") for r in ("images", "masks")))
    assert manifest.splits == ["test", "train"]
    assert manifest.masks == [tmp_path / layout.format(split=split, role="masks") for split in manifest.splits]


def test_patients_with_masks(listed):
    names = " ".join(f"study/{patient}/{role}/1.png" for patient in ("p1", "p2") for role in ("images", "masks"))
    with pytest.raises(InputError, match=r"data\.subfolders=patients"):
        listed(names)
    assert listed(names, subfolders="patients").groups == ["p1", "p2"]


def test_files_without_a_partner(listed):
    names = "images/1.png masks/1.png roi/1.png images/2.png images/3.png masks/3.png masks/4.png"
    problems = "\n".join(listed(names).problems)
    assert all(text in problems for text in ("images/2.png: no mask", "3.png: no region", "masks/4.png: no image"))
    manifest = listed(names, allow_missing=True)
    assert (manifest.ids, manifest.problems) == (["images/1.png"], [])
    assert "share a name" in listed("masks/1.tif", allow_missing=True).problems[0]


def test_images_and_masks_are_never_two_classes(listed):
    manifest = listed("images/1.png masks/2.png")
    assert manifest.labels is None
    assert manifest.problems


def test_a_class_may_be_called_mask(listed):
    assert listed("mask/1.png normal/2.png").classes == ["normal", "mask"]


def test_masks_can_be_passed_over(listed):
    manifest = listed("benign/1.png benign/1_mask.png malignant/2.png", use_masks=False)
    assert (manifest.ids, manifest.masks) == (["benign/1.png", "malignant/2.png"], None)


def test_further_masks_are_not_images_to_classify(listed):
    assert listed("a/1.png a/1_mask.png a/1_mask_1.png b/2.png", use_masks=False).ids == ["a/1.png", "b/2.png"]


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        ("train/images/1.png train/masks/1.png external/images/2.png external/masks/2.png", "not under train/"),
        ("images/1.png ROIs/1.png", "would be a class"),
        ("images/1.png mask/1.png 1st_manual/1_manual1.gif", "neither images nor masks"),
        ("a/train/1.png a/test/2.png b/train/3.png a/stray.png", "a/stray.png: not in"),
    ],
)
def test_layouts_that_could_be_misread_are_problems(listed, names, problem):
    assert problem in "".join(listed(names, allow_missing=True).problems)


def test_test_images_without_masks_may_be_left_out(listed):
    assert listed("train/images/1.png train/masks/1.png test/2.png", allow_missing=True).problems == []


def test_the_checks_own_picture_is_no_sample(listed):
    assert listed("a/1.png b/2.png contact_sheet.png").problems == []


def test_wrong_roots(listed, tmp_path):
    for root, message in (None, "Set data.root"), (tmp_path / "x", "not a folder"), (tmp_path, "holds no PNG"):
        with pytest.raises(InputError, match=message):
            folder(root and str(root))
    with pytest.raises(InputError, match="no class folder"):
        listed("1.png")
