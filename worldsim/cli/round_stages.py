"""What a round is made of. Each stage writes the folder that is its last argument."""

import math
import shutil
import time
from argparse import Namespace
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from worldsim.cli.envs import IMAGINED, RL_ENVS, make_env, make_envs
from worldsim.cli.output import say
from worldsim.data.corpus import Corpus, load_corpus
from worldsim.data.formats import open_dataset
from worldsim.data.view import View
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.stored import Senses
from worldsim.model.refit import refit_world
from worldsim.model.world import REWARD_FOLDER
from worldsim.policy.cloning import clone
from worldsim.policy.experience import exploring_spread
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.own import split_name
from worldsim.policy.policy import Policy, load_policy
from worldsim.policy.ppo import METHODS, PPO, Settings
from worldsim.policy.rollouts import record_rollouts
from worldsim.rewards.fitting import fit_reward
from worldsim.rewards.learned import LearnedReward
from worldsim.rewards.loading import load_reward
from worldsim.rewards.recorded import recorded_rewards
from worldsim.rewards.steps import CopiedStepsReward, GradedStepsReward, StepsReward
from worldsim.storage.formats import locate

TRUE_ENVS = 32
ROLLOUTS, ROLLOUT_STEPS = 1333, 35_000  # By default, as many as these allow if all were to succeed.
REWARD_PIXELS = 7 * 10**8  # Looking at more would use up the reward's time.
ROLLOUT_EXPLORATION = 2.0  # Times cloning's spread. The reward needs near misses to learn from.
GRADED = 10  # Recorded rewards with this many values say more than success does.


class Stages:
    def __init__(self, args: Namespace, view: View) -> None:
        self._args, self._view, self._threads = args, view, torch.get_num_threads()
        name, self._model = split_name(args.policy or "")
        self.first_given = locate(name) if args.policy else None
        if self.first_given:
            network = self._load(self.first_given)
            network.check_trainable()
            network.check_fits(view)
            if args.method == "reinforce":
                CopiedStepsReward.of(network)  # Refused now, rather than after the rollouts.

    def _load(self, folder: Path) -> PolicyNetwork:
        return load_policy(folder, model=self._model).network

    def roll_out(self, policy: Path, first: Path, number: int, out: Path) -> None:
        args, acting = self._args, Policy(self._load(policy))
        cloned = self._load(first)
        settings = Settings(exploration=ROLLOUT_EXPLORATION).for_task(cloned.patience())
        noise = exploring_spread(cloned, settings.exploration)
        count = args.rollouts or min(ROLLOUTS, math.ceil(ROLLOUT_STEPS / cloned.patience()))
        with ExitStack() as stack:
            envs = [
                stack.enter_context(closing(make_env(args.env, args.env_kwargs)))
                for _ in range(min(TRUE_ENVS, count))
            ]
            record_rollouts(acting, envs, out, count, noise, args.seed * 1000 + 100 + number)

    def clone(
        self, data: list[Path], start: Path | None, first: Path | None, seconds: float, out: Path
    ) -> None:
        corpus = load_corpus(data, self._view).labelled()
        network = (
            self._load(start) if start else PolicyNetwork(self._view, Senses(choose_vision(corpus)))
        )
        clone(network, corpus, time.monotonic() + seconds)
        if first:  # The rollouts' own noise would widen exploration with every round.
            network.log_spread.data.copy_(self._load(first).log_spread)
        network.save(out)

    def refit(
        self,
        data: list[Path],
        world: Path,
        policy: Path,
        world_seconds: float,
        reward_seconds: float,
        out: Path,
    ) -> None:
        args = self._args
        before, after = refit_world(world, args.play + data, out, world_seconds, args.seed)
        kept = "refitted" if after < before else "earlier"
        say(f"Held-out error went from {before:.2f} to {after:.2f}, so the {kept} world goes on.")

        corpus = load_corpus(data, self._view)
        recorded = recorded_rewards(data, corpus)
        graded = len(np.unique(recorded[np.isfinite(recorded)])) >= GRADED
        network, corpus = self._load(policy), _without_old_failures(corpus.labelled())
        reward: LearnedReward
        if args.method == "reinforce":
            reward = CopiedStepsReward.of(network)
        elif world.resolve().is_relative_to(args.out.resolve()):
            reward = load_reward(world / REWARD_FOLDER, self._view)  # type: ignore[assignment]
        else:  # A reward that came with the world may know other tasks.
            senses = Senses(choose_vision(corpus), network.senses.text_encoder)
            reward = (GradedStepsReward if graded else StepsReward)(self._view, senses)
        shutil.rmtree(out / REWARD_FOLDER, ignore_errors=True)
        deadline = time.monotonic() + reward_seconds
        fit_reward(reward, corpus, out / REWARD_FOLDER, out, deadline, recorded=recorded)

    def improve(self, policy: Path, world: Path, seconds: float, number: int, out: Path) -> None:
        args, network, deadline = self._args, self._load(policy), time.monotonic() + seconds
        # Cloning has already learned the words from true successes.
        settings = replace(METHODS[args.method], hindsight=0)
        how = {"world": world, "steps": args.steps, "max_episode_steps": network.patience()}
        with closing(make_envs(IMAGINED, RL_ENVS, how)) as envs:
            torch.set_num_threads(1)  # Idle threads would spin against the world's.
            PPO(network, envs, settings, args.seed * 1000 + number).improve(deadline)
        torch.set_num_threads(self._threads)
        network.save(out)


def _without_old_failures(corpus: Corpus) -> Corpus:
    oldest = len(corpus.frames) - REWARD_PIXELS // math.prod(corpus.frames.shape[1:3])
    kept = [t for t in corpus.tracks if t.goal_row is not None or t.rows.stop > oldest]
    return replace(corpus, tracks=kept)


def count_successes(rollouts: Path) -> tuple[int, int]:
    """And the episodes."""
    dataset = open_dataset(rollouts)
    flags = [dataset.skim(index).success for index in range(len(dataset))]
    if None in flags:
        raise ValueError(
            f"{flags.count(None)} episodes of {rollouts} have no success flag, and a failure must "
            "not be cloned. Add a success.csv, or have the env report `is_success` in its info."
        )
    return flags.count(True), len(flags)
