"""Checks on the files of a dataset that someone else wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from worldsim import storage

_LFS_POINTER = b"version https://git-lfs"


def inside(folder: Path, relative: str) -> Path:
    """A path that a dataset names. Links are allowed: the Hugging Face cache is made of them."""
    if Path(relative).anchor or ".." in Path(relative).parts:
        raise ValueError(
            f"{folder} names the file {relative}, which leads outside that folder. "
            "Make the paths in its metadata relative to the folder, without '..'."
        )
    return folder / relative


@contextmanager
def reading_download(path: Path) -> Iterator[None]:
    """`storage.reading`, after ruling out what an unfinished download leaves."""
    if not path.is_file():
        raise ValueError(f"{path} is missing. Finish downloading or copying the dataset.")
    with storage.reading(path), path.open("rb") as file:
        is_pointer = file.read(len(_LFS_POINTER)) == _LFS_POINTER
    if is_pointer:
        raise ValueError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    with storage.reading(path):
        yield
