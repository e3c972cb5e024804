import numpy as np
import openpyxl
import pytest
import xlwt

from rfgabor.data.table import table
from rfgabor.errors import InputError


@pytest.fixture
def listed(tmp_path):
    """Listing opens no image, so empty files will do."""

    def make_and_list(text, names="a.png b.png c.png", **options):
        for name in names.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return table(str(tmp_path / "t.csv"), **options)

    return make_and_list


@pytest.mark.parametrize(
    "header",
    ["image,label,patient,split", "File Name,Diagnosis,Patient ID,Subset", "img_path,class,anon_subject_id,set"],
)
def test_the_usual_headers(listed, tmp_path, header):
    manifest = listed(f"{header}\na.png,Tumor,p1,Training\n\nb.png,normal,P1,valid\nc.png,Tumor,007,\n")
    assert manifest.images == [tmp_path / name for name in ("a.png", "b.png", "c.png")]
    assert (manifest.classes, manifest.labels.tolist()) == (["normal", "Tumor"], [1, 0, 1])
    assert (manifest.groups, manifest.splits) == (["p1", "p1", "007"], ["train", "val", ""])
    assert (manifest.origins, manifest.problems) == (["t.csv row 2", "t.csv row 4", "t.csv row 5"], [])


def test_kaggles_layout_and_ids_that_look_like_numbers(listed, tmp_path):
    manifest = listed(",id,label\n0,00123,0\n1,1e5,1\n", "train/00123.tif train/1e5.tif train/123.tif test/x.tif")
    assert manifest.ids == ["00123", "1e5"]
    assert manifest.images == [tmp_path / "train/00123.tif", tmp_path / "train/1e5.tif"]


@pytest.mark.parametrize(
    "name", ["x\\007.png", "./x/007.png", "007.PNG", "X/007", "7", "7.png", "{}/x/007.png", "D:\\me\\x\\007.png"]
)
def test_ways_to_name_an_image(listed, tmp_path, name):
    manifest = listed(f"image,label\n{name.format(tmp_path)},1\n", "x/007.png")
    assert manifest.images == [tmp_path / "x/007.png"]
    assert str(tmp_path) not in manifest.ids[0]


def test_a_dash_beside_scores_is_a_class(listed):
    assert listed("image,label\na,-\nb,1+\nc,2+\n").classes == ["1+", "2+", "negative"]
    assert listed("image,label\na,-\nb,HER2+\nc,HER2-\n").classes == ["HER2-", "HER2+"]


def test_rows_that_merged_cells_repeat_count_once(listed):
    manifest = listed("image,label,size\nimage,label,mm\na,x,1\na,x,2\nb,y,3\n")
    assert (manifest.ids, manifest.problems) == (["a", "b"], [])


def test_a_bags_joined_labels_may_stand_on_one_row(listed):
    manifest = listed("image,bag,label\na,x,\nb,x,p|q\nc,y,\n")
    assert (manifest.labels.tolist(), manifest.problems) == ([[1, 1], [0, 0]], [])


@pytest.mark.parametrize("suffix", [".xlsx", ".xls"])
def test_a_merged_cell_counts_for_all_its_rows(tmp_path, suffix):
    rows = [["image", "label", "split"], ["a", "x", "test"], ["b", "y"], ["c", "x", "train"]]
    for name in "abc":
        (tmp_path / f"{name}.png").touch()
    if suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.active.merge_cells("C2:C3")
    else:
        sheet = (book := xlwt.Workbook()).add_sheet("s")
        for number, row in enumerate(rows):
            for column, cell in enumerate(row):
                sheet.write_merge(number, number + (cell == "test"), column, column, cell)
    book.save(path := str(tmp_path / f"t{suffix}"))
    assert table(path).splits == ["test", "test", "train"]


def test_root_holds_the_images(listed, tmp_path):
    manifest = listed("image,label\n1,a\n", "x/1.png y/1.png", root=str(tmp_path / "y"))
    assert manifest.images == [tmp_path / "y/1.png"]


def test_every_problem_is_reported_with_its_row(listed):
    rows = "a.png,0,1,train\ngone.png,1,2,test\n1,1,3,test\n./a.png,1,1,train\nb.png,1,,test\nc.png,0,4,tset\n,1,5,test"
    problems = "\n".join(
        listed(f"Title\nimage,label,patient,split\n{rows}", "a.png b.png c.png x/1.png y/1.png").problems
    )
    for text in (
        "row 4: gone.png is missing",
        "row 5: '1' could be x/1.png or y/1.png",
        "row 6: ./a.png is also in t.csv row 3",
        "row 7: the patient is missing",
        "row 8: the split 'tset'",
        "row 9: the image cell is empty",
    ):
        assert text in problems


