"""The environments that commands name."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

import worldsim
from worldsim.data.collect import DEFAULT_STEP_LIMIT

TABLETOP = "worldsim/Tabletop-v0"
REMOTE = "worldsim_client:worldsim/Remote-v0"
IMAGINED = "worldsim/Imagined-v0"
RL_ENVS, SCORING_ENVS = 64, 32


def make_env(env_id: str, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    with _naming(env_id):
        return gymnasium.make(env_id, **kwargs)


def without_task(env: gymnasium.Env[Any, Any]) -> bool:
    """If this is the tabletop, keep the task that it draws from ending episodes, and say so."""
    table = env.unwrapped
    if not isinstance(table, worldsim.tabletop.TabletopEnv):
        return False
    table.terminate_on_success = False
    return True


def make_envs(env_id: str, count: int, kwargs: dict[str, Any]) -> VectorEnv[Any, Any, Any]:
    with _naming(env_id):
        if env_id.endswith((REMOTE.partition(":")[2], IMAGINED)):
            return gymnasium.make_vec(env_id, count, **kwargs)
    with closing(make_env(env_id, kwargs)) as probe:
        limit = (probe.spec and probe.spec.max_episode_steps) or DEFAULT_STEP_LIMIT
    kwargs = {"max_episode_steps": limit, **kwargs}
    return gymnasium.vector.SyncVectorEnv([lambda: make_env(env_id, kwargs)] * count)


def imagined(args: Namespace) -> tuple[str, dict[str, Any]]:
    """The id and keyword arguments of the world that --address or --world names.

    --env-kwargs are the world's, unless there is a true env beside it.
    """
    own = {} if args.env else args.env_kwargs
    if args.world:
        return IMAGINED, {"world": args.world, **sampling(args), **own}
    refuse_sampling(args)
    return REMOTE, {"address": args.address, **own}


def named_env(args: Namespace) -> tuple[str, dict[str, Any]]:
    """The same of whichever one of --env, --address and --world was given."""
    if not args.env:
        return imagined(args)
    refuse_sampling(args)
    return args.env, args.env_kwargs


def sampling(args: Namespace) -> dict[str, Any]:
    return {"steps": args.steps, "guidance": args.guidance, "device": args.device}


def refuse_sampling(args: Namespace) -> None:
    if sampling(args) != {"steps": None, "guidance": 1, "device": None}:
        raise ValueError("--steps, --guidance and --device go with --world, or with `serve`.")


def named_envs(args: Namespace, count: int) -> VectorEnv[Any, Any, Any]:
    env_id, kwargs = named_env(args)
    return make_envs(env_id, count, kwargs)


@contextmanager
def _naming(env_id: str) -> Iterator[None]:
    try:
        yield
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        cause = str(error).partition(" was raised from")[0].strip().rstrip(".")
        raise ValueError(
            f"Cannot make {env_id}: {cause}. Check the id (package:Id imports its package first) "
            "and --env-kwargs."
        ) from error
