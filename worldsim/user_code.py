"""Importing what a user names as `module:name` or `file.py:name`. Nothing stored may name it."""

import importlib.util
import pkgutil
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any


def import_callable(name: str, role: str, kind: str) -> Callable[..., Any]:
    """`role` and `kind` are for messages: the "reward" is to be a "function"."""
    source, _, attribute = name.rpartition(":")
    try:
        is_file = source.endswith(".py")
        found = getattr(_import_file(source), attribute) if is_file else pkgutil.resolve_name(name)
    except Exception as error:
        raise ValueError(
            f"Cannot import the {role} {name}: {type(error).__name__}: {error}. "
            f"Name it as module:{kind} or file.py:{kind}."
        ) from error
    if not callable(found):
        raise ValueError(f"The {role} {name} is not a {kind}. Name one.")
    return found


def _import_file(path: str) -> ModuleType:
    file = Path(path).expanduser().resolve()
    spec = importlib.util.spec_from_file_location(f"user_{zlib.crc32(bytes(file)):08x}", file)
    assert spec and spec.loader  # Any .py name has both.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
