"""The world model's weights: its networks, and the statistics that scale their inputs."""

from collections.abc import Sequence

import torch
from diffusers.configuration_utils import ConfigMixin, register_to_config
from diffusers.models.modeling_utils import ModelMixin
from torch import Tensor, nn
from torch.nn import functional

from worldsim.model.context import Context
from worldsim.model.networks import PLACE_CHANNELS, Denoiser, Scout
from worldsim.model.things.discovery import Discovery
from worldsim.model.things.networks import Things
from worldsim.training.scaling import Scaler, ridge
from worldsim_client.backend import HISTORY

POSE = 0.25  # Played down, since poses let a model learn its few episodes by heart.
NOISE_SHIFT = 3.0  # Which way things go is settled at high noise, so spend more steps there.
CHANGE_LOGIT = -3.5  # A cell is redrawn if it has a 3% chance to need it: a miss tears things.


class Survey(nn.Module):
    """All that is computed on whole frames, once a step."""

    def __init__(self, scout: Scout, things: Things | None) -> None:
        super().__init__()
        self.scout, self.things = scout, things

    def forward(self, recent: Tensor, control: Tensor, *guide: Tensor) -> tuple[Tensor, ...]:
        """From the last two frames: the scout's outputs and, with things, their guess.

        A `guide` is the control without its action, and the guidance for each episode.
        """
        # Things have their own training.
        guess = [self.things(recent[:, 3:], control, *guide).detach()] if self.things else []
        seen = torch.cat([recent, *guess], 1) if guess else recent
        logits, doubt, state_step = self.scout(seen, control)
        if guide:
            free_logits, _, free_step = self.scout(seen, guide[0])
            logits = logits.maximum(free_logits)
            state_step = free_step + guide[1] * (state_step - free_step)
        return logits, doubt, state_step, *guess


