"""The policies and scripted actors that commands name. Only a policy brings in torch."""

from typing import TYPE_CHECKING, Any, cast

import gymnasium

import worldsim
from worldsim.cli.envs import without_task
from worldsim.data.actors import Actor, NoisyActor, RandomActor, SmoothRandomActor
from worldsim.data.collect import collect
from worldsim.tabletop import OracleActor, PlayActor, TabletopEnv

if TYPE_CHECKING:
    from worldsim.policy.policy import Policy


def named_policy(name: str) -> "Policy":
    """A shipped policy, a folder, or the ws:// or wss:// URL of an openpi server."""
    if name.startswith(("ws://", "wss://")):
        from worldsim.openpi.remote import RemotePolicy

        return cast("Policy", RemotePolicy(name))  # Commands only ever act, after `for_env`.
    return worldsim.load_policy(name)


def record(env: gymnasium.Env[Any, Any], policy: str, noise: float, seed: int, **how: Any) -> int:
    """`collect`, with the actor given by name."""
    if policy == "play" and without_task(env):
        how["labels"] = False
    return collect(env, named_actor(env, policy, noise, seed), seed=seed, **how)


def named_actor(
    env: gymnasium.Env[Any, Any], policy: str, noise: float, seed: int, exploring: bool = False
) -> Actor:
    """The tabletop's own play reads its hidden state, which is not for `exploring`."""
    actor: Actor
    if policy == "random":
        actor = RandomActor(env.action_space, seed)
    elif policy == "oracle":
        actor = OracleActor(env)
    elif policy != "play":
        actor = worldsim.load_policy(policy).for_env(env)
    elif isinstance(env.unwrapped, TabletopEnv) and not exploring:
        actor = PlayActor(env)
    else:
        actor = SmoothRandomActor(env.action_space, seed)
    return NoisyActor(actor, env.action_space, noise, seed) if noise else actor
