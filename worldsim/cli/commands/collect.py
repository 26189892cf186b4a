"""`worldsim collect`."""

from argparse import Namespace
from contextlib import closing

from worldsim.cli.actors import named_actor, record
from worldsim.cli.envs import make_env
from worldsim.cli.output import refuse_given, report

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
