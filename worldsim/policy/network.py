"""The vision-language-action network."""

import torch
from torch import Tensor, nn

from worldsim.data.view import View
from worldsim.grounding.network import Situation, head
from worldsim.grounding.stored import GroundedModel
from worldsim_client.backend import Floats


class PolicyNetwork(GroundedModel):
    """A Gaussian over actions, which are scaled so that their bounds are -1 and 1."""

    kind = "policy"
    takes_sides = True

    def __init__(self, view: View) -> None:
        super().__init__(view)
        action_dim = len(view.action_low)
        self.actor = head(self.grounding.width, 2 + action_dim)
        # How a motion in the picture, and the robot's own state, turn into this robot's action.
        self.embodiment = nn.Linear(2 + view.state_dim, action_dim)
        self.log_spread = nn.Parameter(torch.zeros(action_dim))
        low, high = torch.tensor(view.action_low), torch.tensor(view.action_high)
        self._middle, self._half = (high + low) / 2, ((high - low) / 2).clamp(min=1e-9)

    def patience(self) -> int:
        """The steps that an imagined episode is worth. One that outlasts most is stuck."""
        return 2 + int(next(s["usual_steps"] for s in reversed(self.history) if s["stage"] == "bc"))

    def mean(self, situation: Situation) -> Tensor:
        local, direct = self.actor(situation.features).tensor_split([2], 1)
        motion = (local[:, None] @ situation.axes)[:, 0]
        state = situation.features[:, self.grounding.width - self.view.state_dim :]
        return 0.3 * direct + self.embodiment(torch.cat([motion, 0.3 * state], 1))

    def scale(self, actions: Tensor) -> Tensor:
        return (actions - self._middle) / self._half

    def command(self, scaled: Tensor) -> Floats:
        """Actions in the robot's own units, within their bounds."""
        return (scaled.detach().clamp(-1, 1) * self._half + self._middle).numpy()
