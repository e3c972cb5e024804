"""The command line, in real processes."""

import gzip
import json
import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch

RANDOM = ["regularizer=both", "augment=dihedral", "optimizer=nadam", "trainer.max_epochs=12"]


def test_the_main_job_on_files_in_pcams_format(command, tmp_path):
    random = np.random.default_rng(0)
    for split in ("train", "valid", "test"):
        labels = (np.arange(16) % 2).astype(np.uint8).reshape(-1, 1, 1, 1)
        for key, array in ("x", random.integers(256, size=(16, 96, 96, 3), dtype=np.uint8)), ("y", labels):
            with h5py.File(path := tmp_path / f"camelyonpatch_level_2_split_{split}_{key}.h5", "w") as file:
                file[key] = array
            if split == "test":
                path.with_suffix(".h5.gz").write_bytes(gzip.compress(path.read_bytes()))
                path.unlink()
    line = "+experiment=pcam_rotaflip", "data.root=.", "backbone=densenet_small", "trainer.max_epochs=1"
    code, output = command("train", *line)()
    assert code == 0 and "test/agreement" in output and "regularizer=rotaflip 12" in output, output
    (folder,) = (tmp_path / "outputs").iterdir()
    names = "config.yaml splits.csv history.csv best.ckpt last.ckpt predictions.csv curves.png roc.png train.log"
    assert all((folder / name).stat().st_size for name in names.split())
    metrics = json.loads((folder / "metrics.json").read_text())
    wanted = "test/auroc test/auprc test/loss test/accuracy_tta val_last10/agreement valtest/accuracy_8view"
    assert all(metrics[key] >= 0 for key in wanted.split())
    assert len(list(folder.glob("wandb/offline-run-*"))) == 1
    assert "already finished" in command("train", *line)()[1]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_fails_and_then_ends_with_the_weights_of_an_unbroken_one(
    command, tiny, train, tmp_path, same_weights, stop
):
    run = command("train", *tiny, *RANDOM, "hydra.run.dir=run")
    run.wait_for((tmp_path / "run/history.csv").exists)
    run.send_signal(stop)
    code, output = run()
    assert code != 0 and "Traceback" not in output and not (tmp_path / "run/metrics.json").exists(), output
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as the command had; the order of sums depends on it
    try:
        resumed, unbroken = train(tmp_path / "run", *RANDOM), train(tmp_path / "unbroken", *RANDOM)
    finally:
        torch.set_num_threads(threads)
    same_weights(resumed.last, unbroken.last)
    same_weights(resumed.best, unbroken.best)
    assert (resumed.path / "predictions.csv").read_text() == (unbroken.path / "predictions.csv").read_text()


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("train trainer.max_epoch=3", "did you mean trainer.max_epochs"),
        ("train +trainer.epochs=3", "trainer.epochs=3: no such key"),
        ("train regularizer.rate=1.5", "regularizer.rate=1.5"),
        ("train regularizer=rotoflip", "rotaflip"),
        ("train experiment=pcam_rotaflip", "+experiment"),
        ("train seed=0,1", "-m"),
        ("train seed=[", "seed=["),
        ("train -m seed=0,1 regularizer.rate=0.1,7", "regularizer.rate=7"),
        ("train +experiment=pcam_rotaflip data.root=nowhere data.download=false", "camelyonpatch_level_2_split"),
        ("train data=folder data.root=nowhere", "nowhere"),
        ("train resume=nowhere", "not a run folder"),
        ("predict run=x", "input="),
        ("evaluate run=x conv=dgconv", "conv comes from the run"),
    ],
)
def test_a_mistake_is_one_paragraph_and_leaves_nothing(command, tmp_path, line, named):
    code, output = command(*line.split())()
    assert code != 0 and named in output and output.startswith("Error: ") and "\n\n" not in output, output
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("name", ["train", "evaluate", "predict", "export", "check"])
def test_help_does_not_load_torch(command, name):
    code, output = command(name, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})()
    assert code == 0 and f"python -m rfgabor.{name}" in output and " torch\n" not in output


