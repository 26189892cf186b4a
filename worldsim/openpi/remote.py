"""A policy that runs behind an openpi server."""

import ipaddress
import math
import os
import re
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector import VectorEnv
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect

from worldsim.openpi import wire
from worldsim.openpi.address import PolicyAddress
from worldsim_client.backend import Floats

KEY_VARIABLE = "WORLDSIM_POLICY_KEY"


class RemotePolicy:
    """Acts as a `Policy` does, once `for_env` has told it the actions and the number of envs."""

    def __init__(self, name: str) -> None:
        self._address = PolicyAddress.parse(name)
        with ExitStack() as stack:  # A wrong address shows now, and not after a world has loaded.
            self._about = _Connection(self._address, stack).about

    def for_env(self, env: Env[Any, Any] | VectorEnv[Any, Any, Any]) -> "RemoteActor":
        space, count = env.action_space, 1
        if isinstance(env, VectorEnv):
            space, count = env.single_action_space, env.num_envs
        if not isinstance(space, spaces.Box) or len(space.shape) != 1:
            raise ValueError(f"An openpi policy gives a row of numbers, but the env takes {space}.")
        theirs, ours = self._about.get("control_fps"), env.metadata.get("render_fps")
        if (
            isinstance(theirs, int | float)
            and ours
            and not math.isclose(theirs, ours, rel_tol=0.02)
        ):
            raise ValueError(
                f"The policy at {self._address.url} acts at {theirs:g} Hz and the env at {ours:g}. "
                f"Serve it with --control-fps {ours:g}."
            )
        return RemoteActor(self._address, space.shape[0], count)


class RemoteActor:
    """Each env has a connection of its own, since a server may remember that env's episode."""

    def __init__(self, address: PolicyAddress, action_dim: int, count: int) -> None:
        self._address, self._action_dim = address, action_dim
        stack = ExitStack()
        self.close = weakref.finalize(self, stack.close)
        self._connections = [_Connection(address, stack) for _ in range(count)]
        self._chunks: list[deque[Floats]] = [deque() for _ in range(count)]
        self.reset()

    def reset(self) -> None:
        self._starting = True

    def act(self, observation: Any) -> Floats:
        starting, self._starting = self._starting, False
        return self._act([observation], [starting])[0]

    def act_batch(self, observations: Any, starting: Any) -> Floats:
        return self._act([_row(observations, env) for env in range(len(starting))], starting)

    def _act(self, observations: list[Any], starting: Any) -> Floats:
        due = [env for env, chunk in enumerate(self._chunks) if starting[env] or not chunk]
        for env in due:  # All are asked before any is heard, so that round trips overlap.
            self._connections[env].ask(observations[env], bool(starting[env]))
        for env in due:
            self._chunks[env] = deque(self._checked(self._connections[env].hear()))
        return np.stack([chunk.popleft() for chunk in self._chunks])

    def _checked(self, answer: dict[str, Any]) -> Floats:
        policy, dim = f"The policy at {self._address.url}", self._action_dim
        try:
            chunk = np.array(answer[wire.ACTIONS], np.float32, ndmin=2)
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{policy} answered without an array `{wire.ACTIONS}`.") from None
        if not len(chunk) or chunk.shape[1:] != (dim,):
            raise ValueError(
                f"{policy} gives actions of shape {chunk.shape}; the env takes (horizon, {dim}). "
                "Use a policy that was trained for this env."
            )
        if not np.isfinite(chunk).all():
            raise ValueError(f"{policy} gave NaN or infinity. Check its checkpoint and its inputs.")
        return chunk[: self._address.horizon]


class _Connection:
    def __init__(self, address: PolicyAddress, stack: ExitStack) -> None:
        self._address = address
        with self._explaining():
            opening = connect(
                address.url,
                additional_headers=_authorization(address.url),
                compression=None,
                max_size=wire.MAX_MESSAGE_BYTES,
                ping_interval=None,  # openpi's server answers no ping while its model runs.
                open_timeout=address.timeout,
                close_timeout=0.1,
                proxy=None,
            )
            self._socket = stack.enter_context(opening)
        self.about = self.hear()

    def ask(self, observation: Any, starting: bool) -> None:
        message = self._address.message(observation)
        if self.about.get(wire.RESET) is True:
            message[wire.RESET] = starting
        with self._explaining():
            self._socket.send(wire.pack(message))

    def hear(self) -> dict[str, Any]:
        with self._explaining():
            answer = self._socket.recv(self._address.timeout)
        if isinstance(answer, str):  # openpi sends a traceback, whose last line has the cause.
            cause = answer.strip().rpartition("\n")[2][:500]
            raise ValueError(
                f"The policy at {self._address.url} failed: {cause!r}. If it expects other keys, "
                "name them in the URL, as in ?pixels=observation/wrist_image."
            )
        return wire.unpack(answer)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        url = self._address.url
        try:
            yield
        except TimeoutError:
            raise TimeoutError(
                f"The policy at {url} did not answer in time. Check that it is running, or allow "
                "it more seconds with ?timeout=N."
            ) from None
        except (OSError, WebSocketException) as error:
            denied = isinstance(error, InvalidStatus) and error.response.status_code in (401, 403)
            remedy = f"Set {KEY_VARIABLE} to its key" if denied else "Check its server and address"
            raise ConnectionError(f"No policy answers at {url} ({error}). {remedy}.") from None


def _authorization(url: str) -> dict[str, str]:
    if not (key := os.environ.get(KEY_VARIABLE, "").strip()):
        return {}
    if not re.fullmatch(r"[!-~]+", key):
        raise ValueError(f"{KEY_VARIABLE} must be one word of ASCII. Set it to the key alone.")
    parts = urlsplit(url)
    if parts.scheme != "wss" and not _is_loopback(parts.hostname or ""):
        raise ValueError(f"{url} would get {KEY_VARIABLE} unencrypted. Use wss://, or unset it.")
    return {"Authorization": f"Api-Key {key}"}


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _row(batch: Any, env: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _row(values, env) for key, values in batch.items()}
    return batch[env]
