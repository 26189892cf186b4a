"""openpi's messages: msgpack maps, in which an array is a map of its bytes, type and shape.

The server speaks first, with a map about itself. It then answers each observation with a map that
holds `actions`, or with text if it cannot.
"""

from collections.abc import Collection, Mapping
from typing import Any

import msgpack
import numpy as np

MAX_ITEMS = 2**18  # A message of tiny items would grow fiftyfold in memory.
MAX_MESSAGE_BYTES = 64 * 2**20

STATE, PROMPT, ACTIONS = "observation/state", "prompt", "actions"
# Our one addition. openpi has no word for a new episode, and our policies remember how one began.
# A server that wants this key in observations sets it in its first message.
RESET = "reset"


def camera_keys(cameras: Collection[str]) -> dict[str, str]:
    """Each camera's key in a message. These are the keys of openpi's LIBERO and DROID policies."""
    return {name: f"observation/{'image' if len(cameras) == 1 else name}" for name in cameras}


def pack(message: Mapping[str, Any]) -> bytes:
    return msgpack.packb(message, default=_encode_array)


def unpack(payload: bytes | str) -> dict[str, Any]:
    room = MAX_ITEMS

    def counted(items: Any) -> Any:
        nonlocal room
        if (room := room - 1 - len(items)) < 0:
            raise ValueError
        return items

    try:
        message = msgpack.unpackb(
            payload,
            object_hook=lambda fields: _decode_array(counted(fields)),
            list_hook=counted,
            max_array_len=2**16,
            max_map_len=2**10,
        )
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError):
        message = None
    if not isinstance(message, dict):
        raise ValueError("The message is not a msgpack map of arrays, as openpi packs them.")
    return message


def _encode_array(array: np.ndarray) -> dict[bytes, Any]:
    layout = {b"dtype": array.dtype.str, b"shape": array.shape}
    return {b"__ndarray__": True, b"data": array.tobytes(), **layout}


def _decode_array(fields: dict[Any, Any]) -> Any:
    if b"__npgeneric__" in fields:
        return fields[b"data"]
    if b"__ndarray__" not in fields:
        return fields
    dtype = np.dtype(str(fields[b"dtype"]))
    if dtype.kind not in "biufU":  # Bytes read as objects would be pointers.
        raise TypeError(dtype)
    return np.frombuffer(fields[b"data"], dtype).reshape(fields[b"shape"]).copy()
