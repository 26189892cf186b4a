"""Importing diffusers for a server, without the parts that take most of the time."""

import importlib
import sys
from contextlib import suppress

# diffusers does without each if it is missing. A server neither compiles nor quantises.
_UNUSED = ("torch._dynamo", "transformers.utils.quantization_config")


def import_diffusers_lightly() -> None:
    """For a process that is ours alone, before it has other threads."""
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        with suppress(ImportError):  # A release that needs them is imported later, as usual.
            importlib.import_module("diffusers.models.modeling_utils")
    finally:
        for name in hidden:
            del sys.modules[name]
