"""A policy that has cloned nothing, for RL to teach from the start."""

import math

import torch

from worldsim.data.corpus import Corpus
from worldsim.grounding.lessons import learn_to_see
from worldsim.grounding.stored import GroundedModel, Senses
from worldsim.policy.network import PolicyNetwork

SPREAD, CHOICE_SPREAD = 0.2, 0.01  # Noise must not turn one choice into another.


def newcomer(corpus: Corpus, senses: Senses | GroundedModel, discrete: bool) -> PolicyNetwork:
    """`corpus` is some aimless play. Given a model, such as a reward, it sees and reads as that."""
    view, teacher = corpus.view, senses if isinstance(senses, GroundedModel) else None
    senses = senses.senses if isinstance(senses, GroundedModel) else senses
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
