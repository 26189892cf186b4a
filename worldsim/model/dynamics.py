"""The world model's weights: its networks, and the statistics that scale their inputs."""

from dataclasses import dataclass

import torch
from diffusers.configuration_utils import ConfigMixin, register_to_config
from diffusers.models.modeling_utils import ModelMixin
from torch import Tensor

from worldsim.model.context import Context
from worldsim.model.layers import to_picture
from worldsim.model.networks import PLACE_CHANNELS, Denoiser, Scout
from worldsim.training.scaling import Scaler
from worldsim_client.backend import HISTORY

NOISE_SHIFT = 3.0  # Which way things go is settled at high noise, so spend more steps there.
CHANGE_LOGIT = -3.5  # A cell is redrawn if it has a 3% chance to change: a miss tears an object.


@dataclass(frozen=True)
class Preset:
    fine: int
    coarse: int
    depth: int
    redraws: int


PRESETS = {
    "tiny": Preset(fine=16, coarse=32, depth=2, redraws=1),
    "small": Preset(fine=24, coarse=48, depth=4, redraws=4),
    "base": Preset(fine=32, coarse=64, depth=8, redraws=3),
}


class Dynamics(ModelMixin, ConfigMixin):
    place: Tensor

    @register_to_config
    def __init__(
        self,
        height: int,
        width: int,
        action_dim: int,
        state_dim: int,
        fine: int,
        coarse: int,
        depth: int,
        redraws: int,
    ) -> None:
        super().__init__()
        self.actions, self.action_steps = Scaler(action_dim), Scaler(action_dim)
        self.states, self.state_steps = Scaler(state_dim), Scaler(state_dim)
        self.controls = (2 * HISTORY - 1) * action_dim + HISTORY * (state_dim + 1)
        self.scout = Scout(self.controls, state_dim)
        self.denoiser = Denoiser(self.controls, fine, coarse, depth, redraws)
        self.register_buffer("place", torch.zeros(height, width, PLACE_CHANNELS))

    def calibrate(self, frames: Tensor, actions: Tensor, states: Tensor, rows: Tensor) -> None:
        """Take the scales and the usual picture from the transitions at `rows`."""
        self.actions.fit(actions[rows])
        self.action_steps.fit(actions[rows + 1] - actions[rows])
        self.states.fit(states[torch.cat([rows, rows + 1])])
        self.state_steps.fit(states[rows + 1] - states[rows])
        sample = frames[rows[:: -(-len(rows) // 256)]]
        usual = to_picture(sample.median(0, keepdim=True).values)[0]
        height, width = usual.shape[1:]
        ys, xs = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        gaps = torch.stack([ys, xs, height - 1 - ys, width - 1 - xs])
        coordinates = torch.stack([ys / height, xs / width]) * 2 - 1
        place = torch.cat([usual, (1 - gaps / 6).clamp(min=0), coordinates])
        self.place.copy_(place.permute(1, 2, 0))

    def control(self, context: Context) -> Tensor:
        """Actions and state as one vector. Differences show what absolute targets hide."""
        parts = [
            self.actions(context.actions),
            self.action_steps(context.actions.diff(dim=1)),
            self.states(context.states[:, -1]),
            self.state_steps(context.states.diff(dim=1)),
            context.actions.isnan().any(2).float(),
        ]
        return torch.cat([part.flatten(1) for part in parts], 1).nan_to_num(0.0)

    def next_state(self, context: Context, scaled_step: Tensor) -> Tensor:
        state = context.states[:, -1]
        step = self.state_steps.restore(scaled_step[:, : state.shape[1]].float())
        return self.states.within_range(state + step)
