"""`worldsim collect --explore`."""

import math
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import torch
from gymnasium.spaces import Box

from worldsim.cli.envs import make_env, without_task
from worldsim.cli.output import refuse_given
from worldsim.data.actors import Actor
from worldsim.data.collect import Env, describe
from worldsim.data.episodes import Episode
from worldsim.data.store import StoreWriter
from worldsim.exploration.curious import Curious
from worldsim.exploration.methods import BONUSES, method
from worldsim.exploration.site import Budget, Site
from worldsim.storage.formats import check_output

OWN_OPTIONS = {"diayn": "skills", "go-explore": "return_by", "thompson": "tasks"}
REWARD_SEEKERS = ("go-explore", "bootstrapped-dqn")


def explore(args: Namespace, make_actor: Callable[[Env], Actor]) -> int:
    """Returns the number of episodes written."""
    explorer = _explorer(args, make_actor)
    if args.save_policy:
        check_output(args.save_policy, args.overwrite, "policy")
        if args.out.resolve().is_relative_to(args.save_policy.resolve()):
            raise ValueError("The policy would replace the data. Choose another --save-policy.")
    aimless = args.explore not in REWARD_SEEKERS and args.policy in ("play", "random")

    def make() -> Env:
        env = make_env(args.env, args.env_kwargs)
        if aimless:
            without_task(env)
        return env

    with closing(make()) as env:
        if isinstance(env.action_space, Box) and not env.action_space.is_bounded():
            raise ValueError("Exploring needs bounded actions. Wrap the env to give them bounds.")
        info, bare = describe(env, args.seed, actions=True), aimless and without_task(env)
    if args.no_actions:
        info = replace(info, action_dim=0, action_low=None, action_high=None)

    def keep(episode: Episode) -> None:
        episode = Episode(episode.frames, episode.actions, episode.states) if bare else episode
        writer.add(replace(episode, actions=None) if args.no_actions else episode)

    seconds = 60 * (args.minutes or math.inf)
    budget = Budget(args.frames or math.inf, args.episodes or math.inf, args.started + seconds)
    torch.set_num_threads(1)  # Its networks are too small to share out.
    with StoreWriter(args.out, info, args.append, args.overwrite) as writer:
        site = Site(make, budget, [args.seed, writer.count], keep)
        torch.manual_seed(site.seed())
        site.run(explorer)
    if args.save_policy:
        with closing(make()) as env:
            explorer.learned(env).save(args.save_policy)
    return site.episodes


def _explorer(args: Namespace, make_actor: Callable[[Env], Actor]) -> Any:
    name, own = args.explore, OWN_OPTIONS.get(args.explore)
    kind: Any = Curious if name in BONUSES else method(name)
    idle = [option for option in OWN_OPTIONS.values() if option != own]
    idle += [] if hasattr(kind, "learned") else ["save_policy"]
    refuse_given(args, idle, f"That is not for --explore {name}")
    options = {own: getattr(args, own)} if own and getattr(args, own) else {}
    if args.frames == 1:
        raise ValueError("--frames is 1. Make it 2 or more.")
    if args.policy == "oracle":
        raise ValueError("The oracle reads hidden state, which no explorer may. Name a policy.")
    if name == "thompson":
        return kind(make_actor, **options)
    if args.policy != "play" or args.noise:
        raise ValueError(
            f"--explore {name} chooses its own actions. Leave out --policy and --noise."
        )
    return kind(method(name)) if name in BONUSES else kind(**options)
