"""The captured step against the ordinary loop: on a GPU for real, and anywhere with a recorder for a CUDA graph."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rfgabor.ops.dihedral import dihedral
from rfgabor.runs import graph
from rfgabor.runs.hardware import Hardware

CASES = [
    "optimizer=nadam regularizer=both augment=stain trainer.gradient_clip_val=0.1",
    "optimizer=sgd optimizer.nesterov=true optimizer.mask_lr=0.01 conv=gconv augment=mammogram augment.cutout=4",
    "optimizer=muon trainer.gradient_clip_val=0.1",
    "data.multilabel=true task=mil task.pooling=label_assignment optimizer.warmup_epochs=1",
    "data=synthetic_mil data.side=32 data.tiles=3 task.pooling=attention",
    "data=synthetic_segmentation backbone=densenet_small data.samples=10 data.side=48 "
    "task.crop=16 augment=flip_crop data.batch_size=2",
]


class Recorder(TorchDispatchMode):
    """Like a CUDA graph, it replays the operators that it saw on the same memory, with Python's numbers frozen."""

    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator not in (torch.ops.aten.nonzero.default, torch.ops.aten._local_scalar_dense.default), "a wait"
        self.calls.append((operator, args, kwargs or {}, out := operator(*args, **kwargs or {})))
        return out

    def warm(self, function):
        return function()

    def capture(self, function):
        with self:
            return function()

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for operator, args, kwargs, out in self.calls if self.replays > 1 else []:  # unlike CUDA's, our capture ran
            for old, new in zip(tree_leaves(out), tree_leaves(operator(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@pytest.fixture
def recorded(monkeypatch):
    """Make CPU runs take the captured path."""
    import importlib

    choose, made = Hardware.choose, []
    monkeypatch.setattr(Hardware, "choose", lambda own, steps: replace(choose(own, steps), graph=own.graph))
    monkeypatch.setattr(graph, "CudaGraph", lambda: made.append(Recorder()) or made[-1])
    monkeypatch.setattr(importlib.import_module("rfgabor.ops.rotaflip"), "_portable", dihedral)
    for name in ("nadam", "adam"):
        module = importlib.import_module(f"torch.optim.{name}")
        monkeypatch.setattr(module, "_get_capturable_supported_devices", lambda **_: ["cpu"])
    return made


def compare(train, path, same_weights, line, **tolerances):
    """The schedule, the draws, the last batch and a resume all have to agree for the weights to."""
    line = [*line, "optimizer.schedule=step", "optimizer.gamma=0.3"]
    ordinary = train(path / "ordinary", *line, "trainer.graph=false", "trainer.max_epochs=3")
    captured = train(path / "captured", *line, "trainer.max_epochs=2")
    train(None, *line, f"resume={captured.path}", "trainer.max_epochs=3")
    same_weights(ordinary.last, captured.last, **tolerances)
    return captured


@pytest.mark.parametrize("line", CASES)
def test_a_recorded_step_trains_as_the_ordinary_loop_does(train, tmp_path, same_weights, recorded, line):
    compare(train, tmp_path, same_weights, line.split(), atol=1e-4, rtol=1e-3)
    assert recorded[0].replays >= 3


@pytest.mark.gpu
@pytest.mark.parametrize("line", [*CASES, "conv=dgconv optimizer=sgd", "data.resident=false"])
def test_a_cuda_graph_trains_as_the_ordinary_loop_does(train, tmp_path, same_weights, line):
    captured = compare(train, tmp_path, same_weights, [*line.split(), "trainer.accelerator=cuda"], atol=5e-3, rtol=2e-2)
    assert "CUDA graph" in captured.record()["hardware"]


@pytest.mark.parametrize("change", ["trainer.accumulate_grad_batches=2", "trainer.precision=16", "trainer.devices=2"])
def test_what_a_graph_would_bypass_selects_the_ordinary_loop(configure, monkeypatch, change):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    default = Hardware.choose(configure().trainer, 100)
    assert default.graph and default.dtype == torch.bfloat16 and not default.compile
    assert not Hardware.choose(configure(change).trainer, 100).graph
