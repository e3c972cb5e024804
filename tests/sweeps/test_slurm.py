"""The cluster's side is played by a script for squeue, and a launcher that leaves submitit's files."""

import os
import pickle
from types import SimpleNamespace

import pytest
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import OmegaConf
from submitit.core.utils import FailedJobError, UncompletedJobError

from rfgabor.errors import InputError
from rfgabor.sweeps import slurm

# Gives the next line of `answers` at each call.
SQUEUE = """#!/bin/sh
read -r line < answers
tail -n +2 answers > rest && mv rest answers
[ "$line" != down ] && echo "$line"
"""


@pytest.fixture
def answers(tmp_path, monkeypatch):
    for name in ("squeue", "sbatch"):
        (tmp_path / name).write_text(SQUEUE)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(slurm, "POLL", 0)
    return tmp_path / "answers"


def submit(folder, job, returned=None):
    (path := folder / ".submitit" / job).mkdir(parents=True)
    (path / f"{job}_submitted.pkl").touch()
    if returned:
        (path / f"{job}_0_result.pkl").write_bytes(pickle.dumps(("success", returned)))


def test_earlier_jobs_are_awaited_through_an_outage_and_those_of_others_are_not(answers, tmp_path):
    submit(tmp_path, "7_0")
    answers.write_text("7_0 8\ndown\n7_0 8\n8\nunasked\n")
    slurm.await_earlier(tmp_path)
    assert answers.read_text() == "unasked\n"


def test_a_killed_job_costs_only_itself(answers, tmp_path):
    def launch(commands, initial_job_idx):
        for number in range(len(commands)):
            submit(tmp_path, f"7_{number}", JobReturn(status=JobStatus.COMPLETED) if number != 2 else None)
        raise UncompletedJobError

    submit(tmp_path, "6")
    answers.write_text("7_10\n7_10\n\n")
    returns = slurm.launch(SimpleNamespace(launch=launch), [[]] * 11, tmp_path)
    assert [each.status == JobStatus.FAILED for each in returns] == [number == 2 for number in range(11)]
    assert not answers.read_text()
    with pytest.raises(RuntimeError, match=r"7_2 was cancelled or killed.*7_2_0_log\.out"):
        _ = returns[2].return_value


def test_a_refusal_is_a_short_error(tmp_path):
    def launch(commands, initial_job_idx):
        raise FailedJobError("invalid partition")

    with pytest.raises(InputError, match=r"refused the jobs \(invalid partition\)"):
        slurm.launch(SimpleNamespace(launch=launch), [[]], tmp_path)


def test_the_request_fits_every_job(answers, monkeypatch):
    request = OmegaConf.create({"nodes": 1, "tasks_per_node": 2, "gpus_per_node": 2})
    cpu, auto, single = (
        SimpleNamespace(num_nodes=1, devices=devices, accelerator=kind)
        for devices, kind in ((2, "cpu"), (2, "auto"), (1, "auto"))
    )
    slurm.prepare_request(request, [cpu, auto])
    assert request.gpus_per_node == 2
    slurm.prepare_request(request, [cpu])
    assert request.gpus_per_node is None
    with pytest.raises(InputError, match=r"one trainer\.devices"):
        slurm.prepare_request(request, [auto, single])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="needs sbatch"):
        slurm.prepare_request(request, [auto])
