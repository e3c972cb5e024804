"""The papers' own figures, matched to the settings that repeat them.

Rotaflip: Vigueras-Guillén et al., arXiv 2108.02704. DGFN: Gong et al., arXiv 2012.04109, whose text gives only a few
of its tables' cells.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from rfgabor.reports.settings import Setting
from rfgabor.reports.study import Study

_PCAM_RATES = (0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
# By regularizer, and whether the images were augmented.
_PCAM_ACCURACY = {
    ("rotaflip", False): (82.76, 86.10, 85.97, 85.00, 84.94, 82.64, 82.03, 80.87),
    ("dropout", False): (82.76, 83.14, 82.85, 84.75, 82.09, 81.93, 84.33, 81.02),
    ("rotaflip", True): (84.43, 84.14, 85.42, 85.31, 85.10, 82.48, 82.03, 82.58),
    ("dropout", True): (84.43, 82.98, 83.86, 79.90, 83.50, 80.90, 80.30, 80.76),
}
# Without and with augmentation.
_PCAM_AGREEMENT = {("none", 0): (93.78, 97.81), ("dropout", 0.1): (94.27, 97.85), ("rotaflip", 0.1): (93.81, 98.04)}
_UNET_RATES = (0, 0.025, 0.05, 0.075, 0.1, 0.125, 0.15, 0.175, 0.2)
_UNET_ACCURACY = {
    "rotaflip": (96.39, 96.79, 96.94, 96.82, 96.82, 96.80, 96.69, 96.60, 95.47),
    "dropout": (96.39, 96.76, 96.89, 96.87, 96.93, 96.97, 97.05, 97.01, 96.97),
    "both": (96.39, 96.81, 96.89, 96.93, 96.90, 96.80, 96.91, 96.74, 96.48),
}
_DENSEUNET_ACCURACY = {("none", 0): 96.72, ("rotaflip", 0.025): 96.74}
_INBREAST_AUROC = {(4, 1): 79.28, (4, 5): 82.53}  # by U and V
_DEFORM_AUROC = {(8, 16, 32, 64): (81.29, 75.89), (16, 32, 64, 128): (83.30, 78.26)}  # DGFN, and a CNN of its size

NOTES = {
    "pcam": "The G-CNN of PatchCamelyon's authors has a test accuracy of 89.8% and an AUROC of 96.3%.",
    "cifar10": "The DGFN paper reports 2 points of accuracy over a DConv network of similar size on CIFAR-10-Noise.",
}


@dataclass(frozen=True)
class Published:
    setting: Setting
    key: str
    value: float  # a share, as in metrics.json
    source: str
    differences: list[str]  # how our runs differ from the paper's


def published(study: Study) -> list[Published]:
    found = [
        Published(owner, key, value / 100, source, _differences(owner))
        for setting in study.settings
        for owner, key, value, source in _matches(setting)
        if value is not None and owner.scores(key)
    ]
    return sorted(found, key=lambda each: each.source)


def _matches(setting: Setting) -> Iterator[tuple[Setting, str, float | None, str]]:
    axes, values = setting.axes, setting.values
    data, rate = values.get("data.name"), round(axes.rate or 0, 6)
    row = "rotaflip" if axes.regularizer == "none" else axes.regularizer
    if data == "pcam" and axes.conv == "conv":
        augmented = values.get("augment.name", "none") != "none"
        accuracy = dict(zip(_PCAM_RATES, _PCAM_ACCURACY.get((row, augmented), ()), strict=False))
        yield setting, "valtest/accuracy_8view", accuracy.get(rate), "Rotaflip, Table 1"
        agreement = _PCAM_AGREEMENT.get((axes.regularizer, rate), (None, None))[augmented]
        yield setting, "val_last10/agreement", agreement, "Rotaflip, text"
    elif data == "endothelium" and axes.conv == "conv":
        if values.get("backbone.name") == "denseunet":
            yield setting, "test/accuracy", _DENSEUNET_ACCURACY.get((axes.regularizer, rate)), "Rotaflip, text"
        elif row != "both" or values.get("regularizer.dropout") == values.get("regularizer.rotaflip"):
            accuracy = dict(zip(_UNET_RATES, _UNET_ACCURACY.get(row, ()), strict=False))
            yield setting, "test/accuracy", accuracy.get(rate), "Rotaflip, Table 2"
    elif axes.conv == "dgconv" and axes.regularizer == "none":
        if data == "inbreast":
            yield setting, "test/auroc", _INBREAST_AUROC.get((axes.U or 0, axes.V or 0)), "DGFN, Table 1"
            ours, cnn = _DEFORM_AUROC.get(tuple(values.get("backbone.widths") or ()), (None, None))
            if (axes.U, axes.V) == (4, 4) and values.get("conv.width") == "stages":
                yield setting, "test_deform/auroc", ours, "DGFN, Table 2"
                other = setting.baseline
                if other and other.axes.conv == "conv" and 2 / 3 < other.parameters / setting.parameters < 1.5:
                    yield other, "test_deform/auroc", cnn, "DGFN, Table 2"
        elif data == "chestxray14" and not values.get("backbone.pretrained"):
            yield setting, "test/auroc", 78.39, "DGFN, Table 4"


@dataclass(frozen=True)
class _Protocol:
    images: int | None  # None: the paper's images are not public
    epochs: int | None
    backbones: tuple[str, ...]
    augments: tuple[str, ...]


_PROTOCOLS = {
    "pcam": _Protocol(327_680, 300, ("densenet121",), ("none", "dihedral")),
    "endothelium": _Protocol(None, 300, ("unet", "denseunet"), ("dihedral",)),
    "inbreast": _Protocol(410, 1000, ("resnet18", "alexnet"), ("mammogram",)),
    "chestxray14": _Protocol(112_120, None, ("densenet121",), ("flip_rotate",)),
}


_SIZES: dict[str, dict[str, object]] = {
    "densenet121": {"depths": [6, 12, 24, 16], "growth": 32},
    "unet": {"widths": [32, 64, 96, 128]},
    "denseunet": {"depths": [6, 12, 24, 48], "growth": 8},
}


def _differences(setting: Setting) -> list[str]:
    data, backbone = setting.values["data.name"], setting.values.get("backbone.name")
    paper, images, epochs = _PROTOCOLS[data], sum(setting.record.counts.values()), setting.mean("epochs")
    found = []
    if paper.images is None:
        found.append("other images")
    elif images != paper.images:
        found.append(f"{images:,} images, not {paper.images:,}")
    if paper.epochs is not None and epochs != paper.epochs:
        found.append(f"{epochs:.0f} epochs, not {paper.epochs}")
    if backbone not in paper.backbones:
        found.append(f"backbone {backbone}")
    if any(setting.values.get(f"backbone.{key}", size) != size for key, size in _SIZES.get(str(backbone), {}).items()):
        found.append("a network of another size")
    if setting.values.get("backbone.pretrained"):
        found.append("pretrained")
    if (augment := setting.values.get("augment.name", paper.augments[0])) not in paper.augments:
        found.append(f"augmentation {augment}")
    if data == "inbreast" and setting.record.grouped_by == "patient":
        found.append("folds by patient, not by image")
    return found
