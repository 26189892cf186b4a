"""A user's own torch module in the place of a grounding. docs/own-models.md has the protocol."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from worldsim.data.view import View, canvas_shape, split_canvas
from worldsim.grounding.network import Eyes, Grounding, Situation
from worldsim.training.scaling import Scaler

Builder = Callable[[View], nn.Module]  # Usually the module's class.
THUMBNAIL = 8


class Canvases(Eyes):
    """The frames themselves, with a row's pixels and colours in one axis."""

    def __init__(self, view: View) -> None:
        super().__init__()
        height, width = canvas_shape(view.cameras)
        self.shape = (height, 3 * width)

    def forward(self, canvases: Tensor) -> Tensor:
        return canvases.flatten(2)


class OwnGrounding(Grounding):
    task_width = 0

    def __init__(self, view: View, build: Builder) -> None:
        super().__init__()
        self._cameras, self._action_dim = view.cameras, len(view.action_low)
        self.parts, self.language = Canvases(view), nn.Identity()
        self.states = Scaler(view.state_dim)
        with _blaming("being built", "Make it take one argument, the view"):
            self.model = build(view)
        if not isinstance(self.model, nn.Module):
            raise ValueError(
                f"The model is a {type(self.model).__name__}. Make it a torch.nn.Module."
            )
        self.pace = float(getattr(self.model, "pace", 1.0))
        self.eval()
        blank = torch.zeros(2, *self.parts.shape, dtype=torch.uint8)
        with torch.no_grad(), _blaming("a blank input", "Make it take frames, state, instructions"):
            output = self._call(self.tokenise(["", ""]), blank, torch.zeros(2, view.state_dim))
        actions, features = self._unpack(output, blank)
        if not any(weight.requires_grad for weight in self.model.parameters()):
            raise ValueError("The model has nothing to learn. Leave some parameters unfrozen.")
        self.chunk, self.width = actions.shape[1], features.shape[1] + view.state_dim

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        """(n, bytes, 1) of UTF-8, so that a batch of texts is indexed like the rest."""
        rows = [torch.tensor([*text.encode(), 0], dtype=torch.uint8) for text in texts]
        return pad_sequence(rows, batch_first=True)[..., None]

    def read(self, tokens: Tensor) -> Tensor:
        return tokens

    def relate(self, task: Tensor, parts: Tensor, first: Tensor, states: Tensor) -> Situation:
        actions, features = self._unpack(self._call(task, parts, states), parts)
        return Situation(torch.cat([features, self.states(states)], 1), actions=actions)

    def _call(self, tokens: Tensor, parts: Tensor, states: Tensor) -> Any:
        cameras = split_canvas(parts.unflatten(2, (-1, 3)).numpy(), self._cameras)
        frames = {
            name: torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255
            for name, pixels in cameras.items()
        }
        texts = [row.tobytes().rstrip(b"\0").decode() for row in tokens.numpy()]
        return self.model(frames, states.clone(), texts)

    def _unpack(self, output: Any, parts: Tensor) -> tuple[Tensor, Tensor]:
        """Actions with an axis for the chunk, and what RL's critic is to judge by."""
        is_pair = isinstance(output, tuple) and len(output) == 2
        actions, features = output if is_pair else (output, _thumbnails(parts))
        count, dim = len(parts), self._action_dim
        if not (
            isinstance(actions, Tensor)
            and isinstance(features, Tensor)
            and actions.ndim in (2, 3)
            and (len(actions), actions.shape[-1]) == (count, dim)
            and features.shape[:-1] == (count,)
        ):
            given = [
                tuple(each.shape) if isinstance(each, Tensor) else type(each).__name__
                for each in (actions, features)[: 1 + is_pair]
            ]
            raise ValueError(
                f"For {count} observations the model returned {' and '.join(map(str, given))}. "
                f"Make it return a tensor of actions, ({count}, {dim}) or ({count}, chunk, {dim}), "
                f"or that and features, ({count}, width)."
            )
        return actions.reshape(count, -1, dim).float(), features.float()


def _thumbnails(parts: Tensor) -> Tensor:
    pictures = parts.unflatten(2, (-1, 3)).permute(0, 3, 1, 2) / 255
    return functional.adaptive_avg_pool2d(pictures, THUMBNAIL).flatten(1)


@contextmanager
def _blaming(occasion: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"On {occasion}, the model raised {type(error).__name__}: {error}. {remedy}."
        ) from error
