"""The policy that `worldsim rl new` begins with."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from gymnasium import spaces

from worldsim.cli.envs import make_env, named_env
from worldsim.cli.labelled import world_view
from worldsim.cli.output import say
from worldsim.grounding.stored import Senses
from worldsim.model.world import REWARD_FOLDER
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.newcomer import aimless_play, fresh_senses, newcomer
from worldsim.rewards.loading import load_learned
from worldsim.storage.formats import locate


def new_policy(args: Namespace) -> PolicyNetwork:
    """It takes a learned reward's vision and words, if there is one and --vision names no other."""
    folder = Path(args.reward).expanduser() if args.reward else None
    folder = folder or (args.world and locate(args.world) / REWARD_FOLDER)
    reward = load_learned(folder) if folder and folder.is_dir() and not args.vision else None
    if reward and args.size:
        raise ValueError("The policy takes the reward's size. Leave out --size, or add --vision.")
    size = max(map(max, reward.view.cameras.values())) if reward else args.size
    with closing(make_env(*named_env(args))) as env:
        if args.world:
            corpus = aimless_play(env, args.seed, world_view(args.world), args.size)
        else:
            corpus = aimless_play(env, args.seed, size=size)
        discrete = isinstance(env.action_space, spaces.Discrete)
    if reward and list(reward.view.cameras.values()) == list(corpus.view.cameras.values()):
        return newcomer(corpus, reward, discrete)
    senses = Senses(args.vision) if args.vision else fresh_senses(corpus, discrete)
    say(f"It sees by {senses.vision}.")
    return newcomer(corpus, senses, discrete)
