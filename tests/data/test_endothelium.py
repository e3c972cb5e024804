import numpy as np
import pytest
from PIL import Image

from rfgabor.data.endothelium import endothelium
from rfgabor.errors import InputError


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.eye(8, dtype=np.uint8) * 255).save(root / name)


def test_folders_with_regions(tmp_path):
    write(tmp_path, "images/1.png", "gt/1.png", "roi/1.png")
    manifest = endothelium(str(tmp_path))
    assert (manifest.masks, manifest.rois) == ([tmp_path / "gt/1.png"], [tmp_path / "roi/1.png"])
    assert (manifest.mask_kind, manifest.classes) == ("edges", ["cell", "edge"])


def test_pairs_in_one_folder(tmp_path):
    write(tmp_path, "201.png", "201_seg.png")
    manifest = endothelium(str(tmp_path))
    assert (manifest.ids, manifest.masks, manifest.rois) == (["201.png"], [tmp_path / "201_seg.png"], None)


def test_class_folders_are_refused(tmp_path):
    write(tmp_path, "a/1.png", "b/1.png")
    with pytest.raises(InputError, match="holds no masks"):
        endothelium(str(tmp_path))