class Dynamics(ModelMixin, ConfigMixin):
    place: Tensor
    relative: Tensor
    led: Tensor
    servo: Tensor
    doubt_fit: Tensor

    @register_to_config
    def __init__(
        self,
        height: int,
        width: int,
        channels: int,
        action_dim: int,
        state_dim: int,
        targets: list[list[int]],
        things: int,
        glimpse: int,
        thought: int,
        patch: int,
        fine: int,
        coarse: int,
        depth: int,
        redraw: int,
        redraws: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.actions, self.action_steps = Scaler(action_dim), Scaler(action_dim)
        self.states, self.state_steps = Scaler(state_dim), Scaler(state_dim)
        self.leads = Scaler(len(targets))
        drives = (2 * HISTORY - 1) * action_dim + state_dim + len(targets)
        self.controls = drives + action_dim + state_dim + HISTORY
        guesses = int(things > 0)
        self._pose = pose = range(drives + action_dim, self.controls - HISTORY)
        self.survey = Survey(
            Scout(2 + guesses, channels, self.controls, state_dim),
            Things((height, width), things, glimpse, self.controls, pose, thought)
            if things
            else None,
        )
        self.denoiser = Denoiser(
            HISTORY + guesses,
            channels,
            self.controls,
            drives,
            patch=patch,
            fine=fine,
            coarse=coarse,
            depth=depth,
            redraw=redraw,
            redraws=redraws,
            dropout=dropout,
        )
        self.register_buffer("place", torch.zeros(height, width, channels + PLACE_CHANNELS))
        self.register_buffer("relative", torch.ones(action_dim))
        self.register_buffer("led", torch.tensor(targets, dtype=torch.long).view(-1, 2))
        self.register_buffer("servo", torch.zeros(self.controls + 1, state_dim), state_dim > 0)
        self.register_buffer("doubt_fit", torch.tensor([1.0, 0, 0]))

    @property
    def of_camera_video(self) -> bool:
        return bool(self.config.patch > 2)

    def calibrate(
        self,
        relative: Sequence[bool],
        usual: Tensor,
        found: Discovery,
        before: Context,
        after: Context,
    ) -> None:
        """Take the usual picture, the things' looks, and scales from a sample of transitions."""
        self.relative[: len(relative)] = torch.tensor(relative)
        self.leads.fit(self._leads(before.actions, before.states))
        self.actions.fit(before.actions[:, -1])
        self.action_steps.fit(after.actions[:, -1] - before.actions[:, -1])
        self.states.fit(torch.cat([before.states[:, -1], after.states[:, -1]]))
        self.state_steps.fit(after.states[:, -1] - before.states[:, -1])
        steps = self.state_steps(after.states[:, -1] - before.states[:, -1])
        self.servo.copy_(
            ridge(functional.pad(self.control(before), (0, 1), value=1.0), steps, 1e-3)
        )
        height, width = usual.shape[2:]
        ys, xs = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        gaps = torch.stack([ys, xs, height - 1 - ys, width - 1 - xs])
        coordinates = torch.stack([ys / height, xs / width]) * 2 - 1
        place = torch.cat([usual[0], (1 - gaps / 6).clamp(min=0), coordinates])
        self.place.copy_(place.permute(1, 2, 0))
        if things := self.survey.things:
            things.usual.copy_(usual)
            things.looks.copy_(found.looks)
            things.shading.copy_(found.shading)

    def control(self, context: Context) -> Tensor:
        """Actions and state as one vector, motions first."""
        actions = _to_width(context.actions, self.config.action_dim, torch.nan)
        states = self.widened(context.states)
        scaled = self.actions(actions)
        motions = [
            scaled * self.relative,
            self.action_steps(actions.diff(dim=1)),
            self.state_steps(states[:, -1] - states[:, -2]),
            self.leads(self._leads(actions, states)),
        ]
        # A target's lead over the state says all that the target would.
        absolute = (scaled[:, -1] * (1 - self.relative)).index_fill(1, self.led[:, 0], 0)
        parts = [*motions, absolute, POSE * self.states(states[:, -1]), actions.isnan().all(2)]
        return torch.cat([part.flatten(1) for part in parts], 1).nan_to_num(0.0)

    def steered(self, context: Context, steer: Tensor) -> Tensor:
        """The control of a step that words command. Its last value says that none is missing."""
        steer = steer.clone()
        steer[:, self._pose.start : self._pose.stop] = 0  # Words do not change where the robot is.
        return functional.pad(self.control(context)[:, :-1], (0, 1)) + steer

    def _leads(self, actions: Tensor, states: Tensor) -> Tensor:
        return actions[:, -1, self.led[:, 0]] - states[:, -1, self.led[:, 1]]

    def widened(self, states: Tensor) -> Tensor:
        """With the columns of other robots and the dataset tag, which are zero for the main one."""
        return _to_width(states, self.config.state_dim, 0)

    def uncertainty(self, logits: Tensor, doubt: Tensor) -> tuple[Tensor, Tensor]:
        """The step's likely error in grey levels, and the signs that it is judged by.

        They are the scout's own estimate, and its strongest mark, which gives jams away.
        """
        estimate = (127.5 * doubt.double().exp().mean((1, 2)).sqrt()).log()
        signs = torch.stack([estimate, logits.amax((1, 2)).double(), torch.ones_like(estimate)], 1)
        return (signs * self.doubt_fit).sum(1).exp().clamp(max=255).float(), signs

    def linear_step(self, control: Tensor) -> Tensor:
        """A servo's step is nearly linear in its commands. The scout learns only the rest."""
        return control @ self.servo[:-1] + self.servo[-1]

    def state_error(self, steps: Tensor, control: Tensor, correction: Tensor | float) -> Tensor:
        if not self.config.state_dim:
            return control.new_zeros(())
        predicted = self.linear_step(control).float() + correction
        return functional.smooth_l1_loss(predicted, self.state_steps(self.widened(steps)))

    def next_state(self, context: Context, control: Tensor, correction: Tensor) -> Tensor:
        state = context.states[:, -1]
        if not state.shape[1]:
            return state
        step = self.state_steps.restore(self.linear_step(control) + correction.float())
        return _to_width(self.states.within_range(self.widened(state) + step), state.shape[1], 0)


def _to_width(values: Tensor, width: int, fill: float) -> Tensor:
    missing = width - values.shape[-1]
    return functional.pad(values, (0, missing), value=fill) if missing else values
