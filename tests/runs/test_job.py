import csv
import json
import shutil

import numpy as np
import pytest
import torch

from rfgabor.data.prepare import prepare
from rfgabor.errors import InputError
from rfgabor.runs import checkpoint, identity
from rfgabor.runs.epochs import Epochs
from rfgabor.runs.folder import locked
from rfgabor.runs.model import new_task


@pytest.fixture(scope="module")
def finished(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("finished"))


@pytest.fixture
def copy(finished, tmp_path):
    return type(finished)(shutil.copytree(finished.path, tmp_path / "run"))


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def metrics(folder):
    return json.loads(folder.metrics.read_text())


def test_a_folder_with_another_run_or_other_files_is_refused_untouched(train, copy, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="seed was 0, now 1"):
        train(copy.path, "seed=1")
    with pytest.raises(InputError, match="holds other files"):
        train(tmp_path / "mine")
    train(
        copy.path, "regularizer=rotaflip", "regularizer.rate=0", "conv.scales=2", "logger.project=other"
    )  # the same run
    assert contents(tmp_path) == before


def test_changed_code_gets_a_new_folder_beside_the_old(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = train(None, "trainer.max_epochs=1")
    monkeypatch.setattr(identity, "own_source", lambda: "edited")
    second = train(None, "trainer.max_epochs=1")
    assert first.finished and second.finished and second.path.name.startswith(f"{first.path.name}-")
    with pytest.raises(InputError, match="the code has changed"):
        train(first.path, "trainer.max_epochs=1")


def test_two_processes_cannot_take_one_folder(train, tmp_path):
    with locked(tmp_path), pytest.raises(InputError, match="Another process"):
        train(tmp_path)


def test_a_loss_gone_nan_stops_with_a_remedy_and_the_folder_can_be_used_again(train, tmp_path):
    with pytest.raises(InputError, match=r"NaN or infinite in epoch 1\. Lower optimizer\.lr"):
        train(tmp_path, "optimizer=sgd", "optimizer.lr=1e30")
    assert "NaN" in (tmp_path / "error.txt").read_text() and "Traceback" in (tmp_path / "train.log").read_text()
    assert train(tmp_path).finished and not (tmp_path / "error.txt").exists()


@pytest.mark.parametrize("damage", [lambda data: data[:999], lambda data: data.replace(b"\0" * 8, b"\1" * 8)])
def test_a_damaged_checkpoint_is_named(train, copy, damage):
    copy.metrics.unlink()
    copy.last.write_bytes(damage(copy.last.read_bytes()))
    with pytest.raises(InputError, match=r"last\.ckpt is damaged"):
        train(copy.path)


def test_a_newer_format_is_refused(copy):
    torch.save({"format": checkpoint.FORMAT + 1}, copy.best)
    with pytest.raises(InputError, match="newer rfgabor"):
        checkpoint.load(copy.best)


def test_a_kill_after_the_last_epoch_only_scores_again(train, finished, copy):
    for path in (copy.metrics, copy.history):
        path.unlink()
    assert metrics(train(copy.path)) == metrics(finished) and copy.history.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("data.fold=1", "would now be scored"),
        ("backbone.growth=6", "another architecture"),
        ("trainer.max_epochs=1", "2 epochs"),
        ("data.size=24", "trained with data.size"),
    ],
)
def test_a_deliberate_resume_that_would_go_wrong_loses_nothing(train, copy, change, message):
    before = contents(copy.path)
    with pytest.raises(InputError, match=message):
        train(None, f"resume={copy.path}", change)
    assert contents(copy.path) == before


@pytest.mark.parametrize("optimizer", ["nadam", "adamw", "sgd"])
def test_the_fast_path_computes_what_the_plain_one_does_and_resumes_on_it(
    train, tmp_path, same_weights, optimizer, monkeypatch
):
    # Rounding can put an activation on the other side of ReLU's kink, which moves every gradient by a percent.
    monkeypatch.setattr(torch.nn.ReLU, "forward", lambda _, x: torch.nn.functional.softplus(x))
    monkeypatch.setattr(torch.Tensor, "relu", lambda x: torch.nn.functional.softplus(x))
    line = f"optimizer={optimizer}", "optimizer.schedule=step", "regularizer=rotaflip", "trainer.gradient_clip_val=0.5"
    plain = train(tmp_path / "plain", *line, "trainer=plain", "trainer.max_epochs=3")
    mixed = train(tmp_path / "mixed", *line, "trainer.max_epochs=1")
    train(None, *line, f"resume={mixed.path}", "trainer=plain", "trainer.max_epochs=2")
    train(None, *line, f"resume={mixed.path}", "trainer.max_epochs=3")
    same_weights(plain.last, mixed.last, atol=2e-4, rtol=1e-3)


def test_an_interrupted_change_of_optimizer_still_starts_it_fresh(train, copy, monkeypatch):
    line = f"resume={copy.path}", "optimizer=nadam", "trainer.max_epochs=3"
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("rfgabor.runs.training.fit", lambda *_: 1 / 0)
        train(None, *line)
    assert "mu_product" in checkpoint.load(train(None, *line).last)["optimizer"]["head.weight"]


def test_the_weight_average_is_what_is_scored_and_it_resumes(train, tmp_path, same_weights):
    line = "trainer.average=1", "optimizer.schedule=constant"
    whole, parts = train(tmp_path / "whole", *line), train(tmp_path / "parts", *line, "trainer.max_epochs=1")
    same_weights(whole.last, train(None, *line, f"resume={parts.path}").last)
    last = checkpoint.load(whole.last)
    assert not torch.equal(last["state_dict"]["head.weight"], last["unaveraged"]["head.weight"])


