"""An episode as bytes that its client keeps. They are parsed by position, and never run."""

import hashlib
import re
import struct
from dataclasses import dataclass

from worldsim.simulator.engine import Engine
from worldsim_client.spaces import INSTRUCTION_BYTES

VERSION = 1
_MARK = b"worldsim snapshot %d\n" % VERSION
_HEADER = struct.Struct(f"<{len(_MARK)}s32sQ?H")  # Mark, world, steps, success, length of the text.
_DIGEST_BYTES = 32
_MOST_STEPS = 2**62  # Leaves room to count on.


@dataclass(frozen=True)
class Snapshot:
    instruction: str
    steps: int
    success: bool
    state: bytes  # The engine's.

    def sealed(self, engine: Engine) -> bytes:
        text = self.instruction.encode()
        header = _HEADER.pack(_MARK, _digest(engine.identity), self.steps, self.success, len(text))
        body = b"".join([header, text, self.state])
        return body + _digest(body)

    @classmethod
    def unsealed(cls, data: bytes, engine: Engine) -> "Snapshot":
        stated = re.match(rb"worldsim snapshot (\d{1,9})\n", data)
        if stated and (version := int(stated[1])) > VERSION:
            raise ValueError(f"The snapshot is in a newer format ({version}). Upgrade worldsim.")
        body = data[:-_DIGEST_BYTES]
        if len(body) < _HEADER.size or _digest(body) != data[-_DIGEST_BYTES:]:
            raise _damaged()
        mark, world, steps, success, length = _HEADER.unpack_from(body)
        if mark != _MARK or world != _digest(engine.identity):
            raise ValueError(
                "The snapshot is of another world or reward. Restore it where those are the same."
            )
        text, state = body[_HEADER.size :][:length], body[_HEADER.size + length :]
        instruction = text.decode(errors="ignore")
        if len(state) != engine.state_bytes or length > INSTRUCTION_BYTES or steps > _MOST_STEPS:
            raise _damaged()
        return cls(instruction, steps, success, state)


def most_bytes(engine: Engine) -> int:
    """The size of the largest snapshot."""
    return _HEADER.size + INSTRUCTION_BYTES + engine.state_bytes + _DIGEST_BYTES


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _damaged() -> ValueError:
    return ValueError(
        "The snapshot is cut or altered. Give the bytes from snapshot() as they were."
    )
