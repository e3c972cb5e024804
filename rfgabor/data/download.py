"""Fetching a publisher's files: with progress, checked, resumable, and never half a file under its real name."""

import hashlib
import logging
import os
from pathlib import Path

from tqdm import tqdm

from rfgabor.data.cache import cache_root, key_of, locked, need_space
from rfgabor.errors import InputError

log = logging.getLogger(__name__)

TIMEOUT = 10  # seconds of silence


def fetch(files: dict[str, str], url: str, folder: Path, *, default: str, download: bool, cache: str | None) -> None:
    """Get `files` (name: MD5) from `url` into `folder`, or say which to put there. `default` is the usual data.root."""
    from http.client import HTTPException

    doubt = ""
    if folder.absolute() != Path(default).absolute():
        if not folder.is_dir():
            doubt = f"The folder {folder} does not exist: is data.root right? "
        elif others := sorted(p.name for p in folder.iterdir() if not p.name.startswith(".")):
            stem = min(files)[:5]
            if not any(name.startswith(stem) for name in others):
                doubt = f"The folder {folder} holds other things ({', '.join(others[:3])}): is data.root right? "
    reason = "data.download is false"
    if download:
        if doubt:
            log.warning("%sDownloading the dataset into it", doubt)
        try:
            for name, md5 in files.items():
                with locked(cache_root(cache), f"download-{key_of(str(folder.absolute()), name)}"):
                    if not (folder / name).exists():
                        _download(url + name, folder / name, md5)
            return
        except (OSError, HTTPException) as error:
            reason = f"the download failed ({getattr(error, 'reason', error)})"
    missing = ", ".join(name for name in files if not (folder / name).exists())
    raise InputError(f"{doubt}Files are missing and {reason}. Get these from {url} and put them in {folder}: {missing}")


def _download(url: str, path: Path, md5: str) -> None:
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    partial = path.with_name(f".{path.name}.partial")
    have = partial.stat().st_size if partial.exists() else 0
    try:
        with urlopen(Request(url, headers={"Range": f"bytes={have}-"} if have else {}), timeout=TIMEOUT) as response:
            have = have if response.status == 206 else 0
            due = int(response.headers.get("Content-Length", 0))
            path.parent.mkdir(parents=True, exist_ok=True)
            need_space(path.parent, due, "set data.root to another folder")
            with (
                partial.open("ab" if have else "wb") as file,
                tqdm(desc=path.name, initial=have, total=have + due or None, unit="B", unit_scale=True) as bar,
            ):
                while block := response.read(2**20):
                    bar.update(file.write(block))
        if partial.stat().st_size < have + due:
            raise OSError("the connection broke off; the same command goes on from there")
    except HTTPError as error:
        if error.code != 416:  # nothing lies beyond what we have
            raise
    with partial.open("rb") as whole:
        found = hashlib.file_digest(whole, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        os.fsync(whole.fileno())
    if found != md5:
        partial.unlink()
        raise OSError(f"{path.name} arrived with the wrong checksum")
    partial.replace(path)
