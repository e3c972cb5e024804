"""Whole commands on a device that is not the CPU: a GPU if there is one, and anywhere a pretended one.

The pretended device computes on the CPU. Like a GPU, it refuses to mix with CPU tensors or to pass for a NumPy array.
"""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import rfgabor
from rfgabor.data.feed import Feed
from rfgabor.data.prepare import prepare
from rfgabor.runs import evaluation, prediction
from rfgabor.runs.calibrate import calibrate
from rfgabor.runs.model import new_task
from rfgabor.runs.scoring import Scorer
from rfgabor.settings import PredictSettings

aten, AWAY = torch.ops.aten, torch.device("meta")
CASES = [
    "regularizer=both augment=stain task.eight_views=true task.variants=[noise] conv=dgconv",
    "data.multilabel=true task=mil task.pooling=label_assignment augment=mammogram augment.cutout=4 conv=gconv",
    "data=synthetic_mil data.side=32 data.tiles=3 task.pooling=attention",
    "data=synthetic_segmentation backbone=densenet_small data.samples=10 data.side=48 task.crop=16 augment=flip_crop",
]


class Away(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, real):
        options = {"storage_offset": real.storage_offset(), "dtype": real.dtype, "device": AWAY}
        self = torch.Tensor._make_wrapper_subclass(cls, real.shape, real.stride(), **options)
        self.real_values = real
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        raise AssertionError("used after its device has gone")


class Operators(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        away = any(isinstance(each, Away) for each in tensors)
        if operator in (aten.index.Tensor, aten.index_put_.default):  # CPU indices are welcome on a GPU
            assert isinstance(args[0], Away) or not away, "a CPU tensor is indexed from the device"
        elif away and operator is not aten.copy_.default:
            assert all(isinstance(each, Away) or not each.ndim for each in tensors), f"{operator} mixes devices"
        away = kwargs["device"] == AWAY if kwargs.get("device") else away
        here = {"device": "cpu"} if kwargs.get("device") else {}
        inner, options = tree_map_only(Away, lambda each: each.real_values, (args, kwargs | here))
        out = operator(*inner, **options)
        if operator._schema.is_mutable and isinstance(out, torch.Tensor):
            return kwargs.get("out", args[0])
        return tree_map_only(torch.Tensor, Away, out) if away else out


class Functions(TorchFunctionMode):
    """Those that do not pass through an operator."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.tolist:
            return function(args[0].cpu())
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == AWAY:
            return function(*args, **kwargs | {"device": None}).to(AWAY)
        return function(*args, **kwargs)


@pytest.fixture(params=["pretended", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """Calling it gives the device, and from then on the commands use it."""
    with ExitStack() as stack:

        def go():
            if request.param == "cuda":
                return torch.device("cuda", 0)
            autocast = torch.autocast
            monkeypatch.setattr(torch, "autocast", lambda _, **options: autocast("cpu", **options))
            monkeypatch.setattr(prediction, "device_kind", lambda _: "meta")
            monkeypatch.setitem(prediction.BATCH_PIXELS, "meta", 2**12)
            monkeypatch.setattr(evaluation, "_start", lambda _: SimpleNamespace(device=AWAY, is_global_zero=True))
            monkeypatch.setattr(Feed, "_send", lambda _, batch: {key: value.to(AWAY) for key, value in batch.items()})
            stack.enter_context(Operators()), stack.enter_context(Functions())
            return AWAY

        yield go


@pytest.mark.parametrize("line", CASES)
def test_a_run_is_scored_and_predicts_there_as_on_the_cpu(train, configure, tmp_path, device, line):
    run = train(tmp_path / "run", *line.split(), "trainer.max_epochs=1")
    (images := tmp_path / "images").mkdir()
    for name in "ab":
        Image.fromarray(torch.randint(256, (40, 40), dtype=torch.uint8).numpy()).save(images / f"{name}.png")
    want, there = rfgabor.load(run.path).predict(images / "a.png"), device()

    model = rfgabor.load(run.path, there)
    assert model.task.mean.device == there == model(model.read(images / "a.png")).device
    np.testing.assert_allclose(model.predict(images / "a.png"), want, atol=1e-4)

    options = {"eight_views": True, "pictures": True, "batch_size": None, "accelerator": "auto", "trust": False}
    prediction.predict(PredictSettings(run=str(run.path), input=str(images), output=str(tmp_path / "out"), **options))
    assert (tmp_path / "out/predictions.csv").exists()

    evaluation.evaluate(run.path, configure(), [], tmp_path / "scores")
    again, first = (json.loads(path.read_text()) for path in (tmp_path / "scores/metrics.json", run.metrics))
    assert again["test/loss"] == pytest.approx(first["test/loss"], abs=1e-4)


@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize("line", CASES)
def test_a_step_runs_there(configure, tiny, device, line, resident):
    settings = configure(*tiny, *line.split())
    task, _ = new_task(settings, dataset := prepare(settings.data))
    task.to(there := device()).use_channels_last()
    assert all(buffer.is_contiguous() for buffer in task.buffers())  # or NCCL refuses to send it
    batches = task.batches(Feed(dataset, there, resident))
    calibrate(task, batches.training(0, 0, 4), 1)
    task.training_step(next(iter(batches.training(0, 0, 4))))["loss"].backward()
    assert all(parameter.grad.device == there and parameter.grad.isfinite().all() for parameter in task.parameters())
    scores = task.scores(Scorer(task, batches, 4).outputs(rows := dataset.rows("val")), dataset, rows)
    assert np.isfinite(scores["loss"])
