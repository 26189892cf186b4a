"""Finding the reward that a user names."""

from pathlib import Path

from worldsim.data.view import View
from worldsim.rewards.function import FunctionReward, RewardFunction
from worldsim.rewards.learned import LearnedReward
from worldsim.rewards.recorded import RecordedReward
from worldsim.rewards.reward import Reward
from worldsim.rewards.state_to_go import StateToGo
from worldsim.rewards.steps import CopiedStepsReward, GradedStepsReward, StepsReward
from worldsim.rewards.time_contrastive import TimeContrastive
from worldsim.storage.formats import read_manifest, reading
from worldsim.user_code import import_callable

METHODS: dict[str, type[LearnedReward]] = {
    reward.method: reward
    for reward in (
        StepsReward,
        GradedStepsReward,
        CopiedStepsReward,
        RecordedReward,
        StateToGo,
        TimeContrastive,
    )
}


def load_reward(name: str | Path | RewardFunction, view: View) -> Reward:
    """A learned reward's folder, or a function or its name, which gets observations at `view`.

    Nothing that is stored can name a function.
    """
    if callable(name):
        return FunctionReward(name, view)
    folder = Path(name).expanduser()
    if isinstance(name, str) and ":" in name and not folder.is_dir():
        return FunctionReward(import_callable(name, "reward", "function"), view)
    return load_learned(folder)


def load_learned(folder: Path) -> LearnedReward:
    manifest = read_manifest(folder, "reward")
    with reading(folder):
        method = METHODS[manifest["method"]]
    return method.load(folder)
