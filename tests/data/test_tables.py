import openpyxl
import pytest
import xlwt

from rfgabor.data import tables
from rfgabor.errors import InputError

CLEAN = [["00123", "a b"], ["1e5", "NA"]]


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return tables.read_table(path, ["image", "label"], **options)


def cells(table):
    columns = table.column("image"), table.column("label")
    return [[row[i] for i in columns] for _, row in table.rows]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("image,label\n00123,a b\n1e5,NA", [2, 3]),
        ("\ufeff Image ;LABEL\r\n00123; a b\r\n1e5;NA\r\n", [2, 3]),
        ("label\timage\na b\t00123\nNA\t1e5\n", [2, 3]),
        ("sep=|\nimage|label\n00123|a b\n1e5|NA\n", [3, 4]),
        ("Labels, by image, of 2020\n\nimage;label\n00123;a b\n;\n\n1e5;NA\n", [4, 7]),
        (',image,label,,\n0,="00123","a b"\n,image,label,,\n1,1e5,NA,,,\n', [2, 4]),
    ],
)
def test_text_as_people_save_it(tmp_path, text, numbers):
    table = read(tmp_path / "t.csv", text)
    assert cells(table) == CLEAN
    assert [number for number, _ in table.rows] == numbers


def test_xlsx_cells_read_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "on the study"])
    sheet = book.create_sheet("Data")
    for row in ["Our study"], [], ["Image", "Label"], [123, True], [22678622.0, 0.5]:
        sheet.append(row)
    sheet["A4"].number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    table = read(tmp_path / "t.xlsx")
    assert table.rows == [(4, ["00123", "TRUE"]), (5, ["22678622", "0.5"])]

    book.copy_worksheet(sheet)["B4"] = "other"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"data\.sheet"):
        read(tmp_path / "t.xlsx")
    assert cells(read(tmp_path / "t.xlsx", sheet="data copy"))[0] == ["00123", "other"]


def test_xls(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for row, column, value in (1, 0, "image"), (1, 1, "label "), (2, 1, "a b"), (4, 0, "1e5"), (4, 1, "NA"):
        sheet.write(row, column, value)
    sheet.write(2, 0, 123, xlwt.easyxf(num_format_str="00000"))
    book.save(tmp_path / "t.xls")
    assert read(tmp_path / "t.xls").rows == [(3, CLEAN[0]), (5, CLEAN[1])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,label\né,1".encode("cp1252"), "CSV UTF-8"),
        ("image,label\na,1".encode("utf-16"), "CSV UTF-8"),
        ('image,label,note\na,1,x\nb,0,"open\nc,1,y\n', "row 3: the quotes"),
        ("image,label,Label\na,1,0\n", "could each be meant"),
        (b"PK\3\4 cut short", "Cannot read"),
        ("\n\n", "is empty"),
        (None, "No such file"),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t.csv", content).find(["label"])


def test_a_row_with_too_many_cells_is_a_problem(tmp_path):
    table = read(tmp_path / "t.csv", "image,label\na,x,y\nb,x\n")
    assert cells(table) == [["b", "x"]]
    assert table.problems[0].startswith("t.csv row 2: it has more cells")


def test_the_size_limit(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(tables.MAX_MEGABYTES * 10**6 + 1)
    with pytest.raises(InputError, match="past the limit"):
        read(tmp_path / "t.csv")
