"""The vision-language-action network."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from worldsim.data.view import View
from worldsim.grounding.backbone import BackboneGrounding
from worldsim.grounding.network import Situation, head
from worldsim.grounding.stored import BUILT_IN, GroundedModel, Senses
from worldsim.policy.card import policy_card
from worldsim.training.scaling import ridge
from worldsim_client.backend import Floats

STATE_GAIN = 0.3
RIDGE = 0.03  # Joints often move together.
UNCLONED_PATIENCE = 40


class PolicyNetwork(GroundedModel):
    """A mixture of `modes` Gaussians over `chunk` actions, scaled so that bounds are -1 and 1."""

    kind = "policy"
    method = "mixture"
    takes_sides = True
    categorical = False

    def __init__(
        self,
        view: View,
        senses: Senses = BUILT_IN,
        chunk: int = 1,
        modes: int = 1,
        categorical: bool = False,
    ) -> None:
        """If it is `categorical`, each mode is one discrete action."""
        name, lora = senses.backbone, senses.vision == "lora"
        super().__init__(
            view, senses, BackboneGrounding(view, name, senses.layers, lora) if name else None
        )
        self.chunk, self.modes, self.categorical = chunk, modes, categorical
        action_dim = len(view.action_low)
        self.actor = head(self.grounding.width, modes * chunk * (2 + action_dim))
        # How a motion in the picture, and the robot's own state, turn into this robot's action.
        self.embodiment = nn.Linear(2 + view.state_dim, action_dim)
        self.log_spread = nn.Parameter(torch.zeros(action_dim))
        self.choice = head(self.grounding.width, modes) if modes > 1 else None
        self._set_view(view)

    def _set_view(self, view: View) -> None:
        self.view = view
        low, high = torch.tensor(view.action_low), torch.tensor(view.action_high)
        self._middle, self._half = (high + low) / 2, ((high - low) / 2).clamp(min=1e-9)

    def layout(self) -> dict[str, Any]:
        return {"chunk": self.chunk, "modes": self.modes, "categorical": self.categorical}

    @classmethod
    def load(cls, name_or_folder: str | Path) -> Self:
        network = super().load(name_or_folder)
        if isinstance(network.grounding, BackboneGrounding) and not network.grounding.fits():
            raise ValueError(
                f"{network.senses.backbone} is no longer the model that {name_or_folder} was "
                "trained on. Put that one back, or clone the policy again."
            )
        return network

    @property
    def chooses(self) -> bool:
        """Whether it gives only one-hot choices, as it does once it has cloned those."""
        return self.categorical or any(stage.get("one_hot") for stage in self.history)

    @property
    def cloned(self) -> bool:
        return not self.history or any(stage["stage"] == "bc" for stage in self.history)

    def card(self) -> str:
        return policy_card(self.view, self.history)

    def check_fits(self, world: View) -> None:
        ours, theirs = (
            (dict(view.cameras), view.fps, view.state_dim, view.relative)
            for view in (self.view, world)
        )
        if ours != theirs:
            raise ValueError(
                "That policy's cameras, rate, state or actions are not this world's. "
                "Clone it with `bc --world`."
            )

    def check_trainable(self) -> None:
        if self.senses.ahead and self.history:
            raise ValueError(
                "That policy only follows a world's plans, and cannot be trained further. "
                "Record its episodes with `collect`, and clone those."
            )

    def patience(self) -> int:
        """The steps that an imagined episode is worth. One that outlasts most is stuck."""
        usual = [stage["usual_steps"] for stage in self.history if "usual_steps" in stage]
        return 2 + int(usual[-1]) if usual else UNCLONED_PATIENCE

    def forward(self, situation: Situation) -> tuple[Tensor, Tensor]:
        """Each mode's mean, (n, modes, chunk, action_dim), and its logit, (n, modes)."""
        features, count = situation.features, self.modes * self.chunk
        if self.categorical and self.choice:
            actions = (2 * torch.eye(self.modes) - 1)[:, None].expand(len(features), -1, -1, -1)
            return actions, self.choice(features)
        motion, direct = self.actor(features).unflatten(1, (count, -1)).tensor_split([2], 2)
        if situation.aim:  # The motion, seen from the subject, should do most of the work.
            motion, direct = motion @ situation.aim.axes, 0.3 * direct
        state = features[:, None, self.grounding.width - self.view.state_dim :].expand(
            -1, count, -1
        )
        means = direct + self.embodiment(torch.cat([motion, STATE_GAIN * state], 2))
        logits = self.choice(features) if self.choice else features.new_zeros(len(features), 1)
        return means.unflatten(1, (self.modes, self.chunk)), logits

    @torch.no_grad()
    def follow_state(self, states: Tensor, scaled: Tensor) -> None:
        """Start from a linear fit. A target is mostly the state, and the head adds the rest."""
        states = self.grounding.states(states)
        centre, states = states.mean(0), states - states.mean(0)
        slopes = ridge(states, scaled, RIDGE)
        self.embodiment.weight[:, 2:] = slopes.mT / STATE_GAIN
        self.embodiment.bias.copy_(scaled.mean(0) - centre @ slopes)

    @torch.no_grad()
    def widen(self, actions: Tensor) -> None:
        """Move the bounds out to hold these actions, and go on meaning the same by each output."""
        low = torch.tensor(self.view.action_low).minimum(actions.amin(0))
        high = torch.tensor(self.view.action_high).maximum(actions.amax(0))
        middle, half = self._middle, self._half
        self._set_view(
            replace(self.view, action_low=tuple(low.tolist()), action_high=tuple(high.tolist()))
        )
        self._rescale(middle, half)

    def _rescale(self, middle: Tensor, half: Tensor) -> None:
        """The outputs were scaled by this middle and half-width until now."""
        ratio, last = half / self._half, cast(nn.Linear, self.actor[-1])
        for weight in (last.weight, last.bias):
            weight.view(self.modes * self.chunk, 2 + len(ratio), -1)[:, 2:] *= ratio[:, None]
        self.embodiment.weight.mul_(ratio[:, None])
        self.embodiment.bias.mul_(ratio).add_(self.scale(middle))

    def scale(self, actions: Tensor) -> Tensor:
        return (actions - self._middle) / self._half

    def command(self, scaled: Tensor) -> Floats:
        """Actions in the robot's own units, within their bounds."""
        if self.chooses:
            return nn.functional.one_hot(scaled.argmax(-1), scaled.shape[-1]).float().numpy()
        return (scaled.detach().clamp(-1, 1) * self._half + self._middle).numpy()
