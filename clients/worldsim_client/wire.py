"""The little of protobuf's encoding that is done by hand, where its library would cost too much."""

from collections.abc import Iterator
from functools import lru_cache

Chunk = bytes | memoryview

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # By wire type.


def field(number: int, *chunks: Chunk) -> list[Chunk]:
    """`chunks` as one length-delimited field."""
    return [_varint(number << 3 | _DELIMITED) + _varint(sum(map(len, chunks))), *chunks]


def fields(message: memoryview) -> Iterator[tuple[int, memoryview | None, int]]:
    """Each field's number, its contents if it is length-delimited, and where it ends."""
    position = 0
    while position < len(message):
        tag, position = _read_varint(message, position)
        kind, contents = tag & 7, None
        if kind == _DELIMITED:
            length, start = _read_varint(message, position)
            position = start + length
            contents = message[start:position]
        elif kind == _VARINT:
            position = _read_varint(message, position)[1]
        elif kind in _FIXED_BYTES:
            position += _FIXED_BYTES[kind]
        else:
            raise ValueError("The message is not protobuf.")
        yield tag >> 3, contents, position


def split(message: memoryview, number: int) -> tuple[list[memoryview], bytes]:
    """The contents of the fields of that number, uncopied, and the message without them."""
    found, others, start = [], [], 0
    for each, contents, end in fields(message):
        if each == number and contents is not None:
            found.append(contents)
        else:
            others.append(message[start:end])
        start = end
    return found, b"".join(others)


@lru_cache  # A stream's messages repeat the same few lengths.
def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _read_varint(message: memoryview, position: int) -> tuple[int, int]:
    value = shift = 0
    while position < len(message) and shift < 64:
        byte, position = message[position], position + 1
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value, position
    raise ValueError("The message is not protobuf.")
