"""How much of a server its clients may take."""

from dataclasses import dataclass
from typing import Any

from worldsim_client import codec, wire
from worldsim_client.backend import Spec
from worldsim_client.spaces import INSTRUCTION_BYTES
from worldsim_client.v1 import simulator_pb2 as pb

OPENING_SECONDS = 30.0
SMALL_REQUEST_BYTES = 2**16  # Too few to swell much when parsed, whatever they hold.
_FIELDS_OF_A_START = 32
_FIELDS_OF_A_CAMERA = 32


@dataclass(frozen=True)
class Limits:
    envs_per_client: int = 1024
    total_envs: int = 8192
    clients: int = 1000  # Under the 1,024 open files that a process usually gets.
    idle_seconds: float = 3600.0

    def envs_of(self, spec: Spec) -> int:
        """The most envs for one stream. Their observations have to fit in a message."""
        frames = sum(3 * height * width for height, width in spec.cameras.values())
        text_and_framing = 2 * INSTRUCTION_BYTES + frames // 1000  # Noise grows when compressed.
        env_bytes = frames + 4 * spec.state_dim + text_and_framing
        return min(self.envs_per_client, self.total_envs, codec.MAX_MESSAGE_BYTES // env_bytes)


def check_weight(payload: bytes, spec: Spec, envs: int) -> None:
    """Refuses a request with more parts than any for `envs` envs has, before it is parsed.

    Two bytes make an empty message, which takes a hundred in memory.
    """
    allowed = (envs + 1) * (_FIELDS_OF_A_START + _FIELDS_OF_A_CAMERA * len(spec.cameras))
    if _parts_left(memoryview(payload), pb.Request.DESCRIPTOR, allowed) < 0:
        raise ValueError(f"The request has too many parts for a stream of {envs} envs.")


def _parts_left(message: memoryview, descriptor: Any, allowed: int) -> int:
    for number, contents, _ in wire.fields(message):
        allowed -= 1
        if contents and (field := descriptor.fields_by_number.get(number)):
            if field.message_type:
                allowed = _parts_left(contents, field.message_type, allowed)
            elif field.type == field.TYPE_UINT32:  # Packed: a number takes at least a byte.
                allowed -= len(contents)
        if allowed < 0:
            break
    return allowed
