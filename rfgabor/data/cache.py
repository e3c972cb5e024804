"""Folders that are built once, under a lock, and named by all that went into them."""

import errno
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash
from platformdirs import user_cache_dir

from rfgabor.errors import InputError

log = logging.getLogger(__name__)

ELSEWHERE = "set data.cache or RFGABOR_CACHE to another folder"


def cache_root(cache: str | Path | None = None) -> Path:
    return Path(cache or os.environ.get("RFGABOR_CACHE") or user_cache_dir("rfgabor")).expanduser().absolute()


def stamp(path: Path) -> str:
    """Changes whenever the file does: a tool can put mtime back, but not ctime."""
    name = os.path.abspath(path)  # noqa: PTH100 (several times quicker than pathlib, over 100,000 files)
    try:
        status = os.stat(name)  # noqa: PTH116
    except OSError:
        return name  # whoever reads the file reports it
    return f"{name}|{status.st_size}|{status.st_mtime_ns}|{status.st_ctime_ns}"


def key_of(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def code_key(*modules: str) -> str:
    """Changes with the source of these modules of rfgabor.data, so that no release meets another's cache."""
    return key_of(*(Path(__file__).with_name(f"{name}.py").read_bytes() for name in modules))


@contextmanager
def locked(root: Path, name: str) -> Iterator[None]:
    """The system releases the lock when its holder dies, so a killed job blocks nobody."""
    from filelock import FileLock, Timeout

    lock = FileLock(root / "locks" / name)
    try:
        (root / "locks").mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another job that is preparing the same data")
        lock.acquire()
    except OSError as error:
        raise InputError(f"Cannot write to the cache {root} ({error.strerror}): {ELSEWHERE}.") from error
    try:
        yield
    finally:
        lock.release()


def cached(cache: str | Path | None, name: str, build: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, which `build` fills if no job has yet. It appears whole or not at all."""
    root = cache_root(cache)
    folder = root / name
    if os.path.isdir(folder):  # noqa: PTH112 (false, not an error, where we may not look)
        return folder
    with locked(root, name):
        if not folder.is_dir():
            scratch = root / f"partial-{name}"
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            try:
                build(scratch)
                for path in scratch.iterdir():
                    with path.open("rb") as file:
                        os.fsync(file.fileno())
                scratch.rename(folder)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # a quota does not show in the free space
                    raise
                raise InputError(f"The cache {root} ran out of space: make room, or {ELSEWHERE}.") from error
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    return folder


def need_space(folder: Path, nbytes: int, remedy: str = ELSEWHERE) -> None:
    free = shutil.disk_usage(folder).free
    if nbytes > free:
        raise InputError(
            f"The data needs about {nbytes / 1e9:.2f} GB in {folder}, which has {free / 1e9:.2f} GB free: "
            f"make room, or {remedy}."
        )
