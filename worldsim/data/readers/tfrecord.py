"""TFRecord files of `tf.train.Example`s, without TensorFlow.

The wire format is walked by hand so that an episode's length is found without reading its
pictures, which a protobuf library would parse whole.
"""

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c
import numpy as np

from worldsim.data.readers.source import Array

_HEADER = struct.Struct("<QI")  # The payload's size, and that size's checksum.
_BYTES, _FLOATS = 1, 2  # The fields of a Feature. The third holds integers.


def records(path: Path) -> Iterator[tuple[int, memoryview]]:
    """Each whole record's offset and payload, mapped and not read. A cut one ends the file."""
    content = memoryview(np.memmap(path, np.uint8, "r").data if path.stat().st_size else b"")
    offset = 0
    while offset + _HEADER.size <= len(content):
        size, checksum = _HEADER.unpack_from(content, offset)
        if checksum != _checksum(bytes(content[offset : offset + 8])):
            raise ValueError(f"it is damaged at byte {offset}, or is not a TFRecord file")
        start = offset + _HEADER.size
        if start + size + 4 > len(content):
            return
        yield offset, content[start : start + size]
        offset = start + size + 4


def read_record(path: Path, offset: int) -> memoryview:
    with path.open("rb") as file:
        file.seek(offset)
        size, _ = _HEADER.unpack(file.read(_HEADER.size))
        payload = file.read(size)
        if int.from_bytes(file.read(4), "little") != _checksum(payload):
            raise ValueError(f"its record at byte {offset} is damaged (the checksum differs)")
    return memoryview(payload)


def features(example: memoryview) -> dict[str, memoryview]:
    """Each feature by name, for `values`."""
    entries = (dict(_fields(entry)) for _, all_ in _fields(example) for _, entry in _fields(all_))
    return {str(entry[1], "utf-8"): entry.get(2, memoryview(b"")) for entry in entries}


def values(feature: memoryview) -> Array:
    """A flat array of floats, integers or `bytes`."""
    for kind, content in _fields(feature):
        items = [bytes(item) for _, item in _fields(content)]
        if kind == _BYTES:
            return np.array(items, object)
        packed = memoryview(b"".join(items))
        if kind == _FLOATS:
            return np.frombuffer(packed, "<f4")
        numbers, at = [], 0
        while at < len(packed):
            number, at = _varint(packed, at)
            numbers.append(number)
        return np.array(numbers, np.uint64).view(np.int64)
    return np.empty(0)


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        if tag & 7 != 2:  # Every field of an Example is length-delimited.
            raise ValueError("its records are damaged, or are not tf.train.Examples")
        size, at = _varint(message, at)
        yield tag >> 3, message[at : (at := at + size)]


def _varint(content: memoryview, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte, at = content[at], at + 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number, at


def _checksum(content: bytes) -> int:
    crc = int(google_crc32c.value(content))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
