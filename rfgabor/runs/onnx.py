"""A trained model as one ONNX file."""

import importlib.util
import json
import logging
import warnings
from pathlib import Path

import torch

from rfgabor.errors import InputError
from rfgabor.files import atomic
from rfgabor.runs.trained import Trained

TOLERANCE = 1e-3  # in probability


def export(model: Trained, path: Path) -> float:
    """Write `path` only if onnxruntime agrees with PyTorch on another batch size, and return the largest difference."""
    if not all(importlib.util.find_spec(name) for name in ("onnx", "onnxscript", "onnxruntime")):
        raise InputError("Exporting needs three more packages: pip install onnx onnxscript onnxruntime.")
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"output={path}: name a file that ends in .onnx.")
    import onnxruntime

    preprocess, free = model.spec.preprocess, torch.export.Dim.DYNAMIC
    # A segmentation model takes any size, and is checked on another than it was traced with.
    traced, tried = (preprocess.size,) * 2 if preprocess.size else ((100, 134), (77, 96))
    axes = {0: free} if preprocess.size else {0: free, 2: free, 3: free}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # the exporter's own use of torch
        program = torch.onnx.export(
            model,
            (torch.rand(2, preprocess.channels, *traced),),
            dynamo=True,
            dynamic_shapes=[axes],
            input_names=["images"],
            output_names=["probabilities"],
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props.update({key: json.dumps(value) for key, value in model.spec.to_dict().items()})
    images = (model.task.mean + model.task.std * torch.randn(3, preprocess.channels, *tried)).clamp(0, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as scratch:
        program.save(scratch, external_data=False)
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        difference = float(
            (torch.from_numpy(session.run(None, {"images": images.numpy()})[0]) - model(images)).abs().max()
        )
        if not difference <= TOLERANCE:
            raise InputError(f"onnxruntime differs from PyTorch by {difference:.1e}, so {path} was not written.")
    return difference
