"""An episode's branches, and the moment being shown. It keeps within a memory budget."""

from collections import deque
from dataclasses import dataclass
from itertools import chain, islice

from worldsim_client.backend import Pixels
from worldsim_client.episodes import Observation

Action = tuple[float, ...]
BY_WORDS: Action = ()  # In the place of an action, in a command's clip.

MAX_BRANCHES = 6
MAX_BRANCH_MOMENTS = 1800
MAX_BYTES = 192 * 2**20


@dataclass(frozen=True)
class Imagined:
    observation: Observation
    snapshot: bytes
    instruction: str
    success: bool = False
    reward: float = 0.0
    uncertainty: float | None = None  # None where the frame was given, and not predicted.


@dataclass(frozen=True)
class Real:
    frame: Pixels
    success: bool
    ended: bool


@dataclass(frozen=True, eq=False)
class Task:
    """One stretch of an episode under one instruction."""

    first: Observation
    typed: bool = False  # The true env cannot judge such a task.


@dataclass(frozen=True, eq=False)
class Moment:
    step: int  # A command makes a moment of its own, at the step of the one before.
    task: Task
    imagined: Imagined
    real: Real | None
    earned: float = 0.0  # Since the task began.

    @property
    def nbytes(self) -> int:
        seen = sum(part.nbytes for part in self.imagined.observation.values())
        return seen + len(self.imagined.snapshot) + (self.real.frame.nbytes if self.real else 0)


@dataclass(frozen=True, eq=False)
class Branch:
    number: int
    moments: deque[Moment]  # The latest. Branches share those from before they parted.
    actions: list[Action]  # All since the episode began, for the true env to replay.


class Timeline:
    def __init__(self, first: Moment) -> None:
        self.branch = Branch(1, deque([first], MAX_BRANCH_MOMENTS), [])
        self.branches = [self.branch]
        self.cursor = 0

    @property
    def now(self) -> Moment:
        return self.branch.moments[self.cursor]

    def moments_so_far(self) -> list[Moment]:
        return list(islice(self.branch.moments, self.cursor + 1))

    def actions_so_far(self) -> list[Action]:
        return self.branch.actions[: self.now.step]

    def seek(self, position: int) -> None:
        self.cursor = min(max(position, 0), len(self.branch.moments) - 1)

    def switch(self, number: int) -> None:
        """To the end of another branch."""
        found = [branch for branch in self.branches if branch.number == number]
        if not found:
            raise ValueError(f"Branch {number} is no longer kept. Choose another.")
        self.branch = found[0]
        self.seek(MAX_BRANCH_MOMENTS)

    def add(self, moment: Moment, action: Action | None = None) -> None:
        """After the moment shown. If that already has a future, this starts a new branch."""
        if self.cursor < len(self.branch.moments) - 1:
            shared = deque(self.moments_so_far(), MAX_BRANCH_MOMENTS)
            self.branch = Branch(self.branches[-1].number + 1, shared, self.actions_so_far())
            self.branches.append(self.branch)
        self.branch.moments.append(moment)
        if action is not None:
            self.branch.actions.append(action)
        self._forget(room=max(1, MAX_BYTES // moment.nbytes))
        self.seek(MAX_BRANCH_MOMENTS)

    def _forget(self, room: int) -> None:
        """The oldest other branches go first, and then this one's oldest moments."""
        while len(self.branches) > MAX_BRANCHES or self._moments_kept() > room:
            if others := [branch for branch in self.branches if branch is not self.branch]:
                self.branches.remove(others[0])
            else:
                self.branch.moments.popleft()

    def _moments_kept(self) -> int:
        return len(set(chain.from_iterable(branch.moments for branch in self.branches)))
