"""Whole sweeps, in real processes."""

import csv
import itertools
import json
import os
import signal
import time

import pytest

# A task that notes where and when it ran, and fails on request.
PROBE = """
import json, os, signal, time
from pathlib import Path
from rfgabor.tasks.classification import ClassificationTask

class Probe(ClassificationTask):
    def __init__(self, backbone, channels, classes, act=0, **options):
        super().__init__(backbone, channels, classes, **options)
        self.act = act

    def on_train_start(self):
        start = time.time()
        Path(f"{os.getpid()}.pid").touch()
        if Path("faults").exists():
            if self.act == "raise":
                raise RuntimeError("on purpose")
            if self.act == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(600 if self.act == "hang" else 0)
        time.sleep(0 if isinstance(self.act, str) else self.act)
        note = [os.environ["CUDA_VISIBLE_DEVICES"], start, time.time(), "SLURM_NTASKS" in os.environ]
        Path(f"{os.getpid()}.note").write_text(json.dumps(note))
"""


@pytest.fixture
def sweep(command, tiny, tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)
    line = "-m", *tiny, "trainer.max_epochs=1", "task._target_=probe.Probe", "hydra.sweep.dir=sweep"
    return lambda *overrides, env=None: command("train", *line, *overrides, env=env)


def alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_uneven_jobs_never_share_a_gpu(sweep, tmp_path):
    pretended = {"CUDA_VISIBLE_DEVICES": "41,42", "SLURM_NTASKS": "4"}
    code, output = sweep("+task.act=12,0,0.1,0.2", "trainer.accelerator=auto", env=pretended)()
    assert code == 0, output
    notes = sorted(json.loads(path.read_text()) for path in tmp_path.glob("*.note"))
    assert len(notes) == 4 and {note[0] for note in notes} == {"41", "42"} and not any(note[3] for note in notes)
    assert all(a[0] != b[0] or a[2] < b[1] for a, b in itertools.pairwise(notes))


def test_a_failure_costs_only_itself_and_the_same_command_does_the_rest(sweep, tmp_path):
    (tmp_path / "faults").touch()
    line = "+task.act=raise,kill,fine", "regularizer=none,rotaflip", "regularizer.rate=0"
    code, output = sweep(*line)()
    assert code != 0 and "2 of 3 runs did not finish" in output and "on purpose" in output and "SIGKILL" in output, (
        output
    )
    assert "failed +task.act=kill:" in output and "Error executing job" not in output, output
    assert sum("Traceback" in path.read_text() for path in tmp_path.glob("sweep/*/train.log")) == 1
    assert "on purpose" in (tmp_path / "sweep/report.html").read_text()
    (tmp_path / "faults").unlink()
    code, output = sweep(*line)()
    assert code == 0 and output.count("started ") == 2, output
    with (tmp_path / "sweep/results.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 3
    assert "started " not in sweep(*line)()[1]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_leaves_no_orphan(sweep, tmp_path, stop):
    (tmp_path / "faults").touch()
    run = sweep("+task.act=hang", "seed=0,1,2", "hydra.launcher.cpu_jobs=2")
    run.wait_for(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
    run.send_signal(stop)
    code, output = run()
    assert code != 0 and "Traceback" not in output and "leaked" not in output, output
    pids = [int(path.stem) for path in tmp_path.glob("*.pid")]
    for _ in range(200):
        time.sleep(0.05 * any(map(alive, pids)))
    assert not any(map(alive, pids))


def test_a_model_that_cannot_be_built_is_found_before_the_first_job(sweep, tmp_path):
    code, output = sweep("conv=gconv", "conv.stages=1,2,9")()
    assert code != 0 and "With conv.stages=9" in output and not (tmp_path / "sweep").exists(), output


def test_ddp_inside_a_sweep(sweep, tmp_path):
    code, output = sweep("trainer.devices=2")()
    assert code == 0 and len(list(tmp_path.glob("*.note"))) == 2, output
    assert len(list(tmp_path.glob("sweep/*/run.json"))) == 1


def test_through_submitit(sweep, tmp_path):
    (tmp_path / "faults").touch()
    code, output = sweep("hydra/launcher=submitit_local", "+task.act=raise,fine", env={"CUDA_VISIBLE_DEVICES": ""})()
    assert code != 0 and "1 of 2 runs did not finish" in output and "on purpose" in output, output
    assert len(list(tmp_path.glob("sweep/*/metrics.json"))) == 1
