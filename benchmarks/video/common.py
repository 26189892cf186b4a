"""The tabletop's recordings, and scoring on it."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium

from benchmarks.commands import worldsim
from benchmarks.kept import kept
from worldsim.cli.actors import record
from worldsim.cli.envs import TABLETOP, make_env, make_envs
from worldsim.data.collect import episode_seed
from worldsim.estimates import share
from worldsim.policy.evaluation import in_turn, play
from worldsim.policy.policy import Policy
from worldsim.tabletop import FAMILIES
from worldsim.tabletop.tasks import Task
from worldsim_client.spaces import encode_instruction

ENVS, UNHURRIED = 50, 60  # With so many minutes, training ends by its count of updates.
VIDEO_SEED = 3


def videos(args: Namespace, count: int, family: str | None = None) -> Path:
    """The oracle's, with instructions and no actions."""
    env = make_env(TABLETOP, {"family": family})
    return kept(
        args.work / f"videos-{count}-{family or 'all'}",
        lambda out: record(env, "oracle", 0, VIDEO_SEED, out=out, episodes=count, actions=False),
    )


def made(out: Path, *words: object, **options: object) -> Path:
    """The output of a command, which is run if that is not there."""
    return kept(out, lambda staged: worldsim(*words, out=staged, **options))


def interval(successes: Sequence[bool]) -> str:
    found = share(successes)
    return f"{found.value:.3f} ({found.interval[0]:.2f} to {found.interval[1]:.2f})"


def success(args: Namespace, policy: Policy, families: Sequence[str] = FAMILIES) -> str:
    with closing(make_envs(TABLETOP, ENVS, {})) as envs:
        outcomes = play(policy, envs, in_turn(families, args.episodes), args.seed)
    return interval([outcome.success for outcome in outcomes])


def success_as_shown(
    args: Namespace, policy: Policy, family: str, seed: int, words: Sequence[str]
) -> str:
    """At the tasks of the videos recorded with `seed`, given only these words for each."""
    env, shown = make_env(TABLETOP, {"family": family}), []
    for number, said in enumerate(words):
        env.reset(seed=episode_seed(seed, number))
        shown.append((_named(env.unwrapped.task), encode_instruction(said)))
    makers = [lambda: AsShown(make_env(TABLETOP, {"family": family}), shown)] * ENVS
    with closing(gymnasium.vector.SyncVectorEnv(makers)) as envs:
        outcomes = play(policy, envs, in_turn((), args.episodes), args.seed)
    return interval([outcome.success for outcome in outcomes])


class AsShown(gymnasium.ObservationWrapper):
    """Each seed picks a video, and a random table on which its task is set."""

    def __init__(self, env: gymnasium.Env, shown: Sequence[tuple[Any, Any]]) -> None:
        super().__init__(env)
        self._shown = shown

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        task, self._words = self._shown[(seed or 0) % len(self._shown)]
        found = super().reset(seed=seed)
        while seed is not None and _named(self.unwrapped.task) != task:
            found = super().reset()
        return found

    def observation(self, observation: Any) -> Any:
        return observation | {"instruction": self._words}


def _named(task: Task) -> tuple[int, complex]:
    return task.block, task.other if task.family == "block_to_block" else task.direction