def test_bf16_trains_while_the_head_and_final_scores_stay_float32(train, tmp_path):
    with (train(tmp_path, "trainer.precision=bf16", "trainer.max_epochs=1").path / "predictions.csv").open() as file:
        shares = torch.tensor([float(value) for row in csv.DictReader(file) for value in list(row.values())[-1:]])
    assert len(shares.unique()) == len(shares) and not torch.equal(shares, shares.bfloat16().float())


def test_runs_that_differ_in_regularizer_meet_the_same_batches_from_the_same_start(train, tmp_path, monkeypatch):
    seen, start = [], Epochs.on_train_batch_start

    def spy(self, trainer, task, batch, step):
        seen.append((batch, task.head.weight.detach().clone()))
        start(self, trainer, task, batch, step)

    monkeypatch.setattr(Epochs, "on_train_batch_start", spy)
    for regularizer in ("none", "both"):
        train(tmp_path / regularizer, f"regularizer={regularizer}", "augment=dihedral")
    first, second = seen[: len(seen) // 2], seen[len(seen) // 2 :]
    assert torch.equal(first[0][1], second[0][1]) and not torch.equal(first[-1][1], second[-1][1])
    torch.testing.assert_close([batch for batch, _ in first], [batch for batch, _ in second], rtol=0, atol=0)


def test_reading_from_disk_trains_the_same_as_resident_data(train, finished, tmp_path, same_weights):
    same_weights(finished.last, train(tmp_path, "data.resident=false").last)


def test_without_validation_the_last_epoch_counts_and_no_threshold_is_chosen(train, tmp_path):
    found = metrics(train(tmp_path, "data.validation=false"))
    assert found["best_epoch"] == 2 and not [key for key in found if key.startswith("val") or "sensitivity" in key]


def test_patience_stops_early(train, tmp_path):
    found = metrics(train(tmp_path, "trainer.max_epochs=50", "trainer.patience=2"))
    assert found["epochs"] == found["best_epoch"] + 2 < 50


@pytest.mark.parametrize("shape", ["data.classes=3", "data.multilabel=true"])
def test_other_label_shapes_with_views_and_variants(train, tmp_path, shape):
    found = metrics(train(tmp_path, "data.classes=3", shape, "task.eight_views=true", "task.variants=[noise,deform]"))
    assert sum(key.startswith("test/auroc/") for key in found) == 3
    assert found["test_noise/loss"] != found["test/loss"] != found["test_deform/loss"] and found["test/agreement"] > 0


def test_normalization_comes_from_the_training_part_alone(configure, tiny):
    settings = configure(*tiny)
    dataset = prepare(settings.data)
    expected = dataset.pixels.take(dataset.rows("train")).mean((0, 1, 2)) / 255
    np.testing.assert_allclose(new_task(settings, dataset)[0].mean.flatten(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("task=segmentation backbone=densenet_small", "needs masks"),
        ("trainer.monitor=test/auroc", "choose one of val/"),
        ("backbone.growth=wide", "backbone.growth=wide"),
        ("+backbone.grow=3", "did you mean growth"),
        ("backbone.depths=[1,1,1,1,1,1]", "cannot take images"),
        ("conv=gconv conv.stages=[3]", "stages are 1 to 2"),
        ("data.multilabel=true data.balanced=true", "data.balanced"),
        ("trainer.accelerator=cuda data.batch_size=64 trainer.devices=64", "visible"),
    ],
)
def test_what_could_not_train_is_refused_before_anything_is_written(train, tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, *line.split())
    assert [path.name for path in tmp_path.iterdir()] in ([], [".lock"])


def test_wandb_gets_one_offline_run_with_flat_keys_and_learns_of_a_crash(train, tmp_path, monkeypatch):
    import wandb

    calls, finish = [], wandb.Run.finish

    def spy(run, exit_code=None):
        calls.append((dict(run.config), run.settings.mode, exit_code))
        finish(run, exit_code=exit_code)

    monkeypatch.setattr(wandb.Run, "finish", spy)
    with pytest.raises(InputError):
        train(tmp_path, "logger=wandb", "optimizer=sgd", "optimizer.lr=1e30")
    train(tmp_path, "logger=wandb", "regularizer=rotaflip", "conv=gconv")
    assert [call[1:] for call in calls] == [("offline", 1), ("offline", 0)]
    assert calls[1][0].items() >= {"regularizer": "rotaflip", "rate": 0.1, "conv": "gconv", "U": 4, "seed": 0}.items()
    assert len(list(tmp_path.glob("wandb/offline-run-*"))) == 1
    assert {path.name.split("_")[0] for path in tmp_path.glob("wandb/offline-run-*/**/*.png")} == {
        "curves",
        "roc",
        "calibration",
    }


@pytest.mark.parametrize(
    ("line", "score", "least"),
    [
        ("data=synthetic_mil data.samples=160 trainer.max_epochs=6 data.batch_size=8 "
         "optimizer.lr=5e-3", "test/auroc", 0.8),
        ("data=synthetic_segmentation data.samples=10 backbone.widths=[8,8] task.crop=48 data.batch_size=2 "
         "optimizer.lr=1e-2 trainer.max_epochs=8", "test/dice", 0.7),
    ],
)  # fmt: skip
def test_it_learns(train, tmp_path, line, score, least):
    folder = train(tmp_path, base=[*line.split(), "logger=none", "trainer.precision=32"])
    assert metrics(folder)[score] > least
    assert (tmp_path / "heatmaps.png").exists() or (tmp_path / "overlays.png").exists()