def test_missing_images_and_labels_are_left_out(listed, caplog):
    manifest = listed("image,label\na,0\ngone,1\nb,NA\nc,1\n", allow_missing=True)
    assert (manifest.ids, manifest.labels.tolist(), manifest.problems) == (["a", "c"], [0, 1], [])
    assert "1 of 4 rows" in caplog.text
    assert "t.csv row 4" in caplog.text


def test_several_labels(listed):
    joined = listed("image,label\na,x|y\nb,No Finding\nc,y\n")
    np.testing.assert_array_equal(joined.labels, np.array([[1, 1], [0, 0], [0, 1]], np.float32), strict=True)
    assert listed("image,label\na,x\nb,y\n", multilabel=True).labels.tolist() == [[1, 0], [0, 1]]
    columns = listed("Scan,ER+,ER-\na,1,0\nb,,1\nc,,\n", columns={"image": "scan", "label": ["ER-", "ER+"]})
    assert (columns.ids, columns.classes) == (["a", "b"], ["ER-", "ER+"])
    np.testing.assert_array_equal(columns.labels, [[0, 1], [1, np.nan]])


def test_masks_and_regions(listed, tmp_path):
    names = "images/1.png images/2.png images/3.png masks/1.png masks/2.png roi/1.png"
    manifest = listed("image,mask,roi,label\n1,1,1,a\nimages/2.png,masks/2.png,,b\n3,3,,b\n", names)
    assert manifest.images == [tmp_path / "images/1.png", tmp_path / "images/2.png"]
    assert manifest.masks == [tmp_path / "masks/1.png", tmp_path / "masks/2.png"]
    assert (manifest.rois, manifest.labels) == ([tmp_path / "roi/1.png", None], None)
    assert "row 4: the mask 3 is missing" in manifest.problems[-1]
    by_label = listed("image,mask,label\n1,1,a\n", columns={"label": "label"})
    assert (by_label.masks, by_label.classes) == (None, ["a"])


def test_masks_lie_by_the_table_when_root_holds_only_images(listed, tmp_path):
    manifest = listed("image,mask\n1.png,1.png\n", "images/1.png masks/1.png", root=str(tmp_path / "images"))
    assert manifest.masks == [tmp_path / "masks/1.png"]


def test_bags(listed):
    manifest = listed("image,bag,label,patient\na,s1,,p\nb,s2,0,q\nc,s1,1,p\n")
    assert [path.stem for path in manifest.images] == ["a", "c", "b"]
    assert (manifest.ids, manifest.bags.tolist(), manifest.labels.tolist()) == (["s1", "s2"], [0, 2, 3], [1, 0])
    assert (manifest.groups, manifest.problems) == (["p", "q"], [])
    problems = listed("image,bag,label,patient\na,s1,0,p\nc,s1,1,q\n").problems
    assert problems == [
        f"t.csv row 3: the bag 's1' has another {what} in t.csv row 2." for what in ("patient", "label")
    ]


def test_patients_from_file_names(listed):
    manifest = listed("image,label\np1_a,0\np1_b,1\n", "x/p1_a.png x/p1_b.png", patient_pattern="^([^_]+)_")
    assert manifest.groups == ["p1", "p1"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("scan,label\na,0", {}, r"no image column.*'scan', 'label'.*columns\.image"),
        ("image,grade\na,0", {}, "no label or mask column"),
        ("image,label\na,0", {"columns": {"patient": "who"}}, "no column 'who'"),
        ("image,label\na,0", {"columns": {"lable": "label"}}, "not a role"),
        ("image,label\ngone,0", {"allow_missing": True}, r"None of the 1 .* data\.root"),
        ("image,label\n", {}, "no usable row"),
        ("image,label\na,", {}, "no row with a label"),
    ],
)
def test_mistakes_name_the_remedy(listed, text, options, message):
    with pytest.raises(InputError, match=message):
        listed(text, **options)


def test_there_is_no_default_file():
    with pytest.raises(InputError, match=r"Set data\.file"):
        table()


def test_a_slides_tiles_stay_together_unless_a_patient_is_named(listed):
    assert listed("image,label,Slide ID\na.png,0,s1\nb.png,1,s1\nc.png,1,s2\n").groups == ["s1", "s1", "s2"]
    assert listed("image,label,slide,patient\na.png,0,s1,p\nb.png,1,s2,p\n").groups == ["p", "p"]


def test_the_wrong_folder_is_named_despite_a_totals_row(listed):
    with pytest.raises(InputError, match="None of the 2 listed files"):
        listed("image,label\nx.png,0\ny.png,1\n,1\n")
