"""The policy that `worldsim rl new` begins with."""

import tempfile
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from gymnasium import spaces

from worldsim.cli.envs import imagined, make_env
from worldsim.cli.labelled import world_view
from worldsim.cli.output import say
from worldsim.data.actors import SmoothRandomActor
from worldsim.data.collect import collect
from worldsim.data.corpus import load_corpus
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.stored import Senses
from worldsim.model.world import REWARD_FOLDER
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.newcomer import newcomer
from worldsim.rewards.loading import load_learned
from worldsim.storage import locate

PLAY_FRAMES = 1000


def new_policy(args: Namespace) -> PolicyNetwork:
    """It takes a learned reward's vision and words, if there is one and --vision names no other."""
    folder = Path(args.reward).expanduser() if args.reward else None
    folder = folder or (args.world and locate(args.world) / REWARD_FOLDER)
    reward = load_learned(folder) if folder and folder.is_dir() and not args.vision else None
    if reward and args.size:
        raise ValueError("The policy takes the reward's size. Leave out --size, or add --vision.")
    size = max(map(max, reward.view.cameras.values())) if reward else args.size
    env_id, kwargs = (args.env, {}) if args.env else imagined(args)
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(make_env(env_id, kwargs | args.env_kwargs)) as env,
    ):
        actor, play = SmoothRandomActor(env.action_space, args.seed), Path(scratch, "play")
        collect(env, actor, play, frames=PLAY_FRAMES, seed=args.seed, labels=False)
        if args.world:
            corpus = load_corpus([play], world_view(args.world), size=args.size)
        else:
            corpus = load_corpus([play], size=size)
        discrete = isinstance(env.action_space, spaces.Discrete)
    if reward and list(reward.view.cameras.values()) == list(corpus.view.cameras.values()):
        return newcomer(corpus, reward, discrete)
    # Keypoints stay fixed in RL, and here nothing has taught them.
    flat = not discrete and choose_vision(corpus, by_goal=True) == "parts"
    senses = Senses(args.vision or ("parts" if flat else "motion"))
    say(f"It sees by {senses.vision}.")
    return newcomer(corpus, senses, discrete)