def test_the_layers_load_without_the_framework():
    script = "import sys, rfgabor.nn; assert not {'pytorch_lightning', 'hydra', 'wandb'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_resume_extends_a_run_from_its_folder_alone(command, train, tmp_path):
    folder = train(tmp_path / "run", "regularizer=rotaflip")
    code, output = command("train", "resume=run", "trainer.max_epochs=3", "data=synthetic", "augment=dihedral")()
    assert code == 0 and "resuming after epoch 2" in output and "augment.name was none, now dihedral" in output, output
    assert "data." not in output.partition("Changed")[2].splitlines()[0] and not (folder.path / "wandb").exists()
    record = folder.record()
    assert record["settings"]["regularizer.rotaflip"] == 0.1 and record["changes"][0]["after_epoch"] == 2
    assert json.loads(folder.metrics.read_text())["epochs"] == 3


RANKS = """
import os, torch
from rfgabor.tasks.classification import ClassificationTask

class Telling(ClassificationTask):
    def on_train_end(self):
        torch.save({"state_dict": self.state_dict()}, f"rank{self.global_rank}.pt")
"""


def test_ddp_ranks_agree_and_scores_do_not_depend_on_their_number(command, tiny, tmp_path, same_weights):
    (tmp_path / "ranks.py").write_text(RANKS)
    line = *tiny, "data.samples=85", "trainer.devices=2", "regularizer=rotaflip", "task._target_=ranks.Telling"
    code, output = command("train", *line, "trainer.accumulate_grad_batches=2")()
    assert code == 0, output
    same_weights(tmp_path / "rank0.pt", tmp_path / "rank1.pt")
    (folder,) = (tmp_path / "outputs").iterdir()
    assert json.loads((folder / "run.json").read_text())["counts"]["test"] == 17  # three batches, the last of one
    code, output = command("evaluate", f"run={folder}", "output=alone", "trust=true")()
    assert code == 0, output
    two, one = (json.loads((each / "metrics.json").read_text()) for each in (folder, tmp_path / "alone"))
    assert all(one[key] == two[key] for key in ("test/auroc", "test/loss", "test/accuracy", "test/sensitivity"))


OWN = """
import numpy as np
from pathlib import Path
from torch import nn
from rfgabor.data.manifest import Manifest

def net(in_channels, conv, regularizer, width):
    model = nn.Sequential(conv(in_channels, width, 3, padding=1), nn.ReLU(), (regularizer or nn.Identity)())
    model.out_channels = width
    return model

def scans(root):
    files = sorted(Path(root).glob("*.png"))
    return Manifest([f.stem for f in files], files, ["no", "yes"], np.arange(len(files)) % 2)
"""


def test_a_users_own_backbone_and_dataset_in_a_sweep(command, tmp_path):
    from PIL import Image

    for number in range(20):
        Image.fromarray(np.random.default_rng(number).integers(256, size=(8, 8), dtype=np.uint8)).save(
            tmp_path / f"{number}.png"
        )
    (tmp_path / "mine.py").write_text(OWN)
    for group, text in {"backbone": "_target_: mine.net\nwidth: 4", "data": "_target_: mine.scans\nroot: ."}.items():
        (tmp_path / "my conf" / group).mkdir(parents=True)
        (tmp_path / "my conf" / group / "mine.yaml").write_text(f"name: mine\n{text}\n")
    line = "backbone=mine", "data=mine", "conv=gconv", "regularizer=rotaflip", "trainer.max_epochs=1", "logger=none"
    code, output = command("train", "-m", "--config-dir", "my conf", *line, "hydra.sweep.dir='my sweep'")()
    assert code == 0 and (tmp_path / "my sweep/report.html").exists(), output
