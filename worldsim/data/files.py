"""Checks on the files of a dataset that someone else wrote."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LFS_POINTER = b"version https://git-lfs"


class DataError(ValueError):
    """A fault whose message already names its place and its remedy."""


def natural_order(name: object) -> list[str | int]:
    """A sort key that puts episode_2 before episode_10."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"([0-9]+)", str(name)))]


def inside(folder: Path, relative: str) -> Path:
    """A path that a dataset names. Links are allowed: the Hugging Face cache is made of them."""
    if Path(relative).anchor or ".." in Path(relative).parts:
        raise DataError(
            f"{folder} names the file {relative}, which leads outside that folder. "
            "Make the paths in its metadata relative to the folder, without '..'."
        )
    return folder / relative


@contextmanager
def reading_download(path: Path) -> Iterator[None]:
    """Name the file in any fault, first ruling out what an unfinished download leaves."""
    if not path.exists():
        raise DataError(f"{path} is missing. Finish downloading or copying the dataset.")
    try:
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    raise DataError(
                        f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`."
                    )
        yield
    except DataError:
        raise
    except Exception as error:
        raise DataError(_message(path, error)) from error


def _message(path: Path, error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    if isinstance(error, KeyError):
        cause = f"it lacks an entry ({cause})"
    return f"Cannot read {path}: {cause}. Restore it from a good copy."
