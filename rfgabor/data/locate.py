"""Finding the files that a setting or a table's cell means."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from rfgabor.data.formats import without_suffix
from rfgabor.data.images import relative_images
from rfgabor.data.pairing import role_of
from rfgabor.data.tables import fold
from rfgabor.errors import InputError

log = logging.getLogger(__name__)

_MISSING_SHOWN = 20


def existing_folder(root: str | None, holds: str) -> Path:
    """`data.root`, which should hold what `holds` describes."""
    if not root:
        raise InputError(f"Set data.root to the folder that holds {holds}.")
    folder = Path(root).expanduser().absolute()
    if not folder.is_dir():
        raise InputError(f"data.root: {folder} is not a folder. Set it to the one that holds {holds}.")
    return folder


def find_named(root: Path, *patterns: str) -> Path | None:
    """The shallowest file whose name fits a regular expression, the earlier pattern first. Archives unpack nested."""
    for depth in ("*", "*/*", "*/*/*"):
        paths = sorted(root.glob(depth), key=str)
        for pattern in patterns:
            if found := next((path for path in paths if re.fullmatch(pattern, path.name, re.IGNORECASE)), None):
                return found
    return None


def report_missing(missing: Sequence[str], listed: int, root: Path, allow_missing: bool) -> list[str]:
    """The problems for listed files that are absent, each described as "labels.csv row 3: a.png"."""
    if not missing:
        return []
    if len(missing) == listed:
        raise InputError(
            f"None of the {listed} listed files is in {root} ({missing[0]}). Set data.root to their folder."
        )
    if allow_missing:
        log.warning("Left out %d of %d rows, whose files are not in %s.", len(missing), listed, root)
        return []
    summary = (
        f"{len(missing)} of {listed} rows name a file that is not in {root}. Add the files, or set "
        "data.allow_missing=true to use the rest."
    )
    return ["\n    ".join([summary, *(f"{text} is missing." for text in missing[:_MISSING_SHOWN])])]


class ImageFinder:
    """Looks names up under one folder. A name may lack its extension, its leading folders or its leading zeros."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def find(self, name: str, role: str = "image") -> list[Path]:
        """The file that `name` means; several if it is ambiguous, none if it is missing."""
        name = name.replace("\\", "/")
        if os.path.isfile(os.path.join(self.root, name)):  # noqa: PTH113, PTH118 (pathlib is slow on many rows)
            return [self.root / name]
        folder, _, base = fold(name).removeprefix("./").rpartition("/")
        by_name, by_number = self._index
        found = by_name.get(base) or by_number.get(base, [])
        if folder:
            homes = {path: f"/{fold(path).rpartition('/')[0]}" for path in found}
            found = [path for path in found if homes[path].endswith(f"/{folder}")]
            if not found and re.match(r"/|[a-z]:/", f"{folder}/"):  # a whole path, from another machine
                found = [
                    path
                    for path in homes
                    if folder.endswith(homes[path] if "/" in path else f"/{fold(self.root.name)}")
                ]
        # The table's "a" is images/a.png in one column and masks/a.png in another, and never the other way round.
        if len(found) > 1 or (found and not folder and self._has_masks):
            fitting = [path for path in found if role_of(path) == role]
            found = fitting if fitting or self._has_masks else found
        if len(found) > 1:
            found = [path for path in found if name.rpartition("/")[2] in _names(path)] or found
        return [self.root / path for path in found]

    @cached_property
    def _paths(self) -> list[str]:
        return relative_images(self.root)

    @cached_property
    def _has_masks(self) -> bool:
        return {"image", "mask"} <= set(map(role_of, self._paths))

    @cached_property
    def _index(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        by_name, by_number = defaultdict(list), defaultdict(list)
        for path in self._paths:
            for name in _names(fold(path)):
                by_name[name].append(path)
                if name.startswith("0") and without_suffix(name).isdigit():  # a spreadsheet turns the id 007 into 7
                    by_number[re.sub(r"^0+(?=\d)", "", name)].append(path)
        return by_name, by_number


def _names(path: str) -> Iterable[str]:
    name = path.rpartition("/")[2]
    return {name, without_suffix(name)}
