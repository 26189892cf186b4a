"""Serves a policy to openpi's websocket client. Each connection is one robot."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from worldsim.openpi import wire
from worldsim.policy.policy import Policy
from worldsim_client.credentials import CERTIFICATE_FILE, HEADER
from worldsim_client.spaces import encode_instruction, pixel_keys
from worldsim_server.ports import available_port, format_address, listening_hosts
from worldsim_server.security import KEY_FILE, ServerCredentials

MAX_CONNECTIONS = 256

logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def serving_policy(
    policy: Policy,
    host: str = "127.0.0.1",
    port: int = 0,
    control_fps: float | None = None,
    credentials: str | None = None,
) -> AsyncIterator[str]:
    """Yields the URL. Port 0 picks a free one. `credentials` names a folder, as for a world."""
    secrets = ServerCredentials.load(credentials) if credentials else None
    port = available_port(host, port, secured=bool(credentials))
    with ThreadPoolExecutor(1, "worldsim-policy") as worker:
        service = _Service(policy, control_fps or policy.view.fps, worker, secrets)
        async with serve(
            service.converse,
            listening_hosts(host, bool(credentials)),  # type: ignore[arg-type]  # A list works too.
            port,
            ssl=_tls(Path(credentials).expanduser()) if credentials else None,
            origins=[None],  # Any web page could reach loopback otherwise.
            process_request=service.admit,
            compression=None,
            max_size=wire.MAX_MESSAGE_BYTES,
            max_queue=1,
            close_timeout=1,
        ):
            yield f"{'wss' if credentials else 'ws'}://{format_address(host, port)}"


def _tls(folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / CERTIFICATE_FILE, folder / KEY_FILE)
    return context


class _Robot(gymnasium.Env[Any, Any]):
    """All that is known of a client: it takes the policy's actions, at a stated rate."""

    def __init__(self, action_dim: int, fps: float) -> None:
        self.action_space = gymnasium.spaces.Box(-np.inf, np.inf, (action_dim,))
        self.metadata = {"render_fps": fps}


class _Service:
    def __init__(
        self,
        policy: Policy,
        control_fps: float,
        worker: ThreadPoolExecutor,
        secrets: ServerCredentials | None,
    ) -> None:
        view = policy.view
        self._robot = _Robot(len(view.action_low), control_fps)
        self._policy = policy.for_env(self._robot)  # A rate that it cannot keep is refused now.
        self._worker, self._secrets = worker, secrets
        self._about = {
            "cameras": {key: view.cameras[n] for n, key in wire.camera_keys(view.cameras).items()},
            "state_dim": view.state_dim,
            "action_dim": len(view.action_low),
            "action_horizon": 1,
            "control_fps": control_fps,
            wire.RESET: True,
        }

    def admit(self, connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        keys = request.headers.get_all(HEADER)
        bearers = [(HEADER, key.replace("Api-Key ", "Bearer ", 1)) for key in keys]
        if self._secrets and not self._secrets.admits(bearers):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "Give the token as `api_key`.\n")
        if len(connection.server.connections) >= MAX_CONNECTIONS:
            full = f"The limit is {MAX_CONNECTIONS} connections. Close some and try again.\n"
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, full)
        return None

    async def converse(self, connection: ServerConnection) -> None:
        episodes, loop = _Episodes(self._policy.for_env(self._robot)), asyncio.get_running_loop()
        with contextlib.suppress(ConnectionClosed):
            await connection.send(wire.pack(self._about))
            async for payload in connection:
                answer = await loop.run_in_executor(self._worker, episodes.answer, payload)
                await connection.send(answer)


class _Episodes:
    """One connection's. A new one begins when the client says so, or else with a new prompt."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._prompt: str | None = None

    def answer(self, payload: bytes | str) -> bytes | str:
        """Text is an error, which openpi's client raises. The connection stays usable."""
        try:
            return wire.pack({wire.ACTIONS: self._act(wire.unpack(payload))[None]})
        except ValueError as error:
            return str(error)
        except Exception:
            logger.exception("The policy failed.")
            return "The policy failed. Look for the cause in the server's log."

    def _act(self, message: dict[str, Any]) -> Any:
        observation = self._observation(message)
        starting = message.get(wire.RESET, message[wire.PROMPT] != self._prompt)
        if not isinstance(starting, bool):
            raise ValueError(f"`{wire.RESET}` is True in an episode's first message, else False.")
        if starting:
            self._policy.reset()
        self._prompt = message[wire.PROMPT]
        return self._policy.act(observation)

    def _observation(self, message: dict[str, Any]) -> dict[str, Any]:
        view = self._policy.view
        if not isinstance(message.get(wire.PROMPT), str):
            raise ValueError(f"Send the instruction as text in `{wire.PROMPT}`. It may be empty.")
        observation: dict[str, Any] = {"instruction": encode_instruction(message[wire.PROMPT])}
        for name, key in wire.camera_keys(view.cameras).items():
            frame = message.get(key)
            if not (isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.size):
                raise ValueError(f"Send `{key}` as a uint8 array of shape (height, width, 3).")
            observation[pixel_keys(view.cameras)[name]] = frame
        if view.state_dim:
            try:
                state = np.array(message[wire.STATE], np.float32).reshape(view.state_dim)
            except (KeyError, TypeError, ValueError):
                raise ValueError(f"Send `{wire.STATE}` with {view.state_dim} numbers.") from None
            observation["agent_pos"] = state
        return observation
