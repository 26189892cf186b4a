"""An engine whose frames spell out each episode's seed and step, so that mix-ups show."""

import io
import itertools
import threading
import time
from dataclasses import dataclass, replace

import numpy as np

from worldsim_client.backend import HISTORY, Observations, ResetResult, Spec, StepResult

PLAIN = Spec({"pixels": (8, 8)}, (-1.0, -1.0), (1.0, 1.0), 0, fps=10, max_episode_steps=6)
ROBOT = Spec(
    {"top": (6, 8), "hand": (4, 5)}, (0, -2, 0.1), (1, 2, 0.3), 3, fps=5, max_episode_steps=7
)


@dataclass
class _Episode:
    seed: int
    frames: dict
    agent_pos: np.ndarray
    steps: int = 0
    frames_left: int = 0


class CountingEngine:
    """Succeeds at an action whose first value is at its upper bound, and rewards the step count.

    It asserts all that `Engine` may assume. Clear `gate` to hold it inside a call.
    """

    def __init__(self, spec=PLAIN, words=False):
        self.spec = spec
        self.identity = repr(spec).encode()
        self.state_bytes = (
            16 + 4 * spec.state_dim + sum(3 * h * w for h, w in spec.cameras.values())
        )
        self.may_refuse, self.takes_words = False, words
        self.episodes = {}  # By open slot; None until reset.
        self.starts = []
        self.batch_sizes = []
        self.gate = threading.Event()
        self.gate.set()
        self.held = False
        self._numbers = itertools.count(100)
        self._busy = threading.Lock()

    def open(self, count):
        self._enter([])
        slots = [next(self._numbers) for _ in range(count)][::-1]
        self.episodes.update(dict.fromkeys(slots))
        return np.array(slots)

    def release(self, slots):
        self._enter(slots)
        for slot in slots:
            del self.episodes[slot]

    def reset(self, slots, starts):
        self._enter(slots)
        self.starts += starts
        for slot, start in zip(slots, starts, strict=True):
            self.episodes[slot] = self._begin(start)
        texts = [f"tâche {s.seed}" if s.instruction is None else s.instruction for s in starts]
        return ResetResult(self._observe(slots), texts)

    def step(self, slots, actions):
        self._enter(slots)
        low, high = np.float32([self.spec.action_low, self.spec.action_high])
        assert actions.dtype == np.float32 and ((low <= actions) & (actions <= high)).all()
        self.batch_sizes.append(len(slots))
        episodes = [self.episodes[slot] for slot in slots]
        for episode, action in zip(episodes, actions, strict=True):
            episode.steps += 1
            episode.agent_pos += action.sum()
            for frame in episode.frames.values():
                stamp = np.int64([episode.seed, episode.steps]).tobytes() + action.tobytes()
                frame.flat[: len(stamp)] = list(stamp)
        return StepResult(
            self._observe(slots),
            reward=np.float32([episode.steps for episode in episodes]),
            success=actions[:, 0] == high[0],
            uncertainty=np.abs(actions[:, 1]),
        )

    def say(self, slots, commands):
        """A clip has a frame for each word."""
        episodes = [self.episodes[slot] for slot in slots]
        for episode, command in zip(episodes, commands, strict=True):
            episode.frames_left = (len(command.split()) or episode.frames_left) - 1
            assert episode.frames_left >= 0
        result = self.step(slots, np.float32([self.spec.action_low] * len(slots)))
        return replace(result, last=np.array([not episode.frames_left for episode in episodes]))

    def save(self, slots):
        self._enter(slots)
        return [
            b"".join([np.int64([e.seed, e.steps]), e.agent_pos, *e.frames.values()])
            for e in (self.episodes[slot] for slot in slots)
        ]

    def load(self, slots, states):
        self._enter(slots)
        for slot, state in zip(slots, states, strict=True):
            assert len(state) == self.state_bytes
            read = io.BytesIO(state).read
            seed, steps = np.frombuffer(read(16), np.int64).tolist()
            agent_pos = np.frombuffer(read(4 * self.spec.state_dim), np.float32).copy()
            frames = {
                name: np.frombuffer(read(3 * h * w), np.uint8).reshape(h, w, 3).copy()
                for name, (h, w) in self.spec.cameras.items()
            }
            self.episodes[slot] = _Episode(seed, frames, agent_pos, steps)
        return self._observe(slots)

    def _enter(self, slots):
        assert self._busy.acquire(blocking=False), "two threads are in the engine"
        self.held = not self.gate.is_set()
        self.gate.wait(10)
        self.held = False
        self._busy.release()
        assert len(set(slots)) == len(slots) and set(slots) <= self.episodes.keys()

    def _begin(self, start):
        random = np.random.default_rng(start.seed)
        if start.pixels is None:
            cameras = self.spec.cameras.items()
            frames = {name: random.integers(256, size=(*hw, 3), dtype="u1") for name, hw in cameras}
            return _Episode(start.seed, frames, random.random(self.spec.state_dim, np.float32))
        assert all(1 <= len(history) <= HISTORY for history in start.pixels.values())
        frames = {name: history[-1].copy() for name, history in start.pixels.items()}
        agent_pos = start.agent_pos[-1].copy() if self.spec.state_dim else np.zeros(0)
        return _Episode(start.seed, frames, agent_pos)

    def _observe(self, slots):
        episodes = [self.episodes[slot] for slot in slots]
        pixels = {name: np.stack([e.frames[name] for e in episodes]) for name in self.spec.cameras}
        agent_pos = np.stack([e.agent_pos for e in episodes]) if self.spec.state_dim else None
        return Observations(pixels, agent_pos)


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)
