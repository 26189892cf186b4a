"""A policy that has cloned nothing, for RL to teach from the start."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from worldsim.data.actors import SmoothRandomActor
from worldsim.data.collect import Env, collect
from worldsim.data.corpus import Corpus, load_corpus
from worldsim.data.view import View
from worldsim.grounding.lessons import choose_vision, learn_to_see
from worldsim.grounding.stored import GroundedModel, Senses
from worldsim.policy.network import PolicyNetwork

SPREAD, CHOICE_SPREAD = 0.2, 0.01  # Noise must not turn one choice into another.
PLAY_FRAMES = 1000


def aimless_play(env: Env, seed: int, view: View | None = None, size: int | None = None) -> Corpus:
    with tempfile.TemporaryDirectory() as scratch:
        actor, play = SmoothRandomActor(env.action_space, seed), Path(scratch, "play")
        collect(env, actor, play, frames=PLAY_FRAMES, seed=seed, labels=False)
        return load_corpus([play], view, size=size)


def fresh_senses(corpus: Corpus, discrete: bool) -> Senses:
    """Keypoints stay fixed in RL, and here nothing has taught them."""
    flat = not discrete and choose_vision(corpus, by_goal=True) == "parts"
    return Senses("parts" if flat else "motion")


def newcomer(corpus: Corpus, senses: Senses | GroundedModel, discrete: bool) -> PolicyNetwork:
    """`corpus` is some aimless play. Given a model, such as a reward, it sees and reads as that."""
    view, teacher = corpus.view, senses if isinstance(senses, GroundedModel) else None
    senses = senses.senses if isinstance(senses, GroundedModel) else replace(senses, guesses=True)
    actions = len(view.action_low)
    network = PolicyNetwork(view, senses, modes=actions if discrete else 1, categorical=discrete)
    grounding = network.grounding
    if teacher:
        taught = teacher.grounding.state_dict()
        grounding.load_state_dict(taught | grounding.states.state_dict(prefix="states."))
        grounding.states.fit(torch.from_numpy(corpus.states))
    else:
        learn_to_see(grounding, corpus, math.inf)
    with torch.no_grad():
        network.log_spread.fill_(math.log(CHOICE_SPREAD if discrete else SPREAD))
        # A random map from the picture to the actions might squash a direction out of reach.
        torch.nn.init.eye_(network.embodiment.weight)[:, 2:] = 0
        network.embodiment.bias.zero_()
    steps = max(len(track.rows) for track in corpus.tracks) - 1
    network.history.append({"stage": "new", "usual_steps": steps, "taught": bool(teacher)})
    return network.eval()
