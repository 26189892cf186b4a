"""`worldsim collect`."""

from argparse import Namespace
from contextlib import closing
from typing import Any

import gymnasium

import worldsim
from worldsim.cli.envs import make_env, without_task
from worldsim.cli.output import refuse_given, report
from worldsim.data.actors import Actor, NoisyActor, RandomActor, SmoothRandomActor
from worldsim.data.collect import collect
from worldsim.tabletop import OracleActor, PlayActor, TabletopEnv

DEFAULT_EPISODES = 100
EXPLORING = ("minutes", "save_policy", "skills", "return_by", "tasks")


def run(args: Namespace) -> None:
    if not (args.episodes or args.frames or args.minutes):
        args.episodes = DEFAULT_EPISODES
    count = _explore(args) if args.explore else _play(args)
    text = f"Recorded {count} episodes in {args.out}."
    report(args, {"dataset": str(args.out), "episodes": count}, text)


def _explore(args: Namespace) -> int:
    from worldsim.cli.explore import explore  # It brings in torch, which most recording does not.

    return explore(args, lambda env: named_actor(env, args.policy, args.noise, args.seed, True))


def _play(args: Namespace) -> int:
    refuse_given(args, EXPLORING, "There is no --explore")
    with closing(make_env(args.env, args.env_kwargs)) as env:
        return record(
            env,
            args.policy,
            args.noise,
            args.seed,
            out=args.out,
            episodes=args.episodes,
            frames=args.frames,
            actions=not args.no_actions,
            append=args.append,
            overwrite=args.overwrite,
        )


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
