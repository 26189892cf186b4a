"""`worldsim rollout`."""

from argparse import Namespace
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

import gymnasium
from tqdm import tqdm

from worldsim.audit import clips
from worldsim.audit.storyboard import Clip
from worldsim.audit.video import check_video_path, write_video
from worldsim.cli.actors import named_policy
from worldsim.cli.envs import TABLETOP, imagined, make_env
from worldsim.data.action_table import read_actions
from worldsim.data.actions import relative_dimensions
from worldsim.data.actors import Actor, SmoothRandomActor
from worldsim.data.corpus import load_corpus
from worldsim.data.formats import open_dataset
from worldsim.data.view import View
from worldsim.storage.formats import SHIPPED, check_output, locate


def run(args: Namespace) -> None:
    check_video_path(args.out)
    check_output(args.out, args.overwrite)
    is_shipped = args.world and locate(args.world).parent == SHIPPED
    if is_shipped and not (args.env or args.data or args.say):
        args.env = TABLETOP
    with closing(make_env(*imagined(args))) as world:
        played = _play(args, world)
        write_video(args.out, played, world.metadata["render_fps"])
    print(f"Wrote {len(played)} {'clips' if args.say else 'episodes'} to {args.out}.")


def _play(args: Namespace, world: gymnasium.Env[Any, Any]) -> list[Clip]:
    spec = world.get_wrapper_attr("world_spec")
    count = args.episodes or (1 if args.actions or args.say else 3)
    shown = partial(tqdm, desc="Imagining", unit="episode", delay=2)
    seeds = range(args.seed, args.seed + count)
    if args.say:
        if args.env or args.data:
            raise ValueError("Only the world can act on words. Leave out --env and --data.")
        return [clip for seed in shown(seeds) for clip in clips.said_clips(world, args.say, seed)]
    actor: Actor | None = None
    if args.policy:
        actor = named_policy(args.policy).for_env(world)
    elif args.actions:
        actor = clips.Script(read_actions(args.actions, len(spec.action_low)))

    if args.data:
        dataset = open_dataset(args.data)
        if not dataset.info.action_dim and not actor:
            raise ValueError(f"{args.data} has no actions to replay. Add --policy or --actions.")
        labels = [dataset.skim(index) for index in range(len(dataset))]
        relative = relative_dimensions(labels, len(spec.action_low))
        corpus = load_corpus([args.data], View(**{"relative": relative, **asdict(spec)}))
        tracks = clips.one_track_each(corpus.tracks, count)
        return [
            clips.clip_beside_recording(world, corpus, track, args.seed, actor)
            for track in shown(tracks)
        ]

    actor = actor or SmoothRandomActor(world.action_space, args.seed)
    if not args.env:
        return [clips.imagined_clip(world, actor, seed) for seed in shown(seeds)]
    with closing(make_env(args.env, args.env_kwargs)) as truth:
        if truth.metadata.get("render_fps", spec.fps) != spec.fps:
            raise ValueError(
                f"The world runs at {spec.fps:g} Hz and that env does not. Use --data."
            )
        return [clips.clip_beside_env(world, truth, actor, seed) for seed in shown(seeds)]
