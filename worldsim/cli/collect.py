"""`worldsim collect`."""

from argparse import Namespace
from contextlib import closing
from typing import Any

import gymnasium

import worldsim
from worldsim.cli.envs import make_env
from worldsim.cli.output import report
from worldsim.data.actors import Actor, NoisyActor, RandomActor, SmoothRandomActor
from worldsim.data.collect import collect
from worldsim.tabletop import OracleActor, PlayActor, TabletopEnv

DEFAULT_EPISODES = 100


def run(args: Namespace) -> None:
    with closing(make_env(args.env, args.env_kwargs)) as env:
        count = record(
            env,
            args.policy,
            args.noise,
            args.seed,
            out=args.out,
            episodes=args.episodes or (None if args.frames else DEFAULT_EPISODES),
            frames=args.frames,
            actions=not args.no_actions,
            append=args.append,
            overwrite=args.overwrite,
        )
    text = f"Recorded {count} episodes in {args.out}."
    report(args, {"dataset": str(args.out), "episodes": count}, text)


def record(env: gymnasium.Env[Any, Any], policy: str, noise: float, seed: int, **how: Any) -> int:
    """`collect`, with the actor given by name."""
    table = env.unwrapped if isinstance(env.unwrapped, TabletopEnv) else None
    actor: Actor
    if policy == "random":
        actor = RandomActor(env.action_space, seed)
    elif policy == "oracle":
        actor = OracleActor(env)
    elif policy != "play":
        actor = worldsim.load_policy(policy).for_env(env)
    elif table:  # Its play has no task, so the one that the env draws must not end or label it.
        actor, table.terminate_on_success, how["labels"] = PlayActor(env), False, False
    else:
        actor = SmoothRandomActor(env.action_space, seed)
    if noise:
        actor = NoisyActor(actor, env.action_space, noise, seed)
    return collect(env, actor, seed=seed, **how)
