"""Pairing images with their masks and regions by name: images/a.png with masks/a.png, or a.png with a_mask.png."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rfgabor.data.formats import without_suffix
from rfgabor.data.naming import split_named
from rfgabor.data.tables import fold

_WORDS = {
    "mask": "masks?|labels?|gt|ground[ _-]?truths?|segs?|segmentations?|annotations?|edges",
    "roi": "rois?|regions?|fov",
    "image": "images?|imgs?",
}
_ANYWHERE = {role: re.compile(rf"(?:^|[ _.-])(?:{words})(?=$|[ _.-]|tr$|ts$)") for role, words in _WORDS.items()}
_AFFIX = {role: re.compile(rf"^(?:{words})(?:[ _.-]|(?=\d)|$)|[ _.-](?:{words})$") for role, words in _WORDS.items()}

Key = tuple[tuple[str, ...], str]  # a file's folders and stem, without the words that give its role


class Pair(NamedTuple):
    image: str
    mask: str
    roi: str | None
    folders: tuple[str, ...]  # the image's, without words such as "images"


class Pairing(NamedTuple):
    images: list[str]  # every file that is neither a mask nor a region
    pairs: list[Pair]
    problems: list[str]
    left_out: list[str]


@lru_cache(maxsize=4096)
def _read_folder(folder: str) -> tuple[str | None, tuple[str, ...]]:
    """The role that the innermost telling name gives, and the rest: train_masks/x is a mask in ("train", "x")."""
    found, rest = None, []
    for name in fold(folder).split("/"):
        if role := next((role for role, word in _ANYWHERE.items() if word.search(name)), None):
            found = role
            for word in _ANYWHERE.values():
                name = word.sub("", name)
        if name := name.strip(" _.-"):
            rest.append(name)
    return found, tuple(rest)


def role_of(path: str) -> str:
    """image, mask or roi, going by the folders of a relative path."""
    return _read_folder(path.rpartition("/")[0])[0] or "image"


def pair_files(paths: Sequence[str], allow_missing: bool) -> Pairing | None:
    """Pair up relative paths. None means that this is no segmentation dataset."""
    stems = [without_suffix(fold(path.rpartition("/")[2])) for path in paths]
    roles = [role_of(path) for path in paths]
    by_folder = {"image", "mask"} <= set(roles)
    if not by_folder:
        roles = [next((role for role in ("mask", "roi") if _AFFIX[role].search(stem)), "image") for stem in stems]
        firsts = {stem for stem, role in zip(stems, roles, strict=True) if role == "mask"}
        for i, stem in enumerate(stems):
            if re.sub(r"[ _.-]\d+$", "", stem) in firsts:  # a_mask_1 is a further mask, if a_mask is there too
                roles[i] = "mask"
    if "mask" not in roles:
        return None

    files: dict[str, dict[Key, list[str]]] = {role: defaultdict(list) for role in _WORDS}
    for path, stem, role in zip(paths, stems, roles, strict=True):
        key = _read_folder(path.rpartition("/")[0])[1], _AFFIX["image"].sub("", _AFFIX[role].sub("", stem))
        files[role][key].append(path)
    masks, rois = (_partners(files["image"], files[role]) for role in ("mask", "roi"))
    # A class may be called "mask" or "edge". But images/ beside masks/ is never two classes.
    named_images = by_folder and any(_read_folder(path.rpartition("/")[0])[0] == "image" for path in paths)
    if not any(masks.values()) and not named_images:
        return None

    pairs, problems, incomplete = [], [], []
    for key, images in files["image"].items():
        if crowd := next((found for found in (images, masks[key], rois[key]) if len(found) > 1), None):
            problems.append(f"{' and '.join(crowd[:3])}: these share a name, so they cannot be paired. Keep one.")
        elif (
            not masks[key]
            and named_images
            and not all(map(split_named, key[0]))
            and not _read_folder(images[0].rpartition("/")[0])[0]
        ):
            problems.append(f"{images[0]}: its folder is named neither images nor masks. Rename or remove the folder.")
        elif not masks[key] or (files["roi"] and not rois[key]):
            incomplete.append(f"{images[0]}: no {'region' if masks[key] else 'mask'} has this name")
        else:
            pairs.append(Pair(images[0], masks[key][0], rois[key][0] if rois[key] else None, key[0]))
    if len(incomplete) > len(pairs) and not allow_missing:
        problems.append(
            "Most images have no mask. To classify by folder and pass over the masks, set data.use_masks=false."
        )
    used = {path for found in masks.values() for path in found}
    orphans = (path for found in files["mask"].values() for path in found if path not in used)
    incomplete += [f"{path}: no image has this mask's name" for path in orphans]
    if not allow_missing:
        problems += [f"{text}. Add it, or set data.allow_missing=true to leave this file out." for text in incomplete]
    images = [path for path, role in zip(paths, roles, strict=True) if role == "image"]
    return Pairing(images, pairs, problems, incomplete if allow_missing else [])


def _partners(images: dict[Key, list[str]], others: dict[Key, list[str]]) -> dict[Key, list[str]]:
    """By folders and stem or, for what is left over (xray/a.png, masks/a.png), by a stem that only one image has."""
    spare: dict[str, list[str]] = defaultdict(list)
    for key, paths in others.items():
        if key not in images:
            spare[key[1]] += paths
    stems = Counter(stem for _, stem in images)
    return {key: others.get(key) or (spare[key[1]] if stems[key[1]] == 1 else []) for key in images}
