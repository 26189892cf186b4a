"""Recognise a dataset's format from its files.

Readers are imported only when needed, so that no format waits for another's libraries.
"""

import importlib
import logging
import os
import zipfile
from functools import cache
from pathlib import Path
from types import ModuleType

from worldsim.data import hub, store, success
from worldsim.data.episodes import Dataset
from worldsim.data.files import natural_order, reading_download
from worldsim.data.readers import settings
from worldsim.data.readers.recorded import RecordedDataset
from worldsim.data.readers.source import Source

MAX_DEPTH = 4  # Folders searched below the one that was named.
MAX_FILES = 500_000

# Files that together mark a folder as one dataset, and the module that reads it.
_MARKERS = {
    (store.MANIFEST, store.INDEX): "store",
    (store.MANIFEST, store.EPISODES): "store",
    (store.INDEX, store.EPISODES): "store",  # Any two, so that a lost third is named.
    ("meta/info.json",): "lerobot",
    ("main_data.hdf5",): "minari",
    ("dataset_info.json", "features.json"): "rlds",
    (".zgroup",): "zarr_buffer",
    ("zarr.json",): "zarr_buffer",
}
_HDF5 = (".hdf5", ".h5")
_VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")

_log = logging.getLogger(__name__)


def open_dataset(path: str | Path, *, warn: bool = True) -> Dataset:
    """The dataset in this folder or file, or with this hub id. A fault raises `ValueError`.

    Its `problems` are logged as warnings, unless `warn` is false.
    """
    path = Path(path).expanduser()
    if not path.exists():
        path = hub.fetch(path)
    if path.name == "replay_buffer.zarr" and (path.parent / "videos").is_dir():
        path = path.parent  # `Dataset.path` must hold all that is read.
    roots, files = _survey(path)
    if len(roots) > 1:
        first, second, *_ = roots
        raise ValueError(
            f"{path} holds {len(roots)} datasets, such as {first} and {second}. Name each one."
        )
    root, kind = next(iter(roots.items()), (path, None))
    if kind == "store":
        dataset: Dataset = store.Store(root)
        dataset.path = path
    else:
        source = _reader(kind).read(root) if kind else _loose_files(path, files)
        stated = _side_file(path, root, settings.NAME)
        facts = settings.read_settings(stated) if stated else settings.Settings()
        dataset = RecordedDataset(path, source, facts)
    if table := _side_file(path, root, success.NAME):
        dataset = success.FlaggedDataset(dataset, table)
    for problem in dataset.problems if warn else ():
        _warn_once(path, problem)
    return dataset


@cache
def _warn_once(path: Path, problem: str) -> None:
    _log.warning("%s: %s", path, problem)


def _reader(name: str) -> ModuleType:
    return importlib.import_module(f"worldsim.data.readers.{name}")


def _kind(path: Path) -> str | None:
    if path.suffix == ".zip" and path.is_file():
        with reading_download(path), zipfile.ZipFile(path) as archive:
            return "zarr_buffer" if {".zgroup", "zarr.json"} & {*archive.namelist()} else None
    for markers, kind in _MARKERS.items():
        if all((path / marker).is_file() for marker in markers):
            return kind
    described = path / "metadata.json"
    return "minari" if described.is_file() and b'"data_format"' in described.read_bytes() else None


def _survey(path: Path) -> tuple[dict[Path, str], list[Path]]:
    """The datasets at or below `path` with their kinds, and the files outside those."""
    if kind := _kind(path):
        return {path: kind}, []
    if path.is_file():
        if path.name == "main_data.hdf5":
            return {path.parent: "minari"}, []
        return {}, [path]
    roots, files, count = {}, [], 0
    for parent, folders, names in os.walk(path, followlinks=True):
        if (count := count + len(folders) + len(names)) > MAX_FILES:
            raise ValueError(f"{path} holds over {MAX_FILES:,} files. Name a dataset's own folder.")
        folder = Path(parent)
        is_deepest = len(folder.relative_to(path).parts) >= MAX_DEPTH
        folders[:] = [
            n for n in sorted(folders) if not is_deepest and not n.startswith((".", "__"))
        ]
        for name in [*folders, *(name for name in names if name.endswith(".zarr.zip"))]:
            if kind := _kind(folder / name):
                roots[folder / name] = kind
        folders[:] = [name for name in folders if folder / name not in roots]
        files += [folder / n for n in names if n[0] != "." and n.casefold() != success.NAME]
    return roots, sorted(files, key=natural_order)


def _loose_files(path: Path, files: list[Path]) -> Source:
    def ending(*suffixes: str) -> list[Path]:
        return [file for file in files if file.suffix.lower() in suffixes]

    folder = path if path.is_dir() else path.parent
    archives, videos = ending(".npz"), ending(*_VIDEOS)
    if ending(*_HDF5):
        return _reader("hdf5").read(folder, ending(*_HDF5))
    # Videos beside archives are previews, unless the archives hold only their actions.
    if archives and (not videos or _reader("npz").has_pictures(archives[0])):
        return _reader("npz").read(folder, archives)
    if videos:
        others = files if path.is_dir() else [p for p in folder.iterdir() if p.stem == path.stem]
        return _reader("videos").read(folder, videos, others)
    raise ValueError(
        f"{path} is not a dataset that worldsim reads. Name one written by `worldsim collect`, "
        "LeRobot, Minari, RLDS or diffusion-policy, or HDF5, npz or video files."
    )


def _side_file(path: Path, root: Path, name: str) -> Path | None:
    """In the folder that was named or down to the dataset's own, or beside a single file."""
    folders = [folder for folder in (root, *root.parents) if folder.is_relative_to(path)]
    if path.is_file() or path.suffix == ".zarr":
        folders.append(path.parent)
    inside = (file for folder in folders if folder.is_dir() for file in folder.iterdir())
    return next((file for file in inside if file.name.casefold() == name), None)
