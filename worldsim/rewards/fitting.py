"""Training a reward from labelled episodes, and giving it to a world."""

from functools import partial
from pathlib import Path

from worldsim.data.corpus import Corpus
from worldsim.model.starts import Starts
from worldsim.rewards.learned import LearnedReward
from worldsim.rewards.recorded import RecordedReward, learn_recorded
from worldsim.rewards.steps import StepsReward, learn_steps
from worldsim_client.backend import Floats


def fit_reward(
    reward: LearnedReward,
    corpus: Corpus,
    out: Path,
    world: Path | None,
    deadline: float,
    updates: int | None = None,
    recorded: Floats | None = None,
) -> int:
    """Train and save it. Some kinds need the `recorded` reward of each row."""
    if isinstance(reward, StepsReward):
        learn = partial(learn_steps, reward, corpus, recorded=recorded)
    else:
        assert isinstance(reward, RecordedReward) and recorded is not None
        learn = partial(learn_recorded, reward, corpus, recorded)
    starts = Starts.of(corpus, corpus.tracks)

    def save(_: object) -> None:
        reward.history[-1]["seen"] = " ".join(sorted({t.fingerprint for t in corpus.tracks}))
        if world:  # Its episodes should begin with tasks that the reward knows.
            starts.save(world)
        reward.save(out)

    progress = learn(deadline, updates, save)
    save(progress)
    return progress.updates
