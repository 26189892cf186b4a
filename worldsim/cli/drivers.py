"""The policies that commands name to act with."""

from typing import cast

from worldsim.openpi.remote import RemotePolicy
from worldsim.policy.policy import Policy, load_policy


def named_policy(name: str) -> Policy:
    """A shipped policy, a folder, or the ws:// or wss:// URL of an openpi server."""
    if name.startswith(("ws://", "wss://")):
        return cast(Policy, RemotePolicy(name))  # Commands only ever act, after `for_env`.
    return load_policy(name)
