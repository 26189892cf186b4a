"""Recognise a dataset's format from its files."""

from pathlib import Path

from worldsim.data import store
from worldsim.data.episodes import Dataset


def _open_lerobot(path: Path) -> Dataset:
    from worldsim.data.lerobot import LeRobotDataset  # Spares other formats PyAV and parquet.

    return LeRobotDataset(path)


# A file that marks the format, and what reads it.
_READERS = {store.MANIFEST: store.Store, "meta/info.json": _open_lerobot}


def open_dataset(path: str | Path) -> Dataset:
    """The dataset in this folder. Anything unreadable or empty raises `ValueError`."""
    path = Path(path).expanduser()
    if not path.exists():
        raise ValueError(f"{path} does not exist. Name a dataset's folder.")
    for marker, reader in _READERS.items():
        if (path / marker).is_file():
            return reader(path)
    raise ValueError(
        f"{path} is not a dataset that worldsim reads. Name a folder written by `worldsim collect` "
        f"(it holds {store.MANIFEST}) or a LeRobot v2 dataset (it holds meta/info.json)."
    )
