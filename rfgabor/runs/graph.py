"""The whole training step (augmentation, both passes, clipping, update) as one CUDA graph, under Lightning."""

import gc
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor

from rfgabor.data.feed import Batch
from rfgabor.errors import InputError
from rfgabor.runs.optimizer import Optimization

WARM_STEPS = 3  # real ones: cuDNN tunes, Triton compiles and the optimizer makes its state, at no cost in data


class CudaGraph:
    """Warms a function up on a side stream, then records it there."""

    def __init__(self) -> None:
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def warm(self, function: Callable[[], Batch]) -> Batch:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            outputs = function()
        torch.cuda.current_stream().wait_stream(self.stream)
        return outputs

    def capture(self, function: Callable[[], Batch]) -> Batch:
        """Records without running. The result is where each replay leaves its outputs."""
        gc.collect()  # an earlier run's graph, if it were freed during the capture, would spoil it
        with torch.cuda.graph(self.graph, stream=self.stream):
            return function()

    def replay(self) -> None:
        self.graph.replay()


class GraphedStrategy(SingleDeviceStrategy):
    """Lightning's loop goes on counting steps and calling hooks, while its own backward and update stand down."""

    def __init__(
        self,
        device: torch.device,
        optimization: Optimization,
        autocast: Callable[[], AbstractContextManager[object]],
        clip: float | None,
    ) -> None:
        super().__init__(device)
        self.optimization, self.autocast, self.clip = optimization, autocast, clip
        self.steps = 0
        self.inputs: Batch = {}
        self.outputs: Batch = {}

    def training_step(self, batch: Batch, *_: Any) -> Batch:
        if not self.steps:
            self.graph, self.inputs = CudaGraph(), {key: value.clone() for key, value in batch.items()}
        for key, value in batch.items():  # every batch is full, so one shape serves
            self.inputs[key].copy_(value)
        self.steps += 1
        if self.steps <= WARM_STEPS:
            return self.graph.warm(self.update)
        if not self.outputs:
            try:
                self.outputs = self.graph.capture(self.update)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                raise InputError(
                    f"This model's step cannot be captured as a CUDA graph ({str(error).splitlines()[0]}). "
                    "Add trainer.graph=false."
                ) from error
        self.graph.replay()
        return self.outputs

    def update(self) -> Batch:
        optimizer = self.optimization.optimizer
        self.optimization.on_before_zero_grad()
        with self.autocast():
            outputs: Any = self.lightning_module.training_step(self.inputs)  # type: ignore[union-attr]
        outputs["loss"].backward()
        self.optimization.on_after_backward()
        if self.clip:
            torch.nn.utils.clip_grad_norm_([p for group in optimizer.param_groups for p in group["params"]], self.clip)
        optimizer.step()
        return {key: value.detach() for key, value in outputs.items()}

    def backward(self, closure_loss: Tensor, *_: Any, **__: Any) -> Tensor:
        return closure_loss

    def optimizer_step(self, optimizer: Any, closure: Callable[[], Any], *_: Any, **__: Any) -> Any:
        return closure()
