"""Writing so that a kill, a power cut or a full disk leaves either the old thing or the new.

Work goes on in `.NAME.unfinished` beside its target. The next writer clears what a dead one left.
"""

import ctypes
import errno
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

import filelock

_LEFTOVERS = (".*.unfinished", ".*.lock")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def exclusive(path: Path, purpose: str) -> Iterator[None]:
    """Refuse any other holder of `path` for this purpose. The system frees the lock on any exit."""
    # Beside it, because a folder may itself be replaced.
    lock = filelock.FileLock(_beside(path.resolve(), f"{purpose}.lock"), thread_local=False)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(
            f"Another writer is at work on {path}. Wait, or choose another --out."
        ) from None
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def check_replaceable(path: Path) -> None:
    if path.is_mount() or Path.cwd().is_relative_to(path.resolve()):
        raise ValueError(
            f"{path} cannot be replaced, as it is a mount point or you are in it. Give --out a "
            "folder inside it, or work from outside."
        )


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` only if the block ends well."""
    with _staging(path) as scratch:
        yield (staged := scratch / f"new{path.suffix}")
        flush(staged)
        staged.replace(path)


@contextmanager
def atomic_folder(path: Path, outdated: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `path` only if the block ends well.

    Entries of the old folder are kept, unless their names fit one of the `outdated` patterns.
    """
    path = path.resolve()
    check_replaceable(path)
    with _staging(path, outdated) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        for file in new.rglob("*"):
            if file.is_file():
                flush(file)
        if not path.exists():
            new.rename(path)
        elif not _exchanged(new.rename(old), path):
            old.rename(new)
            path.rename(old)
            new.rename(path)


def flush(path: Path) -> None:
    """To the device, or a power cut could leave a new name with nothing behind it."""
    with path.open("r+b" if sys.platform == "win32" else "rb") as file:
        os.fsync(file.fileno())


def _beside(path: Path, ending: str) -> Path:
    return path.parent / f".{path.name}.{ending}"


@contextmanager
def _staging(path: Path, outdated: Sequence[str] = ()) -> Iterator[Path]:
    scratch = _beside(path, "unfinished")
    with exclusive(path, "write"):
        try:
            _clear(scratch, path, outdated)
            scratch.mkdir()
            yield scratch
        except Exception as error:
            # Libraries have types of their own for it, and some fail again as they close.
            if (cause := os.strerror(errno.ENOSPC)) in f"{error} {error.__context__}":
                raise OSError(errno.ENOSPC, cause, str(path)) from error
            raise
        finally:
            _clear(scratch, path, outdated)


def _clear(scratch: Path, path: Path, outdated: Sequence[str]) -> None:
    """Remove `scratch`, but first give back what is not ours to delete."""
    if (old := scratch / "old").is_dir() and not path.exists():
        old.rename(path)
    for entry in list(old.glob("*")):
        is_ours = any(fnmatchcase(entry.name, pattern) for pattern in (*outdated, *_LEFTOVERS))
        if not is_ours and not (path / entry.name).exists(follow_symlinks=False):
            entry.rename(path / entry.name)
    shutil.rmtree(scratch, ignore_errors=True)


def _exchanged(one: Path, other: Path) -> bool:
    """Swap two folders in one step, which Python cannot, and only Linux's local disks can."""
    rename = sys.platform == "linux" and getattr(ctypes.CDLL(None), "renameat2", None)
    if not rename:
        return False
    return not rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE)
