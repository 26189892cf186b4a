"""Whether DIAYN's skills can be told apart by where the blocks went."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from benchmarks.commands import worldsim
from benchmarks.kept import kept
from benchmarks.table import Table
from benchmarks.video.common import interval
from worldsim.audit.storyboard import Clip, Panel
from worldsim.audit.video import write_video
from worldsim.cli.envs import TABLETOP, make_envs
from worldsim.exploration.diayn import SKILLS, skill_name
from worldsim.grounding.network import head
from worldsim.policy.policy import load_policy
from worldsim.tabletop.shapes import TABLE
from worldsim.training.online import Online

FRAMES, STEPS, STARTS = 240_000, 60, 50  # Each skill is tried from so many starts, twice over.


def play(policy_folder: Path, first_seed: int) -> tuple[torch.Tensor, np.ndarray]:
    """How far each block truly went, (skills, starts, 8), and each skill's first episode."""
    envs = make_envs(TABLETOP, STARTS, {"terminate_on_success": False})
    policy, shifts, videos = load_policy(policy_folder).for_env(envs), [], []
    for skill in range(SKILLS):
        observations, _ = envs.reset(seed=first_seed + STARTS * skill)
        frames = [observations["pixels"][0].copy()]
        for step in range(STEPS):
            told = observations | {"instruction": [skill_name(skill)] * STARTS}
            observations = envs.step(policy.act_batch(told, np.full(STARTS, step == 0)))[0]
            frames.append(observations["pixels"][0].copy())
        tables = [env.unwrapped for env in envs.envs]
        shifts.append([np.subtract(t.scene.blocks, t.task.start.blocks) for t in tables])
        videos.append(frames)
    return torch.view_as_real(torch.tensor(np.array(shifts))).flatten(2).float(), np.array(videos)


def told_apart(taught: torch.Tensor, tested: torch.Tensor) -> list[bool]:
    torch.manual_seed(0)
    classifier, labels = head(8, SKILLS), torch.arange(SKILLS).repeat_interleave(STARTS)
    taught, tested = (4 * shifts.flatten(0, 1) / TABLE for shifts in (taught, tested))
    learner = Online(classifier, 3e-3)
    for _ in range(300):
        learner.minimise(functional.cross_entropy(classifier(taught), labels))
    return (classifier(tested).argmax(1) == labels).tolist()


def table(args: Namespace) -> Table:
    rows = []
    for seed in args.seeds:

        def fill(out: Path, seed: int = seed) -> None:
            words = "collect", TABLETOP, "--save-policy", out / "policy"
            worldsim(*words, explore="diayn", frames=FRAMES, seed=seed, out=out / "data")

        folder = kept(args.work / f"skills-{seed}", fill)
        (taught, _), (tested, videos) = (play(folder / "policy", first) for first in (1000, 0))
        panels = [Panel(skill_name(skill), frames) for skill, frames in enumerate(videos)]
        write_video(folder / "skills.gif", [Clip("", panels[:4]), Clip("", panels[4:])], 10)
        travel = tested.unflatten(2, (-1, 2)).norm(dim=3).amax(2).mean()
        rows.append([str(seed), interval(told_apart(taught, tested)), f"{travel:.0f} px"])
    header = ["Seed", "Told apart (95% interval)", "The furthest block went"]
    return Table(f"{SKILLS} skills after {FRAMES:,} frames", header, rows, "Each has a skills.gif.")
