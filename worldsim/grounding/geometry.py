"""The grounding for a few flat colours on a plain ground.

It looks at the scene from the subject, facing the goal. What is learned about pushing one block
one way then holds for every block and direction, which is why a few hundred episodes suffice.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.data.view import View, canvas_shape
from worldsim.grounding.language import ANCHORS, GIST, TASK_SPLIT, Language
from worldsim.grounding.network import Aim, Grounding, Situation
from worldsim.grounding.parts import PART_FEATURES, PARTS, Parts
from worldsim.training.scaling import Scaler

NEAR = 0.3  # Distances are given in this unit, about a seventh of the frame.
OTHERS, LAYOUT = 24, 8
RELATIONS = 5
RELATED = 5 * RELATIONS  # The first features, which are of the subject, goal and robot alone.
SURE, NAMED = 0.85, 0.6
BERTH = 0.15  # Times two parts' sizes together, it is a distance at which they pass each other.


class PartsGrounding(Grounding):
    parts: Parts
    language: Language
    sureness: Tensor  # The weight that training has lately given to the likeliest subject.
    task_width = sum(TASK_SPLIT)

    def __init__(
        self, view: View, text_encoder: str | None, takes_sides: bool, guesses: bool = False
    ) -> None:
        """A policy must pick a way round things, while a reward must not jump between sides."""
        super().__init__()
        self._takes_sides, self._guesses = takes_sides, guesses
        self.parts = Parts(*canvas_shape(view.cameras))
        self.language = Language(text_encoder)
        self.register_buffer("sureness", torch.zeros(()))
        self.states = Scaler(view.state_dim)
        self.others = nn.Sequential(nn.Linear(6, OTHERS), nn.ReLU(), nn.Linear(OTHERS, OTHERS))
        self.layout = nn.Sequential(nn.Linear(PARTS * PART_FEATURES, LAYOUT), nn.Dropout(0.5))
        self.width = RELATED + 2 + OTHERS + GIST + LAYOUT + view.state_dim

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        return self.language.words.tokenise(texts)

    def read(self, tokens: Tensor) -> Tensor:
        return self.language(tokens, self.parts.mobility > 0)

    def _subjects(self, likely: Tensor) -> Tensor:
        """One part alone, unless it has learned to rely on a blend.

        Unfamiliar words blur the choice, and a robot would stall between the parts.
        """
        if not self.training:
            return decided(likely).where(self.sureness > SURE, likely)
        if likely.requires_grad:
            self.sureness.lerp_(likely.detach().amax(1).mean(), 0.05)
        return likely

    def _or_nearest(self, subjects: Tensor, places: Tensor) -> Tensor:
        """Until its words pick a thing out, a policy that guesses takes the nearest one."""
        if self.training or not (movable := self.parts.movable()).any():
            return subjects
        gaps = length(places - (self.parts.robot() @ places)[:, None])[..., 0]
        nearest = decided(-gaps.masked_fill(~movable, 1e4))
        return decided(subjects).where(subjects.amax(1, keepdim=True) > NAMED, nearest)

    def relate(self, task: Tensor, parts: Tensor, first: Tensor, states: Tensor) -> Situation:
        likely, references, anchors, offset, gist = task.split(TASK_SPLIT, 1)
        subjects, places = self._subjects(likely), parts[..., :2]
        if self._guesses:
            subjects = self._or_nearest(subjects, places)
        roles = torch.stack(
            [subjects, references, self.parts.robot().to(subjects).expand_as(subjects)], 1
        )
        subject, reference, robot = (roles @ places).unbind(1)
        subject_start, reference_start, _ = (roles @ first[..., :2]).unbind(1)
        goal = offset + (
            anchors[..., None] * torch.stack([subject, subject_start, reference], 1)
        ).sum(1)

        # Close to the goal its direction swings wildly, and that gradient would drown all others.
        way = goal - subject
        way = way.detach().lerp(way, (length(way.detach()) / (1.5 * NEAR)).clamp(max=1))
        forward = way / length(way)
        bystander = (1 - roles[:, 0] - roles[:, 2]).clamp(min=0) * (self.parts.mobility > 0)
        if self._takes_sides:
            sizes = parts[..., 2] + (subjects * parts[..., 2]).sum(1, keepdim=True)
            gaps = BERTH * sizes * ((bystander > 0.5) & self.parts.movable())
            turn = swerve(way.detach(), places - subject.detach()[:, None], gaps.detach())
            forward = turn.cos() * forward + turn.sin() * _across(forward)
        sideways = _across(forward)
        # Mirrored scenes are the same problem, so sideways is always towards the robot.
        side = ((robot - subject) * sideways).sum(1, keepdim=True) / NEAR
        mirror = 1 - 2.0 * (side < 0) if self._takes_sides else (3 * side).tanh()
        axes = torch.stack([forward, mirror * sideways], 1)

        ends = torch.stack([robot, goal, reference, subject_start, reference_start], 1)
        origins = torch.stack([subject, subject, subject, subject, reference], 1)
        relations = (ends - origins) @ axes.transpose(1, 2) / NEAR
        lengths = length((ends - origins) / NEAR)
        local = torch.cat(
            [relations / (1 + lengths), (2 * lengths - 2).tanh(), lengths / 2, (-lengths).exp()], 2
        )

        from_subject, from_robot = ((places - end[:, None]) / NEAR for end in (subject, robot))
        gaps = torch.cat([length(from_subject), length(from_robot)], 2)
        nearness = bystander[..., None] * (-gaps.amin(2, keepdim=True).square() / 4).exp()
        seen = [from_subject @ axes.transpose(1, 2), from_robot @ axes.transpose(1, 2), gaps]
        others = (nearness * self.others(torch.cat(seen, 2))).sum(1)

        towards_edge = (axes @ subject[..., None].pow(3))[..., 0]
        layout = self.layout(0.3 * (parts * (self.parts.mobility > 0)[:, None]).flatten(1))
        features = [local.flatten(1), towards_edge, others, gist, layout, self.states(states)]
        return Situation(torch.cat(features, 1), Aim(axes, likely, goal))


class WordlessGrounding(PartsGrounding):
    """Its task comes from pictures."""

    def __init__(self, view: View, takes_sides: bool) -> None:
        super().__init__(view, None, takes_sides)
        self.language = nn.Identity()  # type: ignore[assignment]

    def read(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]


def errand(subject: Tensor, goals: Tensor) -> Tensor:
    """The task of taking the one-hot `subject` to its place in `goals`, as words would give it."""
    goal = (subject[..., None] * goals).sum(1)
    return torch.cat([subject, subject, functional.pad(goal, (ANCHORS, GIST))], 1)


def swerve(way: Tensor, obstacles: Tensor, gaps: Tensor) -> Tensor:
    """The turn, (n, 1), from `way` to a heading that passes the nearest obstacle by its gap.

    Going round is then the same skill as going straight. An obstacle at the goal is no obstacle.
    """
    forward, distances = way / length(way), length(obstacles)[..., 0]
    ahead, aside = (obstacles @ torch.stack([forward, _across(forward)], 2)).unbind(2)
    blocking = (ahead > 0) & (ahead < length(way)) & (aside.abs() < gaps)
    blocking = blocking & (length(obstacles - way[:, None])[..., 0] > 0.6 * gaps)
    tangents = (gaps / distances).clamp(max=1).asin() * (1 - 2.0 * (aside < 0))
    # The subject lies at zero from itself, where ONNX's atan2 is NaN.
    turns = (aside.atan2(ahead.clamp(min=1e-9)) - tangents) * blocking
    return turns.gather(1, distances.masked_fill(~blocking, 1e4).argmin(1, keepdim=True))


def _across(vectors: Tensor) -> Tensor:
    return torch.stack([-vectors[:, 1], vectors[:, 0]], 1)


def decided(weights: Tensor) -> Tensor:
    """All weight on the likeliest part."""
    best = (weights >= weights.amax(1, keepdim=True)).to(weights)
    return best / best.sum(1, keepdim=True)


def length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1, keepdim=True) + 1e-4).sqrt()
