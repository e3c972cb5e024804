"""The peer: a usual Lightning script, with a DataLoader, per-image augmentation and float32.

python -m benchmarks.usual pcam|unet|denseunet|inbreast ROOT prints its last epoch's images a second.
"""

import os
import sys
import time
from pathlib import Path

import h5py
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
import torchvision
from PIL import Image
from torch import nn
from torchvision import tv_tensors
from torchvision.transforms import v2

TO_FLOAT = v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)
FLIPS = [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()]


class PCam(torch.utils.data.Dataset):
    def __init__(self, root):
        self.path, self.file = root / "camelyonpatch_level_2_split_train_x.h5", None
        with h5py.File(root / "camelyonpatch_level_2_split_train_y.h5") as file:
            self.labels = file["y"][:].ravel().tolist()
        self.transform = v2.Compose([v2.ToImage(), *FLIPS, TO_FLOAT])

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, number):
        self.file = self.file or h5py.File(self.path)
        return self.transform(self.file["x"][number]), self.labels[number]


class Crops(torch.utils.data.Dataset):
    def __init__(self, root):
        self.files = sorted((root / "train/images").iterdir()) * 2
        self.transform = v2.Compose([v2.ToImage(), v2.RandomCrop(240), *FLIPS, TO_FLOAT])

    def __len__(self):
        return len(self.files)

    def __getitem__(self, number):
        file = self.files[number]
        image, mask = self.transform(
            Image.open(file), tv_tensors.Mask(Image.open(file.parents[1] / "masks" / file.name))
        )
        return image.as_subclass(torch.Tensor), (mask[0] > 0).long()


class UNet(nn.Module):
    def __init__(self, widths=(32, 64, 96, 128)):
        super().__init__()

        def block(reads, width):
            convs = [nn.Conv2d(each, width, 4, padding="same", bias=False) for each in (reads, width)]
            return nn.Sequential(*(layer for conv in convs for layer in (conv, nn.BatchNorm2d(width), nn.ReLU(True))))

        self.down = nn.ModuleList(map(block, (1, *widths), widths))
        self.lift = nn.ModuleList(nn.ConvTranspose2d(widths[n + 1], widths[n], 4, 2, 1) for n in (2, 1, 0))
        self.up = nn.ModuleList(block(2 * widths[n], widths[n]) for n in (2, 1, 0))
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x):
        skips = []
        for number, block in enumerate(self.down):
            skips.append(x := block(F.max_pool2d(x, 2) if number else x))
        for lift, block, skip in zip(self.lift, self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([lift(x), skip], 1))
        return self.head(x)


def dense_unet():
    from rfgabor.backbones.densenet import DenseBlock
    from rfgabor.backbones.denseunet import DenseUnet

    net = DenseUnet()
    for block in (*net.down, *net.up):
        block.__class__ = DenseBlock  # a layer at a time, each after a concatenation
    return nn.Sequential(net, nn.Conv2d(net.out_channels, 2, 1))


def mammograms(root):
    """Already cropped and shrunk, which spares this script the DICOM decoding that it would do each epoch."""
    moves = v2.RandomHorizontalFlip(), v2.RandomAffine(90, (0.1, 0.1)), v2.RandomErasing(1, (0.05, 0.05), (1, 1))
    return torchvision.datasets.ImageFolder(
        root / "train", v2.Compose([v2.Grayscale(), v2.ToImage(), *moves, TO_FLOAT])
    )


def dgfn():
    from benchmarks.deform import PeerDGConv2d
    from rfgabor.backbones.resnet import ResNet18
    from rfgabor.nn.plan import ConvPlan

    backbone = ResNet18(1, ConvPlan(PeerDGConv2d, None, "stages", 4), widths=(16, 32, 64, 128), stem="imagenet")
    return nn.Sequential(backbone, nn.Conv2d(512, 2, 1), nn.AdaptiveMaxPool2d(1), nn.Flatten())


class Module(pl.LightningModule):
    def __init__(self, net, optimizer):
        super().__init__()
        self.net, self.optimizer = net, optimizer

    def training_step(self, batch, _):
        return F.cross_entropy(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return self.optimizer(self.parameters(), 1e-3)

    def clock(self):
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def on_train_epoch_start(self):
        self.start = self.clock()

    def on_train_epoch_end(self):
        self.seconds = self.clock() - self.start


JOBS = {
    "pcam": (PCam, lambda: torchvision.models.densenet121(num_classes=2), torch.optim.NAdam, 128),
    "unet": (Crops, UNet, torch.optim.NAdam, 4),
    "denseunet": (Crops, dense_unet, torch.optim.NAdam, 4),
    "inbreast": (mammograms, dgfn, torch.optim.Adam, 16),
}

if __name__ == "__main__":
    dataset, net, optimizer, batch_size = JOBS[sys.argv[1]]
    data, module, gpu = dataset(Path(sys.argv[2])), Module(net(), optimizer), torch.cuda.is_available()
    workers = min(os.cpu_count() or 1, 12) if gpu else 1
    loader = torch.utils.data.DataLoader(
        data, batch_size, True, num_workers=workers, pin_memory=gpu, persistent_workers=True
    )
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    pl.Trainer(max_epochs=2, devices=1, benchmark=True, **options).fit(module, loader)
    print(len(data) / module.seconds)
