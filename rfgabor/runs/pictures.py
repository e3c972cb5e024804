"""The test images that a researcher looks at: overlays, heat maps against boxes, and Gabor features."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rfgabor.data.augment import to_float
from rfgabor.data.batches import ImageBatches
from rfgabor.data.manifest import UNLABELLED, Box
from rfgabor.metrics.localization import box_scores
from rfgabor.nn import DGConv2d
from rfgabor.reports import overlays
from rfgabor.tasks.base import Outputs, Task
from rfgabor.tasks.mil import MILTask
from rfgabor.tasks.segmentation import SegmentationTask, classes_of

SHOWN = 12


@torch.no_grad()
def draw_pictures(
    task: Task, batches: ImageBatches, rows: NDArray[np.int64], outputs: Outputs, folder: Path
) -> dict[str, float]:
    """Write the pictures that suit the task, and return the heat maps' scores against the boxes, if there are any."""
    task.eval()
    _features(task, _images(batches, rows[:1])[:1].to(task.device), folder / "features.png")
    if isinstance(task, SegmentationTask):
        _overlays(task, batches, rows, outputs["dice"], folder / "overlays.png")
    return _heat_maps(task, batches, rows, outputs, folder / "heatmaps.png") if isinstance(task, MILTask) else {}


def _images(batches: ImageBatches, rows: NDArray[np.int64]) -> Tensor:
    return to_float(batches.scoring_batch(batches.scoring_keys(rows, 1)[0])["image"])


def _array(images: Tensor) -> NDArray[np.float32]:
    return images[0].permute(1, 2, 0).cpu().numpy()


def _short(name: str) -> str:
    return name if len(name) <= 34 else "…" + name[-33:]


def _overlays(
    task: SegmentationTask, batches: ImageBatches, rows: NDArray[np.int64], dice: np.ndarray, path: Path
) -> None:
    ranked, panels = np.argsort(np.nan_to_num(dice, nan=1.0)), []
    for at in ranked[np.unique(np.linspace(0, len(rows) - 1, 4).round().astype(int))]:
        batch = batches.scoring_batch(torch.tensor(rows[at]))
        images, masks = to_float(batch["image"]), batch["target"].cpu()
        said, true = classes_of(task.segment(images))[0], classes_of(task.truth(masks))[0]
        picture = overlays.with_errors(_array(images), said, true, (masks[0] != UNLABELLED).numpy())
        panels.append((f"{_short(batches.dataset.ids[rows[at]])}: Dice {dice[at]:.3f}", picture))
    title = "Test images from worst to best. Green: agreed; blue: missed; red: wrongly marked; dark: unlabelled"
    overlays.save_sheet(panels, path, title, columns=2, inches=6)


def _heat_maps(
    task: MILTask, batches: ImageBatches, rows: NDArray[np.int64], outputs: Outputs, path: Path
) -> dict[str, float]:
    dataset, skipped = batches.dataset, len(task.classes) - task.logit_count()
    assert dataset.labels is not None
    probabilities = task.sample_probabilities(outputs, dataset, rows)[0]
    place = {int(row): at for at, row in enumerate(rows)}
    boxes: dict[tuple[int, int], list[Box]] = {}
    for box in dataset.boxes:
        if box.sample in place and box.label >= skipped:
            boxes.setdefault((box.sample, box.label), []).append(box)
    counts = np.ones(len(rows), int) if dataset.bags is None else np.diff(dataset.bags)[rows]

    def heat(row: int, label: int, file: int = 0) -> tuple[Tensor, NDArray[np.float32]]:
        images = to_float(batches.scoring_batch(batches.scoring_keys(np.array([row]), 1)[file])["image"])
        return images, task.heat_maps(images.to(task.device))[0, label - skipped].cpu().numpy()

    scores = [box_scores(heat(*pair)[1], box) for pair, each in boxes.items() for box in each]
    # Shown are true findings, those with a box if any have one, from the surest to the most missed.
    labels = dataset.labels[rows]
    truth = labels == 1 if task.multilabel else labels[:, None] == np.arange(len(task.classes))
    pairs = list(boxes) or [(int(rows[at]), int(label)) for at, label in np.argwhere(truth) if label >= skipped]
    pairs.sort(key=lambda pair: -probabilities[place[pair[0]], pair[1]])
    panels = []
    for number in np.unique(np.linspace(0, len(pairs) - 1, min(SHOWN, len(pairs))).round().astype(int)):
        row, label = pairs[number]
        at = place[row]
        claims = outputs["claims"][counts[:at].sum() :][: counts[at], 0, label - skipped]
        images, values = heat(row, label, file := 0 if boxes else int(claims.argmax()))
        caption = f"{_short(dataset.ids[row])}\n{_short(task.classes[label])}: {probabilities[at, label]:.2f}"
        caption += f" (file {file + 1} of {counts[at]})" if dataset.bags is not None else ""
        panels.append((caption, overlays.with_heat(_array(images), values, boxes.get((row, label), []))))
    if panels:
        overlays.save_sheet(
            panels, path, "Positive test images, from the surest to the most missed; each map on its own scale"
        )
    return {name: float(np.mean([each[name] for each in scores])) for name in (scores[0] if scores else ())}


def _features(task: Task, images: Tensor, path: Path) -> None:
    """The first DGConv's maps before and after its Gabor stage, as in the DGFN paper's Figure 1."""
    layer = next((each for each in task.modules() if isinstance(each, DGConv2d) and each.norm is not None), None)
    if layer is None or layer.norm is None:
        return
    seen: list[Tensor] = []
    images = images[:, :, :512, :512]
    with (
        layer.norm.register_forward_hook(lambda _, __, out: seen.append(out[0].relu())),
        layer.register_forward_hook(lambda _, __, out: seen.append(out[0].clone())),
        torch.compiler.set_stance("force_eager"),
    ):
        task(images)
    before = seen[0].unflatten(0, (-1, layer.scales))
    after = seen[1].split(layer.orientations)
    liveliest = int(before.std((2, 3)).mean(1).nan_to_num().argmax())
    panels = [("image", overlays.backdrop(_array(images)))]
    panels += [(f"deformable, mask {v + 1}", each.cpu().numpy()) for v, each in enumerate(before[liveliest][:7])]
    panels += [
        (f"Gabor, {180 * u / layer.orientations:.0f}°", each.cpu().numpy())
        for u, each in enumerate(after[liveliest][:7])
    ]
    overlays.save_sheet(panels, path, "One map of the first DGConv, before and after its Gabor stage", 5, 1.9)
