"""`worldsim plan`."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from worldsim.audit.clips import side_by_side
from worldsim.audit.storyboard import Clip, Panel
from worldsim.audit.video import check_video_path, write_video
from worldsim.cli.envs import TABLETOP, imagined, make_env, make_envs
from worldsim.cli.output import report, say
from worldsim.data.observations import read_cameras, start_like
from worldsim.data.view import same_proportions
from worldsim.imitation.correspondence import Features
from worldsim.imitation.planning import Planner
from worldsim.storage.formats import check_output
from worldsim_client.backend import Pixels
from worldsim_server.playground.pictures import MAX_PICTURE_BYTES, fitted_picture

# The picture is the task, so that of the episode's instruction must not end it.
ENDLESS = {"terminate_on_success": False, "max_episode_steps": -1}


def run(args: Namespace) -> None:
    if args.out:
        check_video_path(args.out)
        check_output(args.out, args.overwrite)
    world_id, kwargs = imagined(args)
    with closing(make_envs(world_id, args.samples, kwargs | ENDLESS)) as envs:
        spec = envs.world_spec  # type: ignore[attr-defined]
        camera = args.camera or next(iter(spec.cameras))
        if camera not in spec.cameras:
            raise ValueError(f"There is no camera {camera!r}. Choose from {list(spec.cameras)}.")
        if args.env:
            kwargs = args.env_kwargs
        if not args.env or args.env.endswith(TABLETOP):
            kwargs = ENDLESS | kwargs
        kwargs |= {"max_episode_steps": args.max_steps or spec.max_episode_steps}
        with closing(make_env(args.env or world_id, kwargs)) as env:
            if env.metadata.get("render_fps", spec.fps) != spec.fps or (
                env.action_space.shape != envs.single_action_space.shape
            ):
                raise ValueError(
                    "That env's rate or actions are not the world's. Name the env that the world "
                    "was trained on, at its own rate."
                )
            first, _ = env.reset(seed=args.seed)
            picture = read_picture(args.goal, start_like(first, spec)["pixels"][camera])
            planner = Planner(envs, Features(args.features), camera, args.seed)
            goal = planner.aim(first, picture)
            say(f"Objects found in the picture: {len(goal.parts)}. Not found: {goal.unmatched}.")
            seen = [first, *planner.pursue(env, first, goal, args.seed)]

    half = max(picture.shape[:2]) / 2
    before, after = planner.look(first), planner.look(seen[-1])
    reached, steps = not goal.unmet(after).any(), len(seen) - 1
    result: dict[str, Any] = {
        "reached": reached,
        "steps": steps,
        "goals": (half * goal.places + goal.places.new_tensor(picture.shape[1::-1]) / 2).tolist(),
        "distances_before": (half * goal.gaps(before)).tolist(),
        "distances": (half * goal.gaps(after)).tolist(),
        "unmatched": goal.unmatched,
    }
    if args.out:
        frames = np.stack([side_by_side(read_cameras(each)) for each in seen])
        acted = Panel("true" if args.env else "imagined", frames, None, steps if reached else None)
        write_video(args.out, [Clip("", [acted, Panel("goal", picture[None])])], spec.fps)
    report(
        args,
        result,
        f"{'Reached' if reached else 'Did not reach'} the goal in {steps} steps. The furthest "
        f"object went from {max(result['distances_before']):.1f} to "
        f"{max(result['distances']):.1f} pixels away.",
    )


def read_picture(path: Path, like: Pixels) -> Pixels:
    """At the size of the frame `like`."""
    if not path.is_file():
        raise ValueError(f"{path} is not a file. Give --goal the path of a picture.")
    if path.stat().st_size > MAX_PICTURE_BYTES:
        raise ValueError(f"{path} is over {MAX_PICTURE_BYTES // 10**6} MB. Save it smaller.")
    fitted = fitted_picture(path.read_bytes(), like)
    with Image.open(path) as picture:
        width, height = ImageOps.exif_transpose(picture).size
    if not same_proportions((height, width), like.shape[:2]):  # A crop would move the places.
        raise ValueError(
            f"{path} is {width}×{height} and the camera's view is {like.shape[1]}×{like.shape[0]}. "
            "Crop it to what the camera sees."
        )
    return fitted
