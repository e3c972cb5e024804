"""Corneal endothelium: images, edge masks and optional regions, paired by name (Vigueras-Guillén et al. 2021)."""

from rfgabor.data.folder import Subfolders, folder
from rfgabor.data.locate import existing_folder
from rfgabor.data.manifest import Manifest


def endothelium(
    root: str | None = None,
    allow_missing: bool = False,
    patient_pattern: str | None = None,
    subfolders: Subfolders = None,
) -> Manifest:
    existing_folder(
        root, "images/ and gt/ (and roi/, if only parts are labelled), or pairs such as 1.png and 1_seg.png"
    )
    return folder(root, allow_missing, patient_pattern, ["cell", "edge"], subfolders, mask_kind="edges")
