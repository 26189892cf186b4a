"""`worldsim rl`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from gymnasium.vector import VectorEnv

from worldsim.cli.envs import REMOTE, RL_ENVS, make_envs, named_envs
from worldsim.cli.labelled import deadline, world_view
from worldsim.cli.newcomer import new_policy
from worldsim.cli.output import report, say
from worldsim.cli.served import served
from worldsim.exploration.methods import method
from worldsim.model.world import REWARD_FOLDER
from worldsim.policy.policy import Policy, load_policy
from worldsim.policy.ppo import METHODS, PPO
from worldsim.rewards.loading import load_reward
from worldsim.rewards.wrapper import Rewarded
from worldsim.storage.formats import check_output, locate


def run(args: Namespace) -> None:
    check_output(args.out, args.overwrite, "policy")
    torch.manual_seed(args.seed)
    torch.set_num_threads(1)  # The policy is small, and idle threads would spin against the server.
    if args.policy == "new" and not Path("new", "policy.json").exists():
        policy = Policy(new_policy(args))
    elif args.vision or args.size:
        raise ValueError("--vision and --size are for a `new` policy. Leave them out.")
    else:
        policy = load_policy(args.policy)
    reward = load_reward(args.reward, policy.view) if args.reward else None
    if args.world and not reward and not (locate(args.world) / REWARD_FOLDER).exists():
        world_view(args.world)  # What is no world at all gets that message instead.
        raise ValueError(
            "That world has no reward. Add one with `worldsim reward DATA --world WORLD`."
        )
    if not args.env:
        args.env_kwargs = {"max_episode_steps": policy.network.patience(), **args.env_kwargs}
    with _envs(args) as envs:
        if policy.for_env(envs).repeats > 1:
            raise ValueError(
                f"The policy acts at {policy.view.fps:g} Hz, and RL needs an env at that rate. "
                "Clone it at the env's rate, with `bc --world` or `bc --fps`."
            )
        if reward:
            envs = Rewarded(envs, reward, judges=not args.env)
        elif args.address:
            envs.reset(seed=args.seed)
            envs.action_space.seed(args.seed)
            if not envs.step(envs.action_space.sample())[1].any():  # It may only be sparse.
                say(
                    "The first rewards were all zero. If that server's world has no reward, add "
                    "one with `worldsim reward DATA --world WORLD` or `serve --reward`."
                )
        bonus = args.bonus and method(args.bonus)
        ppo = PPO(policy.network, envs, METHODS[args.method], args.seed, bonus)
        curves = ppo.improve(deadline(args), args.updates, lambda _: policy.network.save(args.out))
    policy.network.save(args.out)
    text = f"Saved {args.out} after {curves.steps} steps."
    if curves.success:
        where = "" if args.env else " in imagination"
        text += f" Success{where}, while exploring: {curves.success[-1][1]:.2f}."
    report(args, {"policy": str(args.out), **asdict(curves)}, text)


@contextmanager
def _envs(args: Namespace) -> Iterator[VectorEnv[Any, Any, Any]]:
    """A world given as a folder is served too, so that PPO always meets it over gRPC."""
    with ExitStack() as stack:
        if args.world:
            address = stack.enter_context(
                served(args.world, args.steps, args.guidance, args.device)
            )
            envs = make_envs(REMOTE, RL_ENVS, {"address": address(), **args.env_kwargs})
        else:
            envs = named_envs(args, RL_ENVS)
        yield stack.enter_context(closing(envs))
