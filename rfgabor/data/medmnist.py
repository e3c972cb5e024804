"""The 2-D MedMNIST sets (Yang et al. 2023), or any .npz of {train,val,test}_{images,labels}."""

import shutil
import zipfile
import zlib
from pathlib import Path

import numpy as np

from rfgabor.data.cache import cached, key_of, need_space, stamp
from rfgabor.data.manifest import SPLITS, Manifest
from rfgabor.data.store import Store
from rfgabor.errors import InputError

ORGANS = "bladder,left femur,right femur,heart,left kidney,right kidney,liver,left lung,right lung,pancreas,spleen"
CLASSES = {  # the files hold only numbers
    "blood": "basophil,eosinophil,erythroblast,immature granulocyte,lymphocyte,monocyte,neutrophil,platelet",
    "breast": "normal or benign,malignant",
    "chest": "atelectasis,cardiomegaly,effusion,infiltration,mass,nodule,pneumonia,pneumothorax,consolidation,edema,"
    "emphysema,fibrosis,pleural thickening,hernia",
    "derma": "actinic keratosis,basal cell carcinoma,benign keratosis,dermatofibroma,melanoma,nevus,vascular lesion",
    "oct": "choroidal neovascularization,diabetic macular edema,drusen,normal",
    "organa": ORGANS,
    "organc": ORGANS,
    "organs": ORGANS,
    "path": "adipose,background,debris,lymphocytes,mucus,smooth muscle,normal mucosa,stroma,adenocarcinoma",
    "pneumonia": "normal,pneumonia",
    "tissue": "collecting duct,distal tubule,glomerular endothelium,interstitial endothelium,leukocyte,podocyte,"
    "proximal tubule,thick ascending limb",
}


def medmnist(root: str = "datasets/medmnist", file: str | None = None, cache: str | None = None) -> Manifest:
    """`file` is a path, or a name in `root`; it may be left out where `root` holds one set."""
    path = _find(Path(root).expanduser(), file)

    def unpack(folder: Path) -> None:
        with zipfile.ZipFile(path) as archive:
            names = [f"{split}_{kind}.npy" for split in SPLITS for kind in ("images", "labels")]
            if missing := [name[:-4] for name in names if name not in archive.namelist()]:
                raise InputError(f"{path} is not a MedMNIST file: it lacks {', '.join(missing)}.")
            need_space(folder.parent, sum(archive.getinfo(name).file_size for name in names))
            for name in names:
                with archive.open(name) as source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target)

    try:
        folder = cached(cache, f"medmnist-{key_of(stamp(path))}", unpack)
        parts = [np.load(folder / f"{split}_labels.npy") for split in SPLITS]
        images = Store.from_npy(*(folder / f"{split}_images.npy" for split in SPLITS))
    except InputError:
        raise
    except (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read ({error}): get it anew.") from error
    shape = images.row_shape if len(images.row_shape) != 2 else (*images.row_shape, 1)
    if len(shape) != 3 or shape[2] not in (1, 3):
        raise InputError(f"{path} holds samples of shape {shape}, and images must be 2-D: choose a set without '3d'.")
    for split, part, rows in zip(SPLITS, images.parts, parts, strict=True):
        if part.rows != len(rows):
            raise InputError(f"{path} has {part.rows:,} {split} images but {len(rows):,} labels: get it anew.")

    labels = np.concatenate(parts).reshape(len(images), -1)
    count = labels.shape[1] if labels.shape[1] > 1 else int(labels.max()) + 1
    name = path.stem.lower().partition("mnist")[0]
    classes = CLASSES.get(name, "").split(",")
    if name == "breast" and count == 2:  # its 0 is malignant, and our scores are about the last class
        labels = 1 - labels
    return Manifest(
        [f"{split}-{row}" for split, rows in zip(SPLITS, parts, strict=True) for row in range(len(rows))],
        Store(images.parts, shape, images.dtype),
        classes if len(classes) == count else [str(index) for index in range(count)],
        labels.astype(np.float32) if labels.shape[1] > 1 else labels[:, 0].astype(np.int64),
        splits=[split for split, rows in zip(SPLITS, parts, strict=True) for _ in range(len(rows))],
        trusted_splits=True,
    )


def _find(root: Path, file: str | None) -> Path:
    present = sorted(root.glob("*.npz"))
    if file:
        found = [path for path in (Path(file).expanduser(), root / file, root / f"{file}.npz") if path.is_file()][:1]
    else:
        found = [root] if root.is_file() else present
    if len(found) == 1:
        return found[0]
    if present:
        raise InputError(f"Set data.file to one of the sets in {root}: {', '.join(path.name for path in present)}.")
    raise InputError(
        f"There is no {file or '.npz file'} in {root}: check data.root and data.file, or get a set, such as "
        "pneumoniamnist.npz, from https://medmnist.com and put it there."
    )
