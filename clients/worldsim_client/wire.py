"""The little of protobuf's encoding that is done by hand, where its library would cost too much."""

from collections.abc import Iterator

Chunk = bytes | memoryview

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # By wire type.


def field(number: int, *chunks: Chunk) -> list[Chunk]:
    """`chunks` as one length-delimited field."""
    return [_varint(number << 3 | _DELIMITED) + _varint(sum(map(len, chunks))), *chunks]


def fields(message: memoryview) -> Iterator[tuple[int, memoryview | None]]:
    """Each field's number and, if it is length-delimited, its contents. Nothing is copied."""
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
        yield tag >> 3, contents


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _read_varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise ValueError("The message is not protobuf.")
