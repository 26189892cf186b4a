"""How the tabletop's data, world and reward are made, for the demo and for the shipped weights."""

import time
from pathlib import Path

import torch

from worldsim.cli.actors import record
from worldsim.cli.envs import TABLETOP, make_env
from worldsim.cli.output import say
from worldsim.data.corpus import load_corpus
from worldsim.grounding.stored import BUILT_IN
from worldsim.model.train import TrainOptions, train_world
from worldsim.model.world import REWARD_FOLDER
from worldsim.policy.cloning import clone
from worldsim.policy.network import PolicyNetwork
from worldsim.rewards.fitting import fit_reward
from worldsim.rewards.steps import StepsReward
from worldsim.tabletop import FAMILIES
from worldsim.training.loop import Progress

DEMONSTRATIONS, POINTING_DEMONSTRATIONS = 100, 2
ROLLOUT_NOISE = (0.2, 0.35)  # By round. The better a policy, the more noise it needs to fail too.
COMMANDS = 3000
DEMONSTRATION_SEED, PLAY_SEED, COMMAND_SEED, ROLLOUT_SEED = 0, 1, 2, 101


def record_demonstrations(out: Path) -> Path:
    """Always the same ones."""
    pushing = [family for family in FAMILIES if family != "point"]
    counts = (DEMONSTRATIONS - POINTING_DEMONSTRATIONS, POINTING_DEMONSTRATIONS)
    for families, count in zip((pushing, ["point"]), counts, strict=True):
        env = make_env(TABLETOP, {"family": families})
        record(env, "oracle", 0, DEMONSTRATION_SEED, out=out, episodes=count, append=out.exists())
    return out


def record_commands(out: Path) -> Path:
    """The short episodes that the world learns words from. No shipped policy sees them."""
    record(make_env(TABLETOP, {}), "oracle", 0, COMMAND_SEED, out=out, episodes=COMMANDS)
    return out


def clone_policy(
    data: list[Path], out: Path, seconds: float, seed: int
) -> tuple[PolicyNetwork, Progress]:
    deadline = time.monotonic() + seconds
    torch.manual_seed(seed)
    corpus = load_corpus(data)
    network = PolicyNetwork(corpus.view)
    progress = clone(network, corpus, deadline)
    network.save(out)
    return network, progress


def record_rollouts(
    folder: Path, demonstrations: Path, episodes: int, seconds: float
) -> list[Path]:
    """True rollouts of our own policies, each cloned from all that had succeeded before it."""
    data = [demonstrations]
    for number, noise in enumerate(ROLLOUT_NOISE, 1):
        say(f"Recording round {number} of a cloned policy's successes and failures.")
        policy, out = folder / f"round-{number}-policy", folder / f"round-{number}"
        clone_policy(data, policy, seconds / len(ROLLOUT_NOISE), seed=0)
        count = max(1, episodes // len(ROLLOUT_NOISE))
        record(
            make_env(TABLETOP, {}),
            str(policy),
            noise,
            ROLLOUT_SEED + number,
            out=out,
            episodes=count,
        )
        data.append(out)
    return data


def make_world(folder: Path, out: Path, frames: int, deadline: float, seed: int) -> None:
    say(f"Recording {frames:,} frames of play.")
    record(make_env(TABLETOP, {}), "play", 0, PLAY_SEED, out=folder / "play", frames=frames)
    minutes = max(deadline - time.monotonic(), 1) / 60
    train_world([folder / "play"], out, TrainOptions(minutes=minutes, seed=seed))


def make_reward(data: list[Path], world: Path, seconds: float, seed: int) -> None:
    deadline = time.monotonic() + seconds
    torch.manual_seed(seed)
    corpus = load_corpus(data)
    fit_reward(StepsReward(corpus.view, BUILT_IN), corpus, world / REWARD_FOLDER, world, deadline)
