"""The best that stock parts give for PCam: torchvision's DenseNet-121 in a bare loop, with no data and no Rotaflip.

Channels-last, and bfloat16 where the hardware has it; on a GPU also `torch.compile` and one CUDA graph.
python -m benchmarks.recipe BATCH_SIZE prints its images a second.
"""

import sys
from collections.abc import Callable

import torch
import torch.nn.functional as F
import torchvision

from benchmarks.deform import CUDA, DEVICE, captured
from benchmarks.rows import seconds
from rfgabor.runs.hardware import has_bf16


def training_step(batch_size: int) -> Callable[[], None]:
    torch.backends.cudnn.benchmark = True
    net = torchvision.models.densenet121(num_classes=2).to(DEVICE, memory_format=torch.channels_last)
    x = torch.randn(batch_size, 3, 96, 96).to(DEVICE, memory_format=torch.channels_last)
    labels, model = torch.randint(2, (batch_size,), device=DEVICE), torch.compile(net) if CUDA else net
    optimizer = torch.optim.NAdam(net.parameters(), 1e-3, capturable=CUDA)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=has_bf16(DEVICE), cache_enabled=False):
            loss = F.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()

    return step


if __name__ == "__main__":
    batch_size = int(sys.argv[1])
    step = training_step(batch_size)  # a graph does not keep its inputs and weights alive; this does
    replay = captured(step)
    print(batch_size / seconds(replay, at_least=0.5))
