"""Playing episodes to watch: imagined, and beside the truth where there is one."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from worldsim.audit.storyboard import Clip, Panel
from worldsim.data.actors import Actor
from worldsim.data.corpus import Corpus, Track
from worldsim.data.observations import read_cameras, start_like
from worldsim.data.view import join_canvas, split_canvas
from worldsim_client.backend import Floats, Pixels

Env = gymnasium.Env[Any, Any]
LONGEST = 1000  # Steps. Some envs never end an episode.


class Script:
    """An actor that replays a list of actions."""

    def __init__(self, actions: Iterable[Floats]) -> None:
        self.actions = list(actions)

    def reset(self) -> None:
        self._next = iter(self.actions)

    def act(self, observation: Any) -> Floats:
        return next(self._next)


def play(env: Env, actor: Actor, observation: Any, label: str) -> tuple[Panel, Script]:
    """Run an episode that has just been reset, and return it with the actions taken."""
    actor.reset()
    frames, rewards, actions, success_step = [side_by_side(read_cameras(observation))], [], [], None
    for step in range(1, 1 + (len(actor.actions) if isinstance(actor, Script) else LONGEST)):
        actions.append(actor.act(observation))
        observation, reward, terminated, truncated, info = env.step(actions[-1])
        frames.append(side_by_side(read_cameras(observation)))
        rewards.append(float(reward))
        success_step = success_step or (step if info.get("is_success") else None)
        if (terminated or truncated) and not isinstance(actor, Script):
            break
    return Panel(label, np.stack(frames), rewards, success_step), Script(actions)


def imagined_clip(world: Env, actor: Actor, seed: int) -> Clip:
    observation, info = world.reset(seed=seed)
    return Clip(info["instruction"], [play(world, actor, observation, "imagined")[0]])


def said_clips(world: Env, commands: Iterable[str], seed: int) -> Iterator[Clip]:
    """Each from where the last ended."""
    observation, _ = world.reset(seed=seed)
    for command in commands:
        first = side_by_side(read_cameras(observation))
        observation, *_, info = world.get_wrapper_attr("say")(command)
        frames = np.concatenate([first[None], side_by_side(read_cameras(info["clip"]))])
        yield Clip(command, [Panel("imagined", frames)])


def clip_beside_env(world: Env, truth: Env, actor: Actor, seed: int) -> Clip:
    """The actor plays the true env. The world gets the first frame and the actions, and no more."""
    observation, _ = truth.reset(seed=seed)
    options = start_like(observation, world.get_wrapper_attr("world_spec"))
    first, _ = world.reset(seed=seed, options=options)
    true_panel, script = play(truth, actor, observation, "true")
    return Clip(options["instruction"], [play(world, script, first, "imagined")[0], true_panel])


def clip_beside_recording(
    world: Env, corpus: Corpus, track: Track, seed: int, actor: Actor | None = None
) -> Clip:
    """From the track's first frame, under its recorded actions unless an actor is given."""
    rows = slice(track.rows.start, track.rows.stop)
    recorded = split_canvas(corpus.frames[rows], corpus.view.cameras)
    options = {
        "pixels": {name: frames[0] for name, frames in recorded.items()},
        "agent_pos": corpus.states[rows.start] if corpus.view.state_dim else None,
        "instruction": track.instruction,
    }
    first, _ = world.reset(seed=seed, options=options)
    imagined, _ = play(world, actor or Script(corpus.actions[rows][:-1]), first, "imagined")
    return Clip(track.instruction, [imagined, Panel("recorded", side_by_side(recorded))])


def one_track_each(tracks: Iterable[Track], count: int) -> list[Track]:
    """The first phase of the first `count` episodes."""
    episodes = itertools.groupby(tracks, lambda track: track.fingerprint)
    return [next(phases) for _, phases in itertools.islice(episodes, count)]


def side_by_side(cameras: Mapping[str, Pixels]) -> Pixels:
    """One picture of all the cameras, without a canvas's margins."""
    shapes = {name: (frames.shape[-3], frames.shape[-2]) for name, frames in cameras.items()}
    height, width = max(h for h, _ in shapes.values()), sum(w for _, w in shapes.values())
    return join_canvas(cameras, shapes)[..., :height, :width, :]
