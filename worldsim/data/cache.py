"""Arrays that are computed once, kept in the user's cache folder and mapped into memory.

An entry is a folder. Its manifest is written last and lists the arrays' files, so a writer may die
at any moment. Whoever uses an entry holds a lock file in it, which the system frees on any exit.
"""

import errno
import hashlib
import math
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from numpy.typing import DTypeLike, NDArray

from worldsim.storage.atomic import flush
from worldsim.storage.formats import read_manifest, write_manifest

DEFAULT_GB = 50
# A private map keeps a caller's writes to itself, but Linux refuses one that exceeds memory.
LARGEST_PRIVATE_MAP = 2**30
_MANIFEST, _ENTRIES = "cache.json", "[0-9a-f]" * 32
_REMEDY = "Free some space, set WORLDSIM_CACHE to another folder, or use a smaller --size."

Shapes = Mapping[str, tuple[tuple[int, ...], DTypeLike]]
Write = Callable[[str, int, NDArray[Any]], None]  # Name, first row and rows. From any thread.


@dataclass(frozen=True)
class Entry:
    """It is in use for as long as any view of its arrays is alive."""

    key: str
    arrays: Mapping[str, NDArray[Any]]
    notes: Any


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "worldsim"
    return Path(os.environ.get("WORLDSIM_CACHE") or usual).expanduser().resolve() / "arrays"


def cached(recipe: Any, shapes: Shapes, fill: Callable[[Write], Any]) -> Entry:
    """The entry for `recipe`, whose `repr` names everything that the arrays depend on.

    If there is none, `fill` writes the arrays, which start as zeros, and returns notes for JSON.
    """
    key = hashlib.blake2b(repr((_code(), recipe, shapes)).encode(), digest_size=16).hexdigest()
    folder, limit = cache_folder() / key, _limit()
    with _explained(folder.parent):
        lease = _claim(folder)
        with filelock.FileLock(folder / "build.lock"):  # A second process waits, then reads.
            if not _is_whole(folder):
                _build(folder, shapes, fill, limit)
            notes = read_manifest(folder, "cache")["notes"]
            arrays = {name: _map(folder / f"{name}.npy", lease) for name in shapes}
    return Entry(key, arrays, notes)


@cache
def _code() -> str:
    """What an older reader decoded must not outlive a fix to it."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.blake2b(b"".join(file.read_bytes() for file in files)).hexdigest()


def _limit() -> float:
    text = os.environ.get("WORLDSIM_CACHE_GB") or DEFAULT_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise ValueError(f"WORLDSIM_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 50.")


@contextmanager
def _explained(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise ValueError(f"The disk that holds the cache {root} is full. {_REMEDY}") from error
        raise ValueError(
            f"Cannot use the cache {root}: {error}. Set WORLDSIM_CACHE to a folder that you can "
            "write to."
        ) from error


def _claim(folder: Path) -> filelock.BaseFileLock:
    """A lock that keeps the entry from eviction until it is dropped."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)  # The recordings may be private.
    with filelock.FileLock(folder.parent / "entries.lock"):
        folder.mkdir(exist_ok=True)
        _sweep_leases(folder)
        (folder / "used").touch()
        lease = filelock.FileLock(folder / f"{uuid.uuid4().hex}.lease", thread_local=False)
        lease.acquire()
    return lease


def _sweep_leases(folder: Path) -> int:
    """Remove the leases that nobody holds, and count the others."""
    held = 0
    for path in folder.glob("*.lease"):
        try:
            filelock.FileLock(path).acquire(timeout=0).lock.release()
            path.unlink(missing_ok=True)
        except filelock.Timeout:
            held += 1
    return held


def _files(folder: Path) -> dict[str, list[int]]:
    found = {}
    for path in folder.glob("*.npy"):
        with suppress(FileNotFoundError):  # Another process may be clearing a failed build.
            status = path.stat()
            found[path.name] = [status.st_size, status.st_mtime_ns]
    return found


def _is_whole(folder: Path) -> bool:
    try:
        return bool(read_manifest(folder, "cache")["arrays"] == _files(folder))
    except ValueError:
        return False


def _build(folder: Path, shapes: Shapes, fill: Callable[[Write], Any], limit: float) -> None:
    _clear(folder)
    needed = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in shapes.values())
    try:
        with filelock.FileLock(folder.parent / "entries.lock"):
            _make_room(folder.parent, needed, limit)
            blanks = {
                name: np.lib.format.open_memmap(folder / f"{name}.npy", "w+", dtype, shape)
                for name, (shape, dtype) in shapes.items()
            }
        notes = fill(partial(_write, blanks))
        for path in folder.glob("*.npy"):
            flush(path)
            earlier = path.stat().st_mtime - 10  # So that a write in this same tick still shows.
            os.utime(path, (earlier, earlier))
        write_manifest(folder, "cache", {"arrays": _files(folder), "notes": notes})
    except BaseException:
        _clear(folder)
        raise


def _write(blanks: Mapping[str, Any], name: str, row: int, values: NDArray[Any]) -> None:
    # Through the file, because on a full disk a write to a map kills the process.
    blank = blanks[name]
    with Path(blank.filename).open("r+b") as file:
        file.seek(blank.offset + row * blank.strides[0])
        file.write(np.ascontiguousarray(values, blank.dtype).data)


def _clear(folder: Path) -> None:
    for path in [folder / _MANIFEST, *folder.glob("*.npy")]:
        path.unlink(missing_ok=True)


def _make_room(root: Path, needed: int, limit: float) -> None:
    """Evict idle entries: all that are unfinished, then the least recently used."""
    sizes, idle = {}, []
    for folder in root.glob(_ENTRIES):
        is_idle = not _sweep_leases(folder)
        if is_idle and not all((folder / name).exists() for name in (_MANIFEST, "used")):
            shutil.rmtree(folder)
            continue
        sizes[folder] = sum(size for size, _ in _files(folder).values())
        if is_idle:
            idle.append(folder)
    free = shutil.disk_usage(root).free
    if needed > (room := free + sum(sizes[folder] for folder in idle)):
        raise ValueError(
            f"The decoded data needs {needed / 1e9:.3g} GB in the cache {root}, and its disk has "
            f"room for {room / 1e9:.3g} GB. {_REMEDY}"
        )
    excess = max(sum(sizes.values()) + needed - limit, needed - free)
    for folder in sorted(idle, key=lambda folder: (folder / "used").stat().st_mtime_ns):
        if excess <= 0:
            break
        shutil.rmtree(folder)
        excess -= sizes[folder]


def _map(path: Path, lease: filelock.BaseFileLock) -> NDArray[Any]:
    # Writable either way, because torch warns of any other array.
    mapped = np.load(path, mmap_mode="c" if path.stat().st_size <= LARGEST_PRIVATE_MAP else "r+")
    mapped.lease = lease
    return np.asarray(mapped)
