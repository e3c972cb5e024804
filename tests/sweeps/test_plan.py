import json
import subprocess
import sys
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest
from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser

from rfgabor.cli import CONF, resolved
from rfgabor.errors import InputError
from rfgabor.runs.identity import identify
from rfgabor.settings import Settings, parse
from rfgabor.sweeps import slots, sweep
from rfgabor.sweeps.plan import Composer, expand

RUNS = {
    "pcam_rates": 30,
    "endothelium_rates": 125,
    "inbreast_uv": 50,
    "inbreast_convs": 40,
    "inbreast_mil": 80,
    "chestxray14": 4,
    "cifar10_noise": 8,
    "demo": 15,
}


@pytest.mark.parametrize("name", sorted(path.stem for path in (CONF / "sweep").glob("*.yaml")))
def test_each_sweep_has_its_distinct_runs_and_quick_composing_is_hydras(name):
    with initialize_config_module("rfgabor.conf", version_base="1.3"):
        master = compose("train", [f"+sweep={name}"], return_hydra_config=True)
        composer = Composer(GlobalHydra.instance().config_loader(), master)
        jobs = [job for job, _ in expand(OverridesParser.create(), master.hydra.sweeper.grids, [f"+sweep={name}"])]
        configs = [resolved(composer(job)) for job in jobs]
        assert configs[-1] == resolved(compose("train", jobs[-1]))
    assert len({identify(parse(Settings, config), "").name for config in configs}) == RUNS[name]


def test_the_command_line_replaces_a_grids_axis_and_seeds_vary_slowest():
    jobs = [job for job, _ in expand(OverridesParser.create(), ["a=1,2 b=1", "a=3 b=2,3"], ["seed=5,4", "b=7"])]
    assert jobs == [[f"a={a}", "b=7", f"seed={seed}"] for seed in (5, 4) for a in (1, 2, 3)]


def test_further_seeds_follow_the_runs_of_their_own_code(configure, tmp_path, monkeypatch):
    def folder(seed, code):
        identity = replace(identify(settings := configure(f"seed={seed}"), "data"), code=code)
        found = sweep._folder({identity.name: SimpleNamespace(identity=identity, settings=settings)}, "multirun")
        (run := found / identity.name).mkdir(parents=True)
        (run / "run.json").write_text(json.dumps({"format": 1, **asdict(identity)}))
        (run / "last.ckpt").touch()
        return found

    monkeypatch.chdir(tmp_path)
    assert folder(0, "old") == folder(1, "old") != folder(0, "new") == folder(2, "new")


def test_an_endless_sweep_is_refused_at_once():
    with pytest.raises(InputError, match="more than 10,000"):
        expand(OverridesParser.create(), [], ["seed=range(1000000000)"])


def test_slots_spread_jobs_and_give_a_ddp_job_different_gpus():
    free = slots.Slots(["3", "5"], 2, None, 9)
    assert [free.take(1), free.take(2), free.take(2), free.take(1), free.take(1)] == [
        ["3"],
        ["5", "3"],
        None,
        ["5"],
        None,
    ]


@pytest.mark.parametrize(("cores", "jobs", "at_once", "threads"), [(2, 9, 2, 1), (2, 1, 2, 2), (32, 99, 8, 4)])
def test_cores_are_shared_out(monkeypatch, cores, jobs, at_once, threads):
    monkeypatch.setattr(slots, "cores", lambda: cores)
    free = slots.Slots([], 1, None, jobs)
    assert (free.room, free.threads) == (at_once, threads)


def test_the_fork_server_does_not_start_cuda(monkeypatch):
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    script = (
        "import torch; torch._C._cuda_init = None; import rfgabor.sweeps.worker; assert not torch.cuda.is_initialized()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
