import numpy as np
import pytest
import torch
from torchmetrics.functional import classification as reference

from rfgabor.metrics.classification import choose_thresholds, classification_scores, threshold_scores, view_scores


def binary(scores):
    return np.stack([1 - np.array(scores), scores], axis=1)


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("digits", [1, 6])  # with many ties, and with none
def test_single_label_scores_match_torchmetrics(count, digits):
    random = np.random.default_rng(count)
    labels = random.integers(count, size=300)
    probabilities = (0.8 * random.dirichlet(np.ones(count), 300) + 0.2 * np.eye(count)[labels]).round(digits)
    scores = classification_scores(labels, probabilities, list("abcde"[:count]))
    given = torch.tensor(probabilities), torch.tensor(labels), count
    auroc = reference.multiclass_auroc(*given, average=None).numpy()
    auprc = reference.multiclass_average_precision(*given, average=None).numpy()
    expected = {"accuracy": reference.multiclass_accuracy(*given, average="micro").item()}
    if count == 2:
        expected |= {"auroc": auroc[1], "auprc": auprc[1]}
    else:
        expected |= {"auroc": auroc.mean(), "auprc": auprc.mean()}
        expected |= {f"auroc/{name}": value for name, value in zip("abcde", auroc, strict=True)}
    assert scores == pytest.approx(expected, abs=1e-6)


def test_missing_labels_are_ignored_as_in_torchmetrics():
    random = np.random.default_rng(0)
    labels = random.choice([0, 1, np.nan], (200, 3))
    probabilities = random.random((200, 3)).round(2)
    scores = classification_scores(labels, probabilities, "abc")
    given = torch.tensor(probabilities), torch.tensor(np.nan_to_num(labels, nan=-1)).long(), 3
    assert scores["auroc"] == pytest.approx(reference.multilabel_auroc(*given, ignore_index=-1).item(), abs=1e-6)
    assert scores["auprc"] == pytest.approx(
        reference.multilabel_average_precision(*given, ignore_index=-1).item(), abs=1e-6
    )
    assert scores["accuracy"] == pytest.approx(reference.multilabel_accuracy(*given, ignore_index=-1).item(), abs=1e-6)


@pytest.mark.filterwarnings("error")
def test_a_label_with_one_class_is_undefined_and_left_out_of_the_mean():
    labels = np.array([[0, 0, 1, np.nan], [1, 0, 1, np.nan]])
    probabilities = np.array([[0.1] * 4, [0.9] * 4])
    scores = classification_scores(labels, probabilities, "abcd")
    assert scores["auroc"] == scores["auprc"] == 1
    assert np.isnan([scores["auroc/b"], scores["auroc/c"], scores["auroc/d"]]).all()
    thresholds = choose_thresholds(labels, probabilities)
    np.testing.assert_allclose(thresholds, [0.5, np.nan, np.nan, np.nan])
    assert threshold_scores(labels, probabilities, thresholds, "abcd")["specificity"] == 1


def test_a_diverged_model_has_no_auroc():
    assert np.isnan(classification_scores(np.array([0, 1]), np.full((2, 2), np.nan), "ab")["auroc"])


def test_views_follow_the_papers_example():
    views = np.stack([binary([0.1 if view < 2 else 0.6, 0.2]) for view in range(8)])
    scores = view_scores(np.array([1, 0]), views, "ab")
    assert scores == {"accuracy_8view": 0.875, "agreement": 0.875, "accuracy_tta": 0.5, "auroc_tta": 1}
    assert view_scores(np.array([[1.0], [0.0]]), views[..., 1:], "b") == scores


@pytest.mark.parametrize("seed", range(5))
def test_no_threshold_beats_youdens(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=40)
    probabilities = binary((0.7 * random.random(40) + 0.3 * labels).round(1))

    def youden(thresholds):
        return sum(threshold_scores(labels, probabilities, thresholds, "ab").values())

    best = max(youden([cut]) for cut in probabilities[:, 1])
    assert youden(choose_thresholds(labels, probabilities)) == pytest.approx(best)


def test_sensitivity_and_specificity_by_hand():
    scores = threshold_scores(np.array([1, 1, 0, 0, 0, 0]), binary([0.9, 0.2, 0.3, 0.1, 0.1, 0.1]), [0.3], "ab")
    assert scores == {"sensitivity": 0.5, "specificity": 0.75}
