import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rfgabor.data.labels import column_labels, joined_labels, order_classes, single_labels
from rfgabor.errors import InputError

ROWS = [f"row {n}" for n in range(2, 9)]
NAN = np.nan


@pytest.mark.parametrize(
    "order",
    [
        *("0/1", "-1/1", "No/YES", "false/true", "negative/positive", "Normal/Tumor", "benign/malignant"),
        *("normal/abnormal", "healthy/disease", "NORMAL/COVID", "control/case", "no_dr/dr", "nonfractured/fractured"),
        *("uninfected/infected", "normal/benign", "other/melanoma", "cat/dog", "2/10/100", "grade2/Grade10/x"),
        *("healthy/unhealthy", "normal/not_normal", "normal/non-covid", "benign/non-benign", "notumor/glioma"),
        *("Normal_cases/Malignant_cases", "healthy_control/alzheimer", "NonDemented/MildDemented", "HER2-/HER2+"),
        *("1+/2+", "mass/nodule", "normal/nodule", "no/yes", "none/some", "bénin/tumeur", "No Finding/Edema"),
        "non-glaucoma/normal tension glaucoma",
    ],
)
def test_class_order(order):
    names = order.split("/")
    assert order_classes(names) == order_classes(reversed(names)) == names


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.text("aAb01 ._-", min_size=1, max_size=3), min_size=1, max_size=7), st.randoms())
def test_row_order_changes_no_class(names, random):
    shuffled = random.sample(names, len(names))
    first, second = (single_labels(cells, ROWS[: len(cells)], None) for cells in (names, shuffled))
    assert first.classes == second.classes
    assert dict(zip(names, first.values, strict=True)) == dict(zip(shuffled, second.values, strict=True))


def test_spellings_of_a_label_are_one_class():
    labels = single_labels(["tumor", "Tumor.", "tumor", "b\u00e9nin", "be\u0301nin", "1.0", "1"], ROWS, None)
    assert labels.values.tolist() == [2, 2, 2, 1, 1, 0, 0]
    assert labels.classes[::2] == ["1", "tumor"]


def test_given_classes_fix_the_order():
    labels = single_labels(["a", "B", "c", "c"], ROWS[:4], ["b", "a", "z"])
    assert (labels.classes, labels.values[:2].tolist()) == (["b", "a", "z"], [1, 0])
    assert labels.problems == ["row 4: the label 'c' is not one of data.classes."]
    with pytest.raises(InputError, match="each class once"):
        single_labels(["a"], ROWS[:1], ["a", "A"])


def test_labels_joined_by_something_else_are_not_taken_for_a_class():
    assert "row 4: 'a;b' looks like several" in single_labels(["a", "b", "a;b"], ROWS[:3], None).problems[0]
    assert "looks like several" in single_labels(["['a']", "['a', 'b']"], ROWS[:2], None).problems[0]


@pytest.mark.parametrize(("third", "empty"), [("No Finding", [NAN, NAN]), ("|", [0, 0])])
def test_an_empty_cell_is_unknown_only_if_the_table_has_words_for_no_finding(third, empty):
    labels = joined_labels(["Mass | Edema", "mass", "", "NA", third], ROWS[:5], None)
    assert labels.classes == ["Edema", "Mass"]
    np.testing.assert_array_equal(labels.values[:4], [[1, 1], [0, 1], empty, [NAN, NAN]])


def test_label_columns():
    labels = column_labels({"a": ["1.0", "no", ""], "b": ["TRUE", "NaN", "-1"]}, ROWS[:3])
    np.testing.assert_array_equal(labels.values, [[1, 1], [0, NAN], [NAN, NAN]])
    assert [problem[:16] for problem in labels.problems] == ["row 4: b is '-1'"]
    assert "hold no 0" in column_labels({"a": ["1", ""], "b": ["", "1"]}, ROWS[:2]).problems[0]


def test_a_column_of_ids_is_refused_as_labels():
    names = list(map(str, range(1001)))
    with pytest.raises(InputError, match="1001 different labels"):
        joined_labels(names, names, None)
