import json

import numpy as np
import pandas as pd
import pytest
from torch import tensor
from torchmetrics.functional.classification import binary_auroc

from benchmarks.report_runs import regularized, write_run
from rfgabor.errors import InputError
from rfgabor.reports.answer import answer
from rfgabor.reports.folders import read_sweep
from rfgabor.reports.published import published
from rfgabor.reports.study import make_studies

ROTAFLIP, DROPOUT = regularized("rotaflip", 0.1), regularized("dropout", 0.1)


def seeds(folder, changes, skill=1.0, count=4, **options):
    return [write_run(folder, changes | {"seed": seed}, skill, **options) for seed in range(count)]


def studied(folder, metric=None):
    (study,) = make_studies(read_sweep(folder), metric)
    return study


def verdicts(study):
    return {each.label: study.verdict(each) for each in study.settings if each.baseline}


def test_the_pick_is_made_on_validation_and_quoted_on_test(tmp_path):
    seeds(tmp_path, {})
    seeds(tmp_path, ROTAFLIP, 1.0, val_skill=2.0)
    seeds(tmp_path, DROPOUT, 2.0, val_skill=0.5)
    study = studied(tmp_path)
    assert verdicts(study) == {"Rotaflip 10%": "within noise", "dropout 10%": "better"}
    assert answer(study).headline.startswith("Rotaflip 10% is best on validation, but")
    assert f"{100 * study.best.mean('test/auroc'):.2f}%" in answer(study).details[0]


@pytest.mark.parametrize("multilabel", [False, True])
def test_every_score_of_the_predictions_gets_a_verdict(tmp_path, multilabel):
    for changes, skill in (({}, 1), (ROTAFLIP, 3), (DROPOUT, -0.5)):
        seeds(tmp_path, changes, skill, 3, classes=["NA", "=1", "00/7"], multilabel=multilabel)
    for metric in ("accuracy", "test/auprc", "auroc/00/7"):
        assert verdicts(studied(tmp_path, metric)) == {"Rotaflip 10%": "better", "dropout 10%": "worse"}
    with pytest.raises(InputError, match="accuracy, auprc, auroc"):
        studied(tmp_path, "auc")


def test_one_run_gives_no_verdict(tmp_path):
    seeds(tmp_path, {}, 0, 1)
    seeds(tmp_path, ROTAFLIP, 5, 1)
    assert "no verdict" in answer(studied(tmp_path)).headline


def test_without_validation_nothing_is_picked(tmp_path):
    seeds(tmp_path, {}, segmentation=True)
    seeds(tmp_path, ROTAFLIP, 2, segmentation=True)
    study = studied(tmp_path)
    assert (study.best, study.metric, verdicts(study)) == (None, "dice", {"Rotaflip 10%": "better"})
    assert answer(study).headline.startswith("No setting is picked")


def test_a_lower_loss_is_better_but_has_no_interval(tmp_path):
    seeds(tmp_path, {}, count=2, metrics={"val/loss": 0.5, "test/loss": 0.5})
    seeds(tmp_path, ROTAFLIP, count=2, metrics={"val/loss": 0.3, "test/loss": 0.3})
    study = studied(tmp_path, "loss")
    assert verdicts(study) == {study.best.label: "no verdict: no scores by patient"}


def test_easy_folds_do_not_win_a_half_finished_sweep(tmp_path):
    for fold, score in enumerate([0.9, 0.9, 0.6, 0.6]):
        write_run(tmp_path, {"data.fold": fold}, metrics={"val/auroc": score})
    for fold in (0, 1):
        write_run(tmp_path, ROTAFLIP | {"data.fold": fold}, metrics={"val/auroc": 0.88})
    assert studied(tmp_path).best.label == "no regularizer"


@pytest.mark.parametrize("change", [{"data": "other"}, {"code": "other"}, {"grouped_by": "image"}])
def test_other_data_or_code_is_never_pooled_or_paired(tmp_path, change):
    seeds(tmp_path, {}, count=3)
    seeds(tmp_path, ROTAFLIP, count=2, record=change)
    studies = make_studies(read_sweep(tmp_path), None)
    assert [(len(study.runs), study.comparisons) for study in studies] == [(3, 0), (2, 0)]
    assert next(iter(change.values())) in studies[1].name


def test_folds_are_pooled_out_of_fold(tmp_path):
    for fold in range(3):
        write_run(tmp_path, {"data.fold": fold}, classes=["-", "+"])
    write_run(tmp_path, {"seed": 1}, classes=["-", "+"])  # this seed lacks two folds
    (setting,) = studied(tmp_path).settings
    rows = pd.read_csv(tmp_path / setting.pooled_name(0))
    assert (list(setting.pooled), len(rows), set(rows["split"])) == ([0], 600, {"test"})
    expected = binary_auroc(tensor(rows["p_+"].to_numpy()), tensor((rows["label"] == "'+").to_numpy()))
    assert setting.pooled[0]["auroc"] == pytest.approx(expected.item())


def test_folds_that_share_a_test_set_are_not_pooled(tmp_path):
    first, second = (write_run(tmp_path, {"data.fold": fold}) for fold in range(2))
    (second / "predictions.csv").write_bytes((first / "predictions.csv").read_bytes())
    assert studied(tmp_path).settings[0].pooled == {}


@pytest.mark.parametrize("kept", [0, 0.3, 0.9])
def test_cut_off_predictions_cost_only_the_interval(tmp_path, kept):
    seeds(tmp_path, {}, count=2)
    file = seeds(tmp_path, ROTAFLIP, count=2)[0] / "predictions.csv"
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    study = studied(tmp_path)
    assert verdicts(study) == {"Rotaflip 10%": "no verdict: no scores by patient"}
    assert file.parent.name in study.notes[0]


def test_an_undefined_score_is_left_out_and_said(tmp_path):
    seeds(tmp_path, {}, count=2)
    write_run(tmp_path, {"seed": 2}, metrics={"test/auroc": None})
    study = studied(tmp_path)
    assert np.isfinite(study.settings[0].mean("test/auroc"))
    assert "undefined in 1 run" in study.notes[0]


def test_groups_say_which_size_they_are_and_another_network_is_marked(tmp_path):
    for size in (48, 96):
        own = {"data.name": "pcam", "data.size": size, "backbone.name": "densenet121", "backbone.growth": 4}
        write_run(tmp_path, own, metrics={"valtest/accuracy_8view": 0.8}, record={"data": str(size)})
    studies = make_studies(read_sweep(tmp_path), None)
    assert sorted(study.name.split(", ")[1] for study in studies) == ["data.size 48", "data.size 96"]
    assert "a network of another size" in published(studies[0])[0].differences


def test_published_figures_are_marked_only_where_the_protocol_differs(tmp_path):
    pcam = {"data.name": "pcam", "backbone.name": "densenet121", "augment.name": "none"}
    write_run(tmp_path, pcam, metrics={"valtest/accuracy_8view": 0.8})
    full = write_run(
        tmp_path, pcam | regularized("rotaflip", 0.05), metrics={"valtest/accuracy_8view": 0.8, "epochs": 300}
    )
    record = json.loads((full / "run.json").read_text())
    record["counts"] = {"train": 262_144, "val": 32_768, "test": 32_768}
    (full / "run.json").write_text(json.dumps(record))
    assert [(round(each.value, 4), each.differences) for each in published(studied(tmp_path))] == [
        (0.8276, ["1,200 images, not 327,680", "20 epochs, not 300"]),
        (0.8610, []),
    ]
