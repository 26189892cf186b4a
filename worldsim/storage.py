"""Stored folders: versioned, written atomically, and never replaced unasked."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

FORMAT_VERSIONS = {
    "dataset": 1,
    "world": 1,
    "policy": 1,
    "reward": 1,
    "words": 1,
    "report": 1,
    "rounds": 1,
}
SHIPPED = Path(__file__).parent / "shipped"


def locate(name_or_folder: str | Path) -> Path:
    """A folder on disk or, failing that, the shipped world or policy of that name."""
    path = Path(name_or_folder).expanduser()
    shipped = {folder.name: folder for folder in SHIPPED.glob("*")}
    stored_here = any((path / f"{kind}.json").is_file() for kind in ("world", "policy"))
    return path if stored_here else shipped.get(str(name_or_folder), path)


def write_manifest(folder: Path, kind: str, content: Mapping[str, Any]) -> None:
    manifest = {"format_version": FORMAT_VERSIONS[kind], **content}
    with atomic_file(folder / f"{kind}.json") as staged:
        staged.write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / f"{kind}.json"
    if not path.is_file():
        cause = f"it has no {path.name}" if folder.exists() else "it does not exist"
        raise ValueError(f"{folder} is not a {kind}: {cause}. Name a {kind}'s folder.")
    with reading(path):
        manifest = json.loads(path.read_bytes())
        version = int(manifest.pop("format_version"))
    if version > FORMAT_VERSIONS[kind]:
        raise ValueError(f"{folder} is in a newer {kind} format ({version}). Upgrade worldsim.")
    return dict(manifest)


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one message that names it."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ValueError(f"Cannot read {path}: {cause}. Restore it from a good copy.") from error


def check_output(path: Path, overwrite: bool, kind: str | None = None) -> None:
    """Refuse to replace `path` unasked. Even when asked, a folder must be a `kind` of ours."""
    if not path.exists() or (kind and path.is_dir() and not any(path.iterdir())):
        return
    if path.is_dir() != bool(kind) or (kind and not (path / f"{kind}.json").is_file()):
        raise ValueError(f"{path} exists and is not a {kind or 'file'}. Choose another --out.")
    if not overwrite:
        raise ValueError(f"{path} already exists. Choose another --out, or pass --overwrite.")


@contextmanager
def _staging(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{path.name}.", dir=path.parent))
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` only if the block ends well."""
    with _staging(path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `path` only if the block ends well."""
    path = path.resolve()
    with _staging(path) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        try:
            if path.exists():
                path.rename(old)
            new.rename(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
