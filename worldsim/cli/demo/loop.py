"""The demo's steps once a world is being served: watch, clone, improve, score."""

import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from worldsim.audit.clips import clip_beside_env, imagined_clip
from worldsim.audit.video import write_video
from worldsim.cli.demo import recipe
from worldsim.cli.demo.page import write_demo_report
from worldsim.cli.envs import REMOTE, RL_ENVS, SCORING_ENVS, TABLETOP, make_env, make_envs
from worldsim.cli.output import describe, say
from worldsim.data.actors import Actor
from worldsim.policy.evaluation import evaluate
from worldsim.policy.policy import Policy
from worldsim.policy.ppo import PPO, Settings
from worldsim.tabletop import FAMILIES, OracleActor

EPISODES_SHOWN = 5


def run_loop(args: Namespace, address: Callable[[], str], deadline: float) -> dict[str, Any]:
    torch.set_num_threads(1)  # The policy is small, and idle threads would spin against the server.
    out: Path = args.out
    seeds = range(args.seed, args.seed + EPISODES_SHOWN)
    truth, true_envs = make_env(TABLETOP, {}), make_envs(TABLETOP, SCORING_ENVS, {})
    demonstrations = out / "data" / "demonstrations"
    if not demonstrations.exists():
        recipe.record_demonstrations(demonstrations)

    def film(name: str, actor: Actor, beside_truth: bool = True) -> None:
        with closing(make_env(REMOTE, {"address": address()})) as world:
            clips = [
                clip_beside_env(world, truth, actor, seed)
                if beside_truth
                else imagined_clip(world, actor, seed)
                for seed in seeds
            ]
            write_video(out / f"{name}.mp4", clips, world.metadata["render_fps"])

    def score(name: str, policy: Policy) -> dict[str, Any]:
        result = evaluate(policy, true_envs, args.episodes, args.seed, FAMILIES)
        say(describe(f"{name}, on true physics", result))
        film(name, policy)
        return result

    film("world", OracleActor(truth))
    say(f"Watch the world imagine: {out / 'world.mp4'}")

    say(f"Cloning a policy from {recipe.DEMONSTRATIONS} demonstrations.")
    network, cloning = recipe.clone_policy(
        [demonstrations], out / "bc", (deadline - time.monotonic()) / 4, args.seed
    )
    scoring_started = time.monotonic()
    cloned = score("bc", Policy(network))
    finishing = 1.2 * (time.monotonic() - scoring_started) + 2

    say("Improving it in imagination, over gRPC, on the learned reward alone.")
    how = {"address": address(), "max_episode_steps": network.patience()}
    with closing(make_envs(REMOTE, RL_ENVS, how)) as imagined:
        ppo = PPO(network, imagined, Settings(), args.seed)
        curves = ppo.improve(deadline - finishing, checkpoint=lambda _: network.save(out / "rl"))
    network.save(out / "rl")
    improved = score("rl", Policy(network))
    film("imagined", Policy(network), beside_truth=False)
    # Until an episode has had time to fail, only successes have ended.
    write_demo_report(out, cloned, improved, cloning, curves.after(RL_ENVS * network.patience()))
    return {"bc": cloned, "rl": improved, "imagined_steps": curves.steps}
