"""A remote policy's name: its URL, with what its checkpoint expects in the query."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from worldsim.data.observations import read_cameras, read_instructions, read_state
from worldsim.openpi import wire
from worldsim_client.spaces import pixel_keys

_SLICE = re.compile(r"agent_pos\[(\d*):(\d*)\]")


@dataclass
class PolicyAddress:
    url: str  # Without the query.
    horizon: int | None = None  # How many of a chunk's actions are played; by default, all.
    timeout: int = 300  # Seconds. An openpi server compiles its model at the first request.
    channels_first: bool = False
    renames: list[tuple[str, str]] = field(default_factory=list)  # Our key, and the checkpoint's.

    @classmethod
    def parse(cls, name: str) -> "PolicyAddress":
        parts = urlsplit(name)
        if "@" in parts.netloc:
            raise ValueError("Keep secrets out of a policy's URL. Set WORLDSIM_POLICY_KEY instead.")
        address = cls(parts._replace(query="").geturl())
        for option, value in parse_qsl(parts.query, keep_blank_values=True):
            if option in ("horizon", "timeout"):
                if not re.fullmatch(r"[1-9][0-9]{0,5}", value):
                    raise ValueError(f"`{option}` is a whole number above 0, not {value!r}.")
                setattr(address, option, int(value))
            elif option == "channels":
                if value not in ("first", "last"):
                    raise ValueError(f"`channels` is first or last, not {value!r}.")
                address.channels_first = value == "first"
            else:
                address.renames.append((option, value))
        return address

    def message(self, observation: Any) -> dict[str, Any]:
        """One env's observation under the checkpoint's keys."""
        cameras = read_cameras(observation)
        ours, usual = pixel_keys(cameras), wire.camera_keys(cameras)
        keys = {ours[name]: usual[name] for name in cameras} | {"instruction": wire.PROMPT}
        values: dict[str, Any] = {
            ours[name]: np.moveaxis(frame, -1, 0) if self.channels_first else frame
            for name, frame in cameras.items()
        }
        values["instruction"] = (read_instructions(observation) or [""])[0]
        if (state := read_state(observation)) is not None:
            keys["agent_pos"], values["agent_pos"] = wire.STATE, state

        renamed = {_SLICE.sub("agent_pos", source) for source, _ in self.renames}
        if unknown := sorted(renamed - values.keys()):
            raise ValueError(
                f"A policy's URL has no option {unknown[0]!r}. It takes horizon, timeout, channels "
                f"and new names for this env's keys: {', '.join(values)}."
            )
        message = {keys[source]: values[source] for source in values if source not in renamed}
        for source, key in self.renames:
            if part := _SLICE.fullmatch(source):
                span = slice(*(int(end) if end else None for end in part.groups()))
                _put(message, key, values["agent_pos"][span])
            elif key:  # An empty name leaves it out.
                _put(message, key, values[source])
        return message


def _put(message: dict[str, Any], key: str, value: Any) -> None:
    """`images:top` is the key `top` inside the map `images`."""
    *outer, last = key.split(":")
    for name in outer:
        message = message.setdefault(name, {})
        if not isinstance(message, dict):
            break
    if not isinstance(message, dict) or last in message:
        raise ValueError(f"Two things would be sent as {key!r}. Rename one in the policy's URL.")
    message[last] = value
