"""The stored formats, and the manifest that each folder carries. docs/formats.md describes them."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from worldsim.storage.atomic import atomic_file, atomic_folder, check_replaceable

SHIPPED = Path(__file__).parents[1] / "shipped"
WEIGHTS = "weights.safetensors"


class Format(NamedTuple):
    version: int
    checked: tuple[str, ...] = ()  # Patterns of the files whose digests its manifest holds.
    others: tuple[str, ...] = ()  # Of its other entries. Anything else in the folder is the user's.


FORMATS = {
    "dataset": Format(1, (), ("index.bin", "episodes.bin", "[Ss]uccess.csv")),
    "world": Format(
        1,
        ("model_index.json", "dynamics/[!.]*", "scheduler/[!.]*", "vae/[!.]*"),
        ("starts.npz", "README.md", "reward", "words", "logs", "checkpoint"),
    ),
    "policy": Format(1, (WEIGHTS,), ("README.md", "world", "captions")),
    "reward": Format(1, (WEIGHTS,)),
    "words": Format(1, (WEIGHTS,)),
    "checkpoint": Format(1, (WEIGHTS,)),
    "rounds": Format(1, (), ("round-[0-9]*",)),
    "report": Format(1, (), ("report.html", "episode-?.mp4", "worst-?.mp4")),
    "demo": Format(
        1,
        (),
        (
            *("report.html", "data", "world", "bc", "rl"),
            *(f"{video}.mp4" for video in ("world", "bc", "rl", "imagined")),
        ),
    ),
    "cache": Format(1),
}


def locate(name_or_folder: str | Path) -> Path:
    """A folder on disk or, failing that, the shipped world or policy of that name."""
    path = Path(name_or_folder).expanduser()
    shipped = {folder.name: folder for folder in SHIPPED.glob("*")}
    stored_here = any((path / f"{kind}.json").is_file() for kind in ("world", "policy"))
    return path if stored_here else shipped.get(str(name_or_folder), path)


def replacing(path: Path, kind: str) -> AbstractContextManager[Path]:
    """An `atomic_folder` in the place of any earlier folder of this kind."""
    _, checked, others = FORMATS[kind]
    return atomic_folder(path, [f"{kind}.json", *others, *(Path(p).parts[0] for p in checked)])


def write_manifest(folder: Path, kind: str, content: Mapping[str, Any]) -> None:
    """Last of all, since it vouches for the other files."""
    manifest = {"format_version": FORMATS[kind].version, **content}
    if files := _checked_files(folder, kind):
        manifest["files"] = {name: _digest(file) for name, file in files.items()}
    manifest["checksum"] = _checksum(manifest)
    with atomic_file(folder / f"{kind}.json") as staged:
        staged.write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    """What was given to `write_manifest`, if it and the files are as they were then."""
    path = folder / f"{kind}.json"
    if not path.is_file():
        cause = f"it has no {path.name}" if folder.exists() else "it does not exist"
        raise ValueError(f"{folder} is not a {kind}: {cause}. Name a {kind}'s folder.")
    with reading(path):
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        version = int(manifest.get("format_version", 0))
    if version > FORMATS[kind].version:
        raise ValueError(f"{folder} is in a newer {kind} format ({version}). Upgrade worldsim.")
    with reading(path):
        if manifest.pop("checksum", None) != _checksum(manifest):
            raise ValueError("it is damaged or was edited (its checksum differs)")
    del manifest["format_version"]
    present = _checked_files(folder, kind)
    for name, digest in manifest.pop("files", {}).items():
        with reading(folder / name):
            if name not in present:
                raise ValueError("it is missing")
            if _digest(present[name]) != digest:
                raise ValueError("it is damaged or was edited (its checksum differs)")
    return manifest


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one message that names it."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ValueError(f"Cannot read {path}: {cause}. Restore it from a good copy.") from error


def check_output(path: Path, overwrite: bool, kind: str | None = None, mark: str = "") -> None:
    """Refuse to replace `path` unasked. Even when asked, a folder must be of this `kind`.

    Its manifest shows that, or else the file `mark`.
    """
    if path.exists() and not (kind and path.is_dir() and not any(path.iterdir())):
        is_ours = (path / (mark or f"{kind}.json")).is_file() if kind else not path.is_dir()
        if not is_ours:
            raise ValueError(f"{path} exists and is not a {kind or 'file'}. Choose another --out.")
        if not overwrite:
            raise ValueError(f"{path} already exists. Choose another --out, or pass --overwrite.")
    check_replaceable(path)


def _checked_files(folder: Path, kind: str) -> dict[str, Path]:
    found = (file for pattern in FORMATS[kind].checked for file in sorted(folder.glob(pattern)))
    return {file.relative_to(folder).as_posix(): file for file in found if file.is_file()}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        if path.suffix == ".json":  # Git may change its line endings.
            return hashlib.sha256(file.read().replace(b"\r\n", b"\n")).hexdigest()
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum(content: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(content).encode())
